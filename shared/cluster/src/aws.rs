//! For a function that calls AWS, with the identity from [`crate::Fleet::aws`].

pub use watchpost_cloud::aws::SdkConfig;
use watchpost_cloud::aws::{ProvideErrorMetadata, explain};
use watchpost_kubernetes::Error;

/// An AWS error as one line, without the raw reply.
pub fn describe(error: impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static) -> String {
    Error::unreachable(explain(error)).to_string()
}
