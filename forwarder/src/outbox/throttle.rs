//! When the next call to a sink may start.

use std::{num::NonZeroU32, time::Duration};

use watchpost_queue::Limits;

use crate::{backoff, time::Time};

/// While a call is out or a list is under way, the next call waits this long to fill its batch.
const LINGER: Duration = Duration::from_millis(25);
/// While a sink seems to be down, a new change is tried this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// For this long after it has delivered one message, a sink counts as up, however many others fail.
const KNOWN_UP: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub(crate) struct Throttle {
    limits: Limits,
    /// Background messages a second; `None` for no limit.
    pace: Option<NonZeroU32>,
    pub(super) max_backoff: Duration,
    calls: usize,
    last_call: Time,
    last_probe: Time,
    last_delivery: Time,
    /// Counts failures since the last delivery. They set the backoff once the sink no longer counts as up.
    failures: u8,
    backoff_until: Time,
    /// The end of a pause that the sink asked for, as with `Retry-After`.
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
            last_probe: never,
            last_delivery: never,
            failures: 0,
            backoff_until: never,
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

    /// Whether one more call could start, if it were not for our own backoff.
    pub(super) fn has_a_free_call(&self, now: Time) -> bool {
        self.calls < self.limits.calls && now >= self.paused_until
    }

    /// When a call may start with this many messages queued; `None` until something else changes.
    pub(super) fn next_call(&self, changes: usize, background: usize, is_listing: bool) -> Option<Time> {
        if changes + background == 0 || self.calls >= self.limits.calls {
            return None;
        }
        let is_busy = is_listing || !self.is_idle();
        let has_room = changes + background < self.limits.batch;
        let filled = if is_busy && has_room { self.last_call + LINGER } else { Time::default() };
        let paced = if changes == 0 { self.next_background } else { Time::default() };
        Some(self.paused_until.max(self.backoff_until).max(filled).max(paced))
    }

    /// When one message may be tried in spite of the backoff.
    pub(super) fn next_probe(&self) -> Option<Time> {
        let spaced = self.last_call.max(self.last_probe) + PROBE_INTERVAL;
        let time = spaced.max(self.paused_until);
        (time < self.backoff_until && self.calls < self.limits.calls).then_some(time)
    }

    pub(super) fn probed(&mut self, now: Time) {
        self.last_probe = now;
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

    pub(super) fn call_ended(&mut self) {
        self.calls = self.calls.saturating_sub(1);
    }

    /// Records a delivery, which ends the backoff. True if the sink had seemed to be down.
    pub(super) fn delivered(&mut self, now: Time) -> bool {
        let seemed_down = self.failures > 0 && !self.counts_as_up(now);
        self.failures = 0;
        self.last_delivery = now;
        self.backoff_until = now;
        seemed_down
    }

    fn counts_as_up(&self, now: Time) -> bool {
        now < self.last_delivery + KNOWN_UP
    }

    pub(super) fn has_delivered_since(&self, time: Time) -> bool {
        self.last_delivery >= time
    }

    /// Only a message's first failure is news about the sink. One that fails again and again may be
    /// the cause itself, and must not lengthen everyone's wait.
    pub(super) fn found_down(&mut self, is_news: bool, rng: &mut fastrand::Rng, now: Time) {
        if now < self.backoff_until {
            return;
        }
        if is_news {
            self.failures = self.failures.saturating_add(1);
        }
        let failures = if self.counts_as_up(now) { 0 } else { self.failures };
        // A busy sink may have many failures by now, but a short outage should not be followed by a long wait.
        let longest = self.max_backoff.min(now.since(self.last_delivery).max(KNOWN_UP));
        self.backoff_until = now + backoff::delay(failures, longest, rng);
    }

    pub(super) fn calls_dropped(&mut self) {
        self.calls = 0;
    }

    pub(super) fn pause_until(&mut self, time: Time) {
        self.paused_until = self.paused_until.max(time);
    }
}
