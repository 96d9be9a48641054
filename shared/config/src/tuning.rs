//! Limits and timeouts. The defaults suit every supported cluster size.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    time::Duration,
};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Period;

/// The `tuning:` section.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Tuning {
    /// Bytes of unsent payloads to hold, split evenly between the sinks in use.
    pub outbox_bytes: NonZeroUsize,
    /// `resynced` events a second, for each sink.
    pub resync_rate: NonZeroU32,
    /// Objects in one page of a list.
    pub page_size: NonZeroU32,
    /// Whether to ask the API server for protobuf, where that gives the same fields as JSON.
    pub protobuf: bool,
    /// How long one watch request lasts. One that outstays this by a twelfth is taken for dead.
    pub watch_timeout: Period,
    /// How long a sink has to answer.
    pub send_timeout: Period,
    /// How long a function has for a batch, except on Lambda, which sets its own deadline.
    pub function_timeout: Period,
    /// The longest wait between tries of a link that is down.
    pub max_backoff: Period,
    /// The longest that a change stays unsaved. New objects are saved sooner.
    pub checkpoint_interval: Period,
    /// How long a standby waits for a silent leader.
    pub lease_duration: Period,
    /// How long `--once` keeps trying while nothing moves. The default is 60s, or `functionTimeout` if that is longer.
    pub once_timeout: Option<Period>,
    /// How long a stopping process keeps delivering.
    pub drain_timeout: Period,
}

impl Tuning {
    /// `onceTimeout`, or its default, which doesn't cut short a function that still has time.
    pub fn once_timeout(&self) -> Duration {
        self.once_timeout.map_or(Duration::from_mins(1).max(*self.function_timeout), |period| *period)
    }
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            outbox_bytes: const { NonZeroUsize::new(8 << 20).unwrap() },
            resync_rate: const { NonZeroU32::new(200).unwrap() },
            page_size: const { NonZeroU32::new(200).unwrap() },
            protobuf: true,
            watch_timeout: Period::seconds(60),
            send_timeout: Period::seconds(10),
            function_timeout: Period::seconds(60),
            max_backoff: Period::seconds(30),
            checkpoint_interval: Period::seconds(10),
            lease_duration: Period::seconds(15),
            once_timeout: None,
            // With the final save, this stays within 20 s, inside a Pod's default grace period.
            drain_timeout: Period::seconds(10),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn once_waits_as_long_as_a_function_may_take_unless_told_otherwise() {
        for (function, once, expected) in [(10, None, 60), (300, None, 300), (300, Some(5), 5)] {
            let (function_timeout, once_timeout) = (Period::seconds(function), once.map(Period::seconds));
            let tuning = Tuning { function_timeout, once_timeout, ..Tuning::default() };
            assert_eq!(tuning.once_timeout(), Duration::from_secs(expected));
        }
    }
}
