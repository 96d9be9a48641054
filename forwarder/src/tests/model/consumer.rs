//! What the routes' consumers hold, and the promises that they can check.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use watchpost_event::{Change, Event};

use super::{
    cluster::{Cluster, Pod},
    witness::Witness,
};
use crate::{plan::Route, time::Time, tracker::Policy};

/// What one route should show of the cluster.
#[derive(Clone)]
pub struct Expectation {
    pub route: &'static str,
    pub selects: fn(&Pod) -> bool,
    pub with_b: bool,
    pub events: &'static [Change],
}

/// A route and a uid.
pub type Id = (String, u64);

#[derive(Clone, Debug)]
struct Held {
    name: String,
    version: u64,
    spec: Value,
}

#[derive(Clone, Debug, Default)]
pub struct Consumer {
    held: BTreeMap<Id, Held>,
    /// SQS's deduplication, which here never forgets.
    send_ids: BTreeSet<String>,
    /// A new leader and a restore may reorder events; nothing else may.
    pub may_reorder: bool,
    /// The objects that have ever been selected by a route, and those that have then ceased to be.
    selected: BTreeSet<Id>,
    departed: BTreeSet<Id>,
    /// Sent, and then forgotten through a checkpoint that was lost, rolled back or unwritable.
    excused: BTreeSet<Id>,
    /// Under `changesOnly`, an object that was created by this time may have been withheld.
    pub last_fresh_start: Time,
    /// Present only if a route has keys that the witness checks, since its records add states to the search.
    pub witness: Option<Witness>,
}

impl Consumer {
    /// Follows the cluster, to know which deletions are true. `expectations` has every edition of every route.
    pub fn follow(&mut self, cluster: &Cluster, expectations: &[&Expectation], now: Time) {
        let mut staying = BTreeSet::new();
        for pod in cluster.pods().values() {
            for expectation in expectations.iter().filter(|expectation| (expectation.selects)(pod)) {
                let id = (expectation.route.to_owned(), pod.uid);
                let mut editions = expectations.iter().filter(|other| other.route == expectation.route);
                if editions.all(|edition| (edition.selects)(pod)) {
                    staying.insert(id.clone());
                }
                self.selected.insert(id);
            }
        }
        self.departed.extend(self.selected.difference(&staying).cloned());
        if let Some(witness) = &mut self.witness {
            witness.follow(cluster, &staying, now);
        }
    }

    pub fn allow_repeats(&mut self) {
        if let Some(witness) = &mut self.witness {
            witness.may_repeat = true;
        }
    }

    pub fn receive(&mut self, event: &Event, send_id: &str, route: &Route, now: Time) {
        if !self.send_ids.insert(send_id.into()) {
            return;
        }
        let id = (event.route.clone(), crate::tests::number_of(&event.object.uid));
        let version = event.object.resource_version.parse().unwrap();
        if !self.may_reorder {
            self.check_order(&id, version, event);
        }
        if let Some(witness) = &mut self.witness {
            witness.check(&id, event, route, self.held.get(&id).map(|held| &held.spec), now);
        }
        if event.change == Change::Deleted {
            assert!(self.departed.contains(&id), "a live object was reported deleted: {event:?}");
            self.held.remove(&id);
        } else {
            let spec = event.decode::<Value>().unwrap()["spec"].take();
            self.held.insert(id, Held { name: event.object.to_string(), version, spec });
        }
    }

    fn check_order(&self, id: &Id, version: u64, event: &Event) {
        assert!(self.held.get(id).is_none_or(|held| held.version <= version), "a step backwards: {event:?}");
        let name = event.object.to_string();
        let is_namesake = |(other, held): (&Id, &Held)| other.0 == id.0 && other != id && held.name == name;
        // The main route alone is sure to send both the deletion and the birth.
        if event.route == "main" && event.change != Change::Deleted {
            assert!(!self.held.iter().any(is_namesake), "it came before its namesake's deletion: {event:?}");
        }
    }

    pub fn excuse_all_but(&mut self, known: &BTreeSet<Id>) {
        self.excused.extend(self.held.keys().filter(|id| !known.contains(id)).cloned());
    }

    /// Checks that the consumer equals the cluster, as far as the route's events can show. True if an `excused` object
    /// lingers.
    pub fn check(
        &self,
        cluster: &Cluster,
        expectation: &Expectation,
        policy: &Policy,
        had_outside_change: bool,
    ) -> bool {
        let Expectation { route, selects, with_b, events } = expectation;
        let sends = |change| events.contains(&change);
        let live: BTreeMap<_, _> =
            cluster.pods().values().filter(|pod| selects(pod)).map(|pod| (pod.uid, pod)).collect();
        let is_announced =
            |pod: &Pod| sends(Change::Added) && !(policy.changes_only && pod.created <= self.last_fresh_start);
        // A report is never sent on a guess, so only a checkpoint that knows of the last one can follow it up.
        let may_be_out_of_step = policy.reports() && had_outside_change;
        for (uid, _) in live.iter().filter(|(_, pod)| is_announced(pod) && !may_be_out_of_step) {
            assert!(self.held.contains_key(&((*route).into(), *uid)), "route {route} never got {uid}");
        }

        let mut is_excused = false;
        for (id @ (_, uid), held) in self.held.iter().filter(|(id, _)| id.0 == *route) {
            match live.get(uid) {
                None if sends(Change::Deleted) => {
                    assert!(self.excused.contains(id), "route {route} never got the deletion of {uid}");
                    is_excused = true;
                }
                // A forgotten object comes back as a birth, which this route filters out.
                Some(pod) if self.excused.contains(id) && !is_announced(pod) => {}
                Some(_) if may_be_out_of_step => {}
                Some(pod) if sends(Change::Changed) => assert_eq!(held.spec, pod.spec(*with_b), "route {route}, {uid}"),
                _ => {}
            }
        }
        is_excused
    }
}
