//! Fills the state from a checkpoint, whose routes may have been edited since.

use std::collections::BTreeMap;

use watchpost_event::Change;

use super::{
    Key, ObjectId, State,
    checkpoint::{Owed, Saved, SavedRoute, WatchRecord},
    doubt::Trust,
    watcher::{Crd, Phase},
};
use crate::{
    ids::{RouteId, WatchId},
    time::Time,
};

/// A running forwarder saves even when idle. A checkpoint that has missed this many saves may come from a backup.
const MISSED_SAVES: u32 = 5;

/// What a person should hear of.
pub(crate) struct Loaded {
    pub is_suspect: bool,
}

/// The watch records of each route, by namespace.
type SavedWatches = BTreeMap<RouteId, BTreeMap<String, WatchRecord>>;

impl State {
    /// Replaces all that the state knows.
    pub fn load(&mut self, saved: Saved, now: Time) -> Loaded {
        self.start_afresh(now);
        self.is_loaded = true;

        let last_save = saved.commit.as_ref().and_then(|commit| commit.time);
        let mut watches = SavedWatches::new();
        let has_crashed = saved.has_crashed();
        for route in saved.routes.into_values() {
            let record = &route.record;
            if let Some(id) =
                self.plan.routes.position(|ours| ours.name == record.name && ours.group_kind() == record.kind)
            {
                watches.insert(id, self.load_route(id, route, last_save, now));
            }
        }

        let age = last_save.map(|time| now.since(time));
        let is_suspect = has_crashed && age.is_some_and(|age| age > self.journal.idle_interval() * MISSED_SAVES);
        let lacking_previous: Vec<_> = self.routes.keys().filter(|&route| self.lacks_previous(route)).collect();
        for watch in self.watchers.keys() {
            self.load_watch(watch, &watches);
            if self.plan.watches[watch].routes.iter().any(|route| lacking_previous.contains(route)) {
                self.watchers[watch].expire();
            }
            if has_crashed {
                self.watchers[watch].trust = Trust::CatchingUp { to: None };
            }
            if is_suspect {
                self.watchers[watch].phase = Phase::Restored;
            }
        }
        Loaded { is_suspect }
    }

    fn load_route(
        &mut self,
        route: RouteId,
        saved: SavedRoute,
        last_save: Option<Time>,
        now: Time,
    ) -> BTreeMap<String, WatchRecord> {
        let SavedRoute { record, mut watches, ledger, debts, follow_ups, pending, cooldowns, accepted } = saved;
        let state = &mut self.routes[route];
        state.plural.clone_from(&record.plural);
        state.last_resync = record.last_resync.min(now);
        state.ledger = ledger;
        state.follow_ups = follow_ups;
        state.pending.clocks = pending;
        self.load_previous(route, accepted);
        self.load_debts(route, debts);
        for (object, started) in cooldowns {
            self.begin_cooldown(&Key { route, object }, started.min(now));
        }

        let edit = self.plan.routes[route].edit_since(&record.definition, record.aspects.as_ref());
        self.load_baselines(route, &watches, edit, last_save);
        if edit.is_some() || self.plan.routes[route].has_new_extras(record.aspects.as_ref()) {
            for watch in watches.values_mut() {
                watch.position = None;
            }
        }
        if let Some(edit) = edit {
            self.take_edit(route, edit, now);
        }
        watches
    }

    fn load_debts(&mut self, route: RouteId, debts: BTreeMap<ObjectId, Owed>) {
        let mut debts = Vec::from_iter(debts);
        // The route may have sent live objects when these were saved.
        if !self.plan.routes[route].sends(Change::Resynced) {
            debts.retain(|(_, owed)| owed.change == Change::Deleted);
        }
        debts.sort_unstable_by_key(|(_, owed)| owed.order);
        for (object, owed) in debts {
            let known = self.routes[route].ledger.0.get_key_value(&object).map(|(shared, _)| shared.clone());
            // What is owed for a pending object is from before it last left the selection.
            let is_gone = known.is_none() || self.routes[route].pending.has(&object);
            let key = Key { route, object: known.unwrap_or(object) };
            let group = self.group(&key);
            self.outbox_mut(route).load(&key, group, &owed);
            if is_gone {
                self.outbox_mut(route).orphan(&key);
            }
        }
    }

    /// A watch resumes only from a position that all its routes share.
    fn load_watch(&mut self, watch: WatchId, saved: &SavedWatches) {
        let planned = &self.plan.watches[watch];
        let namespace = planned.selection.namespace.as_deref().unwrap_or_default();
        let records: Vec<_> = self.running_routes(watch).iter().map(|route| saved.get(route)?.get(namespace)).collect();
        let positions: Vec<_> = records.iter().map(|&record| record?.position.as_ref()).collect();

        let watcher = &mut self.watchers[watch];
        if let Some(&Some(first)) = positions.first()
            && positions.iter().all(|other| *other == Some(first))
        {
            watcher.phase = Phase::Resuming(first.clone());
        }
        if records.iter().flatten().any(|record| record.catching_up) {
            watcher.trust = Trust::CatchingUp { to: None };
        }
        if records.iter().flatten().any(|record| record.restored) {
            watcher.phase = Phase::Restored;
        }
        // The kind is the same in every namespace, so an edit of those doesn't lose this.
        let of_its_routes = planned.routes.iter().filter_map(|route| saved.get(route));
        if of_its_routes.flat_map(BTreeMap::values).any(|record| record.has_crd) {
            watcher.crd = Crd::Seen;
        }
    }
}
