//! The clusters and clouds that a function reaches: a [`Fleet`] of connections, with cloud identities and secret stores.

#[cfg(feature = "aws")]
pub mod aws;
mod fleet;
#[cfg(feature = "google")]
pub mod google;
mod recent_secrets;

pub use fleet::Fleet;
