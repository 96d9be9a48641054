//! watchpost's own use of HTTP: a server with limits, and requests to a user's endpoint that are safe to log.

#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "client")]
pub mod tls;
