//! What a watch's events and lists do to the entries of its routes.

use watchpost_event::Cause;

use crate::{
    ids::RouteId,
    object::{Key, Version},
    plan::{Match, Sighting, Watch},
    time::Time,
    tracker::{Departure, Input, Read, ResendScope, Role, Tracker, Urgency, Via},
};

/// The part of the tracker that one watch feeds, at one moment.
pub(crate) struct Scope<'a> {
    pub tracker: &'a mut Tracker,
    pub watch: &'a Watch,
    /// Whether a list counts as a resync, which sends unchanged objects again on routes that mirror state.
    pub lists_resync: bool,
    pub now: Time,
}

impl Scope<'_> {
    pub(super) fn set_plural(&mut self, plural: &str) {
        for &route in &self.watch.routes {
            for route in [route, self.tracker.plan.sender(route)] {
                self.tracker.routes[route].plural = plural.into();
            }
        }
    }

    pub(super) fn request_save(&mut self, urgency: Urgency) {
        self.tracker.unsaved.urge(urgency);
    }

    /// Applies an object from a watch event or a list. True if it changed for the route.
    pub(super) fn see(&mut self, sighting: &Sighting, via: Via, list: u32) -> bool {
        let is_news = self.tracker.see(sighting, via, list, self.now);
        self.count(sighting, is_news)
    }

    /// Applies a watch's `DELETED` event, which may also mean that the object only left the watch's selector. True if
    /// that changed anything for the route.
    pub(super) fn apply_deleted(&mut self, sighting: &Sighting, via: Via) -> bool {
        let version = sighting.version();
        let left = Input::Left { how: Departure::Vanished, version: &version, last_state: Some(sighting), via };
        let is_news = self.tracker.apply(&sighting.key(), left, self.now).is_news;
        self.count(sighting, is_news)
    }

    /// Takes note of an object that a list lacks.
    pub(super) fn miss(&mut self, key: &Key, how: Departure, version: &Version, via: Via) {
        self.tracker.apply(key, Input::Left { how, version, last_state: None, via }, self.now);
    }

    /// Counts the objects that have just left as deleted, since their kind was removed and no read can check on them.
    pub(super) fn confirm_deletions(&mut self) {
        for &route in &self.watch.routes {
            let unverified =
                self.tracker.table(route).wanting(Read::Existence, self.watch.selection.namespace.as_deref());
            for object in unverified.collect::<Vec<_>>() {
                self.tracker.apply(&Key { route, object }, Input::Exists(false), self.now);
            }
        }
    }

    /// After a list of a route's members: sends its groups again if the list would have sent objects again.
    pub(super) fn resend_groups(&mut self, route: RouteId, via: Via) {
        let Role::Members { groups } = self.tracker.table(route).policy().role else { return };
        let cause = match via {
            _ if self.tracker.table(groups).policy().reports() => return,
            Via::List { resend_scope: ResendScope::WhatMoved | ResendScope::Everything, .. } => Cause::Recovery,
            Via::List { resend_scope: ResendScope::Drift, .. } => Cause::Resync,
            _ => return,
        };
        self.tracker.resend(groups, self.watch.selection.namespace.as_deref(), None, cause, self.now);
    }

    fn count(&mut self, sighting: &Sighting, is_news: bool) -> bool {
        let route = self.tracker.plan.sender(sighting.route);
        let counts = &mut self.tracker.routes[route].counts;
        counts.seen += 1;
        counts.suppressed += u64::from(!is_news);
        is_news
    }

    /// Whether a listed object is older than what we know. `floor` is a version at which the entries matched the
    /// cluster.
    pub(super) fn is_stale(&self, sighting: &Sighting, floor: &Version) -> bool {
        let version = sighting.version();
        match self.tracker.table(sighting.route).entries().holder_of_name(&sighting.key().object) {
            Some((_, seen)) => version < seen.version,
            // The route's `when` selects this object and it is older than the floor, yet it has no entry. So it had been
            // deleted by then.
            None => matches!(sighting.matches, Match::Yes(_)) && version <= *floor,
        }
    }

    /// The objects that the list with this number has not shown, with the versions that they were seen at.
    pub(super) fn unlisted(&self, list: u32) -> Vec<(Key, Version)> {
        let mut unlisted = Vec::new();
        for &route in &self.watch.routes {
            let known = self.tracker.table(route).entries().within(self.watch.selection.namespace.as_deref());
            for (object, seen) in known.filter(|(_, seen)| seen.list != list) {
                unlisted.push((Key { route, object }, seen.version));
            }
        }
        unlisted
    }
}
