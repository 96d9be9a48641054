//! An entry as a line of the checkpoint, and back.

use std::{num::NonZeroU64, ops::Not};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use watchpost_event::{Cause, Change, News};

use crate::{
    object::{ObjectId, Version},
    time::Time,
    tracker::{
        Clocks, Countdown, Entry, Fields, FollowUp, LastTry, LateSend, Lingering, Message, Payload, Phase, Policy,
        Seen, Stage, TargetHas,
    },
};

/// All that a route keeps about an object. With nothing but its id, it removes the object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ObjectRecord {
    pub route: usize,
    pub id: ObjectId,
    /// The version and fingerprint of an object that is selected or pending.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<(Version, Option<NonZeroU64>)>,
    /// The version of an object that is watched, and does not pass `when`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unselected: Option<Version>,
    /// The object's next message. Any later ones are in `owed_later`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owed: Option<MessageRecord>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owed_later: Vec<MessageRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<FollowUp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
    /// Since when the object has lingered, and the cause of the `deleted` event that will follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lingering: Option<(Time, Option<Cause>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<ObjectId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cooling_since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late_send: Option<LateSend>,
    /// The route's `previous`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Fields>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub delivered: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_failure: Option<Box<str>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MessageRecord {
    change: Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<Cause>,
    version: Version,
    since: Time,
    time: Time,
    order: u64,
    #[serde(default, skip_serializing_if = "is_unknown")]
    target_has: TargetHas,
    #[serde(default, skip_serializing_if = "Not::not")]
    unverified: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    failed: bool,
    /// The event's data, as text, with the fingerprint of the state that it shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<(Option<NonZeroU64>, String)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    maybe_told: Vec<Fields>,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde calls it so")]
fn is_unknown(target_has: &TargetHas) -> bool {
    *target_has == TargetHas::Unknown
}

impl ObjectRecord {
    /// `policy` says which payloads are saved. An entry that has come from a checkpoint needs none.
    pub fn of(route: usize, id: &ObjectId, entry: &Entry, policy: Option<&Policy>) -> Self {
        let Seen { phase, fingerprint, version, .. } = &entry.seen;
        let clocks = entry.clocks();
        let saves_payloads = policy.is_none_or(|policy| policy.saves_payload(entry.is_selected()));
        let mut messages = entry.owed.iter().map(|message| MessageRecord::of(message, saves_payloads));
        Self {
            route,
            id: id.clone(),
            seen: matches!(phase, Phase::Pending | Phase::Selected).then(|| (version.clone(), *fingerprint)),
            unselected: (*phase == Phase::Unselected).then(|| version.clone()),
            owed: messages.next(),
            owed_later: messages.collect(),
            follow_up: clocks.follow_up,
            pending_since: clocks.pending.map(Countdown::started),
            not_before: clocks.not_before,
            lingering: clocks.lingering.map(|Lingering { countdown, cause }| (countdown.started(), cause)),
            group: entry.group().cloned(),
            cooling_since: clocks.cooldown.map(Countdown::started),
            late_send: clocks.late_send,
            accepted: entry.told.clone(),
            delivered: entry.seen.is_delivered,
            when_failure: entry.when_failure().map(Into::into),
        }
    }

    /// Only which message is next and why `when` fails, with none of the object's fields.
    pub fn in_brief(route: usize, id: &ObjectId, entry: &Entry) -> Self {
        let owed = entry
            .owed
            .first()
            .map(|message| MessageRecord { maybe_told: Vec::new(), ..MessageRecord::of(message, false) });
        Self { route, id: id.clone(), owed, when_failure: entry.when_failure().map(Into::into), ..Self::default() }
    }

    pub fn into_entry(self) -> Entry {
        let owed: Vec<_> = self.owed.into_iter().chain(self.owed_later).map(MessageRecord::into_message).collect();
        let last = owed.last();
        let (phase, version, fingerprint) = match (self.seen, self.unselected) {
            (Some((version, fingerprint)), _) if self.pending_since.is_some() => (Phase::Pending, version, fingerprint),
            (Some((version, fingerprint)), _) => (Phase::Selected, version, fingerprint),
            (None, Some(version)) => (Phase::Unselected, version, None),
            (None, None) => {
                let is_deleted = last.is_some_and(|message| message.news == News::DELETED);
                let version = last.map(|message| message.version.clone()).unwrap_or_default();
                (if is_deleted { Phase::Deleted } else { Phase::Unwatched }, version, None)
            }
        };
        let clocks = Clocks {
            pending: self.pending_since.filter(|_| phase == Phase::Pending).map(Countdown::Running),
            not_before: self.not_before,
            lingering: self.lingering.map(|(since, cause)| Lingering { countdown: Countdown::Running(since), cause }),
            // An earlier release let a cooldown run on after a true deletion, though it held nothing.
            cooldown: self.cooling_since.filter(|_| phase != Phase::Deleted).map(Countdown::Running),
            follow_up: self.follow_up,
            late_send: self.late_send,
        };
        let seen = Seen { phase, fingerprint, version, list: 0, is_delivered: self.delivered };
        let mut entry = Entry::new(seen, owed.into_iter().collect(), self.accepted, clocks);
        entry.set_when_failure(self.when_failure);
        entry.set_group(self.group);
        entry
    }
}

impl MessageRecord {
    /// A message of format 1, which knew no more than this.
    pub fn plain(change: Change, version: Version, since: Time, time: Time, order: u64) -> Self {
        Self {
            change,
            cause: None,
            version,
            since,
            time,
            order,
            target_has: TargetHas::Unknown,
            unverified: false,
            failed: false,
            payload: None,
            maybe_told: Vec::new(),
        }
    }

    fn of(message: &Message, with_payload: bool) -> Self {
        Self {
            cause: message.news.cause,
            target_has: message.target_has,
            unverified: message.stage == Stage::Unverified,
            failed: message.has_failed(),
            payload: message.json().filter(|_| with_payload).map(|json| (message.fingerprint(), json.get().into())),
            maybe_told: message.maybe_told.to_vec(),
            ..Self::plain(message.news.change, message.version.clone(), message.since, message.time, message.order)
        }
    }

    fn into_message(self) -> Message {
        let payload = self.payload.and_then(|(fingerprint, text)| {
            Some(Payload { fingerprint, json: Some(RawValue::from_string(text).ok()?) }.into())
        });
        Message {
            news: News { change: self.change, cause: self.cause },
            version: self.version,
            since: self.since,
            time: self.time,
            order: self.order,
            stage: if self.unverified { Stage::Unverified } else { Stage::Ready },
            last_try: if self.failed { LastTry::MessageFailed } else { LastTry::None },
            target_has: self.target_has,
            waits_for_namesake: false,
            payload,
            maybe_told: self.maybe_told.into(),
        }
    }
}
