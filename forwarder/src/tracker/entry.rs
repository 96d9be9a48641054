//! All that a route keeps about one object, and what follows from it. Only `step` decides how it changes.

use std::{num::NonZeroU64, time::Duration};

use serde::{Deserialize, Serialize};
use watchpost_event::{Cause, Change};

use super::{
    Fields, Policy, fingerprint,
    message::{LastTry, Message, Owed, Stage, TargetHas},
};
use crate::{
    object::{ObjectId, Version},
    outbox::{Claim, Ticket, TicketState},
    plan::Sighting,
    time::Time,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    pub seen: Seen,
    pub owed: Owed,
    /// On a route with `previous`: the last state that was settled with the target, or withheld from it.
    pub told: Option<Fields>,
    /// `None` while it would hold nothing.
    rare: Option<Box<Rare>>,
}

/// The fields that most entries don't need, boxed to keep an entry small.
#[derive(Clone, Debug, Default, PartialEq)]
struct Rare {
    clocks: Clocks,
    /// Why `when` has no answer for the object as it is now.
    when_failure: Option<Box<str>>,
    /// The group that the object belongs to while it is selected.
    group: Option<ObjectId>,
}

/// The object as its watch last showed it: a fingerprint, not a copy.
#[derive(Clone, Debug, Default)]
pub(crate) struct Seen {
    pub phase: Phase,
    /// The fingerprint of the object's last selected state. An edit of the route may clear it until the next list.
    pub fingerprint: Option<NonZeroU64>,
    pub version: Version,
    /// The number of the watch's latest list when the object was last seen.
    pub list: u32,
    /// Whether an event for the object has been delivered, under [`Policy::keeps_last_delivered`]. The flag is here
    /// because it fits in this struct's padding.
    pub is_delivered: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    /// The object passes `when`, and waits for its `for` or its `at`.
    Pending,
    Selected,
    /// The watch shows the object, but it does not pass `when`.
    Unselected,
    /// The watch does not show the object, which may still exist outside the route's selectors.
    #[default]
    Unwatched,
    Deleted,
}

impl Phase {
    pub fn is_watched(self) -> bool {
        matches!(self, Self::Pending | Self::Selected | Self::Unselected)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Clocks {
    /// The route's `for`.
    pub pending: Option<Countdown>,
    /// The time that `at` gives, before which `pending` doesn't end.
    pub not_before: Option<Time>,
    pub lingering: Option<Lingering>,
    /// While the cooldown runs, the object's messages wait. It belongs to the uid, so it runs on outside the selection.
    pub cooldown: Option<Countdown>,
    pub follow_up: Option<FollowUp>,
    pub late_send: Option<LateSend>,
}

impl Clocks {
    pub const NONE: Self =
        Self { pending: None, not_before: None, lingering: None, cooldown: None, follow_up: None, late_send: None };

    pub fn end_of_pending(&self, policy: &Policy) -> Option<Time> {
        self.pending?.end(policy.selected_for).map(|end| end.max(self.not_before.unwrap_or_default()))
    }

    pub fn end_of_lingering(&self, policy: &Policy) -> Option<Time> {
        self.lingering?.countdown.end(policy.keep_for)
    }

    /// Whether the wait is over, and only a read must confirm it. An object that lingers is not announced until `when`
    /// holds again, or a fault of one second would count as one that has lasted.
    pub fn has_waited(&self) -> bool {
        self.pending.is_some_and(Countdown::is_up) && self.lingering.is_none()
    }

    pub fn countdowns(&mut self) -> impl Iterator<Item = &mut Countdown> {
        let lingering = self.lingering.as_mut().map(|lingering| &mut lingering.countdown);
        [self.pending.as_mut(), self.cooldown.as_mut(), lingering].into_iter().flatten()
    }
}

/// An object no longer passes `when`, or a group is empty, and it stays until the countdown ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lingering {
    pub countdown: Countdown,
    /// The cause of the `deleted` event that will follow.
    pub cause: Option<Cause>,
}

/// A selected object's place in its group.
#[derive(Clone, PartialEq)]
pub(crate) struct Membership {
    pub group: ObjectId,
    pub is_lingering: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Countdown {
    Running(Time),
    /// The time is up. But the watch may be behind, as after a restart, so a read must confirm the object's state.
    Up(Time),
}

impl Countdown {
    pub fn started(self) -> Time {
        let (Self::Running(started) | Self::Up(started)) = self;
        started
    }

    pub fn is_up(self) -> bool {
        matches!(self, Self::Up(_))
    }

    /// When a running countdown ends. If an edit has removed the key that gave its `length`, it has ended already.
    pub fn end(self, length: Option<Duration>) -> Option<Time> {
        match self {
            Self::Running(started) => Some(started + length.unwrap_or_default()),
            Self::Up(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FollowUp {
    pub changed: Time,
    pub due: Time,
}

impl FollowUp {
    /// The first of `delays` after `changed` that is still to come.
    pub fn next(changed: Time, delays: &[Duration], now: Time) -> Option<Self> {
        let due = delays.iter().map(|delay| changed + *delay).filter(|due| *due > now).min()?;
        Some(Self { changed, due })
    }
}

/// A mirror's send that may still arrive: it got no answer, or the process that crashed may have made it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LateSend {
    pub until: Time,
    /// The object has changed since, so the late send would undo a newer one.
    pub is_outdated: bool,
}

/// Why an object should be read from the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Read {
    /// To fill a message, once the outbox has room.
    Payload,
    /// At once: to end a countdown, or to fill a message that others wait behind.
    State,
    /// To tell a deletion from an object that has left a selector.
    Existence,
}

impl From<Seen> for Entry {
    fn from(seen: Seen) -> Self {
        Self { seen, ..Self::default() }
    }
}

impl Entry {
    pub fn new(seen: Seen, owed: Owed, told: Option<Fields>, clocks: Clocks) -> Self {
        let mut entry = Self { seen, owed, told, rare: None };
        entry.set_rare(|rare| rare.clocks = clocks);
        entry
    }

    pub fn phase(&self) -> Phase {
        self.seen.phase
    }

    pub fn is_selected(&self) -> bool {
        self.phase() == Phase::Selected
    }

    pub fn clocks(&self) -> &Clocks {
        self.rare.as_ref().map_or(&Clocks::NONE, |rare| &rare.clocks)
    }

    pub fn when_failure(&self) -> Option<&str> {
        self.rare.as_ref()?.when_failure.as_deref()
    }

    pub fn set_when_failure(&mut self, reason: Option<Box<str>>) {
        self.set_rare(|rare| rare.when_failure = reason);
    }

    pub fn group(&self) -> Option<&ObjectId> {
        self.rare.as_ref()?.group.as_ref()
    }

    pub fn set_group(&mut self, group: Option<ObjectId>) {
        self.set_rare(|rare| rare.group = group);
    }

    pub fn membership(&self) -> Option<Membership> {
        let group = self.group().filter(|_| self.is_selected())?.clone();
        Some(Membership { group, is_lingering: self.clocks().lingering.is_some() })
    }

    fn set_rare(&mut self, change: impl FnOnce(&mut Rare)) {
        let mut rare = self.rare.take().map(|rare| *rare).unwrap_or_default();
        change(&mut rare);
        self.rare = (rare != Rare::default()).then(|| rare.into());
    }

    /// Changes the clocks, which take memory only while one runs. True if that made a difference.
    pub fn set_clocks(&mut self, change: impl FnOnce(&mut Clocks)) -> bool {
        let mut clocks = self.clocks().clone();
        change(&mut clocks);
        let has_changed = clocks != *self.clocks();
        if has_changed {
            self.set_rare(|rare| rare.clocks = clocks);
        }
        has_changed
    }

    /// Whether the entry holds nothing but `seen`.
    pub fn is_plain(&self) -> bool {
        self.owed.is_empty() && self.told.is_none() && !self.has_rare_fields()
    }

    /// Whether the entry has a clock, a group or a failure of `when`.
    pub fn has_rare_fields(&self) -> bool {
        self.rare.is_some()
    }

    /// Whether the entry may be removed.
    pub fn is_empty(&self) -> bool {
        self.is_plain() && !self.is_selected()
    }

    pub fn told_fingerprint(&self) -> Option<NonZeroU64> {
        self.told.as_ref()?.fingerprint
    }

    /// Whether `told` is the state that was last seen.
    pub fn is_told_current(&self) -> bool {
        self.told_fingerprint().is_some_and(|told| Some(told) == self.seen.fingerprint)
    }

    /// Whether the sighting shows the state that was last seen.
    pub fn is_in_state_of(&self, policy: &Policy, sighting: &Sighting) -> bool {
        self.seen.fingerprint.is_some_and(|stored| fingerprint::is_same_state(policy, stored, &sighting.object))
    }

    pub fn is_cooling(&self) -> bool {
        self.clocks().cooldown.is_some()
    }

    /// The message to send next, unless it waits for a cooldown.
    pub fn due(&self) -> Option<&Message> {
        self.owed.first().filter(|_| !self.is_cooling())
    }

    /// When the entry next needs [`Input::Timer`](super::Input::Timer).
    pub fn next_timer(&self, policy: &Policy) -> Option<Time> {
        let clocks = &self.rare.as_ref()?.clocks;
        let times = [
            clocks.end_of_pending(policy),
            clocks.end_of_lingering(policy),
            clocks.cooldown.and_then(|cooldown| cooldown.end(policy.cooldown)),
            clocks.follow_up.map(|follow_up| follow_up.due),
            clocks.late_send.map(|late_send| late_send.until),
        ];
        times.into_iter().flatten().min()
    }

    /// The message that shows the object as it is now, so that its payload can be read again.
    pub fn current_message(&mut self) -> Option<&mut Message> {
        let is_selected = self.is_selected();
        self.owed.last_mut().filter(|message| is_selected && !message.is_deletion())
    }

    /// Whether the next message can't go until its object has been read.
    pub fn lacks_payload(&self) -> bool {
        match &self.owed[..] {
            [only] => self.is_selected() && !only.is_deletion() && only.payload.is_none(),
            _ => false,
        }
    }

    /// Frees the payload that can be read again, if there is one.
    pub fn shed_payload(&mut self, policy: &Policy) {
        // A payload that is in flight becomes the object's `previous`.
        let is_needed = |message: &Message| message.is_in_flight() && policy.keeps_previous();
        if let Some(message) = self.current_message().filter(|message| !is_needed(message)) {
            message.payload = None;
        }
    }

    pub fn payload_bytes(&self) -> usize {
        self.owed.iter().filter_map(Message::json).map(|json| json.get().len()).sum()
    }

    /// The next message, unless it waits for a cooldown or a namesake.
    fn unhindered(&self) -> Option<&Message> {
        self.due().filter(|message| !message.waits_for_namesake)
    }

    /// The next message's place in the outbox, if it should have one.
    pub fn ticket(&self, policy: &Policy) -> Option<Ticket> {
        let message = self.unhindered()?;
        let state = match message.stage {
            Stage::InFlight => return None,
            Stage::Unverified | Stage::Unsaved | Stage::Saving => {
                // A mirror gives up the order of messages that have lost their payloads, to keep them small.
                let keeps_its_place = policy.keeps_order() || (policy.shares_groups() && !self.lacks_payload());
                (keeps_its_place && is_in_order(message)).then_some(TicketState::NotReady)?
            }
            Stage::Ready if self.lacks_payload() && !is_read_at_its_turn(message, policy) => return None,
            Stage::AwaitsPayload if self.lacks_payload() => {
                holds_up_others(message, policy).then_some(TicketState::NotReady)?
            }
            _ if message.has_failed() => TicketState::Failed,
            _ => TicketState::Ready,
        };
        Some(Ticket { order: message.order, is_resend: message.is_resend(), state })
    }

    pub fn wanted_read(&self, policy: &Policy) -> Option<Read> {
        if self.owed.iter().any(|message| message.stage == Stage::Unverified) {
            return Some(Read::Existence);
        }
        let clocks @ Clocks { cooldown, lingering, .. } = self.clocks();
        let has_lingered = lingering.is_some_and(|lingering| lingering.countdown.is_up());
        if clocks.has_waited() || has_lingered || cooldown.is_some_and(Countdown::is_up) {
            return Some(Read::State);
        }
        let message = self.unhindered().filter(|_| self.lacks_payload())?;
        match message.stage {
            Stage::InFlight => None,
            Stage::AwaitsPayload if holds_up_others(message, policy) => Some(Read::State),
            Stage::AwaitsPayload => Some(Read::Payload),
            _ => (!is_read_at_its_turn(message, policy)).then_some(Read::Payload),
        }
    }

    /// The priority of the entry's payload within the byte budget.
    pub fn claim(&self, policy: &Policy) -> Claim {
        match self.unhindered() {
            Some(message) if message.stage == Stage::AwaitsPayload && holds_up_others(message, policy) => Claim::Urgent,
            Some(message) if message.is_resend() => Claim::Background,
            Some(message) if message.last_try == LastTry::None || message.stage == Stage::AwaitsPayload => Claim::Live,
            _ if policy.reports() => Claim::Live,
            _ => Claim::Waiting,
        }
    }

    /// Whether the object has left with events still owed, which can't be rebuilt from the cluster.
    pub fn is_stranded(&self, policy: &Policy) -> bool {
        policy.events_outlive_objects() && !self.is_selected() && !self.owed.is_empty()
    }

    /// Whether the next message may be dropped past a limit. That needs an object that has left, and a message other
    /// than a deletion that the target needs.
    pub fn is_expendable(&self, policy: &Policy) -> bool {
        let Some(message) = self.due().filter(|message| !message.is_in_flight()) else { return false };
        let closes_something =
            message.is_deletion() && policy.sends(Change::Added) && message.target_has != TargetHas::Nothing;
        !self.is_selected() && !closes_something
    }

    /// Whether a new object with its name must wait. Sent later, this one's deletion would erase the new one.
    pub fn holds_back_namesakes(&self) -> bool {
        let Some(first) = self.owed.first() else { return false };
        !self.phase().is_watched() && (!first.has_failed() || self.owed.iter().any(Message::is_deletion))
    }

    /// Shifts every time in the entry, to convert it to another clock.
    pub fn shift(&mut self, millis: i64) {
        for message in self.owed.iter_mut() {
            message.since = message.since.shifted(millis);
            message.time = message.time.shifted(millis);
        }
        self.set_clocks(|clocks| {
            for countdown in clocks.countdowns() {
                *countdown = Countdown::Running(countdown.started().shifted(millis));
            }
            clocks.not_before = clocks.not_before.map(|time| time.shifted(millis));
            if let Some(FollowUp { changed, due }) = &mut clocks.follow_up {
                *changed = changed.shifted(millis);
                *due = due.shifted(millis);
            }
            if let Some(LateSend { until, .. }) = &mut clocks.late_send {
                *until = until.shifted(millis);
            }
        });
    }
}

/// Whether a message with no payload queues all the same, and is read only when its turn has come.
///
/// A message that has been tried does so, since otherwise failing messages would fill the budget and keep healthy ones
/// out.
fn is_read_at_its_turn(message: &Message, policy: &Policy) -> bool {
    message.last_try != LastTry::None || holds_up_others(message, policy)
}

fn holds_up_others(message: &Message, policy: &Policy) -> bool {
    policy.keeps_order() && is_in_order(message)
}

/// Resends and failed messages go after every change, so no other message waits for them.
fn is_in_order(message: &Message) -> bool {
    !message.is_resend() && !message.has_failed()
}
