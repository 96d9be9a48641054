//! When each of a sink's messages is sent: order, retries and the byte budget. It knows nothing of what they say.
//!
//! The tracker gives it a [`Ticket`] for each object whose next message may go. A verdict then has one of three effects:
//!
//! - A message that is **settled** frees its group.
//! - A message that **failed** by its own fault is deferred: it frees its group, and is retried slowly.
//! - A message whose **target is down** keeps its place. The sink backs off, and at its first success all are retried.
//!
//! A target may also answer 500 to one message for ever. So a message that keeps meeting an outage while others are
//! delivered is deferred too. If its whole group waits behind it, another is let past now and then as a test.

mod budget;
pub(crate) mod deliver;
mod queue;
mod throttle;

use std::collections::{BTreeMap, BTreeSet};

use watchpost_queue::Verdict;

use crate::{
    backoff,
    object::Key,
    time::{Time, Wait},
};
pub(crate) use budget::{Claim, Room};
use queue::{Group, Lane, Queue};
pub(crate) use throttle::Throttle;

/// A message is deferred once it has met this many outages while other messages were delivered.
const MAX_ISOLATED_FAILURES: u8 = 2;
/// Once a group's first message has had this many tries, which takes about 20 s, each further failure lets one other
/// message of the group be tried.
const TRIES_IN_STRICT_ORDER: u8 = 8;
/// How many of the newest changes are tried out of turn on a sink that seems to be down.
const PROBE_CANDIDATES: usize = 64;
/// A failed message rarely recovers by itself, so its longest backoff is this many times an outage's.
const FAILURE_BACKOFF_FACTOR: u32 = 10;

/// An object's next message, as far as the outbox needs to know it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Ticket {
    pub order: u64,
    pub is_resend: bool,
    pub state: TicketState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TicketState {
    Ready,
    /// The message failed by its own fault, and has not changed since.
    Failed,
    /// The message waits for a read or a save, and the rest of its group must wait for it.
    NotReady,
}

#[derive(Clone, Debug)]
pub(crate) struct Outbox {
    queue: Queue,
    in_flight: BTreeMap<Key, InFlight>,
    /// Retry state, for the objects whose next message has been tried.
    retries: BTreeMap<Key, Retry>,
    /// When each group's backoff ends (`resting`), and when each deferred message is queued again (`deferred`).
    resting: BTreeSet<(Time, Group)>,
    deferred: BTreeSet<(Time, Key)>,
    /// The groups whose first message has just failed again, and may be overtaken by one other.
    to_overtake: Vec<Group>,
    /// How many new changes may still be tried out of turn.
    probes_left: usize,
    throttle: Throttle,
    /// The bytes of payloads that wait for this sink, on mirroring routes and for objects that still exist.
    pub bytes: usize,
    budget: usize,
    rng: fastrand::Rng,
}

#[derive(Clone, Copy, Debug)]
struct InFlight {
    group: Group,
    lane: Lane,
    /// Set if the message has overtaken its group's first: the time at which that first message's backoff ends.
    overtook: Option<Time>,
}

#[derive(Clone, Debug, Default)]
struct Retry {
    failures: u8,
    last_failure: Option<Time>,
    /// How often the sink delivered another message between two of this one's failures.
    isolated_failures: u8,
    deferred: Option<Deferred>,
}

#[derive(Clone, Debug)]
struct Deferred {
    until: Time,
    group: Group,
    is_own_fault: bool,
    /// The ticket to queue when the time is up.
    ticket: Option<Ticket>,
}

impl Outbox {
    pub fn new(budget: usize, throttle: Throttle, seed: u64) -> Self {
        Self {
            queue: Queue::default(),
            in_flight: BTreeMap::new(),
            retries: BTreeMap::new(),
            resting: BTreeSet::new(),
            deferred: BTreeSet::new(),
            to_overtake: Vec::new(),
            probes_left: 0,
            throttle,
            bytes: 0,
            budget,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn room(&self) -> Room {
        Room { used: self.bytes, budget: self.budget }
    }

    /// Whether every live change that can be sent now has been.
    pub fn is_drained(&self) -> bool {
        self.throttle.is_idle() && self.queued_changes() == 0
    }

    /// Whether [`Outbox::next_batch`] can give anything, now or at some time.
    pub fn has_work(&self) -> bool {
        let is_queued = self.queued_changes() + self.queue.len(Lane::Background) > 0;
        is_queued || !self.resting.is_empty() || !self.deferred.is_empty()
    }

    fn queued_changes(&self) -> usize {
        self.queue.len(Lane::Live) + self.queue.len(Lane::Retry)
    }

    fn failures(&self, key: &Key) -> u8 {
        self.retries.get(key).map_or(0, |retry| retry.failures)
    }

    // ---- Tickets ----

    /// Takes an object's new ticket in place of its old one.
    pub fn replace(&mut self, key: &Key, group: Group, old: Option<Ticket>, new: Option<Ticket>) {
        if let Some(old) = old {
            self.queue.remove(group, &(old.order, key.clone()));
        }
        let deferred = self.retries.get_mut(key).and_then(|retry| retry.deferred.as_mut());
        let has_changed = new.is_some_and(|ticket| ticket.state != TicketState::Failed);
        // A message that failed by its own fault gets a fresh try once it changes. Any other stays deferred.
        match deferred {
            Some(deferred) if !(deferred.is_own_fault && has_changed) => deferred.ticket = new,
            _ => {
                self.end_deferral(key);
                if let Some(ticket) = new {
                    self.enqueue(key, group, ticket);
                }
            }
        }
        self.queue.advance(group);
    }

    fn enqueue(&mut self, key: &Key, group: Group, ticket: Ticket) {
        let lane = match ticket.state {
            TicketState::NotReady => None,
            TicketState::Failed => Some(Lane::Background),
            TicketState::Ready if ticket.is_resend => Some(Lane::Background),
            TicketState::Ready if self.failures(key) > 0 => Some(Lane::Retry),
            TicketState::Ready => Some(Lane::Live),
        };
        if lane == Some(Lane::Live) {
            self.probes_left = PROBE_CANDIDATES.min(self.probes_left + 1);
            // A new change need not wait for the backoff of a message that may be stuck for good.
            if self.queue.first_of(group).is_some_and(|first| self.failures(first) >= TRIES_IN_STRICT_ORDER) {
                self.end_rest(group);
            }
        }
        self.queue.insert(group, (ticket.order, key.clone()), lane);
    }

    /// Drops the retry state of an object for which nothing more is owed.
    pub fn forget(&mut self, key: &Key) {
        self.end_deferral(key);
        self.retries.remove(key);
    }

    fn end_deferral(&mut self, key: &Key) -> Option<Deferred> {
        let deferred = self.retries.get_mut(key)?.deferred.take()?;
        self.deferred.remove(&(deferred.until, key.clone()));
        Some(deferred)
    }

    fn end_rest(&mut self, group: Group) {
        if let Some(until) = self.queue.rests_until(group) {
            self.resting.remove(&(until, group));
            self.queue.open(group);
        }
    }

    // ---- Sending ----

    /// The objects whose turn has come. Each must go through [`Outbox::call_started`] or [`Outbox::put_back`].
    pub fn next_batch(&mut self, is_listing: bool, now: Time) -> Result<Vec<Key>, Wait> {
        if let Some(key) = self.overtaker(now) {
            return Ok(vec![key]);
        }
        self.fire_timers(now);
        let next_call = self.throttle.next_call(self.queued_changes(), self.queue.len(Lane::Background), is_listing);
        let has_candidates = self.probes_left > 0 && self.queue.len(Lane::Live) > 0;
        let next_probe = self.throttle.next_probe().filter(|_| has_candidates);
        if next_call.is_some_and(|time| time <= now) {
            return Ok(self.in_turn(now));
        }
        if next_probe.is_some_and(|time| time <= now) {
            return Ok(Vec::from_iter(self.probe(now)));
        }
        let timers = [self.resting.first().map(|(time, _)| *time), self.deferred.first().map(|(time, _)| *time)];
        Err(Wait::earliest([next_call, next_probe].into_iter().chain(timers).flatten()))
    }

    fn fire_timers(&mut self, now: Time) {
        while let Some(&(_, group)) = self.resting.first().filter(|(time, _)| *time <= now) {
            self.end_rest(group);
        }
        while let Some((_, key)) = self.deferred.first().filter(|(time, _)| *time <= now).cloned() {
            if let Some(Deferred { group, ticket: Some(ticket), .. }) = self.end_deferral(&key) {
                self.enqueue(&key, group, ticket);
                self.queue.advance(group);
            }
        }
    }

    fn in_turn(&mut self, now: Time) -> Vec<Key> {
        let size = self.throttle.batch();
        let mut batch = Vec::new();
        self.fill_batch(&mut batch, Lane::Live, size);
        self.fill_batch(&mut batch, Lane::Retry, size);
        let paced_size = batch.len().saturating_add(self.throttle.background_allowance(now));
        self.fill_batch(&mut batch, Lane::Background, paced_size.min(size));
        batch
    }

    fn fill_batch(&mut self, batch: &mut Vec<Key>, lane: Lane, size: usize) {
        while batch.len() < size
            && let Some((group, key)) = self.queue.next(lane)
        {
            self.in_flight.insert(key.clone(), InFlight { group, lane, overtook: None });
            batch.push(key);
        }
    }

    /// While a sink seems to be down, a new change is tried out of turn: it may be the old ones that are at fault.
    fn probe(&mut self, now: Time) -> Option<Key> {
        self.throttle.probed(now);
        let Some((group, key)) = self.queue.newest(PROBE_CANDIDATES) else {
            self.probes_left = 0;
            return None;
        };
        self.probes_left -= 1;
        self.in_flight.insert(key.clone(), InFlight { group, lane: Lane::Live, overtook: None });
        Some(key)
    }

    /// Picks a message to overtake its group's failing first one. It must go right after that failure or not at all.
    /// Any later, the outage may be over, and its success would break the order.
    fn overtaker(&mut self, now: Time) -> Option<Key> {
        while let Some(group) = self.to_overtake.pop() {
            let Some(until) = self.queue.rests_until(group).filter(|_| self.throttle.has_a_free_call(now)) else {
                continue;
            };
            let failures = |key: &Key| self.retries.get(key).map_or(0, |retry| retry.failures);
            if let Some(key) = self.queue.overtake(group, failures) {
                self.resting.remove(&(until, group));
                self.in_flight.insert(key.clone(), InFlight { group, lane: Lane::Retry, overtook: Some(until) });
                return Some(key);
            }
        }
        None
    }

    /// Frees the group of a message that was picked for a batch and not sent.
    pub fn put_back(&mut self, key: &Key) {
        if let Some(flight) = self.in_flight.remove(key) {
            self.queue.open(flight.group);
        }
    }

    pub fn call_started<'a>(&mut self, keys: impl Iterator<Item = &'a Key>, now: Time) {
        let is_background = |key: &&Key| self.in_flight.get(key).is_some_and(|flight| flight.lane == Lane::Background);
        let background = keys.filter(is_background).count();
        self.throttle.call_started(background, now);
    }

    // ---- Verdicts ----

    /// Ends a call. The tracker then gives each object that still owes something a new ticket.
    pub fn settle(&mut self, verdicts: &[(Key, Verdict)], now: Time) {
        self.update_sink_health(verdicts, now);
        for (key, verdict) in verdicts {
            let Some(flight) = self.in_flight.remove(key) else { continue };
            match verdict {
                Verdict::Delivered | Verdict::Skipped | Verdict::Rejected(_) => {
                    self.retries.remove(key);
                    self.queue.open(flight.group);
                }
                Verdict::MessageFailed(_) => self.message_failed(key, flight.group, now),
                Verdict::TargetDown { retry_after, .. } => {
                    self.throttle.pause_until(now + backoff::requested(*retry_after));
                    self.target_down(key, flight, now);
                }
            }
        }
    }

    /// Only a delivery shows that the target is up. A hook may skip a message, or fail on it, without making a request.
    fn update_sink_health(&mut self, verdicts: &[(Key, Verdict)], now: Time) {
        self.throttle.call_ended();
        let outages = || verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::TargetDown { .. }));
        if verdicts.iter().any(|(_, verdict)| *verdict == Verdict::Delivered) {
            let has_recovered = self.throttle.delivered(now);
            while has_recovered && let Some(&(_, group)) = self.resting.first() {
                self.end_rest(group);
            }
        } else if outages().next().is_some() {
            let is_first_failure = outages().any(|(key, _)| self.failures(key) == 0);
            self.throttle.found_down(is_first_failure, &mut self.rng, now);
        }
    }

    fn message_failed(&mut self, key: &Key, group: Group, now: Time) {
        let retry = self.retries.entry(key.clone()).or_default();
        retry.failures = retry.failures.saturating_add(1);
        // The delay starts at about a second, and grows fourfold with each failure.
        let doublings = retry.failures.saturating_mul(2).saturating_add(1);
        let until = now + backoff::delay(doublings, self.throttle.max_backoff * FAILURE_BACKOFF_FACTOR, &mut self.rng);
        self.defer(key, Deferred { until, group, is_own_fault: true, ticket: None });
    }

    fn target_down(&mut self, key: &Key, InFlight { group, overtook, .. }: InFlight, now: Time) {
        let retry = self.retries.entry(key.clone()).or_default();
        retry.failures = retry.failures.saturating_add(1);
        if retry.last_failure.replace(now).is_some_and(|earlier| self.throttle.has_delivered_since(earlier)) {
            retry.isolated_failures = retry.isolated_failures.saturating_add(1);
        }
        let until = now + backoff::delay(retry.failures, self.throttle.max_backoff, &mut self.rng);
        if retry.isolated_failures >= MAX_ISOLATED_FAILURES {
            return self.defer(key, Deferred { until, group, is_own_fault: false, ticket: None });
        }

        if overtook.is_none() && retry.failures >= TRIES_IN_STRICT_ORDER {
            self.to_overtake.push(group);
        }
        let until = overtook.unwrap_or(until);
        self.queue.rest(group, until);
        self.resting.insert((until, group));
    }

    fn defer(&mut self, key: &Key, deferred: Deferred) {
        self.queue.open(deferred.group);
        self.deferred.insert((deferred.until, key.clone()));
        self.retries.entry(key.clone()).or_default().deferred = Some(deferred);
    }

    /// Ends every call that is in flight, and returns the objects that they carried.
    pub fn cancel_in_flight(&mut self) -> Vec<Key> {
        self.throttle.calls_dropped();
        let recalled: Vec<_> = self.in_flight.keys().cloned().collect();
        for key in &recalled {
            self.put_back(key);
        }
        recalled
    }
}
