//! When each cluster was last checked, and what that found.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

const INTERVAL: Duration = Duration::from_hours(1);
/// Far more than any fleet. Whoever sends a heartbeat chooses the name in it, so this bounds our memory.
const MAX_CLUSTERS: usize = 10_000;

/// Times are by the wall clock, since a monotonic one may stand still while Lambda is frozen.
#[derive(Default)]
pub(crate) struct History(HashMap<String, Last>);

struct Last {
    began: SystemTime,
    problems: usize,
}

impl History {
    /// Returns whether a check is due. If so, marks it as begun, so that a second heartbeat doesn't start another.
    pub fn begin_if_due(&mut self, cluster: &str, now: SystemTime) -> bool {
        if self.0.get(cluster).is_some_and(|last| now < last.began + INTERVAL) {
            return false;
        }
        self.record(cluster, now, self.problems(cluster));
        true
    }

    pub fn record(&mut self, cluster: &str, began: SystemTime, problems: usize) {
        if self.0.len() >= MAX_CLUSTERS {
            self.0.clear();
        }
        self.0.insert(cluster.into(), Last { began, problems });
    }

    /// How many problems the cluster's last check found.
    pub fn problems(&self, cluster: &str) -> usize {
        self.0.get(cluster).map_or(0, |last| last.problems)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cluster_is_checked_hourly_and_its_problems_stand_until_the_next_result() {
        let minute = |count| SystemTime::UNIX_EPOCH + Duration::from_mins(count);
        let mut history = History::default();
        assert!(history.begin_if_due("a", minute(0)));
        assert!(!history.begin_if_due("a", minute(0)));
        history.record("a", minute(0), 2);

        assert!(history.begin_if_due("b", minute(59)));
        assert!(!history.begin_if_due("a", minute(59)));
        assert!(history.begin_if_due("a", minute(60)));
        assert_eq!([history.problems("a"), history.problems("b")], [2, 0]);
    }
}
