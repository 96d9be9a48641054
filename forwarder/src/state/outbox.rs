//! What one sink is owed: one entry for each route and object, and the latest state wins.
//!
//! Payloads share a byte budget. Background ones may fill three quarters of it and failing ones a
//! quarter, so neither a resync nor a stuck object crowds out a live change.
//!
//! ```text
//! owed ──▶ held, or unread ──▶ queued ──▶ in flight ──▶ accepted
//!                                ▲  │         │ failed
//!                                │  ▼         ▼
//!                                └─ aside: behind a namesake, resting, or cooling
//! ```

mod cooling;
mod debt;
mod sending;
mod throttle;
mod turns;
mod withdrawing;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::value::RawValue;
use watchpost_event::{Change, News};

pub(crate) use debt::Key;
use debt::Place;
pub(super) use debt::{Debt, Payload};
pub(super) use throttle::Throttle;
use turns::{Group, Lane, Turns};

use super::{Version, checkpoint::Owed};
use crate::time::Time;

/// How many of the newest changes are kept in mind, to try on a sink that seems to be down.
const PROBE_CANDIDATES: usize = 64;

type Ticket = (u64, Key);

#[derive(Clone, Debug)]
enum Timer {
    Release(Group),
    Wake(Key),
}

#[derive(Clone, Debug)]
pub(super) struct Outbox {
    /// Boxed, since a list leaves the nodes of the tree half empty.
    debts: BTreeMap<Key, Box<Debt>>,
    /// The debts that wait only for their payload.
    unread: BTreeSet<Key>,
    /// The keys that may not be sent yet, and how many releases each awaits.
    held: BTreeMap<Key, usize>,
    /// The debts that have stepped behind a namesake.
    behind_namesakes: BTreeSet<Key>,
    /// The objects whose cooldown is running, whether or not anything is owed.
    cooling: BTreeSet<Key>,
    /// The latest to join the live lane, newest last.
    newest: VecDeque<Key>,
    turns: Turns<Ticket>,
    timers: BTreeMap<(Time, u64), Timer>,
    throttle: Throttle,
    budget: usize,
    bytes: usize,
    /// How many debts are of objects that came and went unsent.
    stillborn: usize,
    /// How many debts wait for a cooldown to end.
    cooling_debts: usize,
    /// How many debts were withdrawn since the queue was last swept.
    void_tickets: usize,
    /// The source of tickets and serials.
    counter: u64,
    rng: fastrand::Rng,
}

impl Outbox {
    pub fn new(budget: usize, throttle: Throttle, seed: u64) -> Self {
        Self {
            debts: BTreeMap::new(),
            unread: BTreeSet::new(),
            held: BTreeMap::new(),
            behind_namesakes: BTreeSet::new(),
            cooling: BTreeSet::new(),
            newest: VecDeque::new(),
            turns: Turns::default(),
            timers: BTreeMap::new(),
            throttle,
            budget,
            bytes: 0,
            stillborn: 0,
            cooling_debts: 0,
            void_tickets: 0,
            counter: 0,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn debts(&self) -> &BTreeMap<Key, Box<Debt>> {
        &self.debts
    }

    /// How many debts would be sent if the sink took them.
    pub fn backlog(&self) -> usize {
        self.debts.len() - self.cooling_debts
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
    pub fn is_drained(&self) -> bool {
        self.throttle.is_idle() && self.queued_changes() == 0
    }

    fn queued_changes(&self) -> usize {
        self.turns.queued(Lane::Live) + self.turns.queued(Lane::Retry)
    }

    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    /// The one way to alter a debt. Afterwards the counts, the queue and `unread` agree with it.
    fn update(&mut self, key: &Key, alter: impl FnOnce(&mut Debt)) {
        let ticket = self.next_number();
        let Some(debt) = self.debts.get_mut(key) else { return };
        self.bytes -= debt.bytes();
        self.stillborn -= usize::from(debt.is_stillborn());
        self.cooling_debts -= usize::from(debt.is_cooling());
        alter(debt);
        if self.cooling.contains(key) && !debt.skips_cooldown {
            debt.place = Place::Cooling;
        } else if debt.is_cooling() {
            debt.place = Place::Nowhere;
        }
        self.bytes += debt.bytes();
        self.stillborn += usize::from(debt.is_stillborn());
        self.cooling_debts += usize::from(debt.is_cooling());

        if debt.is_due() && debt.is_dropped() {
            self.unread.insert(key.clone());
            return;
        }
        self.unread.remove(key);
        let lane = debt.lane();
        let is_queued = matches!(debt.place, Place::Queued { lane: queued, .. } if queued <= lane);
        if !debt.is_due() || is_queued || self.held.contains_key(key) {
            return;
        }
        debt.place = Place::Queued { ticket, lane };
        self.turns.push(lane, debt.group, (ticket, key.clone()));
        if lane == Lane::Live {
            if self.newest.len() == PROBE_CANDIDATES {
                self.newest.pop_front();
            }
            self.newest.push_back(key.clone());
        }
    }

    fn remove(&mut self, key: &Key) {
        let Some(debt) = self.debts.remove(key) else { return };
        self.bytes -= debt.bytes();
        self.stillborn -= usize::from(debt.is_stillborn());
        self.cooling_debts -= usize::from(debt.is_cooling());
        self.call_namesakes(key);
    }

    /// Queues whatever had stepped behind this key.
    fn call_namesakes(&mut self, key: &Key) {
        if self.behind_namesakes.is_empty() {
            return;
        }
        let from_name = self.behind_namesakes.range(key.before_namesakes()..);
        let namesakes: Vec<_> = from_name.take_while(|other| other.has_name_of(key)).cloned().collect();
        for namesake in namesakes {
            self.behind_namesakes.remove(&namesake);
            self.update(&namesake, |debt| {
                if debt.place == Place::BehindNamesake {
                    debt.place = Place::Nowhere;
                }
            });
        }
    }

    /// Records a change. Unless it is a deletion, its payload follows through [`Outbox::fill`].
    pub fn owe(&mut self, key: &Key, group: Group, news: News, version: &Version, time: Time) {
        let serial = self.next_number();
        let new_debt = || Box::new(Debt::new(news, version.clone(), group, time));
        let debt = self.debts.entry(key.clone()).or_insert_with(new_debt);
        if debt.gone && news.change == Change::Resynced {
            return;
        }
        self.update(key, |debt| {
            debt.merge(news, version.clone(), time);
            debt.serial = serial;
        });
    }

    /// Sends nothing about an object, whether or not anything is owed yet, until [`Outbox::release`].
    pub fn hold(&mut self, key: &Key) {
        *self.held.entry(key.clone()).or_default() += 1;
    }

    pub fn release(&mut self, key: &Key) {
        let Some(holds) = self.held.get_mut(key) else { return };
        *holds -= 1;
        if *holds == 0 {
            self.held.remove(key);
            self.update(key, |_| {});
        }
    }

    /// Brings back a debt from a checkpoint.
    pub fn load(&mut self, key: &Key, group: Group, owed: &Owed) {
        self.owe(key, group, News { change: owed.change, cause: owed.cause }, &owed.version, owed.since);
        self.update(key, |debt| debt.time = owed.time);
    }

    /// The object changed in a way that owes nothing new, but what is owed must carry the new state.
    pub fn outdate(&mut self, key: &Key, version: &Version) {
        let serial = self.next_number();
        self.update(key, |debt| {
            if !debt.gone {
                debt.version = version.clone();
                debt.serial = serial;
                debt.payload = Payload::Dropped;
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
            if debt.is_aside() {
                debt.place = Place::Nowhere;
            }
        });
    }

    /// Offers the payload for the state owed; `None` if there can be none. False if it must wait for room.
    pub fn fill(&mut self, key: &Key, payload_at: impl FnOnce(&Version) -> Option<Box<RawValue>>) -> bool {
        let Some(debt) = self.debts.get(key).filter(|debt| debt.is_dropped()) else { return true };
        let payload = payload_at(&debt.version);
        let bytes = self.bytes + payload.as_ref().map_or(0, |data| data.get().len());
        let quarter = self.budget / 4;
        let fits = match debt.lane() {
            _ if !debt.is_due() => bytes <= quarter,
            // A nearly empty outbox takes any payload, or one that is larger than the budget would never go.
            _ if self.bytes <= quarter => true,
            Lane::Background => bytes <= 3 * quarter,
            Lane::Live | Lane::Retry => bytes <= self.budget,
        };
        let settled = fits || !debt.is_due();
        if fits {
            self.update(key, |debt| debt.payload = payload.map_or(Payload::IdentityOnly, Payload::Held));
        }
        settled
    }
}
