//! What watches and lists do to the ledger.

use watchpost_event::Change;

use super::{
    Key, ObjectId, State, Version,
    doubt::{Doubt, Trust},
    ledger::Seen,
    request,
};
use crate::{
    ids::{RouteId, WatchId},
    plan::Sighting,
    time::Time,
};

impl State {
    /// Applies one watch event to one route. True if it was news.
    pub(super) fn observe(&mut self, watch: WatchId, sighting: &Sighting, is_deletion: bool, now: Time) -> bool {
        let is_news = if is_deletion {
            self.forget(&Key::of(sighting), &version_of(sighting), now)
        } else {
            self.written(watch, sighting, now)
        };
        self.count(sighting.route, is_news);
        is_news
    }

    fn written(&mut self, watch: WatchId, sighting: &Sighting, now: Time) -> bool {
        let key = Key::of(sighting);
        // While a watch replays a crash, what looks new may have been sent before it.
        let is_unheard = self.watchers[watch].trust == Trust::Whole
            && self.plan.routes[key.route].sends(Change::Added)
            && !self.routes[key.route].ledger.0.contains_key(&key.object)
            && !self.outbox(key.route).debts().contains_key(&key);
        let is_news = self.see(sighting, self.watchers[watch].list, Doubt::Nothing, now);
        if is_unheard {
            self.outbox_mut(key.route).mark_unheard(&key);
        }
        is_news
    }

    /// Applies one item of a list to one route. True if it was news.
    pub(super) fn listed(&mut self, watch: WatchId, sighting: &Sighting, doubt: Doubt, now: Time) -> bool {
        let is_news = self.see(sighting, self.watchers[watch].list, doubt, now);
        self.count(sighting.route, is_news);
        is_news
    }

    /// Whether an item comes from before `floor`, a version at which the ledger was the cluster.
    pub(super) fn is_stale(&self, sighting: &Sighting, floor: &Version) -> bool {
        let version = version_of(sighting);
        match self.routes[sighting.route].ledger.namesake(&ObjectId::of(sighting.object.identity())) {
            Some((_, seen)) => version < seen.version,
            // The ledger lacks an object that is older than the floor, so it was deleted by then, and this item is out of date.
            None => sighting.selected && version <= *floor,
        }
    }

    /// The objects that a watch's current list has not shown, with the versions that they were seen at.
    pub(super) fn unlisted(&self, watch: WatchId) -> Vec<(Key, Version)> {
        let planned = &self.plan.watches[watch];
        let mut unlisted = Vec::new();
        for &route in &planned.routes {
            let known = self.routes[route].ledger.within(planned.selection.namespace.as_deref());
            let missing = known.filter(|(_, seen)| seen.list != self.watchers[watch].list);
            unlisted
                .extend(missing.map(|(object, seen)| (Key { route, object: object.clone() }, seen.version.clone())));
        }
        unlisted
    }

    /// Compares an object with the ledger, and owes the difference. True if there was one.
    pub(super) fn see(&mut self, sighting: &Sighting, list: u32, doubt: Doubt, now: Time) -> bool {
        let route = sighting.route;
        let version = version_of(sighting);
        let mut key = Key::of(sighting);
        let mut news = false;
        match self.routes[route].ledger.namesake(&key.object).map(|(known, _)| known.clone()) {
            // Shares the ledger's allocation.
            Some(known) if known == key.object => key.object = known,
            // A name has one holder, so the earlier one is gone, and its deletion must go first.
            Some(earlier) => news = self.forget(&Key { route, object: earlier }, &version, now),
            None => {}
        }
        if !sighting.selected {
            return self.forget(&key, &version, now) || news;
        }

        let planned = &self.plan.routes[route];
        let fingerprint = Some(request::fingerprint(planned, &sighting.object));
        let before = self.routes[route]
            .ledger
            .0
            .insert(key.object.clone(), Seen { fingerprint, version: version.clone(), list });
        let change = match before {
            None => Some(Change::Added),
            // The route was edited, so it is owed already.
            Some(Seen { fingerprint: None, .. }) => {
                self.outbox_mut(route).outdate(&key, &version);
                self.journal.note(&key);
                None
            }
            Some(Seen { fingerprint: Some(stored), version: seen_at, .. }) => {
                if request::is_same_state(planned, stored, &sighting.object) {
                    let is_in_doubt = match doubt {
                        Doubt::Nothing => false,
                        Doubt::WhatMoved => seen_at != version,
                        Doubt::Everything => true,
                    };
                    is_in_doubt.then_some(Change::Resynced)
                } else if request::is_new(planned, stored, &sighting.object) {
                    // `resynced` leaves a debt's payload as it is, and this one has changed.
                    self.outbox_mut(route).outdate(&key, &version);
                    Some(Change::Resynced)
                } else {
                    Some(Change::Changed)
                }
            }
        };
        if change == Some(Change::Added) {
            self.hold_birth(&key);
        }
        if let Some(change) = change {
            self.owe(&key, change, &version, now);
            if change != Change::Resynced {
                self.routes[route].follow_ups.plan(&key.object, now, &self.plan.routes[route].follow_up, now);
            }
        }
        self.fill(&key, sighting);
        news || change.is_some()
    }

    /// Owes an object's deletion. True if it was known.
    pub(super) fn forget(&mut self, key: &Key, version: &Version, now: Time) -> bool {
        let known = self.routes[key.route].ledger.0.remove(&key.object).is_some();
        if known {
            self.routes[key.route].follow_ups.cancel(&key.object);
            self.owe(key, Change::Deleted, version, now);
            if self.outbox_mut(key.route).let_go(key) {
                self.counts(key.route).let_go += 1;
            }
        }
        known
    }

    fn count(&mut self, route: RouteId, news: bool) {
        let counts = self.counts(route);
        counts.seen += 1;
        counts.suppressed += u64::from(!news);
    }
}

fn version_of(sighting: &Sighting) -> Version {
    sighting.object.identity().resource_version.as_str().into()
}
