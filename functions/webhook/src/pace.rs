//! Decides when a hook may send next, after its endpoint has throttled it.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant, SystemTime},
};

/// For this long after a pause, requests are still sent one at a time, so that they aren't all throttled again.
const SERIAL_AFTER_PAUSE: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(15);
/// The limit of the exponential backoff that is used when the endpoint gives no `Retry-After`.
const LONGEST_GUESS: Duration = Duration::from_secs(16);

/// How long a message waits for a channel that is busy, if messages for other channels may be waiting behind it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(2);

/// Lets a channel's messages go one at a time, and turns away those that would wait long.
#[derive(Default)]
pub(crate) struct Turns {
    current: tokio::sync::Mutex<()>,
    began: Mutex<Option<Instant>>,
}

impl Turns {
    /// `None` at once if the message before is slow, and after [`PATIENCE`] if many are ahead.
    pub async fn take(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        let began = || self.began.lock().unwrap_or_else(PoisonError::into_inner);
        let is_slow = began().is_some_and(|began| began.elapsed() > PATIENCE);
        let turn = match self.current.try_lock() {
            Ok(turn) => turn,
            Err(_) if is_slow => return None,
            Err(_) => tokio::time::timeout(PATIENCE, self.current.lock()).await.ok()?,
        };
        *began() = Some(Instant::now());
        Some(turn)
    }
}

#[derive(Default)]
pub(crate) struct Pace {
    latest_pause: Mutex<Option<Pause>>,
    one_at_a_time: tokio::sync::Mutex<()>,
}

/// A pause in sending. It is timed by two clocks: the monotonic one may stop while Lambda is frozen or a laptop sleeps,
/// and the wall clock may be set back.
#[derive(Clone, Copy)]
struct Pause {
    began: Instant,
    began_by_the_wall: SystemTime,
    length: Duration,
}

impl Pause {
    fn elapsed(self) -> Duration {
        self.began.elapsed().max(self.began_by_the_wall.elapsed().unwrap_or_default())
    }
}

impl Pace {
    /// During and just after a pause, waits for the lock that sends requests one at a time. Otherwise returns `None`.
    /// It doesn't wait for the pause itself to end.
    pub async fn turn(&self) -> Option<tokio::sync::MutexGuard<'_, ()>> {
        let is_serial = self.latest_pause().is_some_and(|pause| pause.elapsed() < pause.length + SERIAL_AFTER_PAUSE);
        if is_serial { Some(self.one_at_a_time.lock().await) } else { None }
    }

    pub fn pause_left(&self) -> Duration {
        self.latest_pause().map_or(Duration::ZERO, |pause| pause.length.saturating_sub(pause.elapsed()))
    }

    /// Starts a pause. A longer pause that is already under way is not shortened.
    pub fn pause(&self, length: Duration) {
        let length = length.max(self.pause_left());
        *self.latest_pause() = Some(Pause { began: Instant::now(), began_by_the_wall: SystemTime::now(), length });
    }

    fn latest_pause(&self) -> MutexGuard<'_, Option<Pause>> {
        self.latest_pause.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// How long to pause after being throttled. `asked` is the endpoint's `Retry-After`, and `refusals` is how often this
/// request was throttled before.
pub(crate) fn pause_after_refusal(asked: Option<Duration>, refusals: u32) -> Duration {
    let guess = SHORTEST_PAUSE.saturating_mul(2_u32.saturating_pow(refusals)).min(LONGEST_GUESS);
    asked.map_or(guess, |asked| asked.clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_not_lengthened_by_a_clock_set_back_and_ends_during_a_sleep() {
        let hour = Duration::from_hours(1);
        let left_if_it_began_at = |began_by_the_wall| {
            let pause = Pause { began: Instant::now(), began_by_the_wall, length: Duration::from_mins(1) };
            Pace { latest_pause: Some(pause).into(), ..Pace::default() }.pause_left()
        };
        assert!(left_if_it_began_at(SystemTime::now() + hour) <= Duration::from_mins(1));
        assert_eq!(left_if_it_began_at(SystemTime::now() - hour), Duration::ZERO);
    }
}
