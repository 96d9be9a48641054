//! A ConfigMap or a Secret, as its event tells of it.

use jiff::Timestamp;
use serde::Deserialize;
use watchpost_event::{Change, Event, FieldPath, Unreadable};
use watchpost_kubernetes::Meta;

const MATCH: &str = "reloader.stakater.com/match";
const IGNORE: &str = "reloader.stakater.com/ignore";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    ConfigMap,
    Secret,
}

impl Kind {
    /// The kind as annotations spell it.
    pub fn word(self) -> &'static str {
        match self {
            Self::ConfigMap => "configmap",
            Self::Secret => "secret",
        }
    }
}

pub(crate) struct Source {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
    pub change: Change,
    /// When the forwarder saw the change.
    pub seen: Option<Timestamp>,
    pub created: Timestamp,
    /// When anything of the source was last written.
    pub written: Timestamp,
    /// Whether it has Reloader's `match` annotation. A deletion doesn't say, so it counts as having it.
    pub is_a_match: bool,
    pub is_ignored: bool,
}

/// What events must carry for [`Source::of`].
pub(crate) fn paths() -> Vec<FieldPath> {
    let times = ["metadata.creationTimestamp", "metadata.managedFields[*].time"];
    let times = times.map(|path| path.parse().expect("a valid path"));
    times.into_iter().chain([MATCH, IGNORE].map(|key| FieldPath::of(["metadata", "annotations", key]))).collect()
}

impl Source {
    /// `None` for an event about any other kind.
    pub fn of(event: &Event) -> Result<Option<Self>, Unreadable> {
        #[derive(Deserialize)]
        struct Data {
            metadata: Meta,
        }
        let kind = match event.object.kind.as_str() {
            "ConfigMap" => Kind::ConfigMap,
            "Secret" => Kind::Secret,
            _ => return Ok(None),
        };
        let Data { metadata } = event.decode()?;
        let created = metadata.creation_timestamp.unwrap_or_default();
        let writes = metadata.managed_fields.iter().filter_map(|entry| entry["time"].as_str()?.parse().ok());
        Ok(Some(Self {
            kind,
            change: event.change,
            seen: event.time,
            created,
            written: writes.max().unwrap_or(created),
            is_a_match: is_true(metadata.annotations.get(MATCH)) || event.change == Change::Deleted,
            is_ignored: is_true(metadata.annotations.get(IGNORE)),
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name,
            uid: metadata.uid,
            version: metadata.resource_version,
        }))
    }
}

/// Reads an annotation as Reloader does, which takes all of Go's spellings of true.
pub(crate) fn is_true(value: Option<&String>) -> bool {
    value.is_some_and(|value| ["true", "True", "TRUE", "t", "T", "1"].contains(&value.as_str()))
}
