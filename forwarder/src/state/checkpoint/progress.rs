//! What a checkpoint tells a person: how far each route has got, and what has become of one object.
#![expect(missing_docs, reason = "it is public only for the `watchpost` command")]

use std::ops::Bound;

use jiff::Timestamp;
use serde::Serialize;
use watchpost_config::NamespacedName;
use watchpost_event::{Change, News};

use super::{Owed, RouteRecord, Saved, SavedRoute, Tally};
use crate::{
    Plan,
    state::{ObjectId, request},
    time::Time,
};

/// How many of a route's owed objects are shown.
pub(in crate::state) const OLDEST: usize = 5;

pub struct Progress(Saved);

pub struct LastSave {
    /// Format 1 has none.
    pub time: Option<Timestamp>,
    /// Whether its forwarder stopped cleanly after it.
    pub is_final: bool,
    /// These three are unknown to an earlier release.
    pub forwarder: Option<String>,
    pub lease: Option<NamespacedName>,
    pub takes_requests: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RouteProgress {
    pub name: String,
    pub objects: usize,
    /// Objects whose `for` is running.
    pub pending: usize,
    /// Events that wait for a cooldown.
    pub cooling: usize,
    pub backlog: usize,
    pub watch_error: Option<String>,
    /// Why it sends nothing: a path that its kind lacks, or a missing secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_namespaces: Vec<String>,
    /// Of the backlog. Those that are known to fail come first.
    pub oldest: Vec<OwedObject>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OwedObject {
    pub object: String,
    pub change: Change,
    pub since: Timestamp,
    pub last_error: Option<String>,
}

/// What a route keeps about the holders of one name.
#[derive(Default)]
pub struct ObjectProgress {
    /// The uid of the one that it selects.
    pub uid: Option<String>,
    /// Where that one's chosen fields were last seen to change.
    pub version: Option<String>,
    pub pending_since: Option<Timestamp>,
    /// Set only if the cooldown holds an event back.
    pub cooling_since: Option<Timestamp>,
    /// The oldest debt, which may be an earlier holder's.
    pub owed: Option<OwedObject>,
}

impl Progress {
    pub(crate) fn new(mut saved: Saved) -> Self {
        // A route that is held for a path has its state on the shelf, and is listed all the same.
        for name in saved.report.iter().flat_map(|report| report.held.keys()) {
            if saved.routes.values().all(|route| route.record.name != *name) {
                let number = saved.routes.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
                let record = RouteRecord { name: name.clone(), ..RouteRecord::default() };
                saved.routes.insert(number, SavedRoute { record, ..SavedRoute::default() });
            }
        }
        Self(saved)
    }

    pub fn last_save(&self) -> LastSave {
        let commit = self.0.commit.as_ref();
        let report = self.0.report.as_ref();
        LastSave {
            time: commit.and_then(|commit| commit.time?.timestamp()),
            is_final: commit.is_some_and(|commit| commit.clean),
            forwarder: report.map(|report| report.forwarder.clone()),
            lease: report.and_then(|report| report.lease.as_ref()?.parse().ok()),
            takes_requests: report.is_some_and(|report| report.takes_requests),
        }
    }

    fn saved_route(&self, name: &str) -> Option<&SavedRoute> {
        self.0.routes.values().find(|route| route.record.name == name)
    }

    pub fn has_route(&self, name: &str) -> bool {
        self.saved_route(name).is_some()
    }

    pub fn routes(&self) -> Vec<RouteProgress> {
        self.0.routes.values().map(|route| self.summary(route)).collect()
    }

    pub fn route(&self, name: &str) -> Option<RouteProgress> {
        self.saved_route(name).map(|route| self.summary(route))
    }

    fn summary(&self, route: &SavedRoute) -> RouteProgress {
        let name = &route.record.name;
        let mut backlog: Vec<_> = route.debts.iter().filter(|(id, owed)| cooldown(route, id, owed).is_none()).collect();
        backlog.sort_by_key(|(id, owed)| (self.last_error(route, id).is_none(), owed.since));
        let tally = route.record.tally.unwrap_or(Tally {
            objects: route.ledger.0.len(),
            pending: route.pending.len(),
            cooling: route.debts.len() - backlog.len(),
            backlog: backlog.len(),
        });
        let report = self.0.report.as_ref();
        RouteProgress {
            name: name.clone(),
            objects: tally.objects,
            pending: tally.pending,
            cooling: tally.cooling,
            backlog: tally.backlog,
            watch_error: report.and_then(|report| report.watch_errors.get(name).cloned()),
            held: report.and_then(|report| report.held.get(name).cloned()),
            missing_namespaces: report
                .and_then(|report| report.missing_namespaces.get(name).cloned())
                .unwrap_or_default(),
            oldest: backlog.iter().take(OLDEST).map(|(id, owed)| self.owed_object(route, id, owed)).collect(),
        }
    }

    fn last_error(&self, route: &SavedRoute, id: &ObjectId) -> Option<&String> {
        self.0.report.as_ref()?.send_errors.get(&route.record.name)?.get(id)
    }

    fn owed_object(&self, route: &SavedRoute, id: &ObjectId, owed: &Owed) -> OwedObject {
        let kind = route.record.kind.split('.').next();
        let parts: Vec<_> = [kind, id.namespace(), Some(id.name())].into_iter().flatten().collect();
        OwedObject {
            object: parts.join("/"),
            change: owed.change,
            since: owed.since.timestamp().unwrap_or_default(),
            last_error: self.last_error(route, id).cloned(),
        }
    }

    /// How many objects a route selects, in one namespace or in all. A summary knows only the latter.
    pub fn count(&self, route: &str, namespace: Option<&str>) -> usize {
        let Some(route) = self.saved_route(route) else { return 0 };
        route.record.tally.map_or_else(|| route.ledger.within(namespace).count(), |tally| tally.objects)
    }

    pub fn object(&self, route: &str, namespace: Option<&str>, name: &str) -> ObjectProgress {
        let Some(route) = self.saved_route(route) else { return ObjectProgress::default() };
        let named = ObjectId::named(namespace, name);
        let seen = route.ledger.namesake(&named);
        let from_name = route.debts.range::<ObjectId, _>((Bound::Included(&named), Bound::Unbounded));
        let debts = from_name.take_while(|(id, _)| id.without_uid() == named.as_str());
        let debt = debts.min_by_key(|(_, owed)| owed.order);
        ObjectProgress {
            uid: seen.map(|(id, _)| id.uid().into()),
            version: seen.map(|(_, seen)| seen.version.to_string()),
            pending_since: seen.and_then(|(id, _)| route.pending.started(id)?.timestamp()),
            cooling_since: debt.and_then(|(id, owed)| cooldown(route, id, owed)?.timestamp()),
            owed: debt.map(|(id, owed)| self.owed_object(route, id, owed)),
        }
    }

    /// Whether the forwarder runs a route as `plan` has it.
    pub fn agrees_with(&self, plan: &Plan, route: &str) -> bool {
        let saved = self.saved_route(route).map(|route| &route.record.definition);
        plan.route_named(route).is_some_and(|id| Some(&plan.routes[id].definition) == saved)
    }

    /// Whether the forwarder has seen an object's chosen fields as `json` has them.
    pub fn has_seen(&self, plan: &Plan, route: &str, json: &[u8]) -> bool {
        let (Some(id), Some(saved)) = (plan.route_named(route), self.saved_route(route)) else { return false };
        let Ok(object) = plan.routes[id].projection.skim(json) else { return false };
        let stored = saved.ledger.0.get(&ObjectId::of(object.identity())).and_then(|seen| seen.fingerprint);
        stored.is_some_and(|stored| request::is_same_state(&plan.routes[id], stored, &object))
    }
}

/// The start of the cooldown that holds a debt back. None holds a true deletion.
fn cooldown(route: &SavedRoute, id: &ObjectId, owed: &Owed) -> Option<Time> {
    let is_deletion = News { change: owed.change, cause: owed.cause } == News::DELETED;
    route.cooldowns.get(id).copied().filter(|_| !is_deletion)
}
