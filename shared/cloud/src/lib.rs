//! Cloud identities, secret stores and the way in to a managed cluster. Nothing here calls Kubernetes.

pub mod aws;
mod error;
pub mod google;
mod managed;

pub use error::Error;
pub use managed::ManagedCluster;
