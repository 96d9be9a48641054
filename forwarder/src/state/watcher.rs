//! The life of one watch, as a step function: [`State::next_request`] says what to ask the API server,
//! and [`State::step`] takes each part of the answer.
//!
//! ```text
//! New ───────list──────▶ Following ◀──server is level── Resuming ◀── a checkpoint
//! Expired ───list──────▶    │  └───trouble, or silence───▶ │
//! Stale ─────list──────▶    └──410──▶ Expired              └──server is behind──▶ Stale
//! Restored ──list──────▶
//! ```
//!
//! A list that is older than the ledger makes the watch `Stale`, and the third such answer `Restored`.

use watchpost_event::News;

use super::{
    State, Version,
    doubt::{Doubt, Trust},
    journal::Urgency,
};
use crate::{ids::WatchId, plan::Sighting, time::Time};

/// After this many stale answers in a row, it is the cluster that went back in time, not a cache.
const STALE_ANSWERS: u8 = 3;

#[derive(Clone, Debug, Default)]
pub(super) struct Watcher {
    pub phase: Phase,
    pub trust: Trust,
    pub crd: Crd,
    /// Counts lists, to tell which objects the current one has shown.
    pub list: u32,
    pub is_mid_list: bool,
    is_discovered: bool,
    /// The phase was changed from outside, so the answer that is under way no longer counts.
    is_interrupted: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Phase {
    /// It needs a list, and any will do.
    #[default]
    New,
    /// The ledger is the cluster at this version, and a watch carries it on.
    Following(Version),
    /// The same, but a watch from a version that the server has yet to reach would just hang, so that is checked first.
    Resuming(Version),
    /// It needs a list, and one older than this is stale.
    Expired(Version),
    /// The server has been seen behind the ledger. Only a list ends the doubt.
    Stale { floor: Version, answers: u8 },
    /// The cluster has gone back in time. Any list will do, and all that it shows is sent again.
    Restored,
}

impl Phase {
    pub fn position(&self) -> Option<&Version> {
        match self {
            Self::Following(version) | Self::Resuming(version) => Some(version),
            _ => None,
        }
    }

    /// The version that a list must not be older than.
    fn floor(&self) -> Option<&Version> {
        match self {
            Self::Following(floor) | Self::Resuming(floor) | Self::Expired(floor) | Self::Stale { floor, .. } => {
                Some(floor)
            }
            Self::New | Self::Restored => None,
        }
    }
}

/// What is known of the CRD behind the kind.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Crd {
    #[default]
    Unseen,
    Seen,
    /// Gone, though the kind is served. Either discovery lags, or an aggregated API has taken the kind over.
    Missed,
}

/// What came of asking for the kind's CRD.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Lookup {
    Found,
    NotFound,
    /// We didn't ask, or weren't told.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Request {
    Discover,
    List,
    CurrentVersion,
    Watch(Version),
}

/// An answer to a [`Request`], or a part of one. An object comes as each of the watch's routes sees it.
pub(crate) enum Answer<'a> {
    Served {
        plural: &'a str,
        crd: Lookup,
    },
    NotServed {
        crd: Lookup,
    },
    CurrentVersion(Version),
    ListBegan,
    Item(&'a [Sighting]),
    ListEnded(Version),
    Event {
        sightings: &'a [Sighting],
        is_deletion: bool,
        version: Version,
    },
    Bookmark(Version),
    /// A watch ended without a word, or hung. A server whose versions have gone back does just that.
    Silence,
    /// The history is gone, or can't be read.
    Expired,
    /// Any other trouble. None is ever read as "no objects".
    Failed,
}

/// Why the rest of an answer is not wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Halt {
    #[error("the API server's answer is older than what it sent before")]
    Stale,
    #[error("versions have gone backwards, as after a restore")]
    Restored,
    #[error("the watch must start again")]
    Interrupted,
}

impl State {
    pub fn next_request(&mut self, watch: WatchId) -> Request {
        let watcher = &mut self.watchers[watch];
        watcher.is_interrupted = false;
        if !watcher.is_discovered {
            return Request::Discover;
        }
        match &watcher.phase {
            Phase::Following(version) => Request::Watch(version.clone()),
            Phase::Resuming(_) => Request::CurrentVersion,
            Phase::New | Phase::Expired(_) | Phase::Stale { .. } | Phase::Restored => Request::List,
        }
    }

    /// `Ok(true)` if an object changed for some route.
    pub fn step(&mut self, watch: WatchId, answer: Answer, now: Time) -> Result<bool, Halt> {
        let watcher = &mut self.watchers[watch];
        if watcher.is_interrupted {
            return Err(Halt::Interrupted);
        }
        let mut is_news = false;
        match (answer, &watcher.phase) {
            (Answer::Served { plural, crd }, _) => self.served(watch, plural, crd),
            (Answer::NotServed { crd }, _) => is_news = self.not_served(watch, crd, now),

            (Answer::CurrentVersion(current), Phase::Resuming(position)) => {
                if current < *position {
                    return Err(self.stale(watch));
                }
                let position = position.clone();
                if let Trust::CatchingUp { to: to @ None } = &mut watcher.trust {
                    *to = Some(current);
                }
                self.follow_from(watch, position);
                // A restore breaks every watch, and a save finds out whether that is what broke this one.
                self.journal.urge(Urgency::Changes);
            }

            (Answer::Event { sightings, is_deletion, version }, Phase::Following(_)) => {
                for sighting in sightings {
                    is_news |= self.observe(watch, sighting, is_deletion, now);
                }
                self.follow_from(watch, version);
            }
            (Answer::Bookmark(version), Phase::Following(_)) => self.follow_from(watch, version),

            (Answer::ListBegan, phase) if phase.position().is_none() => {
                watcher.list += 1;
                watcher.is_mid_list = true;
            }
            (Answer::Item(sightings), _) if watcher.is_mid_list => is_news = self.item(watch, sightings, now)?,
            (Answer::ListEnded(version), _) if watcher.is_mid_list => self.end_list(watch, version, now)?,

            (Answer::Silence, _) => watcher.hang_up(),
            (Answer::Expired, _) => {
                watcher.disconnect();
                watcher.expire();
            }
            (Answer::Failed, _) => watcher.disconnect(),

            // A late answer to a request from an earlier phase changes nothing.
            _ => return Err(Halt::Interrupted),
        }
        Ok(is_news)
    }

    fn served(&mut self, watch: WatchId, plural: &str, crd: Lookup) {
        for &route in &self.plan.watches[watch].routes {
            self.routes[route].plural = plural.into();
        }
        let watcher = &mut self.watchers[watch];
        watcher.is_discovered = true;
        if crd == Lookup::Found && watcher.crd == Crd::Unseen {
            self.journal.urge(Urgency::Now);
        }
        watcher.crd = match (crd, watcher.crd) {
            (Lookup::Found, _) => Crd::Seen,
            (Lookup::NotFound, Crd::Seen) => Crd::Missed,
            (_, known) => known,
        };
    }

    /// Discovery gives false 404s while a server starts, so only the loss of a CRD that we saw proves a kind gone.
    fn not_served(&mut self, watch: WatchId, crd: Lookup, now: Time) -> bool {
        let watcher = &mut self.watchers[watch];
        if crd != Lookup::NotFound || watcher.crd == Crd::Unseen {
            return false;
        }
        *watcher = Watcher { list: watcher.list + 1, ..Watcher::default() };
        let everything = self.unlisted(watch);
        for (key, version) in &everything {
            self.forget(key, News::DELETED, version, now);
        }
        !everything.is_empty()
    }

    fn follow_from(&mut self, watch: WatchId, version: Version) {
        let watcher = &mut self.watchers[watch];
        if matches!(&watcher.trust, Trust::CatchingUp { to: Some(to) } if version >= *to) {
            watcher.trust = Trust::Whole;
        }
        watcher.phase = Phase::Following(version);
    }

    fn item(&mut self, watch: WatchId, sightings: &[Sighting], now: Time) -> Result<bool, Halt> {
        let watcher = &self.watchers[watch];
        if let Some(floor) = watcher.phase.floor()
            && sightings.iter().any(|sighting| self.is_stale(sighting, floor))
        {
            return Err(self.stale(watch));
        }
        let doubt = match (&watcher.phase, &watcher.trust) {
            (Phase::Restored, _) => Doubt::Everything,
            _ if self.blueprint.lists_resync => Doubt::Drift,
            (_, Trust::CatchingUp { .. }) => Doubt::WhatMoved,
            (_, Trust::Whole) => Doubt::Nothing,
        };
        let mut is_news = false;
        for sighting in sightings {
            is_news |= self.listed(watch, sighting, doubt, now);
        }
        Ok(is_news)
    }

    /// What a complete list didn't show is gone.
    fn end_list(&mut self, watch: WatchId, version: Version, now: Time) -> Result<(), Halt> {
        let unlisted = self.unlisted(watch);
        if let Some(floor) = self.watchers[watch].phase.floor()
            && (version < *floor || unlisted.iter().any(|(_, seen_at)| version < *seen_at))
        {
            return Err(self.stale(watch));
        }
        for (key, _) in unlisted {
            self.forget(&key, News::DELETED, &version, now);
        }
        self.end_baselines(watch);
        let watcher = &mut self.watchers[watch];
        watcher.is_mid_list = false;
        watcher.trust = Trust::Whole;
        watcher.phase = Phase::Following(version);
        if watcher.crd == Crd::Missed {
            watcher.crd = Crd::Unseen;
        }
        // Without a version to resume from, a crash would have no history to replay.
        self.journal.urge(Urgency::Now);
        Ok(())
    }

    /// Takes note of an answer that is older than the ledger.
    fn stale(&mut self, watch: WatchId) -> Halt {
        let watcher = &mut self.watchers[watch];
        watcher.disconnect();
        let answers = if let Phase::Stale { answers, .. } = watcher.phase { answers + 1 } else { 1 };
        if let Some(floor) = watcher.phase.floor().filter(|_| answers < STALE_ANSWERS) {
            watcher.phase = Phase::Stale { floor: floor.clone(), answers };
            return Halt::Stale;
        }
        watcher.phase = Phase::Restored;
        self.journal.needs_snapshot = true;
        // For the other watches, the server's versions may have caught up before they looked.
        self.relist();
        Halt::Restored
    }

    /// The cluster has certainly gone back in time.
    pub fn mend_after_restore(&mut self) {
        self.journal.needs_snapshot = true;
        for watcher in &mut self.watchers {
            watcher.disconnect();
            watcher.phase = Phase::Restored;
            watcher.is_interrupted = true;
        }
    }

    /// Makes every watch list, instead of resuming.
    pub fn relist(&mut self) {
        for watcher in self.watchers.iter_mut().filter(|watcher| watcher.phase.position().is_some()) {
            watcher.expire();
            watcher.is_interrupted = true;
        }
    }

    pub fn is_interrupted(&self, watch: WatchId) -> bool {
        self.watchers[watch].is_interrupted
    }

    /// The version to watch from, or `None` if a list is needed.
    pub fn position(&self, watch: WatchId) -> Option<&Version> {
        self.watchers[watch].phase.position()
    }

    /// The kind's plural, if its CRD has been seen.
    pub fn plural_of_crd(&self, watch: WatchId) -> Option<String> {
        let mut plurals = self.plan.watches[watch].routes.iter().map(|&route| &self.routes[route].plural);
        let plural = plurals.find(|plural| !plural.is_empty())?;
        (self.watchers[watch].crd != Crd::Unseen).then(|| plural.clone())
    }
}

impl Watcher {
    fn hang_up(&mut self) {
        self.is_mid_list = false;
        if let Phase::Following(position) = &self.phase {
            self.phase = Phase::Resuming(position.clone());
        }
    }

    pub fn disconnect(&mut self) {
        self.hang_up();
        self.is_discovered = false;
    }

    pub fn expire(&mut self) {
        if let Some(position) = self.phase.position() {
            self.phase = Phase::Expired(position.clone());
        }
    }
}
