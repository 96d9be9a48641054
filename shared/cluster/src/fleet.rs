//! Many clusters behind one function, chosen by the name in each event.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use secrecy::SecretString;
use tokio::sync::{Mutex, OnceCell};
use watchpost_cloud::aws::{self, SdkConfig};
use watchpost_config::{Api, Cluster, SecretRef};

use crate::{Connection, Error, cloud, google::Google};

/// How long a connection is reused. An EKS token lasts 15 minutes, and secrets and CAs rotate.
const REUSE: Duration = Duration::from_mins(10);

/// The `clusters:` section, with clients made on first use and kept.
#[derive(Default)]
pub struct Fleet {
    members: BTreeMap<String, Member>,
    own: Option<(String, Connection)>,
    google: OnceCell<Google>,
    aws: OnceCell<SdkConfig>,
}

struct Member {
    settings: Cluster,
    aws: OnceCell<SdkConfig>,
    /// The time is by the wall clock, since a monotonic one may stand still while Lambda is frozen.
    connection: Mutex<Option<(Connection, SystemTime)>>,
}

impl Fleet {
    /// Makes no call.
    pub fn new(clusters: &BTreeMap<String, Cluster>) -> Self {
        let member = |settings: &Cluster| Member {
            settings: settings.clone(),
            aws: OnceCell::new(),
            connection: Mutex::default(),
        };
        let members = clusters.iter().map(|(name, settings)| (name.clone(), member(settings))).collect();
        Self { members, ..Self::default() }
    }

    /// Uses this connection for one cluster's events, whatever `clusters:` says.
    #[must_use]
    pub fn with_own(self, cluster: &str, connection: Connection) -> Self {
        Self { own: Some((cluster.into(), connection)), ..self }
    }

    /// The connection to a cluster, or `None` if none is configured.
    pub async fn connection(&self, cluster: &str) -> Result<Option<Connection>, Error> {
        if let Some((_, own)) = self.own.as_ref().filter(|(name, _)| name == cluster) {
            return Ok(Some(own.clone()));
        }
        let Some(member) = self.members.get(cluster) else { return Ok(None) };
        let Some(api) = &member.settings.api else { return Ok(None) };

        let mut kept = member.connection.lock().await;
        let now = SystemTime::now();
        let is_good = kept.as_ref().is_some_and(|(connection, until)| now < *until && !connection.is_suspect());
        if !is_good {
            // Boxed, or this large future would swell every caller's.
            let connected = Box::pin(self.connect(cluster, api)).await;
            let (connection, expiry) = connected
                .map_err(|error| Error::Unreachable(format!("can't connect to cluster {cluster}: {error}")))?;
            *kept = Some((connection, good_until(now, expiry)));
        }
        Ok(kept.as_ref().map(|(connection, _)| connection.clone()))
    }

    async fn connect(&self, cluster: &str, api: &Api) -> Result<(Connection, Option<SystemTime>), Error> {
        match api {
            Api::Eks { name } => {
                let found = aws::eks_cluster(self.aws(cluster).await, name).await;
                cloud::connect(found.map_err(cloud::error)?).await
            }
            Api::Gke(gke) => {
                let found = self.google().await?.0.gke_cluster(gke).await;
                cloud::connect(found.map_err(cloud::error)?).await
            }
            Api::Kubeconfig(SecretRef::File(path)) => Ok((Connection::from_kubeconfig_file(path).await?, None)),
            Api::Kubeconfig(secret) => Ok((Connection::from_kubeconfig(&self.secret(secret).await?).await?, None)),
        }
    }

    /// The AWS identity and region for a cluster's EC2 and EKS calls.
    pub async fn aws(&self, cluster: &str) -> &SdkConfig {
        let ours = self.own_aws().await;
        match self.members.get(cluster) {
            Some(member) => member.aws.get_or_init(|| aws::for_cluster(ours, &member.settings.aws)).await,
            None => ours,
        }
    }

    async fn own_aws(&self) -> &SdkConfig {
        // Boxed, or this large future would swell every caller's.
        self.aws.get_or_init(|| Box::pin(aws::load())).await
    }

    /// The Google identity, which serves every cluster.
    pub async fn google(&self) -> Result<&Google, Error> {
        let sign_in = async || watchpost_cloud::google::Google::new().map(Google).map_err(cloud::error);
        self.google.get_or_try_init(sign_in).await
    }

    /// Reads a credential afresh, under the function's own identity.
    pub async fn secret(&self, reference: &SecretRef) -> Result<SecretString, Error> {
        match reference {
            SecretRef::File(path) => (tokio::fs::read_to_string(path).await.map(Into::into))
                .map_err(|error| Error::Unreachable(format!("can't read {}: {error}", path.display()))),
            SecretRef::AwsSecret(id) => aws::secret(self.own_aws().await, id).await.map_err(cloud::error),
            SecretRef::GcpSecret(name) => self.google().await?.0.secret(name).await.map_err(cloud::error),
        }
    }
}

/// Leaves an event that starts just in time a minute to finish.
fn good_until(now: SystemTime, credentials_expire: Option<SystemTime>) -> SystemTime {
    credentials_expire.map_or(now + REUSE, |expiry| (now + REUSE).min(expiry - Duration::from_mins(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_is_dropped_before_its_token_or_its_credentials_expire() {
        let minute = |count| SystemTime::UNIX_EPOCH + Duration::from_mins(count);
        assert_eq!(good_until(minute(100), None), minute(110));
        assert_eq!(good_until(minute(100), Some(minute(160))), minute(110));
        assert_eq!(good_until(minute(100), Some(minute(105))), minute(104));
    }
}
