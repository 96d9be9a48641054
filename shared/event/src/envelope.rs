//! The CloudEvents 1.0 envelope, in structured JSON.

use std::{borrow::Cow, fmt};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::Cause;

pub(crate) const SOURCE_PREFIX: &str = "/clusters/";
const TYPE_PREFIX: &str = "watchpost.object.";

/// What happened to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// It was created, or entered the route's selection.
    Added,
    /// One of the route's fields changed.
    Changed,
    /// It was deleted, or left the route's selection.
    Deleted,
    /// It is sent again, and is not known to have changed.
    Resynced,
}

impl Change {
    /// The last part of the event's `type`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Deleted => "deleted",
            Self::Resynced => "resynced",
        }
    }

    /// Merges this change with a later one. The later change wins, except that `Resynced` never hides `Added` or
    /// `Changed`.
    #[must_use]
    pub fn then(self, later: Self) -> Self {
        match (self, later) {
            (Self::Added | Self::Changed, Self::Resynced) => self,
            _ => later,
        }
    }

    fn from_type(name: &str) -> Option<Self> {
        let name = name.strip_prefix(TYPE_PREFIX)?;
        [Self::Added, Self::Changed, Self::Deleted, Self::Resynced].into_iter().find(|change| change.as_str() == name)
    }
}

/// The part of an object that every event carries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    /// Such as `v1` or `apps/v1`.
    pub api_version: String,
    /// Such as `Node`.
    pub kind: String,
    /// Absent for a cluster-scoped kind.
    pub namespace: Option<String>,
    /// Another object may reuse the name after a deletion.
    pub name: String,
    /// Distinguishes the object from earlier and later ones with the same name.
    pub uid: String,
    /// The version at which the object had the state that the event carries.
    pub resource_version: String,
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}

/// One state of one object, as seen by one route.
#[derive(Clone)]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent attributes")]
pub struct Event {
    /// The same for every copy of one change, whichever process sends it.
    pub id: String,
    /// The name of the cluster that holds the object.
    pub cluster: String,
    /// What happened.
    pub change: Change,
    /// Why the event was sent. Only some `resynced` and `deleted` events have a cause.
    pub cause: Option<Cause>,
    /// The object that the event is about.
    pub object: Identity,
    /// The object's API path.
    pub subject: String,
    /// When the forwarder saw the change.
    pub time: Option<Timestamp>,
    /// The route that sent the event.
    pub route: String,
    /// A hash of the route's fields. If the hash isn't the one that a consumer expects, a field may be absent only
    /// because the route doesn't send it.
    pub fieldset: String,
    /// Events with the same key are handled one at a time, in order.
    pub partition_key: String,
    /// The chosen fields were left out, so their absence means nothing.
    pub truncated: bool,
    /// With `truncated`: the object left the route before its fields could be read again.
    pub gone: bool,
    /// The route is a report, and the forwarder has decided that this event is worth reporting. Older forwarders never
    /// set this.
    pub report: bool,
    /// On a `local` hook's deletion: a request for this object has reached the target.
    #[doc(hidden)]
    pub delivered: bool,
    /// The W3C context of the trace that the forwarder began.
    pub traceparent: Option<String>,
    /// The pruned object; `None` stands for its identity alone.
    pub data: Option<Box<RawValue>>,
}

// Leaves out `data`, which may hold a Secret's values.
impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.change.as_str(), self.object, self.id)
    }
}

/// Why a message can't be read as an event. The text never quotes the message's `data`.
#[derive(Debug, thiserror::Error)]
#[error("unreadable event: {0}")]
pub struct Unreadable(String);

impl From<serde_json::Error> for Unreadable {
    fn from(error: serde_json::Error) -> Self {
        let text = error.to_string();
        // serde quotes a value that it did not expect.
        match text.rsplit_once(", expected ") {
            Some((_, expected)) if error.is_data() => Self(format!("expected {expected}")),
            _ => Self(text),
        }
    }
}

impl Event {
    /// An event that carries only the object's identity.
    pub fn new(id: String, cluster: String, change: Change, object: Identity) -> Self {
        Self {
            id,
            cluster,
            change,
            cause: None,
            object,
            subject: String::new(),
            time: None,
            route: String::new(),
            fieldset: String::new(),
            partition_key: String::new(),
            truncated: false,
            gone: false,
            report: false,
            delivered: false,
            traceparent: None,
            data: None,
        }
    }

    /// Reads one event. Attributes that this version doesn't know are ignored.
    pub fn parse(json: &[u8]) -> Result<Self, Unreadable> {
        let wire: Wire<Box<RawValue>> = serde_json::from_slice(json)?;
        if wire.specversion != "1.0" {
            return Err(Unreadable(format!("specversion is {:?}, not \"1.0\"", wire.specversion)));
        }
        let cluster = (wire.source.strip_prefix(SOURCE_PREFIX))
            .ok_or_else(|| Unreadable(format!("source {:?} is not {SOURCE_PREFIX}NAME", wire.source)))?;
        let change =
            Change::from_type(&wire.kind).ok_or_else(|| Unreadable(format!("unknown type {:?}", wire.kind)))?;
        let head: Head = serde_json::from_str(wire.data.get())?;
        let text = |attribute: Option<Cow<str>>| attribute.unwrap_or_default().into_owned();
        Ok(Self {
            id: wire.id.into_owned(),
            cluster: cluster.to_owned(),
            change,
            cause: wire.cause.as_deref().and_then(Cause::from_name),
            object: head.into(),
            subject: text(wire.subject),
            time: wire.time,
            route: text(wire.route),
            fieldset: text(wire.fieldset),
            partition_key: text(wire.partitionkey),
            truncated: wire.truncated.unwrap_or_default(),
            gone: wire.gone.unwrap_or_default(),
            report: wire.report.unwrap_or_default(),
            delivered: wire.delivered.unwrap_or_default(),
            traceparent: wire.traceparent.map(Cow::into_owned),
            data: Some(wire.data),
        })
    }

    /// The `source` attribute.
    pub fn source(&self) -> String {
        format!("{SOURCE_PREFIX}{}", self.cluster)
    }

    /// The `type` attribute.
    pub fn event_type(&self) -> String {
        format!("{TYPE_PREFIX}{}", self.change.as_str())
    }

    /// Decodes the pruned object.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Unreadable> {
        Ok(match &self.data {
            Some(data) => serde_json::from_str(data.get())?,
            None => serde_json::from_str(&serde_json::to_string(&Head::from(&self.object))?)?,
        })
    }

    /// The event as one line of JSON.
    pub fn to_json(&self) -> String {
        match &self.data {
            Some(data) => self.encode(data),
            None => self.encode(Head::from(&self.object)),
        }
    }

    fn encode(&self, data: impl Serialize) -> String {
        fn unless_empty(text: &str) -> Option<Cow<'_, str>> {
            (!text.is_empty()).then(|| text.into())
        }
        let wire = Wire {
            specversion: "1.0".into(),
            id: self.id.as_str().into(),
            source: self.source(),
            kind: self.event_type(),
            subject: unless_empty(&self.subject),
            time: self.time,
            datacontenttype: Some("application/json".into()),
            route: unless_empty(&self.route),
            fieldset: unless_empty(&self.fieldset),
            partitionkey: unless_empty(&self.partition_key),
            cause: self.cause.map(|cause| cause.as_str().into()),
            truncated: self.truncated.then_some(true),
            gone: self.gone.then_some(true),
            report: self.report.then_some(true),
            delivered: self.delivered.then_some(true),
            traceparent: self.traceparent.as_deref().map(Cow::from),
            data,
        };
        let json = serde_json::to_string(&wire).expect("an envelope holds only text and JSON");
        // JSON allows these two characters raw, and SQS does not.
        if json.is_ascii() { json } else { json.replace('\u{fffe}', "\\ufffe").replace('\u{ffff}', "\\uffff") }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a CloudEvent")]
struct Wire<'a, D> {
    specversion: Cow<'a, str>,
    id: Cow<'a, str>,
    source: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    subject: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
    datacontenttype: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fieldset: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partitionkey: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gone: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    report: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivered: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    traceparent: Option<Cow<'a, str>>,
    data: D,
}

/// An [`Identity`] in the shape of a Kubernetes object.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object")]
pub(crate) struct Head {
    api_version: String,
    kind: String,
    metadata: Metadata,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object's metadata")]
struct Metadata {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(default)]
    resource_version: String,
    #[serde(default)]
    uid: String,
}

impl Head {
    pub(crate) fn is_of(&self, object: &Identity) -> bool {
        self.metadata.name == object.name && self.metadata.uid == object.uid
    }
}

impl From<Head> for Identity {
    fn from(Head { api_version, kind, metadata }: Head) -> Self {
        let Metadata { name, namespace, resource_version, uid } = metadata;
        Self { api_version, kind, namespace, name, uid, resource_version }
    }
}

impl From<&Identity> for Head {
    fn from(identity: &Identity) -> Self {
        let Identity { api_version, kind, namespace, name, uid, resource_version } = identity.clone();
        Self { api_version, kind, metadata: Metadata { name, namespace, resource_version, uid } }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// An event as it may still sit in someone's queue. Every later release must read it.
    const STORED: &str = include_str!("../fixtures/event-v1.json");

    fn stored_with(attribute: &str, value: Value) -> Result<Event, Unreadable> {
        let mut event: Value = serde_json::from_str(STORED).unwrap();
        event[attribute] = value;
        Event::parse(event.to_string().as_bytes())
    }

    #[test]
    fn a_stored_event_opens_whole() {
        let event = Event::parse(STORED.as_bytes()).unwrap();
        assert_eq!((event.cluster.as_str(), event.change), ("prod-eu", Change::Changed));
        assert_eq!(event.object.to_string(), "Node/worker-7");
        assert_eq!(event.to_json(), STORED.trim_end());
    }

    #[test]
    fn unknown_and_null_attributes_are_ignored() {
        assert!(stored_with("comingsoon", json!(1)).is_ok());
        assert!(!stored_with("truncated", Value::Null).unwrap().truncated);
    }

    #[test]
    fn an_unreadable_event_names_the_cause_and_quotes_no_data() {
        for (attribute, value, cause) in [
            ("specversion", json!("0.3"), "specversion is \"0.3\""),
            ("source", json!("elsewhere"), "is not /clusters/NAME"),
            ("type", json!("dev.knative.add"), "unknown type"),
            ("data", json!({"apiVersion": "v1", "kind": "Node"}), "missing field `metadata`"),
            ("data", json!("hunter2"), "expected a Kubernetes object"),
        ] {
            let error = stored_with(attribute, value).unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn characters_that_sqs_refuses_are_escaped() {
        let object = Identity { name: "a\u{fffe}\u{ffff}".into(), ..Identity::default() };
        let json = Event::new("1".into(), "c".into(), Change::Added, object.clone()).to_json();
        assert!(json.is_ascii());
        assert_eq!(Event::parse(json.as_bytes()).unwrap().object, object);
    }
}
