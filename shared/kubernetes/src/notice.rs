//! Kubernetes Events, which `kubectl describe` shows beside their object.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use kube::api::ListParams;
use serde::de::IgnoredAny;
use serde_json::json;
use watchpost_event::{Identity, digest};

use crate::{Api, Connection, Error, Rule};

const MAX_NOTE_BYTES: usize = 1024;
const FAILED: &str = "Failed";
/// The annotation with the id of the watchpost event that failed.
const EVENT_ID: &str = "watchpost/event-id";

/// An Event about an object. The same notice is recorded once, until the cluster expires it.
#[derive(Clone, Debug)]
pub struct Notice {
    /// The object that the Event is about.
    pub regarding: Identity,
    /// True for the type `Warning`, and false for `Normal`.
    pub warning: bool,
    /// One word in `UpperCamelCase`.
    pub reason: String,
    /// For people.
    pub note: String,
    /// Notices with the same object, reason and key are one notice. The key is the note unless it is set.
    pub key: String,
    /// For alerting tools.
    pub annotations: BTreeMap<String, String>,
}

impl Notice {
    /// A `Warning` Event.
    pub fn warning(regarding: &Identity, reason: &str, note: &str) -> Self {
        Self {
            regarding: regarding.clone(),
            warning: true,
            reason: reason.into(),
            note: note.into(),
            key: note.into(),
            annotations: BTreeMap::new(),
        }
    }

    /// The `Warning` that goes with the outcome `rejected`.
    pub fn rejection(regarding: &Identity, note: &str) -> Self {
        Self::warning(regarding, "Rejected", note)
    }

    /// The `Warning` for an event that has failed more than once.
    pub fn failure(regarding: &Identity, event_id: &str, note: &str) -> Self {
        let mut notice = Self::warning(regarding, FAILED, note);
        notice.key = format!("{event_id} {note}");
        notice.annotations.insert(EVENT_ID.into(), event_id.into());
        notice
    }

    /// The note of the latest [`Notice::failure`] that the cluster still has for each of a function's events, by id.
    pub async fn failures(connection: &Connection, function: &str) -> Result<BTreeMap<String, String>, Error> {
        let ours = ListParams::default().fields(&format!("reportingController=watchpost/{function},reason={FAILED}"));
        let mut recorded = kube::Api::<Event>::all(connection.client()).list(&ours).await?.items;
        recorded.sort_by_key(|event| event.event_time.clone());
        let with_id = |event: Event| Some((event.metadata.annotations?.remove(EVENT_ID)?, event.note?));
        Ok(recorded.into_iter().filter_map(with_id).collect())
    }

    /// The right to `create` notices, or to `get` them. Those about a cluster-scoped object go to `default`.
    pub fn rule(verbs: &str) -> Rule {
        Rule::new("events.k8s.io/v1", "events", verbs)
    }

    /// Whether the cluster still has this notice.
    pub async fn is_recorded(&self, connection: &Connection) -> Result<bool, Error> {
        Ok(self.api(connection).metadata(&self.name()).await?.is_some())
    }

    fn name(&self) -> String {
        format!("watchpost.{}", digest([&self.regarding.uid, &self.reason, &self.key]))
    }

    fn namespace(&self) -> &str {
        self.regarding.namespace.as_deref().unwrap_or("default")
    }

    fn api(&self, connection: &Connection) -> Api {
        connection.api("events.k8s.io/v1", "events").within(self.namespace())
    }

    /// Records the Event in the name of a function, unless it is there already.
    pub async fn record(&self, connection: &Connection, function: &str) -> Result<(), Error> {
        let Identity { api_version, kind, namespace, name, uid, .. } = &self.regarding;
        let event = json!({
            "metadata": {"name": self.name(), "annotations": self.annotations},
            "regarding": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "note": self.note[..self.note.floor_char_boundary(MAX_NOTE_BYTES)],
            "action": "Handle",
            "eventTime": format!("{:.6}", Timestamp::now()),
            "reportingController": format!("watchpost/{function}"),
            "reportingInstance": function,
        });
        match self.api(connection).create::<IgnoredAny>(&event).await {
            Err(error) if !error.is(409) => Err(error),
            _ => Ok(()),
        }
    }
}
