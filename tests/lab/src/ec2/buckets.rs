//! EC2's request limits: a token bucket for each action.

use std::{collections::BTreeMap, time::Instant};

const BURST: f64 = 100.0;
const WRITES_A_SECOND: f64 = 10.0;
const READS_A_SECOND: f64 = 20.0;

#[derive(Default)]
pub(super) struct Buckets {
    /// Each action's token count, and when it was last updated. An action that is missing has a full bucket.
    levels: BTreeMap<String, (f64, Instant)>,
    pub refused: usize,
}

impl Buckets {
    pub fn empty(&mut self, action: &str) {
        self.levels.insert(action.into(), (0.0, Instant::now()));
    }

    pub fn admit(&mut self, action: &str) -> bool {
        let rate = if action.starts_with("Describe") { READS_A_SECOND } else { WRITES_A_SECOND };
        let now = Instant::now();
        let (tokens, since) = self.levels.entry(action.into()).or_insert((BURST, now));
        *tokens = BURST.min(*tokens + rate * now.duration_since(*since).as_secs_f64());
        *since = now;
        if *tokens < 1.0 {
            self.refused += 1;
            return false;
        }
        *tokens -= 1.0;
        true
    }
}
