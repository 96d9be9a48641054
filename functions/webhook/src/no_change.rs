//! Skips events in which nothing changed, for compatibility with older forwarders. Those sent a reporting hook every
//! event that might be a change, and left the hook to filter them. A current forwarder filters, and sets
//! `event.report`.

use serde_json::{Value, json};
use watchpost_config::Route;
use watchpost_event::{Cause, Change, Event, FieldPath, Projection, REQUESTED_AT, Step};

use crate::hook::Hook;

pub(crate) fn is_no_news(hook: &Hook, event: &Event, object: &Value, previous: Option<&Value>) -> bool {
    let route = &hook.route;
    let is_about_changes = route.changes_only || !route.events.contains(&Change::Added);
    let is_reminder =
        event.cause == Some(Cause::FollowUp) || (event.cause == Some(Cause::Resync) && route.resync.is_some());
    !event.report && is_about_changes && !is_reminder && is_no_change(route, event, object, previous)
}

/// Whether the event shows no change in the route's fields, so that a message would say "from A to A".
fn is_no_change(route: &Route, event: &Event, object: &Value, previous: Option<&Value>) -> bool {
    if event.change == Change::Deleted || event.cause == Some(Cause::Requested) {
        return false;
    }
    let Some(previous) = previous else { return event.change == Change::Resynced };
    let request = |object: &Value| object["metadata"]["annotations"].get(REQUESTED_AT).cloned();
    let is_requested = request(object).is_some() && request(object) != request(previous);
    // A Secret's values are blank in both states, so only the forwarder can tell whether they changed.
    let is_changed_secret = event.object.kind == "Secret" && event.change == Change::Changed;
    let counts_version = previous["metadata"].get("resourceVersion").is_some();
    let compared = |state| chosen_fields(without_extras(route, state), counts_version);
    !is_requested && !is_changed_secret && compared(object) == compared(previous)
}

/// Drops the fields that are carried only for the templates, since a change to those is not reported.
fn without_extras(route: &Route, state: &Value) -> Value {
    if route.carried.extras.is_empty() {
        return state.clone();
    }
    // The state's lists are already pruned, so an index into the original list no longer applies.
    let anywhere = |step: &Step| if matches!(step, Step::Index(_)) { Step::Each } else { step.clone() };
    let at_any_position = |field: &FieldPath| FieldPath::from_steps(field.steps().iter().map(anywhere).collect());
    let fields: Vec<_> = route.fields.iter().map(at_any_position).collect();
    let trigger = Projection::new(&route.watch.api_version, &route.watch.kind, &fields).revealing_secrets();
    trigger.apply(state.to_string().as_bytes()).map_or_else(|_| state.clone(), |pruned| pruned.object().clone())
}

/// Removes the metadata that events carry whatever the route's fields are, so that states can be compared.
fn chosen_fields(mut object: Value, counts_version: bool) -> Value {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        if !counts_version {
            metadata.remove("resourceVersion");
        }
        if let Value::Object(annotations) = metadata.entry("annotations").or_insert(json!({})) {
            annotations.remove(REQUESTED_AT);
        }
    }
    object
}
