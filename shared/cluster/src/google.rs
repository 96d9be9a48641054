//! For a function that calls Google's REST APIs, with the identity from [`crate::Fleet::google`].

use serde::de::DeserializeOwned;
use serde_json::Value;
pub use watchpost_cloud::google::Service;
use watchpost_kubernetes::Error;

use crate::cloud;

/// A client with Application Default Credentials.
pub struct Google(pub(crate) watchpost_cloud::google::Google);

impl Google {
    /// A GET, or with a body a POST. Each part of `path` stays one segment.
    pub async fn call<T: DeserializeOwned>(
        &self,
        service: Service,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<T, Error> {
        self.0.call(service, path, body).await.map_err(cloud::error)
    }
}
