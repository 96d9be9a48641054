//! What has gone wrong lately. It is saved with the checkpoint, where `watchpost status` reads it.

use std::collections::{BTreeMap, BTreeSet};

use watchpost_queue::Verdict;

use crate::{
    ids::{RouteId, WatchId},
    plan::Plan,
    state::{Key, ObjectId, checkpoint::Report},
};

/// For each route, so that an outage doesn't cost a reason for every object.
const MAX_OBJECTS: usize = 10;
const MAX_REASON_BYTES: usize = 500;

#[derive(Default)]
pub(crate) struct Troubles {
    watches: BTreeMap<WatchId, String>,
    /// Of the first objects to fail, and so as a rule of those that have been stuck longest.
    sends: BTreeMap<RouteId, BTreeMap<ObjectId, String>>,
    pub are_requests_forbidden: bool,
    pub wrong_paths: BTreeMap<RouteId, String>,
    pub missing_secrets: BTreeMap<RouteId, String>,
    pub missing_namespaces: BTreeSet<String>,
    /// For each route that is held until a namespace exists: that namespace.
    pub awaited_namespaces: BTreeMap<RouteId, String>,
}

impl Troubles {
    /// `None` once the watch runs again. True if that changes the report.
    pub fn note_watch(&mut self, watch: WatchId, error: Option<&str>) -> bool {
        let error = error.map(shortened);
        let before = match error {
            Some(error) => self.watches.insert(watch, error.into()),
            None => self.watches.remove(&watch),
        };
        before.as_deref() != error
    }

    /// True if that changes the report.
    pub fn note_verdict(&mut self, key: &Key, verdict: &Verdict) -> bool {
        let errors = self.sends.entry(key.route).or_default();
        let (Verdict::Retry { reason, .. } | Verdict::Refused(reason)) = verdict else {
            return errors.remove(&key.object).is_some();
        };
        if errors.len() >= MAX_OBJECTS && !errors.contains_key(&key.object) {
            return false;
        }
        let reason = shortened(reason);
        errors.insert(key.object.clone(), reason.into()).as_deref() != Some(reason)
    }

    /// A debt can end with no verdict, as when its object comes and goes.
    pub fn forget_unless(&mut self, is_owed: impl Fn(&Key) -> bool) {
        for (&route, errors) in &mut self.sends {
            errors.retain(|object, _| is_owed(&Key { route, object: object.clone() }));
        }
    }

    /// Why a route can send nothing, if it can't.
    pub fn hold(&self, route: RouteId) -> Option<String> {
        let awaited = self.awaited_namespaces.get(&route).map(|namespace| {
            format!(
                "there is no namespace {namespace}, and the objects of a namespace that the route no longer names \
                 would be sent as deleted; correct `namespaces`, or create it"
            )
        });
        self.wrong_paths.get(&route).or(self.missing_secrets.get(&route)).cloned().or(awaited)
    }

    /// All but the parts that name the forwarder.
    pub fn report(&self, plan: &Plan) -> Report {
        let mut report = Report { takes_requests: !self.are_requests_forbidden, ..Report::default() };
        for (&watch, error) in &self.watches {
            for &route in &plan.watches[watch].routes {
                report.watch_errors.insert(plan.routes[route].name.clone(), error.clone());
            }
        }
        for (&route, errors) in self.sends.iter().filter(|(_, errors)| !errors.is_empty()) {
            report.send_errors.insert(plan.routes[route].name.clone(), errors.clone());
        }
        for (id, route) in plan.routes.iter_enumerated() {
            report.held.extend(self.hold(id).map(|reason| (route.name.clone(), shortened(&reason).into())));
        }
        for watch in &plan.watches {
            let Some(missing) =
                watch.selection.namespace.as_ref().filter(|name| self.missing_namespaces.contains(*name))
            else {
                continue;
            };
            for &route in &watch.routes {
                report.missing_namespaces.entry(plan.routes[route].name.clone()).or_default().push(missing.clone());
            }
        }
        report
    }
}

fn shortened(reason: &str) -> &str {
    &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: usize) -> Key {
        Key { route: RouteId::FIRST, object: ObjectId::named(None, &number.to_string()) }
    }

    #[test]
    fn an_outage_keeps_a_few_short_reasons_and_a_repeat_asks_for_no_save() {
        let mut troubles = Troubles::default();
        let refusal = Verdict::Refused("é".repeat(1000));
        let news: Vec<_> = (0..100).filter(|&number| troubles.note_verdict(&key(number), &refusal)).collect();
        assert_eq!(news, (0..10).collect::<Vec<_>>());
        assert_eq!(troubles.sends[&RouteId::FIRST][&key(0).object].len(), 500);
        assert!(!troubles.note_verdict(&key(0), &refusal));

        assert!(troubles.note_verdict(&key(0), &Verdict::Accepted));
        assert!(troubles.note_verdict(&key(50), &refusal), "its place is free again");
        troubles.forget_unless(|owed| *owed == key(50));
        assert_eq!(troubles.sends[&RouteId::FIRST].len(), 1);
    }
}
