//! What an object's target is owed, and the rules by which two messages become one.

use std::{
    mem,
    num::NonZeroU64,
    ops::{Deref, DerefMut},
};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use watchpost_event::{Cause, Change, News, Verbatim};

use super::{Fields, Policy};
use crate::{object::Version, time::Time};

/// The limit on [`MaybeTold`]. Without it, a busy object would keep a state for each try through a long outage.
const MAX_MAYBE_TOLD: usize = 4;
/// How many of one object's reports may be kept apart. Past this, the latest are merged as on any other route.
const MAX_APART: usize = 16;

/// One event that has yet to be settled.
#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub news: News,
    /// The object's version in the state that this message describes.
    pub version: Version,
    /// The times of the oldest (`since`) and the latest (`time`) change that this message covers.
    pub since: Time,
    pub time: Time,
    /// Messages are sent in the order of these numbers.
    pub order: u64,
    pub stage: Stage,
    pub last_try: LastTry,
    pub target_has: TargetHas,
    /// An earlier object with the same name has something to send first. The table sets this, since a step sees one
    /// entry.
    pub waits_for_namesake: bool,
    /// `None` for a deletion, and where there was no room. A live object's is then read again.
    pub payload: Option<Box<Payload>>,
    pub maybe_told: MaybeTold,
}

/// On a route with `previous`: the states that were sent with no answer, so that the target may have one. Latest last.
#[derive(Clone, Debug, Default)]
#[expect(clippy::box_collection, reason = "few messages have any, and the rest pay for one pointer")]
pub(crate) struct MaybeTold(Option<Box<Vec<Fields>>>);

impl MaybeTold {
    pub fn push(&mut self, fields: Fields) {
        let states = self.0.get_or_insert_default();
        states.retain(|state| state.fingerprint != fields.fingerprint);
        states.push(fields);
        states.drain(..states.len().saturating_sub(MAX_MAYBE_TOLD));
    }
}

impl From<Vec<Fields>> for MaybeTold {
    fn from(states: Vec<Fields>) -> Self {
        Self((!states.is_empty()).then(|| states.into()))
    }
}

impl Deref for MaybeTold {
    type Target = [Fields];

    fn deref(&self) -> &[Fields] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }
}

/// How far a message has got. It goes through the stages in order, and skips those that it doesn't need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// The object has left the watch. A read by name must tell whether it lives on.
    Unverified,
    /// The message waits to be included in a save.
    Unsaved,
    /// The message is in a save that has yet to succeed.
    Saving,
    Ready,
    /// The message's turn has come, and its payload must be read first.
    AwaitsPayload,
    InFlight,
}

/// How the last try to send a message ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LastTry {
    None,
    TargetDown,
    MessageFailed,
}

/// What the target holds of the object, before this message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum TargetHas {
    /// The target has never heard of the object, or last heard that it had left.
    Nothing,
    /// What the last settled message told it.
    LastTold,
    /// A send may or may not have arrived.
    #[default]
    Unknown,
}

/// An event's `data`.
#[derive(Clone, Debug)]
pub(crate) struct Payload {
    /// The fingerprint of the state in `json`. `None` if the route's `fields` have been edited since.
    pub fingerprint: Option<NonZeroU64>,
    /// `None` if the object's fields can't be read, so that only its identity is sent.
    pub json: Option<Box<RawValue>>,
}

impl Message {
    pub fn is_deletion(&self) -> bool {
        self.news.change == Change::Deleted
    }

    pub fn is_resend(&self) -> bool {
        self.news.change == Change::Resynced
    }

    pub fn is_in_flight(&self) -> bool {
        self.stage == Stage::InFlight
    }

    pub fn has_failed(&self) -> bool {
        self.last_try == LastTry::MessageFailed
    }

    pub fn json(&self) -> Option<&RawValue> {
        self.payload.as_ref()?.json.as_deref()
    }

    pub fn fingerprint(&self) -> Option<NonZeroU64> {
        self.payload.as_ref()?.fingerprint
    }

    /// The state that the message carries, in the form that is kept for `previous`.
    pub fn fields(&self, policy: &Policy) -> Option<Fields> {
        if !policy.keeps_previous() {
            return None;
        }
        let Verbatim(object) = serde_json::from_str(self.json()?.get()).ok()?;
        Fields::new(object, self.fingerprint(), policy)
    }

    /// Whether one message may stand for this one and the next.
    fn can_absorb(&self, later: &Self, policy: &Policy) -> bool {
        if self.is_in_flight() {
            return false;
        }
        if !policy.reports() {
            return true;
        }
        // A report that has fallen due is not replaced by the object's leaving.
        if later.is_deletion() && !self.is_deletion() {
            return false;
        }
        // Merging would make this message wait for another save, so an object that changes faster than we save would
        // never be reported.
        let is_nearer_to_being_saved = self.stage.min(Stage::Ready) > later.stage;
        let can_go_alone = self.is_deletion() || self.payload.is_some();
        !(is_nearer_to_being_saved && can_go_alone)
    }

    /// Takes on the later message's state, and keeps its own place in line.
    fn absorb(&mut self, later: Self, policy: &Policy) {
        // Keep this message's state, since the deletion may have no other to be made from.
        if later.is_deletion()
            && (policy.keeps_last_delivered() || policy.has_groups())
            && let Some(fields) = self.fields(policy).filter(|_| self.maybe_told.is_empty())
        {
            self.maybe_told.push(fields);
        }
        let is_still_a_birth = policy.reports() && self.news == News::ADDED && later.news == News::CHANGED;
        if !is_still_a_birth {
            self.news = self.news.then(later.news);
        }
        // A new state may succeed where the old one failed, and a request asks for a try.
        let is_worth_a_try = !later.is_resend() || later.news.cause == Some(Cause::Requested);
        if self.has_failed() && is_worth_a_try {
            self.last_try = LastTry::None;
        }
        if self.target_has == TargetHas::LastTold && later.target_has == TargetHas::Unknown {
            self.target_has = TargetHas::Unknown;
        }
        self.stage = self.stage.min(later.stage);
        self.time = later.time;
        // A resend has no new state.
        if !later.is_resend() {
            self.version = later.version;
            self.payload = later.payload;
        }
        for fields in later.maybe_told.iter() {
            self.maybe_told.push(fields.clone());
        }
    }
}

/// An object's messages, oldest first. There is seldom more than one, and they take no room beyond their own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Owed(Box<[Message]>);

impl Owed {
    fn edit<T>(&mut self, edit: impl FnOnce(&mut Vec<Message>) -> T) -> T {
        let mut messages = mem::take(&mut self.0).into_vec();
        let result = edit(&mut messages);
        self.0 = messages.into();
        result
    }

    pub fn push(&mut self, message: Message) {
        self.edit(|messages| {
            messages.reserve_exact(1);
            messages.push(message);
        });
    }

    pub fn pop_first(&mut self) -> Option<Message> {
        self.edit(|messages| (!messages.is_empty()).then(|| messages.remove(0)))
    }

    /// Removes the unwanted messages, except one that is in flight. True if any was removed.
    pub fn withdraw(&mut self, mut is_unwanted: impl FnMut(&Message) -> bool) -> bool {
        let before = self.len();
        self.edit(|messages| messages.retain(|message| message.is_in_flight() || !is_unwanted(message)));
        self.len() < before
    }

    /// Merges neighbouring messages until no more can be merged. True if any were.
    pub fn merge(&mut self, policy: &Policy, are_due: bool) -> bool {
        let before = self.len();
        let can_merge = |place: usize, earlier: &Message, later: &Message| {
            let is_whole_report = are_due && earlier.payload.is_some() && !earlier.is_resend() && !later.is_resend();
            let stays_apart = policy.keeps_reports_apart() && is_whole_report && place + 1 < MAX_APART;
            !stays_apart && earlier.can_absorb(later, policy)
        };
        while let Some(place) = (1..self.len()).position(|next| can_merge(next - 1, &self[next - 1], &self[next])) {
            let later = self.edit(|messages| messages.remove(place + 1));
            self[place].absorb(later, policy);
        }
        self.len() < before
    }
}

impl FromIterator<Message> for Owed {
    fn from_iter<I: IntoIterator<Item = Message>>(messages: I) -> Self {
        Self(messages.into_iter().collect())
    }
}

impl Deref for Owed {
    type Target = [Message];

    fn deref(&self) -> &[Message] {
        &self.0
    }
}

impl DerefMut for Owed {
    fn deref_mut(&mut self) -> &mut [Message] {
        &mut self.0
    }
}
