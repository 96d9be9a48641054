//! Where a checkpoint is kept. The newest process to claim one is the only one that can write it.

mod file;
mod secrets;

use async_trait::async_trait;
use watchpost_cluster::Connection;
use watchpost_config::Checkpoint;
use watchpost_event::Identity;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("another forwarder has taken over the checkpoint")]
    Taken,
    #[error(transparent)]
    Cluster(#[from] watchpost_cluster::Error),
    #[error("{0}: {1}")]
    File(String, std::io::Error),
}

impl Error {
    /// Whether it may pass with no one's help.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Taken => true,
            Self::Cluster(error) => ![401, 403, 404, 422].into_iter().any(|status| error.is(status)),
            Self::File(..) => false,
        }
    }
}

#[async_trait]
pub(crate) trait Store: Send {
    /// Reads the checkpoint, if there is one. A save that follows shuts out every earlier writer.
    async fn claim(&mut self) -> Result<Option<Vec<u8>>, Error>;

    /// Replaces the checkpoint, wholly or not at all.
    async fn save(&mut self, bytes: Vec<u8>) -> Result<(), Error>;
}

/// `writer` is unique to this process.
pub(crate) fn open(place: &Checkpoint, connection: &Connection, writer: &str) -> Box<dyn Store> {
    match place {
        Checkpoint::File(path) => Box::new(file::FileStore::new(path, writer)),
        Checkpoint::Secret(name) => Box::new(secrets::SecretStore::new(connection, name, writer)),
    }
}

/// Whether an object is part of the checkpoint.
pub(crate) fn holds(place: &Checkpoint, object: &Identity) -> bool {
    matches!(place, Checkpoint::Secret(head) if secrets::holds(head, object))
}
