//! When the next save is due, and whether it is a snapshot.

use std::time::Duration;

use super::Record;
use crate::{
    time::Time,
    tracker::{Unsaved, Urgency},
};

/// How often to save when only versions have changed. An API server keeps five minutes of history, far more than this.
const IDLE_INTERVAL: Duration = Duration::from_mins(1);
const SOON: Duration = Duration::from_secs(1);
/// Up to this size, a journal is not worth folding into a new snapshot.
const SMALL_JOURNAL_BYTES: usize = 4 << 10;

#[derive(Clone, Debug, Default)]
pub(crate) struct Journal {
    pub interval: Duration,
    pub needs_snapshot: bool,
    /// The records of routes and watches, as last drafted.
    pub(super) progress: Vec<Record>,
    pub(super) last_save: Time,
    /// Whether a draft is unfinished. A draft takes the changed entries off the tracker's list, so if it is abandoned
    /// the next save must be a snapshot.
    pub(super) is_drafting: bool,
    snapshot_bytes: usize,
    entry_bytes: usize,
}

impl Journal {
    pub fn new(interval: Duration) -> Self {
        Self { interval, needs_snapshot: true, ..Self::default() }
    }

    pub(super) fn idle_interval(&self) -> Duration {
        IDLE_INTERVAL.max(self.interval)
    }

    pub fn next_save(&self, unsaved: &Unsaved, is_listing: bool) -> Time {
        let at_once = Time::default();
        let due = match unsaved.urgency {
            _ if self.needs_snapshot || self.should_fold(is_listing) => at_once,
            Urgency::Now => at_once,
            Urgency::Soon => self.last_save + self.interval.min(SOON),
            Urgency::Changes => self.last_save + self.interval,
            Urgency::Idle => self.last_save + self.idle_interval(),
        };
        unsaved.save_due(self.interval).map_or(due, |for_messages| for_messages.min(due))
    }

    /// Whether to replace the journal with a new snapshot. Not during a list, which would soon outgrow that snapshot
    /// too.
    pub(super) fn should_fold(&self, is_listing: bool) -> bool {
        !is_listing && self.entry_bytes > self.snapshot_bytes.max(SMALL_JOURNAL_BYTES)
    }

    /// Takes note of a finished draft's size.
    pub fn note_size(&mut self, is_snapshot: bool, bytes: usize) {
        if is_snapshot {
            self.snapshot_bytes = bytes;
            self.entry_bytes = 0;
        } else {
            self.entry_bytes += bytes;
        }
    }
}
