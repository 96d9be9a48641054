//! The secrets of a hook or a script, which are kept outside the configuration file.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fmt, fs,
    path::PathBuf,
};

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use watchpost_cloud::Fleet;
use watchpost_config::{SecretRef, TextOr};

/// Where a secret is kept.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "Written")]
pub struct SecretSource {
    place: Place,
    /// If the place holds a JSON object, the entry to take from it.
    key: Option<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Variable(String),
    Stored(SecretRef),
}

/// Where a secret is kept: in one of `env`, `file`, `awsSecret` and `gcpSecret`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(rename = "SecretSource")]
struct Written {
    /// In this environment variable.
    #[serde(default, deserialize_with = "variable_name")]
    env: Option<String>,
    /// In this file.
    file: Option<PathBuf>,
    /// In AWS Secrets Manager, by name or ARN.
    aws_secret: Option<String>,
    /// In Google Secret Manager, as `projects/PROJECT/secrets/NAME`, optionally with `/versions/N`.
    gcp_secret: Option<String>,
    /// If that holds a JSON object, the entry to take from it.
    key: Option<String>,
}

// A value of the wrong form is likely to be the secret itself, so none of the errors below quotes it.
impl<'de> Deserialize<'de> for SecretSource {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let nowhere = || de::Error::custom("say where the secret is kept, as in {env: NAME} or {file: PATH}");
        let TextOr::<String, _>::Map(Written { env, file, aws_secret, gcp_secret, key }) = TextOr::deserialize(from)?
        else {
            return Err(nowhere());
        };
        let stored =
            [file.map(SecretRef::File), aws_secret.map(SecretRef::AwsSecret), gcp_secret.map(SecretRef::GcpSecret)];
        let mut places = stored.into_iter().flatten().map(Place::Stored).chain(env.map(Place::Variable));
        match (places.next(), places.next()) {
            (Some(place), None) => Ok(Self { place, key }),
            (None, _) => Err(nowhere()),
            _ => Err(de::Error::custom("only one of these may be given")),
        }
    }
}

fn variable_name<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(from)?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        return Err(de::Error::custom("`env` takes the name of a variable, such as SLACK_URL, and not its value"));
    }
    Ok(Some(name))
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Variable(name) => write!(f, "{{env: {name}"),
            Place::Stored(SecretRef::File(path)) => write!(f, "{{file: {}", path.display()),
            Place::Stored(SecretRef::AwsSecret(id)) => write!(f, "{{awsSecret: {id}"),
            Place::Stored(SecretRef::GcpSecret(name)) => write!(f, "{{gcpSecret: {name}"),
        }?;
        match &self.key {
            Some(key) => write!(f, ", key: {key}}}"),
            None => f.write_str("}"),
        }
    }
}

impl SecretSource {
    /// The secret's place in a store or a file. `None` for an environment variable.
    pub(super) fn in_store(&self) -> Option<&SecretRef> {
        if let Place::Stored(stored) = &self.place { Some(stored) } else { None }
    }

    /// The distinct `sources` that are in a store or a file, and so need permission to read.
    pub fn stored<'a>(sources: impl Iterator<Item = &'a Self>) -> Vec<SecretRef> {
        let distinct: BTreeSet<_> = sources.filter_map(Self::in_store).collect();
        distinct.into_iter().cloned().collect()
    }

    /// Finds a variable or a file that is missing or empty.
    pub fn check_machine(&self) -> Result<(), String> {
        let text = match &self.place {
            Place::Variable(name) => variable(name)?,
            Place::Stored(SecretRef::File(path)) if !path.is_file() => {
                return Err(format!("there is no file {}", path.display()));
            }
            Place::Stored(SecretRef::File(path)) => {
                fs::read_to_string(path).map_err(|error| format!("can't read {}: {error}", path.display()))?.into()
            }
            Place::Stored(_) => return Ok(()),
        };
        self.value_in(&text).map(drop)
    }

    /// Drops the cached value, so that the next read goes to the cloud. Call this after a failure, which a rotated
    /// secret may have caused.
    pub fn forget(&self, fleet: &Fleet) {
        if let Some(stored) = self.in_store() {
            fleet.forget_secret(stored);
        }
    }

    /// Reads a variable or a file afresh, and a cloud's secret once a minute, so that each can be rotated.
    pub async fn read(&self, fleet: &Fleet) -> Result<SecretString, String> {
        let text = match &self.place {
            Place::Variable(name) => variable(name)?,
            Place::Stored(stored) => fleet.recent_secret(stored).await.map_err(|error| error.to_string())?,
        };
        self.value_in(&text)
    }

    /// If `value`, which was read from here, is a JSON object that no `key` picks from: a sentence that says so. AWS's
    /// console stores a secret in that form unless it is told otherwise.
    pub fn unpicked_object(&self, value: &SecretString) -> Option<String> {
        let entries = entries_of(value).filter(|_| self.key.is_none())?;
        Some(format!("{self} is a JSON object with the keys {}", names(&entries)))
    }

    /// An empty secret counts as missing. A request that was sent with it would be rejected, and so lost.
    fn value_in(&self, text: &SecretString) -> Result<SecretString, String> {
        let value = match &self.key {
            Some(key) => self.entry(text, key)?,
            None => text.clone(),
        };
        match value.expose_secret().trim() {
            "" => Err(format!("{self} is empty")),
            trimmed => Ok(trimmed.into()),
        }
    }

    fn entry(&self, text: &SecretString, key: &str) -> Result<SecretString, String> {
        let entries = entries_of(text).ok_or_else(|| format!("{self} has a `key`, and holds no JSON object"))?;
        let json = entries.get(key).map(|value| value.get()).filter(|json| *json != "null");
        let json = json.ok_or_else(|| format!("{self} has no such key; it has {}", names(&entries)))?;
        // A number keeps its digits as they were written.
        Ok(serde_json::from_str::<String>(json).unwrap_or_else(|_| json.into()).into())
    }
}

fn entries_of(text: &SecretString) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(text.expose_secret().trim_start_matches('\u{feff}')).ok()
}

fn names(entries: &BTreeMap<String, &RawValue>) -> String {
    entries.keys().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn variable(name: &str) -> Result<SecretString, String> {
    let value = env::var(name).ok().filter(|value| !value.trim().is_empty());
    value.map(Into::into).ok_or_else(|| format!("${name} is not set"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn value(source: &Value, stored: &str) -> Result<String, String> {
        let value = SecretSource::deserialize(source).unwrap().value_in(&stored.into())?;
        Ok(value.expose_secret().into())
    }

    #[test]
    fn a_key_picks_one_entry_and_no_error_quotes_a_value() {
        let source = json!({"awsSecret": "chat", "key": "url"});
        assert_eq!(value(&source, r#"{"url": "hunter2\n", "other": 1}"#).unwrap(), "hunter2");
        assert_eq!(value(&source, r#"{"url": 12345678901234567890123.10}"#).unwrap(), "12345678901234567890123.10");
        for (stored, problem) in [
            (r#"{"URL": "hunter2"}"#, "has no such key; it has `URL`"),
            ("hunter2", "has a `key`, and holds no JSON object"),
            (r#"{"url": " "}"#, "is empty"),
        ] {
            assert_eq!(value(&source, stored).unwrap_err(), format!("{{awsSecret: chat, key: url}} {problem}"));
        }
    }

    #[test]
    fn an_object_with_no_key_is_noticed() {
        let source = SecretSource::deserialize(json!({"awsSecret": "chat"})).unwrap();
        let expected = "{awsSecret: chat} is a JSON object with the keys `url`";
        assert_eq!(source.unpicked_object(&r#"{"url": "hunter2"}"#.into()).unwrap(), expected);
        assert_eq!(source.unpicked_object(&"hunter2".into()), None);
    }
}
