//! Where a checkpoint is kept. The newest process to claim one is the only one that can write it.

mod file;
mod pieces;
mod secrets;

use async_trait::async_trait;
use watchpost_config::Checkpoint;
use watchpost_event::Identity;
use watchpost_kubernetes::Connection;

use crate::{
    resend::inbox,
    state::{Mishap, Taken},
};
use pieces::Pieces;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Taken(#[from] Taken),
    /// Only a snapshot may follow this.
    #[error(transparent)]
    Mishap(#[from] Mishap),
    #[error(transparent)]
    Cluster(#[from] watchpost_kubernetes::Error),
    #[error("{0}: {1}")]
    File(String, std::io::Error),
}

impl Error {
    /// Whether it may pass with no one's help.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Taken(_) | Self::Mishap(_) => true,
            Self::Cluster(error) => ![401, 403, 404, 422].into_iter().any(|status| error.is(status)),
            Self::File(..) => false,
        }
    }
}

pub(crate) struct Stored {
    pub bytes: Pieces,
    /// False if more should follow, but is missing.
    pub is_whole: bool,
}

#[async_trait]
pub(crate) trait Store: Send {
    /// Reads the checkpoint, if there is one, and leaves its writer undisturbed.
    async fn peek(&mut self) -> Result<Option<Stored>, Error>;

    /// Reads the checkpoint, if there is one. A flush that follows shuts out every earlier writer.
    async fn claim(&mut self) -> Result<Option<Stored>, Error>;

    /// Has the next flush replace the checkpoint.
    fn stage_snapshot(&mut self, bytes: Vec<u8>);

    /// Has the next flush add to the checkpoint.
    fn stage_entry(&mut self, bytes: &[u8]);

    /// Writes what is staged, wholly or not at all. It may be dropped half way, and tried again.
    async fn flush(&mut self) -> Result<(), Error>;

    /// Whether there is housework, which is done a step at a time between saves.
    fn has_chore(&self) -> bool {
        false
    }

    async fn do_chore(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// `writer` is unique to this process.
pub(crate) fn open(place: &Checkpoint, connection: &Connection, writer: &str) -> Box<dyn Store> {
    match place {
        Checkpoint::File(path) => Box::new(file::FileStore::new(path, writer)),
        Checkpoint::Secret(name) => Box::new(secrets::SecretStore::new(connection, name, writer)),
    }
}

/// Whether an object is part of the checkpoint, or holds the requests beside it.
pub(crate) fn holds(place: &Checkpoint, object: &Identity) -> bool {
    matches!(place, Checkpoint::Secret(head) if secrets::holds(head, object) || inbox::is_beside(head, object))
}
