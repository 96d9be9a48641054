//! Google Pub/Sub.

mod admin;
mod checkup;
mod publish;
mod pull;
mod transport;

use google_cloud_auth::credentials::{Builder, Credentials, anonymous};
use watchpost_config::PubSubSink;

use crate::Error;
pub use admin::{Admin, Attributes};
pub use publish::PubSub;
pub use pull::PubSubSubscription;

/// The address in `PUBSUB_EMULATOR_HOST`, which Google's crate doesn't read.
pub fn emulator() -> Option<String> {
    std::env::var("PUBSUB_EMULATOR_HOST").ok().filter(|host| !host.is_empty())
}

/// The endpoint, and the credentials for it.
fn address(settings: &PubSubSink) -> Result<(String, Credentials), Error> {
    if let Some(host) = emulator() {
        return Ok((format!("http://{host}"), anonymous::Builder::new().build()));
    }
    let endpoint =
        settings.endpoint.as_ref().map_or("https://pubsub.googleapis.com", |url| url.as_str().trim_end_matches('/'));
    Ok((endpoint.into(), Builder::default().build().map_err(describe)?))
}

fn describe(error: impl std::error::Error) -> Error {
    Error(error.to_string())
}
