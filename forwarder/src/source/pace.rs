//! Keeps a long list from running far ahead of its sinks, since an owed event takes more memory than a plain entry.

use std::time::Duration;

use tokio::time::timeout;

use crate::{ids::WatchId, shared::Shared, state::State};

/// A list pauses at this backlog, until half of it has been sent.
const LEAD: usize = 1000;
/// A sink that is slower than this is not waited for again. So 150,000 objects are still listed
/// within the five minutes of history that the watch then resumes from.
const TIMEOUT: Duration = Duration::from_millis(750);

pub(super) struct Pace<'a> {
    shared: &'a Shared,
    watch: WatchId,
    waits: bool,
}

impl<'a> Pace<'a> {
    pub fn new(shared: &'a Shared, watch: WatchId) -> Self {
        Self { shared, watch, waits: true }
    }

    /// The longest backlog among the watch's routes.
    fn backlog(&self, state: &State) -> usize {
        let routes = self.shared.plan.watches[self.watch].routes.iter();
        routes.map(|&route| state.tracker.table(route).tally().backlog).max().unwrap_or(0)
    }

    pub async fn keep(&mut self) {
        if self.waits && self.backlog(&self.shared.state()) >= LEAD {
            let caught_up = self.shared.when(|state, _| self.backlog(state) <= LEAD / 2);
            self.waits = timeout(TIMEOUT, caught_up).await.is_ok();
        }
    }
}
