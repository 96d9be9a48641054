//! A fleet's identities in AWS.

use std::collections::BTreeMap;

use secrecy::SecretString;
use tokio::sync::OnceCell;
use watchpost_cloud::aws::{self, SdkConfig};
use watchpost_config::{Aws, Cluster};
use watchpost_kubernetes::Error;

use crate::cloud::{self, Expiring};

/// Each is made on first use.
#[derive(Default)]
pub(super) struct Identities {
    ours: OnceCell<SdkConfig>,
    by_cluster: BTreeMap<String, (Aws, OnceCell<SdkConfig>)>,
}

impl Identities {
    pub fn new(clusters: &BTreeMap<String, Cluster>) -> Self {
        let unmade = clusters.iter().map(|(name, cluster)| (name.clone(), (cluster.aws.clone(), OnceCell::new())));
        Self { ours: OnceCell::new(), by_cluster: unmade.collect() }
    }

    async fn ours(&self) -> &SdkConfig {
        // Boxed, or this large future would swell every caller's.
        self.ours.get_or_init(|| Box::pin(aws::load())).await
    }

    pub async fn of(&self, cluster: &str) -> &SdkConfig {
        let ours = self.ours().await;
        match self.by_cluster.get(cluster) {
            Some((settings, theirs)) => theirs.get_or_init(|| aws::for_cluster(ours, settings)).await,
            None => ours,
        }
    }

    pub async fn connect(&self, cluster: &str, name_in_eks: &str) -> Result<Expiring, Error> {
        let found = aws::eks_cluster(self.of(cluster).await, name_in_eks).await.map_err(cloud::error)?;
        cloud::connect(found).await
    }

    pub async fn secret(&self, id: &str) -> Result<SecretString, Error> {
        aws::secret(self.ours().await, id).await.map_err(cloud::error)
    }
}
