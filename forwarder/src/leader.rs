//! Which replica may send. `election` decides, with no I/O, and `lease` reads and writes the Lease for it.

pub(crate) mod election;
mod lease;
mod mandate;

pub(crate) use lease::Elector;
pub(crate) use mandate::Mandate;
