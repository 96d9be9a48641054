//! Where a checkpoint is kept. The newest process to claim one is the only one that can write it.

mod file;
mod location;
mod pieces;
mod secrets;

use async_trait::async_trait;
use watchpost_config::NamespacedName;
use watchpost_event::Identity;
use watchpost_kubernetes::Connection;

use crate::checkpoint::{OutsideChange, TakenOver};
pub(crate) use file::move_file;
pub use location::{Location, Place};
pub(crate) use pieces::Pieces;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    TakenOver(#[from] TakenOver),
    /// Something else has changed the checkpoint, so the next save must be a snapshot.
    #[error(transparent)]
    OutsideChange(#[from] OutsideChange),
    #[error(transparent)]
    Cluster(#[from] watchpost_kubernetes::Error),
    #[error("{0}: {1}")]
    File(String, std::io::Error),
    #[error("there is no room for it: {0}")]
    Full(String),
    /// The checkpoint is not ours to write. The text says why, and what to do.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Whether the error is transient, so that a retry may succeed with no one's help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::TakenOver(_) | Self::OutsideChange(_) | Self::Full(_) => true,
            Self::Cluster(error) => ![401, 403, 404, 422].into_iter().any(|status| error.is(status)),
            Self::File(..) | Self::Refused(_) => false,
        }
    }
}

pub(crate) struct Stored {
    pub bytes: Pieces,
    /// False if more should follow, but is missing.
    pub is_whole: bool,
    /// Whether a forwarder has recorded itself as the writer. If so, unreadable bytes are a damaged checkpoint, and not
    /// some other file of the user's.
    pub is_signed: bool,
}

/// How much of a checkpoint a reader needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// Who saved it, each route's counts, and what has been owed longest. One Secret is enough for that.
    Summary,
    /// Every object too.
    Whole,
}

#[async_trait]
pub(crate) trait Store: Send {
    /// Reads the checkpoint, if there is one, and leaves its writer undisturbed.
    async fn peek(&mut self, extent: Extent) -> Result<Option<Stored>, Error>;

    /// Whether a running process is known to have the checkpoint open.
    fn is_in_use(&self) -> bool {
        false
    }

    /// Reads the checkpoint, if there is one. A flush that follows shuts out every earlier writer.
    async fn claim(&mut self) -> Result<Option<Stored>, Error>;

    /// Keeps what was claimed from being overwritten, and says where it now is.
    async fn set_aside(&mut self) -> Result<String, Error>;

    /// Clears the claimed checkpoint's clean mark, for when there is no room to replace it. False if that fails.
    async fn mark_unclean(&mut self) -> bool {
        false
    }

    /// Has the next flush replace the checkpoint.
    fn stage_snapshot(&mut self, bytes: Vec<u8>);

    /// Has the next flush add to the checkpoint.
    fn stage_entry(&mut self, bytes: &[u8]);

    /// Stages a summary for the next flush. Only a store that splits the checkpoint into parts needs one.
    fn stage_summary(&mut self, _bytes: Vec<u8>) {}

    /// Writes what is staged, atomically. The future may be dropped half way, and the flush tried again.
    async fn flush(&mut self) -> Result<(), Error>;

    /// Whether room is running out, and a new snapshot would free some.
    fn wants_snapshot(&self) -> bool;

    /// Whether there is cleanup to do. It is done one step at a time between saves.
    fn has_cleanup(&self) -> bool {
        false
    }

    async fn clean_up_one(&mut self) -> Result<(), Error> {
        Ok(())
    }
}

/// `writer` is unique to this process.
pub(crate) fn open(place: &Place, connection: &Connection, writer: &str) -> Box<dyn Store> {
    match place {
        Place::File(path) => Box::new(file::FileStore::new(path, writer)),
        Place::Secret(name) => Box::new(secrets::SecretStore::new(connection, name, writer)),
    }
}

/// Whether an object is part of the checkpoint, or holds the requests beside it.
pub(crate) fn holds(place: &Place, object: &Identity) -> bool {
    let Place::Secret(head) = place else { return false };
    let is_beside = object.namespace.as_deref() == Some(&head.namespace);
    secrets::holds(head, object) || (is_beside && object.kind == "ConfigMap" && object.name == inbox_name(head))
}

/// The name of the ConfigMap beside a checkpoint, in which requests to resend wait.
pub(crate) fn inbox_name(head: &NamespacedName) -> String {
    format!("{}.resend", head.name)
}
