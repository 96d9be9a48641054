//! A hook's secrets: values that are kept outside the configuration, and must never be logged.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};
use watchpost_cloud::Fleet;
use watchpost_runtime::{Failure, entries::SecretSource};

/// The placeholder that is shown in place of a secret. It needs no encoding in a URL.
pub(crate) const HIDDEN: &str = "HIDDEN";

/// The secrets of one request.
pub(crate) enum Secrets {
    /// No secrets were read, because the request will not be sent.
    Hidden,
    Read(BTreeMap<SecretSource, SecretString>),
}

impl Secrets {
    pub async fn read(sources: &[&SecretSource], fleet: &Fleet) -> Result<Self, Failure> {
        let mut secrets = BTreeMap::new();
        for &source in sources {
            if !secrets.contains_key(source) {
                let value = source.read(fleet).await.map_err(Failure::retry)?;
                // Sent whole, the object would give its other secrets away.
                if let Some(fact) = source.unpicked_object(&value) {
                    return Err(Failure::retry(format!("{fact}; add `key: NAME` to pick one entry")));
                }
                secrets.insert(source.clone(), value);
            }
        }
        Ok(Self::Read(secrets))
    }

    /// Returns a secret's value, or `None` if it was not read.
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
