//! What watches and lists do to the ledger.

use watchpost_event::Change;

use super::{Key, ObjectId, State, Unsaved, Version, ledger::Seen, request};
use crate::{
    ids::{RouteId, WatchId},
    plan::Sighting,
    time::Time,
};

/// How far one watch has got.
#[derive(Default)]
pub(super) struct Progress {
    pub position: Position,
    pub trust: Trust,
    /// Counts lists, to tell which objects the current one has shown.
    list: u32,
}

#[derive(Default)]
pub(super) enum Position {
    /// A list is needed, and any will do.
    #[default]
    Unknown,
    /// A list is needed, and one older than this is stale.
    Past(Version),
    /// The ledger is the cluster at this version, so a watch can resume from it.
    At(Version),
}

/// Whether the consumer can have been sent more than the ledger knows.
#[derive(Default, PartialEq)]
pub(super) enum Trust {
    #[default]
    Whole,
    /// After a crash: A saved, B sent, crash, back to A. Replaying the watch up to the version that
    /// the server has now mends that. A list can't show it, so it owes all that has moved.
    CatchingUp { to: Option<Version> },
}

/// A list that is older than what we have already seen.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Stale;

impl State {
    /// The version to watch from, or `None` if a list is needed.
    pub fn position(&self, watch: WatchId) -> Option<&Version> {
        match &self.watches[watch].position {
            Position::At(version) => Some(version),
            _ => None,
        }
    }

    pub fn discovered(&mut self, watch: WatchId, plural: &str) {
        for &route in &self.plan.watches[watch].routes {
            self.routes[route].plural = plural.into();
        }
    }

    /// Checks, before a watch resumes, that the server is not behind us.
    pub fn server_is_at(&mut self, watch: WatchId, current: &Version) -> Result<(), Stale> {
        let Some(position) = self.position(watch).cloned() else { return Ok(()) };
        if *current < position {
            return Err(Stale);
        }
        if let Trust::CatchingUp { to: to @ None } = &mut self.watches[watch].trust {
            *to = Some(current.clone());
        }
        self.advance(watch, position);
        Ok(())
    }

    /// Moves a watch on, after a bookmark or an event.
    pub fn advance(&mut self, watch: WatchId, version: Version) {
        if self.position(watch) != Some(&version) {
            self.unsaved = self.unsaved.max(Unsaved::Position);
        }
        let progress = &mut self.watches[watch];
        if matches!(&progress.trust, Trust::CatchingUp { to: Some(to) } if version >= *to) {
            progress.trust = Trust::Whole;
        }
        progress.position = Position::At(version);
    }

    /// Applies one watch event to one route. True if it was news.
    pub fn observe(&mut self, watch: WatchId, sighting: &Sighting, deleted: bool, now: Time) -> bool {
        let identity = sighting.object.identity();
        let news = if deleted {
            self.forget(&Key { route: sighting.route, object: ObjectId::of(identity) }, &version_of(sighting), now)
        } else {
            self.see(sighting, self.watches[watch].list, false, now)
        };
        self.count(sighting.route, news);
        news
    }

    /// The watch can't resume, because its history is gone or can't be read.
    pub fn expire(&mut self, watch: WatchId) {
        if let Some(version) = self.position(watch) {
            self.watches[watch].position = Position::Past(version.clone());
        }
    }

    /// Accepts that versions have gone backwards for good, as they do when etcd is restored.
    pub fn forget_versions(&mut self, watch: WatchId) {
        self.watches[watch].position = Position::Unknown;
    }

    pub fn begin_list(&mut self, watch: WatchId) {
        self.expire(watch);
        self.watches[watch].list += 1;
    }

    /// Applies one item of a list to one route.
    pub fn listed(&mut self, watch: WatchId, sighting: &Sighting, now: Time) -> Result<(), Stale> {
        let Progress { position, trust, list } = &self.watches[watch];
        if let Position::Past(floor) = position {
            let (object, version) = (ObjectId::of(sighting.object.identity()), version_of(sighting));
            let is_stale = match self.routes[sighting.route].ledger.namesake(&object) {
                Some((_, seen)) => version < seen.version,
                // Had it lived at the floor, we would know it.
                None => sighting.selected && version <= *floor,
            };
            if is_stale {
                return Err(Stale);
            }
        }
        let news = self.see(sighting, *list, *trust != Trust::Whole, now);
        self.count(sighting.route, news);
        Ok(())
    }

    /// Ends a complete list: what it didn't show is gone.
    pub fn end_list(&mut self, watch: WatchId, version: Version, now: Time) -> Result<(), Stale> {
        let (Progress { position, list, .. }, scope) = (&self.watches[watch], &self.plan.watches[watch]);
        let unlisted = |&route: &RouteId| {
            let known = self.routes[route].ledger.within(scope.selection.namespace.as_deref());
            known
                .filter(|(_, seen)| seen.list != *list)
                .map(move |(object, seen)| (Key { route, object: object.clone() }, seen))
        };
        let missing: Vec<_> = scope.routes.iter().flat_map(unlisted).collect();
        if let Position::Past(floor) = position
            && (version < *floor || missing.iter().any(|(_, seen)| version < seen.version))
        {
            return Err(Stale);
        }
        for key in missing.into_iter().map(|(key, _)| key).collect::<Vec<_>>() {
            self.forget(&key, &version, now);
        }
        self.watches[watch].trust = Trust::Whole;
        self.watches[watch].position = Position::At(version);
        // Without a version to resume from, a crash would have no history to replay.
        self.unsaved = Unsaved::Changes;
        Ok(())
    }

    /// Compares an object with the ledger, and owes the difference. True if there was one.
    pub(super) fn see(&mut self, sighting: &Sighting, list: u32, owe_if_moved: bool, now: Time) -> bool {
        let (route, version) = (sighting.route, version_of(sighting));
        let mut key = Key { route, object: ObjectId::of(sighting.object.identity()) };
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
                None
            }
            Some(Seen { fingerprint: Some(stored), version: seen_at, .. }) => {
                if request::is_same_state(planned, stored, &sighting.object) {
                    (owe_if_moved && seen_at != version).then_some(Change::Resynced)
                } else if request::is_new(planned, stored, &sighting.object) {
                    // `resynced` leaves a debt's payload as it is, and this one has changed.
                    self.outbox_mut(route).outdate(&key, &version);
                    Some(Change::Resynced)
                } else {
                    Some(Change::Changed)
                }
            }
        };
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
