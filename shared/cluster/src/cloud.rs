//! What a cloud gives, as a cluster's connection or error.

use std::time::SystemTime;

use secrecy::ExposeSecret;
use watchpost_cloud::ManagedCluster;
use watchpost_kubernetes::{Connection, Error};

/// A connection, and the time at which its token expires.
pub(crate) type Expiring = (Connection, Option<SystemTime>);

pub(crate) async fn connect(cluster: ManagedCluster) -> Result<Expiring, Error> {
    let token = cluster.token.expose_secret();
    let connection = Connection::from_token(&cluster.server, cluster.authority.as_deref(), token).await?;
    Ok((connection, cluster.expires))
}

/// A function handles one type of error, whether the cluster failed or its cloud.
pub(crate) fn error(error: watchpost_cloud::Error) -> Error {
    match error {
        watchpost_cloud::Error::Refused { code, message } => Error::Refused { code, message, retry_after: None },
        watchpost_cloud::Error::Failed(cause) => Error::unreachable(cause),
    }
}
