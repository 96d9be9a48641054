//! Reaching clusters: the one that we run in, or any of a [`Fleet`].

mod api;
pub mod aws;
mod connection;
mod error;
mod fleet;
pub mod google;
mod notice;
mod rule;

pub use api::{Api, FIELD_MANAGER, Meta};
pub use connection::{Connection, Resource};
pub use error::Error;
pub use fleet::Fleet;
pub use notice::Notice;
pub use rule::Rule;
