//! What watches and lists do to the ledger.

use watchpost_event::{Cause, Change, News};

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
        let key = Key::of(sighting);
        let planned = &self.plan.routes[key.route];
        // While a watch replays a crash, the consumer may hold what the ledger doesn't show.
        let is_consumer_known =
            self.watchers[watch].trust == Trust::Whole && !self.outbox(key.route).debts().contains_key(&key);
        let may_lapse = is_consumer_known && planned.keeps_previous;
        let is_unheard = is_consumer_known
            && planned.sends(Change::Added)
            && !self.routes[key.route].ledger.0.contains_key(&key.object);

        let is_news = if is_deletion {
            self.forget(&key, News::DELETED, &version_of(sighting), now)
        } else {
            self.see(sighting, self.watchers[watch].list, Doubt::Nothing, now)
        };
        if is_unheard {
            self.outbox_mut(key.route).mark_unheard(&key);
        } else if may_lapse {
            self.outbox_mut(key.route).allow_lapse(&key);
        }
        self.count(sighting.route, is_news);
        is_news
    }

    /// Applies one item of a list to one route. True if it was news.
    pub(super) fn listed(&mut self, watch: WatchId, sighting: &Sighting, doubt: Doubt, now: Time) -> bool {
        let list = self.watchers[watch].list;
        let is_news = if self.is_in_baseline(watch, sighting) {
            self.see_silently(sighting, list, now)
        } else {
            self.see(sighting, list, doubt, now)
        };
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
        let version = version_of(sighting);
        let (key, has_displaced) = self.claim_name(sighting, now);
        if !sighting.selected {
            return self.forget(&key, News::UNSELECTED, &version, now) || has_displaced;
        }

        let is_news = match self.enter(&key, sighting, list) {
            None if self.plan.routes[key.route].selected_for.is_some() => {
                self.begin_pending(&key, now);
                true
            }
            None => {
                self.announce(&key, &version, now);
                true
            }
            // Even a new version alone is saved, since it is what a read will be compared with.
            Some(_) if self.routes[key.route].pending.has(&key.object) => {
                self.journal.note(&key);
                false
            }
            Some(before) => self.owe_difference(&key, &before, sighting, doubt, now),
        };
        self.review_previous(&key, Some(sighting));
        self.fill(&key, sighting);
        is_news || has_displaced
    }

    /// Takes an object into the ledger or out of it, and owes nothing for it. True if it displaced a namesake.
    fn see_silently(&mut self, sighting: &Sighting, list: u32, now: Time) -> bool {
        let (key, has_displaced) = self.claim_name(sighting, now);
        if sighting.selected {
            self.enter(&key, sighting, list);
            self.hold_birth(&key);
            self.journal.note(&key);
            self.review_previous(&key, Some(sighting));
        } else {
            self.forget_silently(&key);
        }
        has_displaced
    }

    /// Gives an object's key, and whether it has displaced another. A name has one holder, so that one is gone.
    fn claim_name(&mut self, sighting: &Sighting, now: Time) -> (Key, bool) {
        let key = Key::of(sighting);
        let holder = self.routes[key.route].ledger.namesake(&key.object);
        match holder.map(|(object, _)| Key { route: key.route, object: object.clone() }) {
            // This one shares the ledger's allocation.
            Some(known) if known == key => (known, false),
            Some(earlier) => (key, self.forget(&earlier, News::DELETED, &version_of(sighting), now)),
            None => (key, false),
        }
    }

    /// Writes an object in the ledger, and gives what was there.
    fn enter(&mut self, key: &Key, sighting: &Sighting, list: u32) -> Option<Seen> {
        let planned = &self.plan.routes[key.route];
        let fingerprint = Some(request::fingerprint(planned, &sighting.object));
        let seen = Seen { fingerprint, version: version_of(sighting), list };
        let before = self.routes[key.route].ledger.0.insert(key.object.clone(), seen);
        if before.is_none() && planned.cooldown.is_some() {
            self.outbox_mut(key.route).hurry_namesakes(key);
        }
        before
    }

    /// Owes the birth of an object that now counts as selected.
    pub(super) fn announce(&mut self, key: &Key, version: &Version, now: Time) {
        self.hold_birth(key);
        self.owe(key, News::ADDED, version, now);
        self.plan_follow_ups(key, now);
    }

    /// For an object that the ledger knew. True if there was a difference.
    fn owe_difference(&mut self, key: &Key, before: &Seen, sighting: &Sighting, doubt: Doubt, now: Time) -> bool {
        let version = version_of(sighting);
        let planned = &self.plan.routes[key.route];
        // The route was edited, which has owed all that it should.
        let Some(stored) = before.fingerprint else {
            self.outbox_mut(key.route).outdate(key, &version);
            self.journal.note(key);
            return false;
        };

        if request::is_same_state(planned, stored, &sighting.object) {
            let cause = match doubt {
                Doubt::Nothing => return false,
                Doubt::WhatMoved if before.version == version => return false,
                Doubt::WhatMoved | Doubt::Everything => Cause::Recovery,
                Doubt::Drift if planned.reports() => return false,
                Doubt::Drift => Cause::Resync,
            };
            self.owe(key, News::resynced(cause), &version, now);
            return true;
        }
        if request::is_new(planned, stored, &sighting.object) {
            // `resynced` leaves a debt's payload as it is, and this one has changed.
            self.outbox_mut(key.route).outdate(key, &version);
            self.owe(key, News::resynced(Cause::Requested), &version, now);
        } else {
            self.owe(key, News::CHANGED, &version, now);
            self.plan_follow_ups(key, now);
        }
        true
    }

    fn plan_follow_ups(&mut self, key: &Key, now: Time) {
        self.routes[key.route].follow_ups.plan(&key.object, now, &self.plan.routes[key.route].follow_up, now);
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
