//! The API server's clock, which is the one that a forwarder's replicas and a user's laptop all share.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use http::{HeaderMap, header::DATE};
use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};

/// A `Date` is rounded down to a second, and its answer may have been slow. So a smaller difference means nothing.
const TOLERANCE: SignedDuration = SignedDuration::from_secs(5);

/// The `Date` of the latest answer, and when that came.
#[derive(Default)]
pub(crate) struct ServerClock(Mutex<Option<(Timestamp, Instant)>>);

impl ServerClock {
    fn latest(&self) -> MutexGuard<'_, Option<(Timestamp, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, headers: &HeaderMap) {
        if let Some(date) = headers.get(DATE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok()) {
            *self.latest() = Some((date, Instant::now()));
        }
    }

    pub fn is_known(&self) -> bool {
        self.latest().is_some()
    }

    pub fn correct(&self, ours: Timestamp) -> Timestamp {
        let theirs = self.latest().and_then(|(date, received)| date.checked_add(received.elapsed()).ok());
        theirs.filter(|theirs| theirs.duration_since(ours).abs() > TOLERANCE).unwrap_or(ours)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_time_stands_unless_the_servers_is_far_from_it() {
        let at = |time: &str| format!("2026-01-05T{time}Z").parse::<Timestamp>().unwrap();
        let clock = ServerClock::default();
        assert_eq!(clock.correct(at("11:00:00")), at("11:00:00"));

        clock.note(&HeaderMap::from_iter([(DATE, "Mon, 05 Jan 2026 10:00:00 GMT".parse().unwrap())]));
        assert_eq!(clock.correct(at("10:00:01.5")), at("10:00:01.5"));
        assert!((at("10:00:00")..at("10:30:00")).contains(&clock.correct(at("11:00:00"))));
    }
}
