//! One Kubernetes cluster: finding it, signing in, and calling it. Nothing here knows of a cloud.
//!
//! ```no_run
//! use watchpost_kubernetes::{Connection, k8s_openapi::api::core::v1::ConfigMap, kube};
//!
//! # async fn example(connection: Connection) -> kube::Result<()> {
//! let maps = kube::Api::<ConfigMap>::namespaced(connection.client(), "shop");
//! println!("{:?}", maps.get("prices").await?.data);
//! # Ok(())
//! # }
//! ```

mod access;
mod api;
mod clock;
mod connection;
mod discovery;
mod error;
mod kubeconfig;
mod notice;
mod paths;
mod rule;
mod session;
mod sign_in;
mod transport;

pub use api::{Api, FIELD_MANAGER, Meta};
pub use connection::Connection;
pub use discovery::Resource;
pub use error::Error;
pub use kubeconfig::{Names, names_in_kubeconfig};
pub use notice::Notice;
pub use rule::Rule;
pub use {k8s_openapi, kube};
