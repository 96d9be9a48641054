//! What a checkpoint tells a person: how far each route has got, and what has become of one object.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;
use watchpost_config::NamespacedName;
use watchpost_event::{Change, Event};

use crate::{
    Plan,
    checkpoint::{OLDEST, Rejection, Report, RouteRecord, Saved, SavedRoute},
    object::{Key, ObjectId},
    time::Time,
    tracker::{self, Message, Phase, Tally, fingerprint},
};

/// A target may answer 500 to one event for ever. After this long the event counts as a dead letter, which can be dropped.
const DEAD_AFTER: Duration = Duration::from_mins(10);

pub struct Progress {
    saved: Saved,
    /// Empty if the checkpoint has none.
    report: Report,
}

pub struct LastSave {
    /// Format 1 has none.
    pub time: Option<Timestamp>,
    /// Whether the forwarder stopped cleanly after this save.
    pub is_final: bool,
    /// An earlier release saved none of `forwarder`, `lease` and `takes_requests`.
    pub forwarder: Option<String>,
    pub lease: Option<NamespacedName>,
    pub takes_requests: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RouteProgress {
    pub name: String,
    pub objects: usize,
    /// On a route with `groupBy`: how many groups the objects form. The counts below are then of groups.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<usize>,
    /// Objects that wait for their `for` or `at`.
    pub pending: usize,
    /// Events that wait for a cooldown.
    pub cooling: usize,
    pub backlog: usize,
    /// How many events in the backlog have failed by their own fault.
    pub failing: usize,
    /// Events that were dropped past a limit, since the forwarder started.
    pub let_go: u64,
    pub watch_error: Option<String>,
    /// Why the route sends nothing: a path that its kind lacks, a missing secret or a missing namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_namespaces: Vec<String>,
    /// The oldest objects in the backlog. Those that are known to fail come first.
    pub oldest: Vec<OwedObject>,
    /// The last few rejected events, each kept until a newer event for its object is settled.
    pub rejected: Vec<RejectedEvent>,
    /// How many objects the route's `when` fails on. `when_failures` has the first few.
    pub unanswered: usize,
    pub when_failures: Vec<WhenFailure>,
}

#[derive(Serialize)]
pub struct WhenFailure {
    pub object: String,
    pub reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OwedObject {
    pub object: String,
    pub change: Change,
    pub since: Timestamp,
    /// Whether the event failed by its own fault. If not, `last_error` comes from an outage.
    pub failing: bool,
    pub last_error: Option<String>,
}

#[derive(Serialize)]
pub struct RejectedEvent {
    pub object: String,
    pub change: Change,
    pub time: Timestamp,
    pub reason: String,
}

/// An event that has failed by its own fault, and is still owed.
pub struct FailingEvent {
    /// The event, which is `truncated` if its fields are not in the checkpoint.
    pub event: Event,
    /// The last error. The checkpoint has one only for a route's first few failing events.
    pub reason: Option<String>,
}

/// What a route keeps about the objects that have, or had, one name.
#[derive(Default)]
pub struct ObjectProgress {
    /// The uid of the object that the route selects.
    pub uid: Option<String>,
    /// The version at which that object was last saved.
    pub version: Option<String>,
    /// The time that `at` gives, if that is still to come.
    pub not_before: Option<Timestamp>,
    /// Since when the object has stayed only for its `keepFor`.
    pub lingering_since: Option<Timestamp>,
    /// The key and size of the object's group. The fields below are then about that group.
    pub group: Option<(String, usize)>,
    pub pending_since: Option<Timestamp>,
    /// Set only if the cooldown holds an event back.
    pub cooling_since: Option<Timestamp>,
    /// The oldest owed event, which may belong to an earlier object with the same name.
    pub owed: Option<OwedObject>,
    pub rejected: Option<RejectedEvent>,
}

impl Progress {
    pub(crate) fn new(mut saved: Saved) -> Self {
        let report = saved.report.clone().unwrap_or_default();
        // A route that is held for a path has its state on the shelf, and is listed all the same.
        for name in report.held.keys() {
            if saved.routes.values().all(|route| route.record.name != *name) {
                let number = saved.routes.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
                let record = RouteRecord { name: name.clone(), ..RouteRecord::default() };
                saved.routes.insert(number, SavedRoute { record, ..SavedRoute::default() });
            }
        }
        Self { saved, report }
    }

    pub fn last_save(&self) -> LastSave {
        let commit = self.saved.commit.as_ref();
        LastSave {
            time: commit.and_then(|commit| commit.time?.timestamp()),
            is_final: commit.is_some_and(|commit| commit.clean),
            forwarder: self.saved.report.as_ref().map(|report| report.forwarder.clone()),
            lease: self.report.lease.as_ref().and_then(|lease| lease.parse().ok()),
            takes_requests: self.report.takes_requests,
        }
    }

    fn saved_route(&self, name: &str) -> Option<&SavedRoute> {
        self.senders().find(|route| route.record.name == name)
    }

    fn senders(&self) -> impl Iterator<Item = &SavedRoute> {
        self.saved.routes.values().filter(|route| !route.record.members)
    }

    /// On a route with `groupBy`: the saved route that has its objects.
    fn members(&self, route: &SavedRoute) -> Option<&SavedRoute> {
        self.saved.routes.values().find(|other| other.record.members && other.record.name == route.record.name)
    }

    pub fn has_route(&self, name: &str) -> bool {
        self.saved_route(name).is_some()
    }

    pub fn routes(&self) -> Vec<RouteProgress> {
        self.senders().map(|route| self.summary(route)).collect()
    }

    /// How many objects each route still owed when it left the configuration, by its name.
    pub fn removed_routes(&self) -> &BTreeMap<String, usize> {
        &self.report.removed_routes
    }

    pub fn route(&self, name: &str) -> Option<RouteProgress> {
        self.saved_route(name).map(|route| self.summary(route))
    }

    fn summary(&self, route: &SavedRoute) -> RouteProgress {
        let name = &route.record.name;
        let entries: Vec<_> = route.entries.backlog().collect();
        let mut backlog: Vec<_> = entries.iter().filter_map(|(id, entry)| Some((id, entry.due()?))).collect();
        backlog.sort_by_key(|&(id, message)| {
            (self.last_error(route, id).is_none(), !message.has_failed(), message.since, id)
        });
        let members = self.members(route);
        let watcher = members.unwrap_or(route);
        let own_tally = tally_of(route);
        let tally = own_tally.with_members(tally_of(watcher));
        let when_failure = |(id, entry): (_, &tracker::Entry)| {
            Some(WhenFailure { reason: entry.when_failure()?.into(), object: spelled(route, id) })
        };
        RouteProgress {
            unanswered: tally.unanswered,
            when_failures: watcher.entries.whole().filter_map(when_failure).take(OLDEST).collect(),
            name: name.clone(),
            objects: tally.objects,
            groups: members.map(|_| own_tally.objects),
            pending: tally.pending,
            cooling: tally.cooling,
            backlog: tally.backlog,
            failing: tally.failing,
            let_go: self.report.let_go.get(name).copied().unwrap_or_default(),
            watch_error: self.report.watch_errors.get(name).cloned(),
            held: self.report.held.get(name).cloned(),
            missing_namespaces: self.report.missing_namespaces.get(name).cloned().unwrap_or_default(),
            oldest: backlog.iter().take(OLDEST).map(|(id, message)| self.owed_object(route, id, message)).collect(),
            rejected: self.rejections(route).map(|rejection| rejected_event(route, rejection)).collect(),
        }
    }

    fn last_error(&self, route: &SavedRoute, id: &ObjectId) -> Option<&String> {
        self.report.send_errors.get(&route.record.name)?.get(id)
    }

    fn rejections(&self, route: &SavedRoute) -> impl Iterator<Item = &Rejection> {
        self.report.rejections.get(&route.record.name).into_iter().flatten()
    }

    fn owed_object(&self, route: &SavedRoute, id: &ObjectId, message: &Message) -> OwedObject {
        OwedObject {
            object: spelled(route, id),
            change: message.news.change,
            since: message.since.timestamp().unwrap_or_default(),
            failing: message.has_failed(),
            last_error: self.last_error(route, id).cloned(),
        }
    }

    /// How many objects a route selects, in one namespace or in all. A summary knows only the latter.
    pub fn count(&self, route: &str, namespace: Option<&str>) -> usize {
        let Some(route) = self.saved_route(route) else { return 0 };
        let selected = || route.entries.within(namespace).filter(|(_, seen)| seen.phase != Phase::Unselected).count();
        route.record.tally.map_or_else(selected, |tally| tally.objects)
    }

    pub fn object(&self, route: &str, namespace: Option<&str>, name: &str) -> ObjectProgress {
        let Some(route) = self.saved_route(route) else { return ObjectProgress::default() };
        let named = ObjectId::named(namespace, name);
        let Some(members) = self.members(route) else { return self.entry_progress(route, &named) };

        let member = self.entry_progress(members, &named);
        let Some(group) = members.entries.named(&named).find_map(|(_, entry)| Some(entry.membership()?.group)) else {
            return member;
        };
        let size =
            members.entries.whole().filter(|(_, entry)| entry.is_selected() && entry.group() == Some(&group)).count();
        let ObjectProgress { pending_since, cooling_since, owed, rejected, .. } = self.entry_progress(route, &group);
        let group = group.group_key().map(|key| (key, size));
        ObjectProgress { group, pending_since, cooling_since, owed, rejected, ..member }
    }

    /// What a route keeps under the name in `named`.
    fn entry_progress(&self, route: &SavedRoute, named: &ObjectId) -> ObjectProgress {
        let holders: Vec<_> = route.entries.named(named).collect();
        let selected = holders.iter().find(|(_, entry)| matches!(entry.phase(), Phase::Pending | Phase::Selected));
        let clocks = selected.map(|(_, entry)| entry.clocks().clone()).unwrap_or_default();
        let with_messages = holders.iter().filter_map(|(id, entry)| Some((id, entry, entry.owed.first()?)));
        let oldest = with_messages.min_by_key(|(.., message)| message.order);
        let rejection = self.rejections(route).find(|rejection| rejection.object.without_uid() == named.without_uid());
        ObjectProgress {
            uid: selected.map(|(id, _)| id.uid().into()),
            version: selected.map(|(_, entry)| entry.seen.version.to_string()),
            not_before: clocks.not_before.and_then(Time::timestamp),
            lingering_since: clocks.lingering.and_then(|lingering| lingering.countdown.started().timestamp()),
            group: None,
            pending_since: clocks.pending.and_then(|pending| pending.started().timestamp()),
            cooling_since: oldest.and_then(|(_, entry, _)| entry.clocks().cooldown?.started().timestamp()),
            owed: oldest.map(|(id, _, message)| self.owed_object(route, id, message)),
            rejected: rejection.map(|rejection| rejected_event(route, rejection)),
        }
    }

    /// A route's failing events, and those that the target has long been refusing, oldest first.
    pub fn failing_events(&self, plan: &Plan, route: &str, now: Timestamp) -> Vec<FailingEvent> {
        let (Some(id), Some(saved)) = (plan.route_named(route), self.saved_route(route)) else { return Vec::new() };
        let is_dead = |object: &ObjectId, message: &Message| {
            let is_old = message.since.timestamp().is_some_and(|since| since + DEAD_AFTER <= now);
            let is_long_refused = is_old && self.last_error(saved, object).is_some();
            message.has_failed() || is_long_refused
        };
        let failing = saved.entries.backlog().filter(|(id, entry)| entry.due().is_some_and(|due| is_dead(id, due)));
        let mut failing: Vec<_> = failing.collect();
        failing.sort_by_key(|(_, entry)| entry.owed.first().map(|message| message.order));
        let with_reason = |object: ObjectId, entry: &tracker::Entry| {
            let reason = self.last_error(saved, &object).cloned();
            let event = tracker::event::of(plan, &saved.record.plural, &Key { route: id, object }, entry)?;
            Some(FailingEvent { event, reason })
        };
        failing.into_iter().filter_map(|(object, entry)| with_reason(object, &entry)).collect()
    }

    /// Whether the forwarder runs a route as `plan` has it.
    pub fn agrees_with(&self, plan: &Plan, route: &str) -> bool {
        let (Some(id), Some(saved)) = (plan.route_named(route), self.saved_route(route)) else { return false };
        plan.routes[id].is_as_saved(&saved.record.definition, saved.record.aspects.as_ref())
    }

    /// Whether the forwarder has seen an object's chosen fields as `json` has them.
    pub fn has_seen(&self, plan: &Plan, route: &str, json: &[u8]) -> bool {
        let (Some(id), Some(saved)) = (plan.route_named(route), self.saved_route(route)) else { return false };
        let Ok(object) = plan.routes[id].projection.skim(json) else { return false };
        let entries = &self.members(saved).unwrap_or(saved).entries;
        let stored = entries.get(&ObjectId::of(object.identity())).and_then(|entry| entry.seen.fingerprint);
        stored.is_some_and(|stored| fingerprint::is_same_state(&plan.routes[plan.watcher(id)].policy, stored, &object))
    }
}

fn tally_of(route: &SavedRoute) -> Tally {
    let tallies = || route.entries.all().map(|(_, entry)| Tally::of(&entry));
    route
        .record
        .tally
        .unwrap_or_else(|| tallies().fold(Tally::default(), |sum, one| sum.replacing(Tally::default(), one)))
}

fn rejected_event(route: &SavedRoute, Rejection { object, change, time, reason }: &Rejection) -> RejectedEvent {
    let time = time.timestamp().unwrap_or_default();
    RejectedEvent { object: spelled(route, object), change: *change, time, reason: reason.clone() }
}

/// Such as `Pod/shop/web`, or `the group Deployment/web in shop`.
fn spelled(route: &SavedRoute, id: &ObjectId) -> String {
    if let Some(key) = id.group_key() {
        let place = id.namespace().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        return format!("the group {key}{place}");
    }
    let kind = route.record.kind.split('.').next();
    [kind, id.namespace(), Some(id.name())].into_iter().flatten().collect::<Vec<_>>().join("/")
}
