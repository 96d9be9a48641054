//! What a cloud gives, as a cluster's connection or error.

use std::time::SystemTime;

use secrecy::ExposeSecret;
use watchpost_cloud::ManagedCluster;
use watchpost_kubernetes::{Connection, Error};

/// Also gives the time at which the connection's token expires.
pub(crate) async fn connect(cluster: ManagedCluster) -> Result<(Connection, Option<SystemTime>), Error> {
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
