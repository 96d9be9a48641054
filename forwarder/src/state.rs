//! All that the forwarder knows and decides, with no I/O and no clock.
//!
//! ```text
//! watch, list ──▶ ledger ──changed?──▶ outbox ──take──▶ sink ──settle──▶ outbox
//!                    └────────── checkpoint ──────────┘
//! ```
//!
//! A change is measured against the last state *seen*, and makes the object *owed*. Only the sink's
//! acceptance of that state clears the debt.

mod baseline;
mod births;
pub(crate) mod checkpoint;
mod clocks;
mod cooldown;
mod departure;
mod doubt;
mod draft;
mod edit;
mod follow_ups;
mod journal;
mod ledger;
mod load;
mod mandate;
mod mishap;
mod observe;
mod outbox;
mod outgoing;
mod pending;
mod previous;
mod request;
mod summary;
#[cfg(test)]
mod tests;
mod watcher;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Bound,
    sync::Arc,
};

use typed_index_collections::TiVec;
use watchpost_config::Tuning;
use watchpost_event::{Cause, Change, News};
use watchpost_queue::Limits;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) use crate::object::{ObjectId, Version};
use crate::{
    ids::{RouteId, SinkId, WatchId},
    plan::{Plan, Sighting},
    time::Time,
};
use births::Births;
use clocks::Clocks;
use doubt::Doubt;
use follow_ups::FollowUps;
use journal::Journal;
use ledger::Ledger;
pub(crate) use mandate::Mandate;
pub(crate) use mishap::{Mark, Mishap, Taken};
pub(crate) use outbox::Key;
use outbox::{Debt, Outbox, Throttle};
pub(crate) use outgoing::Outgoing;
use pending::Pending;
use previous::Previous;
use watcher::Watcher;
pub(crate) use watcher::{Answer, Halt, Lookup, Request};

/// What a state is made from, and made afresh from.
pub(crate) struct Blueprint {
    pub plan: Arc<Plan>,
    /// Of the plan's sinks.
    pub limits: Vec<Limits>,
    pub tuning: Tuning,
    /// If not, a resync goes as fast as its sink allows.
    pub is_paced: bool,
    pub has_checkpoint: bool,
    /// Whether a list is a resync too.
    pub lists_resync: bool,
}

impl fmt::Debug for Blueprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blueprint").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    blueprint: Arc<Blueprint>,
    plan: Arc<Plan>,
    routes: TiVec<RouteId, RouteState>,
    watchers: TiVec<WatchId, Watcher>,
    outboxes: TiVec<SinkId, Outbox>,
    journal: Journal,
    births: Births,
    pub mandate: Mandate,
    /// The routes that are shown no object, and are left out of the checkpoint. It changes only before a load.
    pub held: BTreeSet<RouteId>,
    /// Whether it has been filled from the checkpoint.
    pub is_loaded: bool,
    /// Sets this state's send ids apart from every other's.
    seed: u64,
}

#[derive(Clone, Debug, Default)]
struct RouteState {
    /// From discovery or the checkpoint, and so known before anything is owed.
    plural: String,
    ledger: Ledger,
    follow_ups: FollowUps,
    pending: Pending,
    cooldowns: Clocks,
    previous: Previous,
    /// For each watch whose next list is a baseline: the latest time of creation that belongs in it.
    baselines: BTreeMap<WatchId, Time>,
    last_resync: Time,
    counts: Counts,
}

/// One route's totals since the process started.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub seen: u64,
    pub suppressed: u64,
    pub sent: u64,
    pub rejected: u64,
    pub failed: u64,
    pub refused: u64,
    pub truncated: u64,
    pub let_go: u64,
    pub unsaved_births: u64,
}

/// Nothing to do until this time, or until the state changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait(pub Option<Time>);

impl Wait {
    pub const FOR_CHANGE: Self = Self(None);

    fn earliest(times: impl IntoIterator<Item = Time>) -> Self {
        Self(times.into_iter().min())
    }
}

impl State {
    pub fn new(blueprint: Arc<Blueprint>, seed: u64, now: Time) -> Self {
        let Blueprint { plan, limits, tuning, is_paced, .. } = &*blueprint;
        let outbox = |sink: &Limits| {
            let throttle = Throttle::new(*sink, is_paced.then_some(tuning.resync_rate), *tuning.max_backoff);
            Outbox::new(tuning.outbox_bytes.get() / limits.len(), throttle, seed)
        };
        let mut state = Self {
            plan: plan.clone(),
            routes: plan.routes.iter().map(|_| RouteState { last_resync: now, ..RouteState::default() }).collect(),
            watchers: plan.watches.iter().map(|_| Watcher::default()).collect(),
            outboxes: limits.iter().map(outbox).collect(),
            journal: Journal::new(*tuning.checkpoint_interval),
            births: Births::default(),
            mandate: Mandate::Unlimited,
            held: BTreeSet::new(),
            is_loaded: false,
            seed,
            blueprint,
        };
        state.expect_baselines(now);
        state
    }

    /// Forgets all but the mandate, the counts and which routes are held.
    pub fn start_afresh(&mut self, now: Time) {
        let mut fresh = Self::new(self.blueprint.clone(), xxh3_64(&self.seed.to_be_bytes()), now);
        for (new, old) in fresh.routes.iter_mut().zip(&self.routes) {
            new.counts = old.counts;
        }
        fresh.mandate = self.mandate;
        fresh.held.clone_from(&self.held);
        *self = fresh;
    }

    /// The routes of a watch that are not held.
    pub fn running_routes(&self, watch: WatchId) -> Vec<RouteId> {
        self.plan.watches[watch].routes.iter().copied().filter(|route| !self.held.contains(route)).collect()
    }

    /// Whether any route selects an object in a namespace, which shows that the namespace exists.
    pub fn has_object_in(&self, namespace: &str) -> bool {
        self.routes.iter().any(|route| route.ledger.within(Some(namespace)).next().is_some())
    }

    fn outbox(&self, route: RouteId) -> &Outbox {
        &self.outboxes[self.plan.routes[route].sink]
    }

    fn outbox_mut(&mut self, route: RouteId) -> &mut Outbox {
        &mut self.outboxes[self.plan.routes[route].sink]
    }

    fn group(&self, key: &Key) -> u64 {
        xxh3_64(self.plan.partition_key(key.route, &key.object).as_bytes())
    }

    /// Records a change, or what remains of one that the route filters out.
    fn owe(&mut self, key: &Key, news: News, version: &Version, now: Time) {
        self.journal.note(key);
        let group = self.group(key);
        let sends = self.plan.routes[key.route].sends(news.change);
        match self.outbox_mut(key.route) {
            outbox if sends => outbox.owe(key, group, news, version, now),
            outbox if news.change == Change::Deleted => outbox.orphan(key),
            outbox => outbox.outdate(key, version),
        }
    }

    fn owe_again(&mut self, route: RouteId, object: ObjectId, cause: Cause, now: Time) {
        if self.routes[route].pending.has(&object) {
            return;
        }
        if let Some(version) = self.routes[route].ledger.0.get(&object).map(|seen| seen.version.clone()) {
            self.owe(&Key { route, object }, News::resynced(cause), &version, now);
        }
    }

    fn owe_everything(&mut self, route: RouteId, cause: Cause, now: Time) {
        for object in self.routes[route].ledger.0.keys().cloned().collect::<Vec<_>>() {
            self.owe_again(route, object, cause, now);
        }
    }

    /// Owes a route's objects again: all, those of a namespace, or the one with a name. Gives how many there are.
    pub fn resend(&mut self, route: RouteId, namespace: Option<&str>, name: Option<&str>, now: Time) -> usize {
        let ledger = &self.routes[route].ledger;
        let objects: Vec<_> = match name {
            Some(name) => Vec::from_iter(ledger.namesake(&ObjectId::named(namespace, name)).map(|(id, _)| id.clone())),
            None => ledger.within(namespace).map(|(id, _)| id.clone()).collect(),
        };
        for object in &objects {
            self.owe_again(route, object.clone(), Cause::Requested, now);
        }
        objects.len()
    }

    /// Does whatever has fallen due. `Err` if nothing had.
    pub fn tick(&mut self, now: Time) -> Result<(), Wait> {
        let is_due = |time: Option<Time>| time.is_some_and(|time| time <= now);
        let births = self.births.overdue(self.journal.interval);
        let of_routes = self.routes.keys().flat_map(|route| self.next_times(route));
        let next = Wait::earliest(of_routes.flatten().chain(births));
        if !is_due(next.0) {
            return Err(next);
        }

        if is_due(births) {
            self.release_births_unsaved();
        }
        for route in self.routes.keys() {
            if is_due(self.next_resync(route)) {
                self.routes[route].last_resync = now;
                self.owe_everything(route, Cause::Resync, now);
            }
            while let Some(object) = self.routes[route].follow_ups.take_due(&self.plan.routes[route].follow_up, now) {
                self.owe_again(route, object, Cause::FollowUp, now);
            }
            self.mark_pending_due(route, now);
            self.end_cooldowns(route, now);
        }
        Ok(())
    }

    fn next_times(&self, route: RouteId) -> [Option<Time>; 4] {
        let follow_up = self.routes[route].follow_ups.next_due();
        [self.next_resync(route), follow_up, self.next_pending_end(route), self.next_cooldown_end(route)]
    }

    fn next_resync(&self, route: RouteId) -> Option<Time> {
        Some(self.routes[route].last_resync + self.plan.routes[route].resync?)
    }

    /// Up to `at_most` objects of one watch that are worth reading now: for their payloads, or to end their `for`.
    pub fn unread(&self, watch: WatchId, route: RouteId, at_most: usize) -> Vec<ObjectId> {
        // A watch that has yet to list is left out, since its list brings every payload anyway.
        if self.position(watch).is_none() || !self.has_room(route) {
            return Vec::new();
        }
        let namespace = self.plan.watches[watch].selection.namespace.as_deref();
        let is_watched = |object: &&ObjectId| namespace.is_none() || object.namespace() == namespace;
        let first = ObjectId::before_all_in(namespace);
        let due = self.routes[route].pending.due.range(first.clone()..).take_while(is_watched);
        let from_first = self.outbox(route).unread().range(Key { route, object: first }..);
        let owed = from_first.take_while(|key| key.route == route).map(|key| &key.object).take_while(is_watched);
        owed.chain(due).take(at_most).cloned().collect()
    }

    /// Whether a read of the cluster would find room for enough to be worth making.
    pub fn has_room(&self, route: RouteId) -> bool {
        self.outbox(route).has_room()
    }

    /// Offers an object that was read again. False if it must wait for room.
    ///
    /// Such a read may be older or newer than the watch, so it never moves the ledger. It supplies
    /// a payload only where it shows the state owed; any other state is the watch's to bring.
    pub fn offer(&mut self, sighting: &Sighting, now: Time) -> bool {
        let identity = sighting.object.identity();
        let key = Key::of(sighting);
        self.confirm_pending(&key, sighting, now);
        let is_same = |stored| request::is_same_state(&self.plan.routes[key.route], stored, &sighting.object);
        match self.routes[key.route].ledger.0.get(&key.object) {
            Some(seen) if seen.fingerprint.is_some_and(is_same) => self.fill(&key, sighting),
            // New defaults or a new conversion change an object with no write, and so with no watch event.
            Some(seen) if seen.version == identity.resource_version.as_str().into() => {
                self.see(sighting, seen.list, Doubt::Nothing, now);
                true
            }
            _ => true,
        }
    }

    fn fill(&mut self, key: &Key, sighting: &Sighting) -> bool {
        let readable = (!sighting.unreadable).then_some(&sighting.object);
        self.outbox_mut(key.route).fill(key, |version| readable?.whole_data(&version.to_string()))
    }

    pub fn is_owed(&self, key: &Key) -> bool {
        self.outbox(key.route).debts().contains_key(key)
    }

    pub fn counts(&mut self, route: RouteId) -> &mut Counts {
        &mut self.routes[route].counts
    }

    /// How many objects a route selects, pending ones too.
    pub fn tracked(&self, route: RouteId) -> usize {
        self.routes[route].ledger.0.len()
    }

    /// Since when each debt in a route's backlog has been owed.
    pub fn owed_since(&self, route: RouteId) -> impl Iterator<Item = Time> {
        self.debts_of(route).filter(|debt| !debt.is_cooling()).map(|debt| debt.since)
    }

    fn debts_of(&self, route: RouteId) -> impl Iterator<Item = &Debt> {
        self.debts_from(route, Bound::Unbounded).map(|(_, debt)| debt)
    }

    fn debts_from(
        &self,
        route: RouteId,
        start: Bound<&ObjectId>,
    ) -> impl Iterator<Item = (&ObjectId, &Debt)> + use<'_> {
        let start = match start {
            Bound::Unbounded => Bound::Included(Key { route, object: ObjectId::before_all_in(None) }),
            bounded => bounded.map(|object| Key { route, object: object.clone() }),
        };
        self.outbox(route)
            .debts()
            .range((start, Bound::Unbounded))
            .take_while(move |(key, _)| key.route == route)
            .map(|(key, debt)| (&key.object, debt.as_ref()))
    }

    pub fn backlog(&self) -> usize {
        self.outboxes.iter().map(Outbox::backlog).sum()
    }

    /// The longest backlog among the sinks that a watch feeds.
    pub fn backlog_behind(&self, watch: WatchId) -> usize {
        self.plan.watches[watch].routes.iter().map(|&route| self.outbox(route).backlog()).max().unwrap_or(0)
    }

    pub fn has_debts(&self, sink: SinkId) -> bool {
        !self.outboxes[sink].debts().is_empty()
    }

    /// Whether [`State::unread`] may give anything, for some watch.
    pub fn has_unread(&self) -> bool {
        self.has_pending_due() || self.outboxes.iter().any(|outbox| !outbox.unread().is_empty())
    }

    pub fn unread_count(&self, sink: SinkId) -> usize {
        self.outboxes[sink].unread().len()
    }

    pub fn outbox_bytes(&self, sink: SinkId) -> usize {
        self.outboxes[sink].bytes()
    }

    pub fn is_drained(&self) -> bool {
        self.births.is_empty() && self.outboxes.iter().all(Outbox::is_drained)
    }
}
