//! Limits and timeouts. The defaults suit every supported cluster size.

use std::num::{NonZeroU32, NonZeroUsize};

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
    /// How long `--once` keeps trying while nothing moves.
    pub once_timeout: Period,
    /// How long a stopping process keeps delivering.
    pub drain_timeout: Period,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            outbox_bytes: const { NonZeroUsize::new(8 << 20).unwrap() },
            resync_rate: const { NonZeroU32::new(200).unwrap() },
            page_size: const { NonZeroU32::new(200).unwrap() },
            watch_timeout: Period::seconds(60),
            send_timeout: Period::seconds(10),
            function_timeout: Period::seconds(60),
            max_backoff: Period::seconds(30),
            checkpoint_interval: Period::seconds(10),
            lease_duration: Period::seconds(15),
            once_timeout: Period::seconds(60),
            // With the final save, this stays within 20 s, inside a Pod's default grace period.
            drain_timeout: Period::seconds(10),
        }
    }
}
