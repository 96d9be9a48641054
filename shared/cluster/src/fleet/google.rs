//! A fleet's identity in Google Cloud, which serves every cluster.

use secrecy::SecretString;
use tokio::sync::OnceCell;
use watchpost_config::Gke;
use watchpost_kubernetes::Error;

use crate::{
    cloud::{self, Expiring},
    google::Google,
};

/// It is made on first use.
#[derive(Default)]
pub(super) struct Identity(OnceCell<Google>);

impl Identity {
    pub async fn client(&self) -> Result<&Google, Error> {
        let sign_in = async || watchpost_cloud::google::Google::new().map(Google).map_err(cloud::error);
        self.0.get_or_try_init(sign_in).await
    }

    pub async fn connect(&self, gke: &Gke) -> Result<Expiring, Error> {
        let Google(client) = self.client().await?;
        cloud::connect(client.gke_cluster(gke).await.map_err(cloud::error)?).await
    }

    pub async fn secret(&self, name: &str) -> Result<SecretString, Error> {
        let Google(client) = self.client().await?;
        client.secret(name).await.map_err(cloud::error)
    }
}
