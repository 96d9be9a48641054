//! Two limits, which each process counts by itself: the pace of a rule's removals, and its writes to one object.

use std::{
    collections::{HashMap, VecDeque},
    num::NonZeroUsize,
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use schemars::JsonSchema;
use serde::Deserialize;
use watchpost_config::Period;
use watchpost_runtime::Failure;

/// So many writes to one object within [`FIGHT_WINDOW`] mean that something keeps undoing them.
const WRITES_IN_A_FIGHT: usize = 10;
const FIGHT_WINDOW: Duration = Duration::from_mins(5);

/// How fast each rule may remove things.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub(crate) struct Pace {
    removals: NonZeroUsize,
    per: Period,
}

impl Default for Pace {
    fn default() -> Self {
        Self { removals: const { NonZeroUsize::new(10).unwrap() }, per: Period::seconds(60) }
    }
}

pub(crate) struct Limits {
    pace: Pace,
    removals: Window,
    corrections: Window,
}

impl Limits {
    pub fn new(pace: Pace) -> Self {
        Self { pace, removals: Window::default(), corrections: Window::default() }
    }

    /// Counts a removal by `rule`. If it must wait, its event fails alone, and is tried again.
    pub fn remove(&self, rule: String, now: SystemTime) -> Result<(), Failure> {
        let Pace { removals, per } = self.pace;
        let reason = || format!("`pace` allows {removals} removals in {}s, so this one waits", per.as_secs());
        self.removals.admits(rule, removals.get(), *per, now).then_some(()).ok_or_else(|| Failure::of_message(reason()))
    }

    /// Counts a write that undoes another's. Past the limit the event is rejected, so that no retry resumes the fight.
    pub fn correct(&self, object: String, now: SystemTime) -> Result<(), Failure> {
        let reason = "something keeps changing it back, so it is left alone until the next resync";
        self.corrections
            .admits(object, WRITES_IN_A_FIGHT, FIGHT_WINDOW, now)
            .then_some(())
            .ok_or_else(|| Failure::reject(reason))
    }
}

/// The recent times at which something was done, by key.
#[derive(Default)]
struct Window(Mutex<HashMap<String, VecDeque<SystemTime>>>);

impl Window {
    /// Records one more, unless there have been `most` within `length`.
    fn admits(&self, key: String, most: usize, length: Duration, now: SystemTime) -> bool {
        let mut times = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_recent = |time: &SystemTime| now.duration_since(*time).is_ok_and(|age| age < length);
        // Forget idle keys only when the map would have to grow, so that the cost for each write is constant.
        if times.len() == times.capacity() {
            times.retain(|_, times| times.back().is_some_and(is_recent));
        }
        let times = times.entry(key).or_default();
        times.retain(is_recent);
        let has_room = times.len() < most;
        times.extend(has_room.then_some(now));
        has_room
    }
}
