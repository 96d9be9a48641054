//! The variables of a hook's expressions, and their values for one event.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use watchpost_event::{Cause, Change, Event, GROUP, PREVIOUS, Unreadable, Verbatim};
use watchpost_expression::{OBJECT, Scope};

use crate::{hook::Hook, open_alerts::Fate};

/// The event's attributes, and their keys.
pub(crate) const EVENT: &str = "event";
pub(crate) const EVENT_KEYS: [&str; 5] = ["type", "cause", "cluster", "id", "time"];
pub(crate) const GROUP_KEYS: [&str; 3] = ["key", "size", "names"];
pub(crate) const SECRETS: &str = "secrets";

pub(crate) const NAMESPACE_OBJECT: &str = "namespaceObject";
pub(crate) const WORKLOAD_OBJECT: &str = "workloadObject";
pub(crate) const INVOLVED_OBJECT: &str = "involvedObject";
pub(crate) const LOGS: &str = "logs";
/// The variables that are read from the cluster.
pub(crate) const RELATED: [&str; 4] = [NAMESPACE_OBJECT, WORKLOAD_OBJECT, INVOLVED_OBJECT, LOGS];

pub(crate) const TEMPLATE: Scope = Scope {
    subject: "a template",
    variables: &[OBJECT, PREVIOUS, EVENT, GROUP, NAMESPACE_OBJECT, WORKLOAD_OBJECT, INVOLVED_OBJECT, LOGS, SECRETS],
    is_test: false,
};
pub(crate) const IF: Scope = Scope {
    subject: "`if`",
    variables: &[OBJECT, PREVIOUS, EVENT, GROUP, NAMESPACE_OBJECT, WORKLOAD_OBJECT, INVOLVED_OBJECT],
    is_test: true,
};

/// What expressions see of one event.
pub(crate) struct Variables {
    values: BTreeMap<&'static str, Value>,
    /// For an all-clear: what became of its alert, if that is known.
    pub alert: Option<Fate>,
}

impl Variables {
    /// The variables that come with the event.
    pub fn of(hook: &Hook, event: &Event) -> Result<Self, Unreadable> {
        let Verbatim(mut object) = event.decode()?;
        // Unless the route adds these, a field with such a name belongs to the object itself.
        let mut take = |key, is_added: bool| object.as_object_mut().filter(|_| is_added)?.remove(key);
        let previous = take(PREVIOUS, hook.route.previous).unwrap_or_default();
        let group = take(GROUP, hook.route.group_by.is_some()).unwrap_or_default();

        if event.change == Change::Deleted && hook.deletes_from_last_state && previous.is_object() {
            object = previous.clone();
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.insert("resourceVersion".into(), event.object.resource_version.as_str().into());
            }
        }
        let attributes = json!({
            "type": event.change.as_str(),
            "cause": event.cause.map_or("", Cause::as_str),
            "cluster": event.cluster,
            "id": event.id,
            "time": event.time.map(|time| time.to_string()).unwrap_or_default(),
        });
        let values = [(OBJECT, object), (PREVIOUS, previous), (GROUP, group), (EVENT, attributes)].into();
        Ok(Self { values, alert: None })
    }

    /// Null if the variable has no value.
    pub fn get(&self, name: &str) -> &Value {
        self.values.get(name).unwrap_or(&Value::Null)
    }

    pub fn set(&mut self, name: &'static str, value: Value) {
        self.values.insert(name, value);
    }

    pub fn all(&self) -> Vec<(&str, &Value)> {
        self.values.iter().map(|(name, value)| (*name, value)).collect()
    }
}
