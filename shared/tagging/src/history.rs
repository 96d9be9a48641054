//! Reads an object's earlier states from an event. A tagger keeps no record of what it wrote, so these states are its
//! only proof that a tag came from a label.
//!
//! `data.previous` alone is not enough. If a label goes from `a` to `b` and is then removed, the merged event says
//! "from `a` to nothing", though an earlier delivery may have written `b`. Such states are carried in `data.interim`.
//! The forwarder adds the states that it sent without getting an answer, and merging queued events adds the rest.

use serde::{Deserialize, Serialize};
use watchpost_event::Event;
use watchpost_kubernetes::Meta;

use crate::Tags;

/// One state of an object, as far as the taggers read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PastState {
    metadata: PastMetadata,
    status: PastStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct PastMetadata {
    labels: Tags,
    annotations: Tags,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct PastStatus {
    phase: Option<String>,
}

impl PastState {
    /// The object's labels, limited to those that the route selects.
    pub fn labels(&self) -> &Tags {
        &self.metadata.labels
    }

    /// The object's annotations, limited to those that the route selects.
    pub fn annotations(&self) -> &Tags {
        &self.metadata.annotations
    }

    /// The object's `status.phase`, such as a claim's `Bound`.
    pub fn phase(&self) -> Option<&str> {
        self.status.phase.as_deref()
    }
}

/// The states of `object` that the event carries. Empty if the event is about an earlier object with the same name.
pub fn past_states(event: &Event, object: &Meta) -> Vec<PastState> {
    if event.object.uid == object.uid { states_in(event) } else { Vec::new() }
}

/// Every state in an event. Its current state counts too, since the object may have changed again before we read it.
fn states_in(event: &Event) -> Vec<PastState> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Data {
        interim: Vec<PastState>,
    }
    let previous = event.previous().and_then(|previous| serde_json::from_str(previous.get()).ok());
    let Data { interim } = event.decode().unwrap_or_default();
    previous.into_iter().chain(interim).chain(event.decode().ok()).collect()
}

/// Merges `earlier` into `later`, keeping the states of both. Returns false if they must be handled separately.
pub(crate) fn merge(earlier: &Event, later: &mut Event) -> bool {
    // A key that the forwarder has stopped sending would look like a label that has gone.
    if earlier.fieldset != later.fieldset {
        return false;
    }
    let mut states = Vec::new();
    for state in states_in(earlier).into_iter().chain(states_in(later)) {
        if !states.contains(&state) {
            states.push(state);
        }
    }
    if !later.set_interim(&states) {
        return false;
    }
    later.absorb(earlier);
    true
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::keys::tests::tags;

    fn node(labels: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n", "uid": "1", "labels": tags(labels)}})
    }

    fn event(previous: Option<&str>, labels: &str) -> Event {
        let mut data = node(labels);
        if let Some(previous) = previous {
            data["previous"] = node(previous);
        }
        let kind = "watchpost.object.changed";
        let json = json!({"specversion": "1.0", "id": "1", "source": "/clusters/c", "type": kind, "data": data});
        Event::parse(json.to_string().as_bytes()).unwrap()
    }

    fn teams(event: &Event, uid: &str) -> Vec<String> {
        let object = Meta::deserialize(json!({"uid": uid})).unwrap();
        let mut teams: Vec<_> =
            past_states(event, &object).iter().filter_map(|state| state.labels().get("team").cloned()).collect();
        teams.sort();
        teams.dedup();
        teams
    }

    #[test]
    fn merged_events_keep_every_value_that_either_showed() {
        let mut second = event(Some("team=b"), "team=c");
        assert!(merge(&event(None, "team=a"), &mut second));
        let mut third = event(Some("team=c"), "");
        assert!(merge(&second, &mut third));
        assert_eq!(teams(&third, "1"), ["a", "b", "c"]);
        assert!(third.decode::<PastState>().unwrap().labels().is_empty());
    }

    #[test]
    fn events_with_different_fields_are_not_merged() {
        let mut later = event(None, "");
        later.fieldset = "fewer".into();
        assert!(!merge(&event(None, "team=a"), &mut later));
        assert!(teams(&later, "1").is_empty());
    }

    #[test]
    fn an_event_shows_nothing_of_a_new_object_with_the_same_name() {
        let event = event(Some("team=a"), "");
        assert_eq!(teams(&event, "1"), ["a"]);
        assert!(teams(&event, "2").is_empty());
    }
}
