//! When the next call to a sink may start.

use std::{num::NonZeroU32, time::Duration};

use watchpost_queue::Limits;

use crate::{backoff, time::Time};

/// While a call is out, the next waits this long to fill its batch.
const LINGER: Duration = Duration::from_millis(25);

pub(in crate::state) struct Throttle {
    limits: Limits,
    /// Background messages a second; `None` for no limit.
    pace: Option<NonZeroU32>,
    pub(super) max_backoff: Duration,
    calls: usize,
    last_call: Time,
    /// Grows while the sink as a whole seems to be down.
    failures: u8,
    paused_until: Time,
    next_background: Time,
}

impl Throttle {
    pub fn new(limits: Limits, pace: Option<NonZeroU32>, max_backoff: Duration) -> Self {
        let never = Time::default();
        Self {
            limits,
            pace,
            max_backoff,
            calls: 0,
            last_call: never,
            failures: 0,
            paused_until: never,
            next_background: never,
        }
    }

    pub(super) fn batch(&self) -> usize {
        self.limits.batch
    }

    pub(super) fn is_idle(&self) -> bool {
        self.calls == 0
    }

    /// When a call may start with this many messages queued; `None` until something else changes.
    pub(super) fn next_call(&self, live: usize, background: usize) -> Option<Time> {
        if live + background == 0 || self.calls >= self.limits.calls {
            return None;
        }
        let filled = if self.is_idle() || live + background >= self.limits.batch {
            Time::default()
        } else {
            self.last_call + LINGER
        };
        let paced = if live == 0 { self.next_background } else { Time::default() };
        Some(self.paused_until.max(filled).max(paced))
    }

    /// How many background messages may join a call now.
    pub(super) fn background_allowance(&self, now: Time) -> usize {
        let per_second = self.pace.map_or(usize::MAX, |pace| pace.get() as usize);
        if now >= self.next_background { per_second } else { 0 }
    }

    pub(super) fn call_started(&mut self, background: usize, now: Time) {
        self.calls += 1;
        self.last_call = now;
        if let Some(pace) = self.pace.filter(|_| background > 0) {
            self.next_background = now + Duration::from_secs(background as u64) / pace.get();
        }
    }

    /// The sink answered for itself, whatever it made of the messages.
    pub(super) fn call_answered(&mut self) {
        self.calls -= 1;
        self.failures = 0;
    }

    /// Only a message's first failure is news about the sink. One that fails again and again may be
    /// the cause itself, and must not lengthen everyone's wait.
    pub(super) fn call_failed(&mut self, is_news: bool, rng: &mut fastrand::Rng, now: Time) {
        self.calls -= 1;
        if now >= self.paused_until {
            self.failures = self.failures.saturating_add(is_news.into());
            self.paused_until = now + backoff::delay(self.failures, self.max_backoff, rng);
        }
    }

    pub(super) fn pause_until(&mut self, time: Time) {
        self.paused_until = self.paused_until.max(time);
    }
}
