//! What travels between the forwarder and a function. Nothing here does I/O.
//!
//! A route's [`FieldPath`]s make a [`Projection`], which prunes an object straight from its JSON
//! bytes. The pruned object is the `data` of an [`Event`].

mod cause;
mod digest;
mod envelope;
mod group;
mod heartbeat;
mod merge;
mod path;
mod projection;
mod verbatim;

pub use cause::Cause;
pub use digest::digest;
pub use envelope::{Change, Event, Identity, Unreadable};
pub use group::{GROUP, Group};
pub use heartbeat::Heartbeat;
pub use merge::{News, PREVIOUS};
pub use path::Step;
pub use path::{FieldPath, PathError};
pub use projection::View;
pub use projection::{Projected, Projection, REQUESTED_AT};
pub use verbatim::Verbatim;
