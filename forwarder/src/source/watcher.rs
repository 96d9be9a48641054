//! The life of one watch, as a step function: [`Watcher::next_request`] says what to ask the API server,
//! and [`Watcher::step`] takes each part of the answer.
//!
//! ```text
//! New ───────list──────▶ Following ◀──server is level── Resuming ◀── a checkpoint
//! Expired ───list──────▶    │  └───an error or silence───▶ │
//! Stale ─────list──────▶    └──410──▶ Expired              └──server is behind──▶ Stale
//! Restored ──list──────▶
//! ```
//!
//! A list that is older than the entries makes the watch `Stale`, and the third such answer `Restored`.

use std::collections::BTreeMap;

use super::Scope;
use crate::{
    ids::RouteId,
    object::Version,
    plan::{Plan, Sighting, Watch},
    time::Time,
    tracker::{Departure, FirstList, ResendScope, Urgency, Via},
};

/// After this many stale answers in a row, assume that the cluster was restored, and not that a cache lags.
const STALE_ANSWERS: u8 = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Watcher {
    pub phase: Phase,
    pub trust: Trust,
    pub crd: Crd,
    /// Counts lists, to tell which objects the current one has shown.
    list: u32,
    pub is_mid_list: bool,
    /// How many objects the latest list has shown.
    pub listed: usize,
    /// Only for the routes whose next list is special.
    first_lists: BTreeMap<RouteId, FirstList>,
    is_discovered: bool,
    /// The phase was changed from outside, so the answer that is under way no longer counts.
    pub is_interrupted: bool,
}

/// Whether a target can have been sent more than the entries know.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Trust {
    #[default]
    Whole,
    /// The last process crashed. It may have saved state A and sent B before the object went back to A. Replaying the
    /// watch up to the server's present version corrects that. A list can't show it, so after a list a mirror is sent
    /// every object whose version has moved.
    CatchingUp { to: Option<Version> },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    /// The watch needs a list, at any version.
    #[default]
    New,
    /// The entries match the cluster at this version, and a watch request goes on from there.
    Following(Version),
    /// Like `Following`, but the server's version is checked first, since a watch from a future version would hang.
    Resuming(Version),
    /// The watch needs a list, and one older than this version is stale.
    Expired(Version),
    /// The server has answered with a version older than the entries. Only a list can show whether it was restored.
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
pub(crate) enum Crd {
    #[default]
    Unseen,
    Seen,
    /// The CRD is gone, though the kind is served. Either discovery lags, or an aggregated API has taken the kind over.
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
    /// A watch ended with no events, or hung. A server whose versions have gone back behaves like that.
    Silence,
    /// The history is gone, or can't be read.
    Expired,
    /// Any other error. An error is never taken to mean that there are no objects.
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

impl Watcher {
    /// Under `changesOnly`, a route's first list is a baseline.
    pub fn new(plan: &Plan, watch: &Watch, now: Time) -> Self {
        let quiet = watch.routes.iter().filter(|&&route| plan.routes[route].policy.changes_only);
        let baseline = FirstList { baseline: Some(now), ..FirstList::default() };
        Self { first_lists: quiet.map(|&route| (route, baseline)).collect(), ..Self::default() }
    }

    pub fn next_request(&mut self) -> Request {
        self.is_interrupted = false;
        if !self.is_discovered {
            return Request::Discover;
        }
        match &self.phase {
            Phase::Following(version) => Request::Watch(version.clone()),
            Phase::Resuming(_) => Request::CurrentVersion,
            Phase::New | Phase::Expired(_) | Phase::Stale { .. } | Phase::Restored => Request::List,
        }
    }

    /// `Ok(true)` if an object changed for some route.
    pub fn step(&mut self, answer: Answer, scope: &mut Scope) -> Result<bool, Halt> {
        if self.is_interrupted {
            return Err(Halt::Interrupted);
        }
        let mut is_news = false;
        match (answer, &self.phase) {
            (Answer::Served { plural, crd }, _) => self.served(plural, crd, scope),
            (Answer::NotServed { crd }, _) => is_news = self.not_served(crd, scope),

            (Answer::CurrentVersion(current), Phase::Resuming(position)) => {
                if current < *position {
                    return Err(self.stale());
                }
                let position = position.clone();
                if let Trust::CatchingUp { to: to @ None } = &mut self.trust {
                    *to = Some(current);
                }
                self.follow_from(position);
                // A restore breaks every watch, and a save finds out whether that is what broke this one.
                scope.request_save(Urgency::Changes);
            }

            (Answer::Event { sightings, is_deletion, version }, Phase::Following(_)) => {
                let via = self.via_watch(&version);
                for sighting in sightings {
                    is_news |= if is_deletion {
                        scope.apply_deleted(sighting, via)
                    } else {
                        scope.see(sighting, via, self.list)
                    };
                }
                self.follow_from(version);
            }
            (Answer::Bookmark(version), Phase::Following(_)) => self.follow_from(version),

            (Answer::ListBegan, phase) if phase.position().is_none() => {
                self.list += 1;
                self.listed = 0;
                self.is_mid_list = true;
            }
            (Answer::Item(sightings), _) if self.is_mid_list => is_news = self.item(sightings, scope)?,
            (Answer::ListEnded(version), _) if self.is_mid_list => self.end_list(version, scope)?,

            (Answer::Silence, _) => self.hang_up(),
            (Answer::Expired, _) => {
                self.disconnect();
                self.expire();
            }
            (Answer::Failed, _) => self.disconnect(),

            // A late answer to a request from an earlier phase changes nothing.
            _ => return Err(Halt::Interrupted),
        }
        Ok(is_news)
    }

    fn served(&mut self, plural: &str, crd: Lookup, scope: &mut Scope) {
        scope.set_plural(plural);
        self.is_discovered = true;
        if crd == Lookup::Found && self.crd == Crd::Unseen {
            scope.request_save(Urgency::Now);
        }
        self.crd = match (crd, self.crd) {
            (Lookup::Found, _) => Crd::Seen,
            (Lookup::NotFound, Crd::Seen) => Crd::Missed,
            (_, known) => known,
        };
    }

    /// Discovery gives false 404s while a server starts, so only the loss of a CRD that we saw proves a kind gone.
    fn not_served(&mut self, crd: Lookup, scope: &mut Scope) -> bool {
        if crd != Lookup::NotFound || self.crd == Crd::Unseen {
            return false;
        }
        let first_lists = std::mem::take(&mut self.first_lists);
        *self = Self { list: self.list + 1, first_lists, ..Self::default() };
        let everything = scope.unlisted(self.list);
        for (key, version) in &everything {
            scope.miss(key, Departure::Deleted, version, Via::Watch);
        }
        scope.confirm_deletions();
        !everything.is_empty()
    }

    fn via_watch(&self, version: &Version) -> Via {
        match &self.trust {
            Trust::Whole => Via::Watch,
            Trust::CatchingUp { to: Some(to) } if version > to => Via::Watch,
            Trust::CatchingUp { .. } => Via::Replay,
        }
    }

    fn via_list(&self, route: RouteId, scope: &Scope) -> Via {
        let resend_scope = match (&self.phase, &self.trust) {
            (Phase::Restored, _) => ResendScope::Everything,
            _ if scope.lists_resync => ResendScope::Drift,
            (_, Trust::CatchingUp { .. }) => ResendScope::WhatMoved,
            (_, Trust::Whole) => ResendScope::Nothing,
        };
        Via::List { resend_scope, first: self.first_list(route) }
    }

    fn follow_from(&mut self, version: Version) {
        if matches!(&self.trust, Trust::CatchingUp { to: Some(to) } if version >= *to) {
            self.trust = Trust::Whole;
        }
        self.phase = Phase::Following(version);
    }

    fn item(&mut self, sightings: &[Sighting], scope: &mut Scope) -> Result<bool, Halt> {
        if let Some(floor) = self.phase.floor()
            && sightings.iter().any(|sighting| scope.is_stale(sighting, floor))
        {
            return Err(self.stale());
        }
        self.listed += 1;
        let mut is_news = false;
        for sighting in sightings {
            is_news |= scope.see(sighting, self.via_list(sighting.route, scope), self.list);
        }
        Ok(is_news)
    }

    /// Ends a list. Every known object that the list didn't show has left the watch.
    fn end_list(&mut self, version: Version, scope: &mut Scope) -> Result<(), Halt> {
        let unlisted = scope.unlisted(self.list);
        if let Some(floor) = self.phase.floor()
            && (version < *floor || unlisted.iter().any(|(_, seen_at)| version < *seen_at))
        {
            return Err(self.stale());
        }
        for (key, _) in unlisted {
            scope.miss(&key, Departure::Vanished, &version, self.via_list(key.route, scope));
        }
        for &route in &scope.watch.routes {
            scope.resend_groups(route, self.via_list(route, scope));
        }
        self.first_lists.clear();
        self.is_mid_list = false;
        self.trust = Trust::Whole;
        self.phase = Phase::Following(version);
        if self.crd == Crd::Missed {
            self.crd = Crd::Unseen;
        }
        // Without a version to resume from, a crash would have no history to replay.
        scope.request_save(Urgency::Now);
        Ok(())
    }

    /// Takes note of an answer that is older than the entries.
    fn stale(&mut self) -> Halt {
        self.disconnect();
        let answers = if let Phase::Stale { answers, .. } = self.phase { answers + 1 } else { 1 };
        if let Some(floor) = self.phase.floor().filter(|_| answers < STALE_ANSWERS) {
            self.phase = Phase::Stale { floor: floor.clone(), answers };
            return Halt::Stale;
        }
        self.phase = Phase::Restored;
        Halt::Restored
    }

    /// The version to watch from, or `None` if a list is needed.
    pub fn position(&self) -> Option<&Version> {
        self.phase.position()
    }

    pub fn first_list(&self, route: RouteId) -> FirstList {
        self.first_lists.get(&route).copied().unwrap_or_default()
    }

    pub fn set_first_list(&mut self, route: RouteId, first_list: FirstList) {
        self.first_lists.insert(route, first_list);
    }

    /// Called when the cluster is known to have been restored. Interrupts the watch, so that it lists again.
    pub fn restore(&mut self) {
        self.disconnect();
        self.phase = Phase::Restored;
        self.is_interrupted = true;
    }

    /// Makes the watch list, instead of resuming.
    pub fn relist(&mut self) {
        self.is_interrupted |= self.position().is_some();
        self.expire();
    }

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

    fn expire(&mut self) {
        if let Some(position) = self.phase.position() {
            self.phase = Phase::Expired(position.clone());
        }
    }
}
