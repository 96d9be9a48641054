//! Why a request to the API server ended early.

use std::time::Duration;

use watchpost_kubernetes::Error;

use super::{Answer, Halt, page_budget::MAX_BYTES};

#[derive(Debug, thiserror::Error)]
pub(super) enum WatchError {
    #[error(transparent)]
    Cluster(#[from] Error),
    #[error(transparent)]
    Halted(#[from] Halt),
    #[error("this kind has no namespaces; remove `namespaces` from the route")]
    NotNamespaced,
    #[error("this kind can't be watched: the API server offers no `watch` on it")]
    Unwatchable,
    #[error("the API server went silent")]
    Silent,
    #[error("the API server's answer was cut short")]
    CutShort,
    #[error("the API server sent an object past the limit of {} MiB", MAX_BYTES >> 20)]
    TooLong,
    #[error("the API server sent something unreadable: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("the API server sent protobuf that can't be read: {0}")]
    NeedsJson(watchpost_protobuf::Error),
    #[error("the API server does not stream lists")]
    NoStreaming,
}

impl WatchError {
    /// From the `Status` in a watch's `ERROR` event.
    pub fn from_status(status: &[u8]) -> Self {
        Error::from_status(status, 500, None).into()
    }

    pub fn is(&self, status: u16) -> bool {
        matches!(self, Self::Cluster(error) if error.is(status))
    }

    pub fn is_unknown_kind(&self) -> bool {
        matches!(self, Self::Cluster(Error::UnknownKind(_)))
    }

    /// Whether someone must act before a retry can succeed.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::NotNamespaced | Self::Unwatchable)
            || self.is_unknown_kind()
            || [400, 401, 403].into_iter().any(|status| self.is(status))
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Cluster(error) => error.retry_after(),
            _ => None,
        }
    }

    pub fn as_answer(&self) -> Answer<'static> {
        match self {
            // Resuming would meet the same line again.
            Self::TooLong | Self::Unreadable(_) => Answer::Expired,
            _ if self.is(410) => Answer::Expired,
            _ => Answer::Failed,
        }
    }
}
