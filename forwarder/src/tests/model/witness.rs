//! The promises of `previous`, `for` and `cooldown`, checked against what the cluster really did.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use watchpost_event::{Change, Event};

use super::{cluster::Cluster, consumer::Id};
use crate::{plan::Route, time::Time};

#[derive(Clone, Debug, Default)]
pub struct Witness {
    /// Each uid with each `spec` that it has had, in both of the shapes that routes choose.
    states: BTreeSet<(u64, String)>,
    alive: BTreeSet<u64>,
    /// When each object was first selected, and when it last left, unless it is selected now.
    stays: BTreeMap<Id, (Time, Option<Time>)>,
    last_received: BTreeMap<Id, Time>,
    /// The forwarder may not know of all that arrived. Then `previous` may repeat, and a cooldown be cut short.
    pub may_repeat: bool,
}

impl Witness {
    pub fn follow(&mut self, cluster: &Cluster, selected: &BTreeSet<Id>, now: Time) {
        self.alive = cluster.pods().values().map(|pod| pod.uid).collect();
        for pod in cluster.pods().values() {
            self.states.extend([false, true].map(|with_b| (pod.uid, pod.spec(with_b).to_string())));
        }
        for id in selected {
            self.stays.entry(id.clone()).or_insert((now, None)).1 = None;
        }
        for (_, (_, left)) in self.stays.iter_mut().filter(|(id, _)| !selected.contains(*id)) {
            left.get_or_insert(now);
        }
    }

    /// `held` is the `spec` that the consumer has for the object.
    pub fn check(&mut self, id: &Id, event: &Event, route: &Route, held: Option<&Value>, now: Time) {
        let data: Value = event.decode().unwrap();
        let previous = data.pointer("/previous/spec");
        if let Some(previous) = previous {
            assert!(self.states.contains(&(id.1, previous.to_string())), "an invented state: {event:?}");
        }
        let withholds_nothing_later = route.policy.sends(Change::Changed) && route.policy.sends(Change::Deleted);
        if route.policy.sends_previous && withholds_nothing_later && !self.may_repeat && held.is_some() {
            assert_eq!(previous, held, "not what the consumer last got: {event:?}");
        }

        if let Some(wait) = route.policy.selected_for.filter(|_| event.change == Change::Added) {
            let (entered, left) = self.stays[id];
            assert!(entered + wait <= left.unwrap_or(now), "it did not stay for long enough: {event:?}");
        }

        if let Some(cooldown) = route.policy.cooldown {
            let last = self.last_received.insert(id.clone(), now);
            let may_be_true_deletion =
                !self.alive.contains(&id.1) || (event.change == Change::Deleted && event.cause.is_none());
            if let Some(last) = last.filter(|_| !self.may_repeat && !may_be_true_deletion) {
                assert!(last + cooldown <= now, "it came within the cooldown: {event:?}");
            }
        }
    }
}
