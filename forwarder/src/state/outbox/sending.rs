//! What leaves the outbox next, and what a sink's verdict does to it.

use watchpost_event::Change;
use watchpost_queue::Verdict;

use super::{
    Debt, Key, Outbox, Timer,
    debt::{Flight, Holds, Place},
    turns::Lane,
};
use crate::{backoff, state::Wait, time::Time};

/// A message that keeps failing holds back its group for this many tries, and then steps aside.
const TRIES_IN_ORDER: u8 = 3;
/// A refusal rarely mends by itself, so its backoff runs this much longer than an outage's.
const REFUSAL_PATIENCE: u32 = 10;

type Batch = Vec<(Key, Debt)>;

impl Outbox {
    /// The next batch to send. Each must come back through [`Outbox::settle`].
    pub fn take(&mut self, is_listing: bool, now: Time) -> Result<Batch, Wait> {
        self.fire_timers(now);
        loop {
            let next_call =
                self.throttle.next_call(self.queued_changes(), self.turns.queued(Lane::Background), is_listing);
            let next_probe = self.throttle.next_probe().filter(|_| !self.newest.is_empty());
            let batch = if next_call.is_some_and(|time| time <= now) {
                self.take_in_turn(now)
            } else if next_probe.is_some_and(|time| time <= now) {
                self.throttle.probed(now);
                Vec::from_iter(self.take_newest())
            } else {
                let next_timer = self.timers.keys().next().map(|(time, _)| *time);
                return Err(Wait::earliest([next_call, next_probe, next_timer].into_iter().flatten()));
            };
            if !batch.is_empty() {
                let background = batch.iter().filter(|(_, debt)| debt.lane() == Lane::Background).count();
                self.throttle.call_started(background, now);
                return Ok(batch);
            }
        }
    }

    fn take_in_turn(&mut self, now: Time) -> Batch {
        let size = self.throttle.batch();
        let mut batch = Vec::new();
        self.fill_batch(&mut batch, Lane::Live, size);
        self.fill_batch(&mut batch, Lane::Retry, size);
        let paced_size = batch.len().saturating_add(self.throttle.background_allowance(now));
        self.fill_batch(&mut batch, Lane::Background, paced_size.min(size));
        batch
    }

    fn fill_batch(&mut self, batch: &mut Batch, lane: Lane, size: usize) {
        while batch.len() < size
            && let Some((group, (ticket, key))) = self.turns.next(lane)
        {
            let is_valid = self.debts.get(&key).is_some_and(|debt| debt.has_ticket(ticket));
            if is_valid && let Some(debt) = self.send_off(&key) {
                batch.push((key, debt));
            } else {
                self.turns.release(group);
            }
        }
    }

    /// Takes the newest change that has yet to be tried, out of turn.
    fn take_newest(&mut self) -> Option<(Key, Debt)> {
        let is_untried = |debt: &Debt| matches!(debt.place, Place::Queued { lane: Lane::Live, .. });
        self.newest.retain(|key| self.debts.get(key).is_some_and(|debt| is_untried(debt)));
        let position = self.newest.iter().rposition(|key| self.turns.is_free(self.debts[key].group))?;
        let key = self.newest.remove(position)?;
        let debt = self.send_off(&key)?;
        self.turns.take(debt.group);
        Some((key, debt))
    }

    /// Puts a debt whose turn has come in flight. `None` if it can't go yet; it then queues again when it can.
    fn send_off(&mut self, key: &Key) -> Option<Debt> {
        let debt = self.debts.get(key)?;
        if debt.is_dropped() || self.held.contains_key(key) {
            self.update(key, |debt| debt.place = Place::Nowhere);
            return None;
        }
        if !debt.gone && self.has_departed_namesake(key) {
            self.behind_namesakes.insert(key.clone());
            self.step_aside(key, Place::BehindNamesake);
            return None;
        }
        self.update(key, |debt| {
            debt.place = Place::Nowhere;
            // If this send is accepted, the consumer holds it. If not, `failed` takes this back.
            debt.consumer_holds = Holds::LastAccepted;
            debt.flight = Some(Flight { since_then: None });
        });
        self.debts.get(key).map(Box::as_ref).cloned()
    }

    /// Whether an earlier holder of this name has yet to be reported gone. Sent later, that would erase the new one.
    fn has_departed_namesake(&self, key: &Key) -> bool {
        let from_name = self.debts.range(key.before_namesakes()..);
        from_name.take_while(|(other, _)| other.has_name_of(key)).any(|(_, debt)| debt.gone)
    }

    fn step_aside(&mut self, key: &Key, place: Place) {
        let is_crowded = self.bytes > self.budget / 4;
        self.update(key, |debt| {
            debt.place = place;
            if is_crowded && debt.bytes() > 0 {
                debt.drop_payload();
            }
        });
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
            self.throttle.call_answered(now);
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

    /// Ends every call that is out, since no verdict will come.
    pub fn recall(&mut self, now: Time) {
        self.throttle.calls_dropped();
        let in_flight = self.debts.iter().filter(|(_, debt)| debt.flight.is_some());
        for key in in_flight.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.failed(&key, false, now);
        }
    }

    /// Only the acceptance of the very state owed clears a debt.
    fn accepted(&mut self, key: &Key) {
        let Some(debt) = self.debts.get(key) else { return };
        self.turns.release(debt.group);
        let Some(news) = debt.changed_in_flight() else { return self.remove(key) };
        self.update(key, |debt| {
            debt.news = news;
            debt.since = debt.time;
            debt.failures = 0;
            debt.flight = None;
        });
    }

    fn failed(&mut self, key: &Key, refused: bool, now: Time) {
        let ticket = self.next_number();
        let Some(debt) = self.debts.get(key) else { return };
        let group = debt.group;
        let failures = debt.failures.saturating_add(1);
        let longest = self.throttle.max_backoff * if refused { REFUSAL_PATIENCE } else { 1 };
        let retry = (now + backoff::delay(failures, longest, &mut self.rng), ticket);
        let has_new_state = debt.changed_in_flight().is_some_and(|news| news.change != Change::Resynced);

        let place = if refused && has_new_state {
            // The sink refused an older state and may take the new one, so that needn't wait.
            self.turns.release(group);
            debt.place
        } else if !refused && failures < TRIES_IN_ORDER {
            self.turns.push_first(group, (ticket, key.clone()));
            self.timers.insert(retry, Timer::Release(group));
            Place::Queued { ticket, lane: Lane::Retry }
        } else {
            self.turns.release(group);
            self.timers.insert(retry, Timer::Wake(key.clone()));
            Place::Resting { ticket, refused }
        };
        self.update(key, |debt| {
            debt.place = place;
            debt.failures = failures;
            debt.consumer_holds = Holds::Unknown;
            debt.flight = None;
        });
        if matches!(place, Place::Resting { .. }) {
            self.step_aside(key, place);
        }
    }
}
