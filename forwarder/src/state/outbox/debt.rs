//! One entry of the outbox.

use serde_json::value::RawValue;
use watchpost_event::{Change, News};

use super::turns::{Group, Lane};
use crate::{
    ids::RouteId,
    plan::Sighting,
    state::{ObjectId, Version, checkpoint::Owed},
    time::Time,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub route: RouteId,
    pub object: ObjectId,
}

impl Key {
    pub fn of(sighting: &Sighting) -> Self {
        Self { route: sighting.route, object: ObjectId::of(sighting.object.identity()) }
    }

    /// Sorts just before this key and all its namesakes.
    pub(super) fn before_namesakes(&self) -> Self {
        Self { route: self.route, object: self.object.before_namesakes() }
    }

    pub(super) fn has_name_of(&self, other: &Self) -> bool {
        self.route == other.route && self.object.without_uid() == other.object.without_uid()
    }
}

/// The latest state of one object, which its route's sink has yet to accept.
#[derive(Clone, Debug)]
pub(in crate::state) struct Debt {
    pub news: News,
    pub version: Version,
    /// Of the latest change.
    pub time: Time,
    /// Of the oldest change that this entry stands for.
    pub since: Time,
    pub payload: Payload,
    /// Changes whenever the message would, so that a queue deduplicates retries and nothing else.
    pub serial: u64,
    pub(super) group: Group,
    /// The object has left the route, so it can't be read again, and a namesake may be behind it.
    pub gone: bool,
    pub(super) consumer_holds: Holds,
    pub(super) skips_cooldown: bool,
    pub(super) failures: u8,
    pub(super) place: Place,
    pub(super) flight: Option<Flight>,
}

#[derive(Clone, Debug)]
pub(in crate::state) enum Payload {
    Held(Box<RawValue>),
    /// To be read from the cluster when there is room.
    Dropped,
    IdentityOnly,
}

/// What we know the consumer to hold of an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Holds {
    /// No sink has ever been handed anything about it.
    Nothing,
    /// The state that its sink last accepted.
    LastAccepted,
    /// A send may or may not have arrived, or a resend is owed whatever it holds.
    Unknown,
}

/// Queue entries and timers are never withdrawn: they count only while their ticket is the one here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    Nowhere,
    Queued {
        ticket: u64,
        lane: Lane,
    },
    Resting {
        ticket: u64,
        refused: bool,
    },
    /// The departure of an earlier holder of its name has yet to be sent.
    BehindNamesake,
    /// Its object's cooldown has yet to end.
    Cooling,
}

/// A send whose verdict is still out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flight {
    /// What has happened since it left, and stays owed even if it is accepted.
    pub since_then: Option<News>,
}

impl Debt {
    pub(super) fn new(news: News, version: Version, group: Group, time: Time) -> Self {
        Self {
            news,
            version,
            time,
            since: time,
            payload: Payload::Dropped,
            serial: 0,
            group,
            gone: false,
            consumer_holds: Holds::Unknown,
            skips_cooldown: false,
            failures: 0,
            place: Place::Nowhere,
            flight: None,
        }
    }

    pub fn as_saved(&self) -> Owed {
        Owed {
            change: self.news.change,
            cause: self.news.cause,
            version: self.version.clone(),
            since: self.since,
            time: self.time,
            order: self.serial,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        match &self.payload {
            Payload::Held(data) => data.get().len(),
            _ => 0,
        }
    }

    pub(super) fn lane(&self) -> Lane {
        // A namesake may be waiting for whatever concerns a departed object.
        if self.is_resend() && !self.gone {
            Lane::Background
        } else if self.failures > 0 {
            Lane::Retry
        } else {
            Lane::Live
        }
    }

    pub fn is_resend(&self) -> bool {
        self.news.change == Change::Resynced
    }

    pub fn is_cooling(&self) -> bool {
        self.place == Place::Cooling
    }

    /// Whether the object came and went, and no consumer knows.
    pub(super) fn is_stillborn(&self) -> bool {
        self.gone && self.consumer_holds == Holds::Nothing
    }

    pub(super) fn has_ticket(&self, ticket: u64) -> bool {
        matches!(self.place, Place::Queued { ticket: valid, .. } if valid == ticket)
    }

    pub(super) fn changed_in_flight(&self) -> Option<News> {
        self.flight?.since_then
    }

    /// Whether it has stepped aside, to wait for a timer, a namesake or a cooldown.
    pub(super) fn is_aside(&self) -> bool {
        matches!(self.place, Place::Resting { .. } | Place::BehindNamesake | Place::Cooling)
    }

    pub(super) fn is_dropped(&self) -> bool {
        matches!(self.payload, Payload::Dropped)
    }

    /// Whether it should go out as soon as it can.
    pub(super) fn is_due(&self) -> bool {
        !self.is_aside() && self.flight.is_none_or(|flight| flight.since_then.is_some())
    }

    pub(super) fn drop_payload(&mut self) {
        self.payload = if self.gone { Payload::IdentityOnly } else { Payload::Dropped };
    }

    pub(super) fn merge(&mut self, news: News, version: Version, time: Time) {
        self.news = self.news.then(news);
        self.time = time;
        if let Some(Flight { since_then }) = &mut self.flight {
            *since_then = Some(since_then.map_or(news, |earlier| earlier.then(news)));
        }
        if news.change == Change::Resynced {
            if self.consumer_holds == Holds::LastAccepted {
                self.consumer_holds = Holds::Unknown;
            }
            return;
        }
        self.version = version;
        self.gone = news.change == Change::Deleted;
        self.skips_cooldown = news == News::DELETED;
        self.drop_payload();
        // A new state may please a sink that refused the old one.
        let was_refused = matches!(self.place, Place::Resting { refused: true, .. });
        if was_refused || (self.gone && self.is_aside()) {
            self.place = Place::Nowhere;
        }
    }
}
