//! What the checkpoint lacks, and when the next save is due.

use std::{collections::BTreeSet, time::Duration};

use super::{Key, State, Wait, checkpoint::Record};
use crate::time::Time;

/// With nothing to save but versions. Well within the five minutes of history that a server keeps.
const IDLE_INTERVAL: Duration = Duration::from_mins(1);
const SOON: Duration = Duration::from_secs(1);
/// Up to this size, a journal is not worth folding into a new snapshot.
const SMALL_JOURNAL_BYTES: usize = 4 << 10;

#[derive(Clone, Debug, Default)]
pub(super) struct Journal {
    pub interval: Duration,
    /// The objects whose records are out of date. `None` until a snapshot has been begun.
    pub changed: Option<BTreeSet<Key>>,
    /// The records of routes and watches, as last saved.
    pub progress: Vec<Record>,
    pub urgency: Urgency,
    pub last_save: Time,
    pub needs_snapshot: bool,
    /// A draft takes from `changed`, so after one that was never finished only a snapshot will do.
    pub is_drafting: bool,
    snapshot_bytes: usize,
    entry_bytes: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// At most, versions have moved.
    #[default]
    Idle,
    /// Within the `checkpointInterval`.
    Changes,
    /// Within about a second: a clock has started, which a crash should not reset.
    Soon,
    Now,
}

impl Journal {
    pub fn new(interval: Duration) -> Self {
        Self { interval, needs_snapshot: true, ..Self::default() }
    }

    pub fn idle_interval(&self) -> Duration {
        IDLE_INTERVAL.max(self.interval)
    }

    pub fn note(&mut self, key: &Key) {
        self.urge(Urgency::Changes);
        if let Some(changed) = &mut self.changed {
            changed.insert(key.clone());
        }
    }

    pub fn urge(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.max(urgency);
    }
}

impl State {
    /// Asks for a save within the `checkpointInterval`.
    pub fn save_in_time(&mut self) {
        self.journal.urge(Urgency::Changes);
    }

    pub fn save_now(&mut self) {
        self.journal.urge(Urgency::Now);
    }

    /// Makes the next save a snapshot, which frees the room that the journal takes.
    pub fn fold_now(&mut self) {
        self.journal.needs_snapshot = true;
    }

    pub fn save_is_due(&self, now: Time) -> Result<(), Wait> {
        let journal = &self.journal;
        let due = match journal.urgency {
            _ if journal.needs_snapshot || self.should_fold() => now,
            Urgency::Now => now,
            Urgency::Soon => journal.last_save + journal.interval.min(SOON),
            Urgency::Changes => journal.last_save + journal.interval,
            Urgency::Idle => journal.last_save + journal.idle_interval(),
        };
        let due = self.births.save_due(journal.interval).map_or(due, |for_births| for_births.min(due));
        if due <= now { Ok(()) } else { Err(Wait(Some(due))) }
    }

    /// A list would soon outgrow the new snapshot too, so folding waits for it to end.
    pub(super) fn should_fold(&self) -> bool {
        let has_outgrown = self.journal.entry_bytes > self.journal.snapshot_bytes.max(SMALL_JOURNAL_BYTES);
        has_outgrown && !self.watchers.iter().any(|watcher| watcher.is_mid_list)
    }

    /// Takes note of a finished draft's size.
    pub fn drafted(&mut self, is_snapshot: bool, bytes: usize) {
        if is_snapshot {
            self.journal.snapshot_bytes = bytes;
            self.journal.entry_bytes = 0;
        } else {
            self.journal.entry_bytes += bytes;
        }
    }

    /// While saves fail, the objects that come and go would pile up. A snapshot needs none of them.
    pub fn save_failed(&mut self) {
        let objects: usize = self.routes.keys().map(|route| self.tracked(route)).sum();
        if self.journal.changed.as_ref().is_some_and(|changed| changed.len() > objects + self.backlog()) {
            self.journal.changed = None;
            self.journal.needs_snapshot = true;
        }
    }
}
