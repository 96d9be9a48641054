//! Limits patches across a whole cluster, with no state of our own and no sleeping.
//!
//! A release's `managedFields` say when we last patched it, so one list shows both how much of the rate limit is used
//! and which releases still wait. Waiting releases are taken in name order, so concurrent instances agree on which come
//! next. Each patch causes a follow-up event once its window has passed, and that event patches the next ones.

use std::{
    collections::HashMap,
    num::NonZeroUsize,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use watchpost_config::Period;
use watchpost_runtime::Failure;

use crate::cluster::{Cluster, ReleaseName, SelectedReleases};

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Pace {
    patches: NonZeroUsize,
    per: Period,
}

impl Default for Pace {
    fn default() -> Self {
        Self { patches: const { NonZeroUsize::new(20).unwrap() }, per: Period::seconds(60) }
    }
}

impl Pace {
    /// The delays of a release's follow-ups: one just after the window, and a later one in case the first fails.
    pub fn follow_ups(self) -> [Period; 2] {
        [self.per.with_margin(), (*self.per.with_margin() * 3).into()]
    }

    /// How many patches the window has room for, or when it next has any.
    fn room(self, patched_at: &[Timestamp], now: Timestamp) -> Result<usize, Timestamp> {
        // Ignore future times: anyone who can edit a release could write one, and so block patches for ever.
        let believable = patched_at.iter().filter(|time| **time < now + Duration::from_mins(1));
        let mut expiries: Vec<_> = believable.map(|time| *time + *self.per).filter(|expiry| *expiry > now).collect();
        expiries.sort();
        match expiries.len().checked_sub(self.patches.get()) {
            Some(excess) => Err(expiries[excess]),
            None => Ok(self.patches.get() - expiries.len()),
        }
    }
}

/// The releases that wait, in order, and how many of them may be patched now.
#[derive(Default)]
pub(crate) struct Turn {
    pub waiting: Vec<ReleaseName>,
    pub room: usize,
}

/// A reason not to read `SelectedReleases` again yet, so that a burst of events doesn't list the cluster once each.
#[derive(Clone, Copy)]
enum Delay {
    Full { until: Timestamp },
    NoneWaiting { until: Timestamp },
}

pub(crate) struct Pacer {
    pace: Pace,
    delays: Mutex<HashMap<String, Delay>>,
}

impl Pacer {
    pub fn new(pace: Pace) -> Self {
        Self { pace, delays: Mutex::default() }
    }

    /// `has_work` says that the event's own releases need a patch.
    pub async fn turn(&self, cluster: &Cluster<'_>, name: &str, has_work: bool) -> Result<Turn, Failure> {
        let delays = || self.delays.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Timestamp::now();
        let delay = delays().get(name).copied();
        match delay {
            Some(Delay::Full { until }) if now < until => return Ok(Turn::default()),
            Some(Delay::NoneWaiting { until }) if now < until && !has_work => return Ok(Turn::default()),
            _ => {}
        }
        let SelectedReleases { waiting, patched_at } = cluster.selected_releases().await?;
        let room = self.pace.room(&patched_at, now);
        match room {
            Err(until) => delays().insert(name.into(), Delay::Full { until }),
            Ok(_) if waiting.is_empty() => {
                delays().insert(name.into(), Delay::NoneWaiting { until: now + *self.pace.per })
            }
            Ok(_) => delays().remove(name),
        };
        Ok(Turn { waiting, room: room.unwrap_or(0) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_rolls() {
        let pace = Pace { patches: 2.try_into().unwrap(), per: Period::seconds(60) };
        let at = |second| Timestamp::from_second(second).unwrap();
        assert_eq!(pace.room(&[at(0), Timestamp::MAX], at(60)), Ok(2));
        assert_eq!(pace.room(&[at(0), at(50)], at(60)), Ok(1));
        assert_eq!(pace.room(&[at(50), at(10), at(30)], at(60)), Err(at(90)));
    }
}
