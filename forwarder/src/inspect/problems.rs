//! What has gone wrong lately. It is saved with the checkpoint, where `watchpost status` reads it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use watchpost_event::Change;
use watchpost_queue::Verdict;

use crate::{
    checkpoint::{Rejection, Report},
    ids::{RouteId, WatchId},
    object::{Key, ObjectId},
    plan::Plan,
    time::Time,
    tracker::Tracker,
};

/// How many objects' errors each route keeps, so that an outage doesn't store one for every object.
const MAX_OBJECTS: usize = 20;
const MAX_REJECTIONS: usize = 5;
const MAX_REASON_BYTES: usize = 500;
/// How long a rejected deletion is shown. Its object is gone, so no later event would clear it.
const REJECTED_DELETION_SHOWN_FOR: Duration = Duration::from_hours(24);

#[derive(Default)]
pub(crate) struct Problems {
    watches: BTreeMap<WatchId, String>,
    /// The errors of the first objects to fail, which are usually those that have been stuck longest.
    sends: BTreeMap<RouteId, BTreeMap<ObjectId, String>>,
    /// Each route's latest rejections, oldest first.
    rejections: BTreeMap<RouteId, Vec<Rejection>>,
    pub are_requests_forbidden: bool,
    pub wrong_paths: BTreeMap<RouteId, String>,
    pub missing_secrets: BTreeMap<RouteId, String>,
    pub missing_namespaces: BTreeSet<String>,
    /// For each route that is held until a namespace exists: that namespace.
    pub awaited_namespaces: BTreeMap<RouteId, String>,
}

impl Problems {
    /// Records a watch's error, or clears it with `None`. True if that changes the report.
    pub fn note_watch(&mut self, watch: WatchId, error: Option<&str>) -> bool {
        let error = error.map(shortened);
        let before = match error {
            Some(error) => self.watches.insert(watch, error.into()),
            None => self.watches.remove(&watch),
        };
        before.as_deref() != error
    }

    /// Records what came of a send. True if that changes the report.
    pub fn note_verdict(&mut self, key: &Key, change: Change, verdict: &Verdict, now: Time) -> bool {
        match verdict {
            Verdict::Delivered | Verdict::Skipped => self.note_settled(key),
            Verdict::Rejected(reason) => {
                self.note_settled(key);
                let rejections = self.rejections.entry(key.route).or_default();
                let reason = shortened(reason).into();
                rejections.push(Rejection { object: key.object.clone(), change, time: now, reason });
                rejections.drain(..rejections.len().saturating_sub(MAX_REJECTIONS));
                true
            }
            Verdict::MessageFailed(reason) | Verdict::TargetDown { reason, .. } => self.note_failure(key, reason),
        }
    }

    fn note_settled(&mut self, key: &Key) -> bool {
        let had_error = self.sends.get_mut(&key.route).is_some_and(|errors| errors.remove(&key.object).is_some());
        let Some(rejections) = self.rejections.get_mut(&key.route) else { return had_error };
        let has_its_name = |rejection: &mut Rejection| rejection.object.without_uid() == key.object.without_uid();
        rejections.extract_if(.., has_its_name).count() > 0 || had_error
    }

    fn note_failure(&mut self, key: &Key, reason: &str) -> bool {
        let errors = self.sends.entry(key.route).or_default();
        if errors.len() >= MAX_OBJECTS && !errors.contains_key(&key.object) {
            return false;
        }
        let reason = shortened(reason);
        errors.insert(key.object.clone(), reason.into()).as_deref() != Some(reason)
    }

    /// A rejection is not tried again, so only the checkpoint remembers it through a restart.
    pub fn take_over_rejections(&mut self, plan: &Plan, saved: BTreeMap<String, Vec<Rejection>>) {
        let ours = saved.into_iter().filter_map(|(name, rejections)| Some((plan.route_named(&name)?, rejections)));
        self.rejections = ours.collect();
    }

    /// Drops errors and rejections that no longer apply. A failure can end with no verdict, as when its object goes.
    pub fn forget_what_is_over(&mut self, tracker: &Tracker, now: Time) {
        for (&route, errors) in &mut self.sends {
            let entries = tracker.table(route).entries();
            errors.retain(|object, _| entries.get(object).is_some_and(|entry| !entry.owed.is_empty()));
        }
        for (&route, rejections) in &mut self.rejections {
            let entries = tracker.table(route).entries();
            rejections.retain(|rejection| match rejection.change {
                Change::Deleted => now.since(rejection.time) < REJECTED_DELETION_SHOWN_FOR,
                _ => entries.get(&rejection.object).is_some_and(|entry| entry.is_selected()),
            });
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

    /// Builds the report. The caller adds the forwarder's name, its Lease and the removed routes.
    pub fn report(&self, plan: &Plan, tracker: &Tracker) -> Report {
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
            let rejections = self.rejections.get(&id).filter(|rejections| !rejections.is_empty());
            report.rejections.extend(rejections.map(|rejections| (route.name.clone(), rejections.clone())));
            let let_go = Some(tracker.routes[id].counts.let_go).filter(|count| *count > 0);
            report.let_go.extend(let_go.map(|count| (route.name.clone(), count)));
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

    fn note(problems: &mut Problems, number: usize, verdict: &Verdict) -> bool {
        problems.note_verdict(&key(number), Change::Added, verdict, Time(0))
    }

    #[test]
    fn an_outage_keeps_a_few_short_reasons_and_a_repeat_asks_for_no_save() {
        let mut problems = Problems::default();
        let failure = Verdict::MessageFailed("é".repeat(1000));
        let news: Vec<_> = (0..100).filter(|&number| note(&mut problems, number, &failure)).collect();
        assert_eq!(news, (0..20).collect::<Vec<_>>());
        assert_eq!(problems.sends[&RouteId::FIRST][&key(0).object].len(), 500);
        assert!(!note(&mut problems, 0, &failure));

        assert!(note(&mut problems, 0, &Verdict::Delivered));
        assert!(note(&mut problems, 50, &failure), "its place is free again");
    }

    #[test]
    fn the_last_few_rejections_are_kept_until_their_objects_are_delivered() {
        let mut problems = Problems::default();
        for number in [0, 1, 2, 3, 4, 5, 5, 6] {
            note(&mut problems, number, &Verdict::Rejected("no".into()));
        }
        assert!(note(&mut problems, 3, &Verdict::Delivered));
        let kept: Vec<_> = problems.rejections[&RouteId::FIRST].iter().map(|kept| kept.object.name()).collect();
        assert_eq!(kept, ["2", "4", "5", "6"]);
    }
}
