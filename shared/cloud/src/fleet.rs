//! Many clusters behind one function, chosen by the name in each event.

use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

use secrecy::SecretString;
use tokio::sync::Mutex;
use watchpost_config::{Api, Cluster, SecretRef};
use watchpost_kubernetes::{Connection, Error};

#[cfg(feature = "aws")]
use crate::aws;
#[cfg(feature = "google")]
use crate::google::Google;
use crate::recent_secrets::RecentSecrets;

/// How long a connection is reused. An EKS token lasts 15 minutes, and secrets and CAs rotate.
const REUSE: Duration = Duration::from_mins(10);

/// The `clusters:` section, with clients made on first use and kept.
#[derive(Default)]
pub struct Fleet {
    settings: BTreeMap<String, Cluster>,
    /// The clusters that have an `api`.
    members: BTreeMap<String, Member>,
    own: Option<(String, Connection)>,
    recent_secrets: RecentSecrets,
    #[cfg(feature = "aws")]
    aws: aws::Identities,
    #[cfg(feature = "google")]
    google: tokio::sync::OnceCell<Google>,
}

struct Member {
    api: Api,
    /// The cached connection, and when to replace it. That is wall-clock time, since a monotonic clock may stand still
    /// while Lambda is frozen.
    connection: Mutex<Option<(Connection, SystemTime)>>,
}

impl Fleet {
    /// Builds the fleet without connecting to any cluster.
    pub fn new(clusters: &BTreeMap<String, Cluster>) -> Self {
        let mut members = BTreeMap::new();
        for (name, cluster) in clusters {
            if let Some(api) = cluster.api.clone() {
                members.insert(name.clone(), Member { api, connection: Mutex::default() });
            }
        }
        Self {
            settings: clusters.clone(),
            members,
            #[cfg(feature = "aws")]
            aws: aws::Identities::new(clusters),
            ..Self::default()
        }
    }

    /// Uses this connection for one cluster's events, whatever `clusters:` says.
    #[must_use]
    pub fn with_own(self, cluster: &str, connection: Connection) -> Self {
        Self { own: Some((cluster.into(), connection)), ..self }
    }

    /// A cluster's entry in `clusters:`.
    pub fn settings(&self, cluster: &str) -> Option<&Cluster> {
        self.settings.get(cluster)
    }

    /// The connection to a cluster, or `None` if none is configured.
    pub async fn connection(&self, cluster: &str) -> Result<Option<Connection>, Error> {
        if let Some((_, own)) = self.own.as_ref().filter(|(name, _)| name == cluster) {
            return Ok(Some(own.clone()));
        }
        let Some(member) = self.members.get(cluster) else { return Ok(None) };

        let mut kept = member.connection.lock().await;
        let now = SystemTime::now();
        let is_good = kept.as_ref().is_some_and(|(connection, until)| now < *until && !connection.is_suspect());
        if !is_good {
            // Boxed, so that this large future doesn't enlarge the future of every caller.
            let connected = Box::pin(self.connect(cluster, &member.api)).await;
            let (connection, expiry) = connected
                .map_err(|error| Error::Unreachable(format!("can't connect to cluster {cluster}: {error}")))?;
            *kept = Some((connection, good_until(now, expiry)));
        }
        Ok(kept.as_ref().map(|(connection, _)| connection.clone()))
    }

    /// Opens a new connection. Also returns when its token expires, if that is known.
    #[cfg_attr(not(feature = "aws"), expect(unused_variables, reason = "only AWS has an identity for each cluster"))]
    async fn connect(&self, cluster: &str, api: &Api) -> Result<(Connection, Option<SystemTime>), Error> {
        match api {
            Api::Kubeconfig(SecretRef::File(path)) => Ok((Connection::from_kubeconfig_file(path).await?, None)),
            Api::Kubeconfig(secret) => Ok((Connection::from_kubeconfig(&self.secret(secret).await?).await?, None)),
            #[cfg(feature = "aws")]
            Api::Eks { name } => aws::connect_to_eks(self.aws(cluster).await, name).await.map_err(Error::unreachable),
            #[cfg(not(feature = "aws"))]
            Api::Eks { .. } => Err(built_without("aws")),
            #[cfg(feature = "google")]
            Api::Gke(gke) => self.google().await?.connect_to_gke(gke).await,
            #[cfg(not(feature = "google"))]
            Api::Gke(_) => Err(built_without("google")),
        }
    }

    /// The AWS identity and region for a cluster's EC2 and EKS calls.
    #[cfg(feature = "aws")]
    pub async fn aws(&self, cluster: &str) -> &aws::SdkConfig {
        self.aws.of(cluster).await
    }

    /// The Google identity, which serves every cluster.
    #[cfg(feature = "google")]
    pub async fn google(&self) -> Result<&Google, Error> {
        self.google.get_or_try_init(async || Google::new().map_err(Error::unreachable)).await
    }

    /// Like [`Fleet::secret`], but a secret from a cloud may be up to a minute old.
    pub async fn recent_secret(&self, reference: &SecretRef) -> Result<SecretString, Error> {
        match reference {
            SecretRef::File(_) => self.secret(reference).await,
            _ => self.recent_secrets.get(reference, SystemTime::now(), self.secret(reference)).await,
        }
    }

    /// Drops a cached secret that may have been rotated, so that [`Fleet::recent_secret`] reads it again.
    pub fn forget_secret(&self, reference: &SecretRef) {
        self.recent_secrets.forget(reference);
    }

    /// Reads a credential afresh, under the function's own identity.
    pub async fn secret(&self, reference: &SecretRef) -> Result<SecretString, Error> {
        match reference {
            SecretRef::File(path) => match tokio::fs::read_to_string(path).await {
                Ok(text) => Ok(text.into()),
                Err(error) => Err(Error::Unreachable(format!("can't read {}: {error}", path.display()))),
            },
            #[cfg(feature = "aws")]
            SecretRef::AwsSecret(id) => aws::secret(self.aws.ours().await, id).await.map_err(Error::unreachable),
            #[cfg(not(feature = "aws"))]
            SecretRef::AwsSecret(_) => Err(built_without("aws")),
            #[cfg(feature = "google")]
            SecretRef::GcpSecret(name) => self.google().await?.secret(name).await.map_err(Error::unreachable),
            #[cfg(not(feature = "google"))]
            SecretRef::GcpSecret(_) => Err(built_without("google")),
        }
    }
}

#[cfg(not(all(feature = "aws", feature = "google")))]
fn built_without(feature: &str) -> Error {
    Error::Unreachable(format!("this program was built without the feature `{feature}`"))
}

/// When to stop reusing a connection. This is at least a minute before its credentials expire, so that an event that
/// starts at the last moment can finish.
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
