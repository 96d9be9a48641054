//! What a hook keeps out of the file, and so out of every log.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use watchpost_cloud::Fleet;
use watchpost_runtime::{Failure, entries::SecretSource};

/// Stands for a secret in what is shown. It needs no encoding in a URL.
pub(crate) const HIDDEN: &str = "HIDDEN";

/// The secrets of one request.
pub(crate) enum Secrets {
    /// For a request that is only shown.
    Hidden,
    Read(BTreeMap<SecretSource, SecretString>),
}

impl Secrets {
    pub async fn read(sources: Vec<&SecretSource>, fleet: &Fleet) -> Result<Self, Failure> {
        let mut secrets = BTreeMap::new();
        for source in sources {
            if !secrets.contains_key(source) {
                secrets.insert(source.clone(), source.read(fleet).await.map_err(Failure::retry)?);
            }
        }
        Ok(Self::Read(secrets))
    }

    /// `None` if it is hidden.
    pub fn get(&self, source: &SecretSource) -> Option<&str> {
        match self {
            Self::Hidden => None,
            Self::Read(secrets) => secrets.get(source).map(ExposeSecret::expose_secret),
        }
    }

    pub fn all(&self) -> Vec<&str> {
        match self {
            Self::Hidden => Vec::new(),
            Self::Read(secrets) => secrets.values().map(ExposeSecret::expose_secret).collect(),
        }
    }
}
