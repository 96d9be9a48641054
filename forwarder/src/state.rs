//! All that the forwarder knows and decides, with no I/O and no clock: a watcher for each watch, the tracker that they
//! feed, and the journal of its saves. The tasks share one of these, and the model check drives it with no tasks.

use std::{collections::BTreeSet, fmt, sync::Arc};

use typed_index_collections::TiVec;
use watchpost_config::Tuning;
use watchpost_queue::Limits;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    checkpoint::{Journal, OutsideChange},
    ids::{RouteId, SinkId, WatchId},
    leader::RightToSend,
    object::ObjectId,
    outbox::{Outbox, Throttle},
    plan::Plan,
    source::{Answer, Halt, Scope, Watcher},
    time::{Time, Wait},
    tracker::{Outgoing, Read, Tracker},
};

/// The settings from which a [`State`] is built, and rebuilt when it is reset.
pub(crate) struct StateConfig {
    pub plan: Arc<Plan>,
    /// The limits of each of the plan's sinks.
    pub limits: Vec<Limits>,
    pub tuning: Tuning,
    /// Whether `resyncRate` applies. If not, a resync goes as fast as its sink allows.
    pub is_paced: bool,
    pub has_checkpoint: bool,
    /// Whether a list is a resync too.
    pub lists_resync: bool,
}

impl fmt::Debug for StateConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateConfig").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct State {
    pub config: Arc<StateConfig>,
    pub watchers: TiVec<WatchId, Watcher>,
    pub tracker: Tracker,
    pub journal: Journal,
    pub right_to_send: RightToSend,
    /// The held routes, which see no objects and whose saved state stays on the shelf. The set changes only before a
    /// load.
    pub held: BTreeSet<RouteId>,
    /// Whether the state has been filled from the checkpoint.
    pub is_loaded: bool,
}

impl State {
    pub fn new(config: Arc<StateConfig>, seed: u64, now: Time) -> Self {
        let StateConfig { plan, limits, tuning, is_paced, has_checkpoint, .. } = &*config;
        let outbox = |sink: &Limits| {
            let throttle = Throttle::new(*sink, is_paced.then_some(tuning.resync_rate), *tuning.max_backoff);
            Outbox::new(tuning.outbox_bytes.get() / limits.len(), throttle, seed)
        };
        Self {
            watchers: plan.watches.iter().map(|watch| Watcher::new(plan, watch, now)).collect(),
            tracker: Tracker::new(plan.clone(), limits.iter().map(outbox).collect(), *has_checkpoint, seed, now),
            journal: Journal::new(*tuning.checkpoint_interval),
            right_to_send: RightToSend::Unlimited,
            held: BTreeSet::new(),
            is_loaded: false,
            config,
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.config.plan
    }

    /// Resets everything but the right to send, the counts and which routes are held.
    pub fn start_afresh(&mut self, now: Time) {
        let mut fresh = Self::new(self.config.clone(), xxh3_64(&self.tracker.seed.to_be_bytes()), now);
        for (new, old) in fresh.tracker.routes.iter_mut().zip(&self.tracker.routes) {
            new.counts = old.counts;
        }
        fresh.right_to_send = self.right_to_send;
        fresh.held.clone_from(&self.held);
        *self = fresh;
    }

    /// Ends a term, whose requests and sends have been dropped. The entries are kept, in case we lead again.
    pub fn stand_down(&mut self, now: Time) {
        self.right_to_send = RightToSend::None;
        self.watchers.iter_mut().for_each(Watcher::disconnect);
        self.tracker.cancel_in_flight(now);
    }

    // ---- Watches ----

    /// The routes of a watch that are not held.
    pub fn running_routes(&self, watch: WatchId) -> Vec<RouteId> {
        self.plan().watches[watch].routes.iter().copied().filter(|route| !self.held.contains(route)).collect()
    }

    /// Hands a watcher a part of the API server's answer. `Ok(true)` if an object changed for some route.
    pub fn step(&mut self, watch: WatchId, answer: Answer, now: Time) -> Result<bool, Halt> {
        let StateConfig { plan, lists_resync, .. } = &*self.config;
        let mut scope =
            Scope { tracker: &mut self.tracker, watch: &plan.watches[watch], lists_resync: *lists_resync, now };
        let result = self.watchers[watch].step(answer, &mut scope);
        if result == Err(Halt::Restored) {
            self.journal.needs_snapshot = true;
            // For the other watches, the server's versions may have caught up before they looked.
            self.relist();
        }
        result
    }

    /// Makes every watch list, instead of resuming.
    pub fn relist(&mut self) {
        self.watchers.iter_mut().for_each(Watcher::relist);
    }

    /// Called when the cluster is known to have been restored. Makes every watch list, and the next save a snapshot.
    pub fn mend_after_restore(&mut self) {
        self.journal.needs_snapshot = true;
        self.watchers.iter_mut().for_each(Watcher::restore);
    }

    /// Recovers from an outside change to the checkpoint. The entries in memory are the only true record, so the next
    /// save is a snapshot.
    pub fn recover_from(&mut self, outside_change: OutsideChange) {
        self.journal.needs_snapshot = true;
        match outside_change {
            OutsideChange::RolledBack => self.mend_after_restore(),
            // The cause may be a restore to a time before the checkpoint existed, which a list would show.
            OutsideChange::Deleted | OutsideChange::Emptied | OutsideChange::Altered => self.relist(),
        }
    }

    pub fn is_listing(&self) -> bool {
        self.watchers.iter().any(|watcher| watcher.is_mid_list)
    }

    /// Up to `at_most` objects of one watch and route that are worth this kind of read now.
    pub fn to_read(&self, watch: WatchId, route: RouteId, read: Read, at_most: usize) -> Vec<ObjectId> {
        // A watch that has yet to list is left out, since its list brings every payload anyway.
        let has_listed = self.watchers[watch].position().is_some();
        let has_room = read != Read::Payload || self.tracker.room(self.plan().sender(route)).is_worth_a_read();
        if !(has_listed && has_room) {
            return Vec::new();
        }
        let namespace = self.plan().watches[watch].selection.namespace.as_deref();
        self.tracker.to_read(route, read, namespace).take(at_most).collect()
    }

    // ---- Time, sends and saves ----

    /// Does whatever has fallen due. `Err` if nothing had.
    pub fn tick(&mut self, now: Time) -> Result<(), Wait> {
        self.tracker.tick(self.journal.interval, now)
    }

    /// The next batch for a sink, if we may send.
    pub fn take(&mut self, sink: SinkId, now: Time) -> Result<Vec<Outgoing>, Wait> {
        if !self.right_to_send.holds(now) {
            return Err(Wait::FOR_CHANGE);
        }
        self.tracker.take(sink, self.is_listing(), now)
    }

    pub fn save_is_due(&self, now: Time) -> Result<(), Wait> {
        let due = self.journal.next_save(&self.tracker.unsaved, self.is_listing());
        if due <= now { Ok(()) } else { Err(Wait(Some(due))) }
    }

    /// Bounds the set of unsaved objects, which grows while saves fail. Once it outnumbers the entries, it is dropped
    /// and the next save is a snapshot.
    pub fn save_failed(&mut self) {
        let objects: usize = self.tracker.routes.iter().map(|route| route.table.tally().objects).sum();
        let entries = objects + self.tracker.backlog();
        if self.tracker.unsaved.changed.take_if(|changed| changed.len() > entries).is_some() {
            self.journal.needs_snapshot = true;
        }
    }
}
