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

mod api;
pub mod aws;
mod connection;
mod discovery;
mod error;
mod fleet;
pub mod google;
mod kubeconfig;
mod notice;
mod rule;
mod session;
mod sign_in;
mod transport;

pub use api::{Api, FIELD_MANAGER, Meta};
pub use connection::Connection;
pub use discovery::Resource;
pub use error::Error;
pub use fleet::Fleet;
pub use notice::Notice;
pub use rule::Rule;
