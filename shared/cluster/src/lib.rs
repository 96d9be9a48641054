//! Reaching clusters: the one that we run in, or any of a [`Fleet`].
//!
//! ```no_run
//! # async fn example(connection: watchpost_cluster::Connection) -> Result<(), watchpost_cluster::Error> {
//! for map in connection.api("v1", "configmaps").within("shop").list_metadata("app=web").await? {
//!     println!("{}", map.name);
//! }
//! # Ok(())
//! # }
//! ```

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(any(feature = "aws", feature = "google"))]
mod cloud;
mod fleet;
#[cfg(feature = "google")]
pub mod google;

pub use fleet::Fleet;
pub use watchpost_kubernetes::{
    Api, Connection, Error, FIELD_MANAGER, Meta, Notice, Resource, Rule, k8s_openapi, kube,
};
