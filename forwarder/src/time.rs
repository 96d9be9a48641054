//! Time as a plain value, so that decisions need no clock.

use std::{
    ops::Add,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use watchpost_kubernetes::Connection;

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time(pub u64);

impl Time {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub fn shifted(self, millis: i64) -> Self {
        Self(self.0.saturating_add_signed(millis))
    }

    pub fn timestamp(self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.0.try_into().ok()?).ok()
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond().try_into().unwrap_or_default())
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// Nothing to do until this time, or until the state changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wait(pub Option<Time>);

impl Wait {
    pub const FOR_CHANGE: Self = Self(None);

    pub fn earliest(times: impl IntoIterator<Item = Time>) -> Self {
        Self(times.into_iter().min())
    }
}

/// How many milliseconds a clock that says `ours` is behind the API server's.
pub(crate) fn lag(connection: &Connection, ours: Timestamp) -> i64 {
    connection.by_server_clock(ours).as_millisecond() - ours.as_millisecond()
}

/// Reads the wall clock once and counts on from there, so that no step of that clock ends a wait early or late.
///
/// The clock may drift from the true time, as it does when the machine sleeps. See [`lag`].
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
