//! What the checkpoint lacks, and which messages wait for it.

use std::{collections::BTreeSet, mem, time::Duration};

use crate::{object::Key, time::Time};

/// The least time between the saves that messages wait for, so that a burst shares one.
const GAP: Duration = Duration::from_secs(1);
/// With this many messages waiting, save without waiting for [`GAP`]. A list stalls while too many messages wait.
const SAVE_AT_ONCE_FROM: usize = 500;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Urgency {
    /// Nothing has changed but `resourceVersion`s.
    #[default]
    Idle,
    /// Within the `checkpointInterval`.
    Changes,
    /// Within about a second, since a crash should not restart an object's `for` timer or repeat many reports.
    Soon,
    Now,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Unsaved {
    /// The objects whose records are out of date. `None` before the first snapshot, which writes every record.
    pub changed: Option<BTreeSet<Key>>,
    pub urgency: Urgency,
    /// The objects with a message that waits for a save to take it.
    waiting: BTreeSet<Key>,
    /// The objects with a message in a save that has yet to succeed.
    saving: Vec<Key>,
    /// When a save last included a waiting message.
    last_taken: Time,
    /// Since when saves have been under way without one succeeding.
    saving_since: Option<Time>,
}

impl Unsaved {
    pub fn urge(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.max(urgency);
    }

    pub(super) fn note(&mut self, key: &Key, urgency: Urgency) {
        self.urge(urgency);
        if let Some(changed) = &mut self.changed {
            changed.insert(key.clone());
        }
    }

    pub(super) fn set_waiting(&mut self, key: &Key, is_waiting: bool) {
        if is_waiting {
            self.waiting.insert(key.clone());
        } else {
            self.waiting.remove(key);
        }
    }

    pub fn holds_messages(&self) -> bool {
        !self.waiting.is_empty() || !self.saving.is_empty()
    }

    /// When the messages that wait need the next save. `interval` is the `checkpointInterval`.
    pub fn save_due(&self, interval: Duration) -> Option<Time> {
        match self.waiting.len() {
            0 => None,
            1..SAVE_AT_ONCE_FROM => Some(self.last_taken + GAP.min(interval)),
            _ => Some(self.last_taken),
        }
    }

    /// When to give up waiting for a save that fails or hangs.
    pub(super) fn overdue(&self, interval: Duration) -> Option<Time> {
        let since = self.saving_since.filter(|_| self.holds_messages())?;
        Some(since + interval.max(GAP))
    }

    /// Called when a save has been drafted. Returns the objects whose waiting messages it includes.
    pub(super) fn drafted(&mut self, now: Time) -> Vec<Key> {
        self.urgency = Urgency::Idle;
        self.saving_since.get_or_insert(now);
        if !self.waiting.is_empty() {
            self.last_taken = now;
        }
        self.take_waiting()
    }

    pub(super) fn take_waiting(&mut self) -> Vec<Key> {
        let taken = Vec::from_iter(mem::take(&mut self.waiting));
        self.saving.extend_from_slice(&taken);
        taken
    }

    pub(super) fn take_saving(&mut self) -> Vec<Key> {
        mem::take(&mut self.saving)
    }

    pub(super) fn note_saves_succeed(&mut self) {
        self.saving_since = None;
    }
}
