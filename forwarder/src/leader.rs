//! Which replica may send. `election` decides, with no I/O, and `lease` reads and writes the Lease for it.

pub(crate) mod election;
mod lease;
mod right_to_send;

pub(crate) use lease::Elector;
pub(crate) use right_to_send::RightToSend;
