//! Time as a plain value, so that decisions need no clock.

use std::{
    ops::Add,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time(pub u64);

impl Time {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub fn timestamp(self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.0.try_into().ok()?).ok()
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// Reads the wall clock once and counts on from there, so that time never runs backwards.
pub(crate) struct Clock {
    started: Instant,
    start: Time,
}

impl Clock {
    pub fn start() -> Self {
        Self { started: Instant::now(), start: Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() }
    }

    pub fn now(&self) -> Time {
        self.start + self.started.elapsed()
    }
}
