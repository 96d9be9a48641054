//! Turns an entry's message into an event.

use watchpost_event::{Change, Event, Group, digest};

use super::{Entry, Fields, Message};
use crate::{
    object::{Key, ObjectId},
    plan::{Plan, Route},
};

/// The event for an entry's first message. `plural` is its kind's name in API paths.
pub(crate) fn of(plan: &Plan, plural: &str, key: &Key, entry: &Entry) -> Option<Event> {
    let message = entry.owed.first()?;
    let route = &plan.routes[key.route];
    let mut event = envelope(plan, plural, key, message);
    event.delivered = message.is_deletion() && entry.seen.is_delivered && route.is_local;
    event.data = message.json().map(ToOwned::to_owned);
    event.truncated = event.data.is_none() && !message.is_deletion();
    event.gone = event.truncated && !entry.lacks_payload() && message.payload.is_none();
    // A consumer must not take a field that an edit has added since for one that the object lacked.
    if event.data.is_some() && message.fingerprint().is_none() {
        event.fieldset.clear();
    }
    if let Some(group) = key.object.group_key() {
        name_a_member(&mut event, group, entry, route);
        event.subject = route.subject(plural, &ObjectId::of(&event.object));
    }
    if route.policy.sends_previous && !event.truncated {
        let previous = previous(entry, message).and_then(|fields| fields.with_identity(&event.object));
        // With no earlier state, this removes any `previous` field of the object's own, which would be mistaken for
        // ours.
        event.set_previous(previous.as_deref());
    }
    if route.policy.sends_interim() && !message.maybe_told.is_empty() {
        let states = message.maybe_told.iter().filter_map(|fields| fields.with_identity(&event.object));
        event.set_interim(&states.collect::<Vec<_>>());
    }
    Some(event)
}

/// Gives a group's event the identity of the member whose fields it holds. A deletion holds the member that the target
/// last heard of.
fn name_a_member(event: &mut Event, key: String, entry: &Entry, route: &Route) {
    if let Some(message) = entry.owed.first().filter(|message| message.is_deletion()) {
        event.data = previous(entry, message).and_then(|fields| fields.with_identity(&event.object));
        event.set_group(&Group { key, ..Group::default() });
    }
    if let Some(member) = event.data.as_ref().and_then(|data| route.projection.skim(data.get().as_bytes()).ok()) {
        event.object = member.identity().clone();
    }
}

/// The state that the target last heard of. If it may have heard either of two, pick the one that differs from the
/// event's.
fn previous<'a>(entry: &'a Entry, message: &'a Message) -> Option<&'a Fields> {
    let maybe_told = message.maybe_told.last();
    if message.is_deletion() {
        return entry.told.as_ref().or(maybe_told);
    }
    // A state from before an edit of `fields` would seem to differ in every field that the edit touched.
    let told = entry.told.as_ref().filter(|told| told.fingerprint.is_some())?;
    let is_back_to_told = message.news.change == Change::Changed && message.fingerprint() == told.fingerprint;
    if is_back_to_told { maybe_told.or(Some(told)) } else { Some(told) }
}

/// The event without its data.
fn envelope(plan: &Plan, plural: &str, key: &Key, message: &Message) -> Event {
    let route = &plan.routes[key.route];
    let object = &key.object;
    let change = message.news.change;
    let version = message.version.to_string();
    // A group changes with no new version when a member's `keepFor` ends.
    let can_share_its_version = message.is_resend() || (route.policy.has_groups() && change == Change::Changed);
    let round = if can_share_its_version { message.time.0.to_string() } else { String::new() };
    let id =
        digest([&plan.cluster, &route.name, &route.definition, object.as_str(), &version, change.as_str(), &round]);
    let identity = object.identity(&route.api_version, &route.kind, &message.version);
    let mut event = Event::new(id, plan.cluster.clone(), change, identity);
    event.cause = message.news.cause;
    event.subject = route.subject(plural, object);
    event.time = message.time.timestamp();
    event.route.clone_from(&route.name);
    event.fieldset = route.projection.fieldset().into();
    event.partition_key = plan.partition_key(key.route, object);
    event.report = route.policy.reports();
    event
}
