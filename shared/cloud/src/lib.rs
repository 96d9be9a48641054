//! Cloud identities, secret stores and the way in to a managed cluster. Nothing here calls Kubernetes.

#[cfg(feature = "aws")]
pub mod aws;
mod error;
#[cfg(feature = "google")]
pub mod google;
mod managed;

pub use error::Error;
pub use managed::ManagedCluster;
