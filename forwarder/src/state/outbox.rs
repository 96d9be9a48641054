//! What one sink is owed: one entry for each route and object, and the latest state wins.
//!
//! Payloads share a byte budget. Background ones may fill three quarters of it and failing ones a
//! quarter, so neither a resync nor a stuck object crowds out a live change.

mod debt;
mod throttle;
mod turns;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;
use watchpost_event::Change;
use watchpost_queue::Verdict;

pub(crate) use debt::Key;
pub(super) use debt::{Debt, Payload};
use debt::{Flight, Place};
pub(super) use throttle::Throttle;
use turns::{Group, Lane, Turns};

use super::{Version, Wait};
use crate::{backoff, time::Time};

/// A message that keeps failing holds back its group for this many tries, and then steps aside.
const TRIES_IN_ORDER: u8 = 3;
/// A refusal rarely mends by itself, so its backoff runs this much longer than an outage's.
const REFUSAL_PATIENCE: u32 = 10;

type Ticket = (u64, Key);

enum Timer {
    Release(Group),
    Wake(Key),
}

pub(super) struct Outbox {
    debts: BTreeMap<Key, Debt>,
    /// The debts that wait only for their payload.
    unread: BTreeSet<Key>,
    turns: Turns<Ticket>,
    timers: BTreeMap<(Time, u64), Timer>,
    throttle: Throttle,
    budget: usize,
    bytes: usize,
    /// The source of tickets and serials.
    counter: u64,
    rng: fastrand::Rng,
}

impl Outbox {
    pub fn new(budget: usize, throttle: Throttle, seed: u64) -> Self {
        let (debts, unread, turns, timers) = Default::default();
        Self {
            debts,
            unread,
            turns,
            timers,
            throttle,
            budget,
            bytes: 0,
            counter: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn debts(&self) -> &BTreeMap<Key, Debt> {
        &self.debts
    }

    pub fn unread(&self) -> &BTreeSet<Key> {
        &self.unread
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn has_room(&self) -> bool {
        self.bytes <= self.budget / 2
    }

    /// Whether every live change that can be sent now has been.
    pub fn is_drained(&mut self) -> bool {
        self.throttle.is_idle() && self.turns.queued(Lane::Live) == 0
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    /// The one way to alter a debt. Afterwards the byte count, the queue and `unread` agree with it.
    fn update(&mut self, key: &Key, alter: impl FnOnce(&mut Debt)) {
        let ticket = self.next_number();
        let Some(debt) = self.debts.get_mut(key) else { return };
        self.bytes -= debt.bytes();
        alter(debt);
        self.bytes += debt.bytes();

        if debt.is_due() && debt.is_dropped() {
            self.unread.insert(key.clone());
            return;
        }
        self.unread.remove(key);
        let lane = debt.lane();
        let queued = matches!(debt.place, Place::Queued { lane: queued, .. } if queued == Lane::Live || queued == lane);
        if debt.is_due() && !queued {
            debt.place = Place::Queued { ticket, lane };
            self.turns.push(lane, debt.group, (ticket, key.clone()));
        }
    }

    /// Records a change. Unless it is a deletion, its payload follows through [`Outbox::fill`].
    pub fn owe(&mut self, key: &Key, group: Group, change: Change, version: &Version, time: Time) {
        let serial = self.next_number();
        let debt = self.debts.entry(key.clone()).or_insert_with(|| Debt::new(change, version.clone(), group, time));
        if debt.gone && change == Change::Resynced {
            return;
        }
        self.update(key, |debt| {
            debt.merge(change, version.clone(), time);
            debt.serial = serial;
        });
    }

    /// Brings back a debt from a checkpoint.
    pub fn restore(&mut self, key: &Key, group: Group, change: Change, version: &Version, (since, time): (Time, Time)) {
        self.owe(key, group, change, version, since);
        self.update(key, |debt| debt.time = time);
    }

    /// The object changed in a way that owes nothing new, but what is owed must carry the new state.
    pub fn outdate(&mut self, key: &Key, version: &Version) {
        let serial = self.next_number();
        self.update(key, |debt| {
            if !debt.gone {
                (debt.version, debt.serial, debt.payload) = (version.clone(), serial, Payload::Dropped);
            }
        });
    }

    /// The object left a route that sends no deletions. What was owed still is, but can't be read again.
    pub fn orphan(&mut self, key: &Key) {
        self.update(key, |debt| {
            debt.gone = true;
            if debt.is_dropped() {
                debt.drop_payload();
            }
            if matches!(debt.place, Place::Resting { .. }) {
                debt.place = Place::Nowhere;
            }
        });
    }

    /// Offers the payload for the state owed; `None` if there can be none. False if it must wait for room.
    pub fn fill(&mut self, key: &Key, payload_at: impl FnOnce(&Version) -> Option<Box<RawValue>>) -> bool {
        let Some(debt) = self.debts.get(key).filter(|debt| debt.is_dropped()) else { return true };
        let payload = payload_at(&debt.version);
        let (bytes, quarter) = (self.bytes + payload.as_ref().map_or(0, |data| data.get().len()), self.budget / 4);
        let fits = match debt.lane() {
            _ if !debt.is_due() => bytes <= quarter,
            // Or a payload larger than the budget would never go.
            _ if self.bytes <= quarter => true,
            Lane::Background => bytes <= 3 * quarter,
            Lane::Live => bytes <= self.budget,
        };
        let settled = fits || !debt.is_due();
        if fits {
            self.update(key, |debt| debt.payload = payload.map_or(Payload::IdentityOnly, Payload::Held));
        }
        settled
    }

    /// The next batch to send. Each must come back through [`Outbox::settle`].
    pub fn take(&mut self, now: Time) -> Result<Vec<(Key, Debt)>, Wait> {
        self.fire_timers(now);
        loop {
            let next_call = self.throttle.next_call(self.turns.queued(Lane::Live), self.turns.queued(Lane::Background));
            if next_call.is_none_or(|time| time > now) {
                return Err(Wait::earliest(
                    next_call.into_iter().chain(self.timers.keys().next().map(|(time, _)| *time)),
                ));
            }
            let mut batch = self.take_from(Lane::Live, self.throttle.batch());
            let live = batch.len();
            batch.extend(self.take_from(
                Lane::Background,
                self.throttle.background_allowance(now).min(self.throttle.batch() - live),
            ));
            if !batch.is_empty() {
                self.throttle.call_started(batch.len() - live, now);
                return Ok(batch);
            }
        }
    }

    fn take_from(&mut self, lane: Lane, count: usize) -> Vec<(Key, Debt)> {
        let mut claim = |(ticket, key): Ticket| {
            let debt = self.debts.get_mut(&key)?;
            if !matches!(debt.place, Place::Queued { ticket: valid, .. } if valid == ticket) {
                return None;
            }
            debt.place = Place::Nowhere;
            // It queues again once it has been read.
            if debt.is_dropped() {
                return None;
            }
            debt.flight = Some(Flight { since_then: None });
            Some((key, debt.clone()))
        };
        std::iter::from_fn(|| self.turns.next(lane, &mut claim)).take(count).collect()
    }

    fn fire_timers(&mut self, now: Time) {
        while let Some(entry) = self.timers.first_entry().filter(|entry| entry.key().0 <= now) {
            match entry.remove_entry() {
                (_, Timer::Release(group)) => self.turns.release(group),
                ((_, number), Timer::Wake(key)) => self.update(&key, |debt| {
                    if matches!(debt.place, Place::Resting { ticket, .. } if ticket == number) {
                        debt.place = Place::Nowhere;
                    }
                }),
            }
        }
    }

    /// Ends the call that carried a batch.
    pub fn settle(&mut self, verdicts: &[(Key, Verdict)], now: Time) {
        if verdicts.iter().all(|(_, verdict)| matches!(verdict, Verdict::Retry { .. })) {
            let is_news = verdicts.iter().any(|(key, _)| self.debts.get(key).is_some_and(|debt| debt.failures == 0));
            self.throttle.call_failed(is_news, &mut self.rng, now);
        } else {
            self.throttle.call_answered();
        }
        for (key, verdict) in verdicts {
            match verdict {
                Verdict::Accepted | Verdict::Rejected => self.accepted(key),
                Verdict::Refused(_) => self.failed(key, true, now),
                Verdict::Retry { after, .. } => {
                    self.throttle.pause_until(now + backoff::requested(*after));
                    self.failed(key, false, now);
                }
            }
        }
    }

    /// Only the acceptance of the very state owed clears a debt.
    fn accepted(&mut self, key: &Key) {
        let Some(debt) = self.debts.get(key) else { return };
        self.turns.release(debt.group);
        match debt.flight.and_then(|flight| flight.since_then) {
            Some(change) => self.update(key, |debt| {
                (debt.change, debt.since, debt.failures, debt.flight) = (change, debt.time, 0, None);
            }),
            None => self.bytes -= self.debts.remove(key).map_or(0, |debt| debt.bytes()),
        }
    }

    fn failed(&mut self, key: &Key, refused: bool, now: Time) {
        let ticket = self.next_number();
        let Some(debt) = self.debts.get(key) else { return };
        let (group, failures) = (debt.group, debt.failures.saturating_add(1));
        let longest = self.throttle.max_backoff * if refused { REFUSAL_PATIENCE } else { 1 };
        let retry = (now + backoff::delay(failures, longest, &mut self.rng), ticket);

        let superseded =
            debt.flight.is_some_and(|flight| flight.since_then.is_some_and(|change| change != Change::Resynced));
        let place = if refused && superseded {
            self.turns.release(group);
            debt.place
        } else if !refused && (debt.gone || failures < TRIES_IN_ORDER) {
            self.turns.push_first(group, (ticket, key.clone()));
            self.timers.insert(retry, Timer::Release(group));
            Place::Queued { ticket, lane: Lane::Live }
        } else {
            self.turns.release(group);
            self.timers.insert(retry, Timer::Wake(key.clone()));
            Place::Resting { ticket, refused }
        };
        let crowding = matches!(place, Place::Resting { .. }) && self.bytes > self.budget / 4;
        self.update(key, |debt| {
            (debt.place, debt.failures, debt.flight) = (place, failures, None);
            if crowding && debt.bytes() > 0 {
                debt.drop_payload();
            }
        });
    }
}
