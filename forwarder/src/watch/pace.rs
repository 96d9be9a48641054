//! Keeps a long list from running far ahead of its sinks, since a debt takes more memory than a ledger entry.

use std::time::Duration;

use tokio::time::timeout;

use crate::{ids::WatchId, shared::Shared};

/// A list pauses at this many debts, until half of them are paid.
const LEAD: usize = 1000;
/// A sink that is slower than this is not waited for again. So 150,000 objects are still listed
/// within the five minutes of history that the watch then resumes from.
const PATIENCE: Duration = Duration::from_millis(750);

pub(super) struct Pace<'a> {
    shared: &'a Shared,
    watch: WatchId,
    waits: bool,
}

impl<'a> Pace<'a> {
    pub fn new(shared: &'a Shared, watch: WatchId) -> Self {
        Self { shared, watch, waits: true }
    }

    pub async fn keep(&mut self) {
        if self.waits && self.shared.state().backlog_behind(self.watch) >= LEAD {
            let caught_up = self.shared.when(|state, _| state.backlog_behind(self.watch) <= LEAD / 2);
            self.waits = timeout(PATIENCE, caught_up).await.is_ok();
        }
    }
}
