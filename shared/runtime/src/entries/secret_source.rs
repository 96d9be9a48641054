//! The secrets of a hook or a script, which are kept outside the configuration file.

use std::{collections::BTreeSet, env, fmt, fs, path::PathBuf};

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de};
use watchpost_cloud::Fleet;
use watchpost_config::{SecretRef, TextOr};

/// Where a secret is kept.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "camelCase")]
#[schemars(rename = "SecretSource")]
pub enum SecretSource {
    /// In this environment variable.
    Env(#[serde(deserialize_with = "variable_name")] String),
    /// In this file.
    File(PathBuf),
    /// In AWS Secrets Manager, by name or ARN.
    AwsSecret(String),
    /// In Google Secret Manager, as `projects/PROJECT/secrets/NAME`, optionally with `/versions/N`.
    GcpSecret(String),
}

// A value of the wrong form is likely to be the secret itself, so neither of the two errors below quotes it.
impl<'de> Deserialize<'de> for SecretSource {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Place(#[serde(with = "SecretSource")] SecretSource);

        match TextOr::<String, Place>::deserialize(from)? {
            TextOr::Map(Place(source)) => Ok(source),
            TextOr::Text(_) => {
                Err(de::Error::custom("say where the secret is kept, as in {env: NAME} or {file: PATH}"))
            }
        }
    }
}

fn variable_name<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        return Err(de::Error::custom("`env` takes the name of a variable, such as SLACK_URL, and not its value"));
    }
    Ok(name)
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "{{env: {name}}}"),
            Self::File(path) => write!(f, "{{file: {}}}", path.display()),
            Self::AwsSecret(id) => write!(f, "{{awsSecret: {id}}}"),
            Self::GcpSecret(name) => write!(f, "{{gcpSecret: {name}}}"),
        }
    }
}

impl SecretSource {
    /// The secret's place in a store or a file. For an environment variable, `Err` holds the variable's name.
    fn in_store(&self) -> Result<SecretRef, &str> {
        match self {
            Self::Env(name) => Err(name),
            Self::File(path) => Ok(SecretRef::File(path.clone())),
            Self::AwsSecret(id) => Ok(SecretRef::AwsSecret(id.clone())),
            Self::GcpSecret(name) => Ok(SecretRef::GcpSecret(name.clone())),
        }
    }

    /// The distinct `sources` that are in a store or a file, and so need permission to read.
    pub fn stored<'a>(sources: impl Iterator<Item = &'a Self>) -> Vec<SecretRef> {
        let distinct: BTreeSet<_> = sources.collect();
        distinct.into_iter().filter_map(|source| source.in_store().ok()).collect()
    }

    /// Finds a variable or a file that is missing or empty.
    pub fn check_machine(&self) -> Result<(), String> {
        match self {
            Self::Env(name) => variable(name).map(drop),
            Self::File(path) if !path.is_file() => Err(format!("there is no file {}", path.display())),
            Self::File(path) => match fs::read_to_string(path).map(SecretString::from) {
                Ok(text) => self.trimmed(&text).map(drop),
                Err(error) => Err(format!("can't read {}: {error}", path.display())),
            },
            Self::AwsSecret(_) | Self::GcpSecret(_) => Ok(()),
        }
    }

    /// Drops the cached value, so that the next read goes to the cloud. Call this after a failure, which a rotated
    /// secret may have caused.
    pub fn forget(&self, fleet: &Fleet) {
        if let Ok(stored) = self.in_store() {
            fleet.forget_secret(&stored);
        }
    }

    /// Reads a variable or a file afresh, and a cloud's secret once a minute, so that each can be rotated.
    pub async fn read(&self, fleet: &Fleet) -> Result<SecretString, String> {
        let stored = match self.in_store() {
            Ok(stored) => stored,
            Err(name) => return variable(name),
        };
        let secret = fleet.recent_secret(&stored).await.map_err(|error| error.to_string())?;
        self.trimmed(&secret)
    }

    /// An empty secret counts as missing. A request that was sent with it would be rejected, and so lost.
    fn trimmed(&self, secret: &SecretString) -> Result<SecretString, String> {
        match secret.expose_secret().trim() {
            "" => Err(format!("{self} is empty")),
            text => Ok(text.into()),
        }
    }
}

fn variable(name: &str) -> Result<SecretString, String> {
    let value = env::var(name).ok().filter(|value| !value.trim().is_empty());
    value.map(|value| value.trim().into()).ok_or_else(|| format!("${name} is not set"))
}
