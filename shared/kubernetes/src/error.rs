use std::time::Duration;

use serde::Deserialize;

/// A call to a cluster, or to its cloud, that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The server said no.
    #[error("{message} (HTTP {code})")]
    Refused {
        /// The HTTP status.
        code: u16,
        /// The server's own words. For a 403 they name the missing permission.
        message: String,
        /// How long it asked to be left alone.
        retry_after: Option<Duration>,
    },
    /// The cluster serves no such kind, at least not yet.
    #[error("{0}")]
    UnknownKind(String),
    /// No answer, or none that could be read. Worth retrying.
    #[error("{0}")]
    Unreachable(String),
}

impl Error {
    /// Whether the API server refused with this HTTP status.
    pub fn is(&self, status: u16) -> bool {
        matches!(self, Self::Refused { code, .. } if *code == status)
    }

    /// How long the server asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Reads a `Status` object. Proxies and rate limiters answer in plain text instead.
    pub fn from_status(body: &[u8], code: u16, retry_after: Option<Duration>) -> Self {
        #[derive(Deserialize)]
        struct Status {
            code: Option<u16>,
            message: String,
        }
        let plain =
            |_| Status { code: None, message: String::from_utf8_lossy(body).trim().chars().take(200).collect() };
        let status = serde_json::from_slice(body).unwrap_or_else(plain);
        Self::Refused { code: status.code.unwrap_or(code), message: status.message, retry_after }
    }

    /// An [`Error::Unreachable`] that spells out the whole chain of causes.
    pub fn unreachable(error: impl Into<anyhow::Error>) -> Self {
        let mut text = String::new();
        for cause in error.into().chain().map(ToString::to_string) {
            // Many errors already quote their cause.
            if !text.contains(&cause) {
                text = if text.is_empty() { cause } else { format!("{text}: {cause}") };
            }
        }
        Self::Unreachable(text)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let seconds = status.details.map_or(0, |details| details.retry_after_seconds);
                let retry_after = (seconds > 0).then(|| Duration::from_secs(seconds.into()));
                Self::Refused { code: status.code, message: status.message, retry_after }
            }
            kube::Error::Service(cause) => Self::unreachable(anyhow::Error::from_boxed(cause)),
            other => Self::unreachable(other),
        }
    }
}
