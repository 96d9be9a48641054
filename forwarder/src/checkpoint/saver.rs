//! Writes the checkpoint when the state says so.

mod adoption;
mod opening;
mod ownership;

use std::time::Duration;

use anyhow::Context;
use tokio::{task::yield_now, time::timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, warn};

use super::{
    Commit, Draft, Encoder, Origin, OutsideChange, Record, Report, Shelf,
    store::{self, Store},
    summary,
};
use crate::{backoff::Backoff, shared::Shared};
pub(crate) use opening::identify;

/// How many objects are encoded before other tasks get a turn: about a millisecond's work.
const SLICE: usize = 1000;
/// How long cleanup may take after the last save. The next start cleans up whatever is left.
const FINAL_CLEANUP_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Saver<'a> {
    shared: &'a Shared,
    store: Box<dyn Store>,
    origin: Origin,
    /// Names this process.
    identity: &'a str,
    /// The report that was last put into a save.
    report: Report,
    /// The state of the routes that don't run. Every snapshot includes it.
    shelf: Shelf,
    /// Set by `--reset-checkpoint`, and cleared once the checkpoint has been opened.
    must_reset: bool,
    /// The save that the store has staged but not yet written. A retry writes the same bytes.
    staged: Option<Staged>,
}

#[derive(Clone, Copy)]
struct Staged {
    save_reason: SaveReason,
    is_snapshot: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SaveReason {
    Running,
    /// The final save: nothing will be sent after it.
    Stopping,
}

impl Saver<'_> {
    /// Saves when that is due until `stopped` says that nothing more will be sent, and then once more.
    pub async fn run(&mut self, stopped: &CancellationToken) -> anyhow::Result<()> {
        let mut backoff = Backoff::up_to(*self.shared.tuning.max_backoff);
        loop {
            if self.staged.is_none() {
                stopped.run_until_cancelled(self.wait_for_next_save()).await;
            }
            let save_reason = if stopped.is_cancelled() { SaveReason::Stopping } else { SaveReason::Running };
            let is_stopping = save_reason == SaveReason::Stopping;
            match self.save(save_reason).await {
                Ok(()) if is_stopping => break,
                Ok(()) => backoff.reset(),
                Err(error) if matches!(error, store::Error::TakenOver(_)) || (is_stopping && !error.is_transient()) => {
                    return Err(error).context("can't save the checkpoint");
                }
                Err(error) => {
                    error!(%error, "can't save the checkpoint; will retry");
                    self.shared.health().failed_saves += 1;
                    self.shared.state().save_failed();
                    tokio::select! {
                        () = backoff.wait(None) => {}
                        () = stopped.cancelled(), if !is_stopping => {}
                    }
                }
            }
        }
        timeout(FINAL_CLEANUP_TIMEOUT, self.finish_cleanup()).await.ok();
        Ok(())
    }

    /// Cleans up until a save is due. At least one cleanup step runs, since on a slow server a save is always due.
    async fn wait_for_next_save(&mut self) {
        let shared = self.shared;
        self.clean_up_one().await;
        while self.store.has_cleanup() && shared.state().save_is_due(shared.clock.now()).is_err() {
            self.clean_up_one().await;
        }
        if self.store.wants_snapshot() {
            shared.state().journal.needs_snapshot = true;
        }
        shared.until(|state, now| state.save_is_due(now)).await;
    }

    async fn clean_up_one(&mut self) {
        if self.store.has_cleanup()
            && let Err(error) = self.store.clean_up_one().await
        {
            warn!(%error, "can't tidy the checkpoint; will retry after the next save");
        }
    }

    async fn finish_cleanup(&mut self) {
        while self.store.has_cleanup() {
            self.clean_up_one().await;
        }
    }

    async fn save(&mut self, save_reason: SaveReason) -> Result<(), store::Error> {
        loop {
            let staged = match self.staged {
                Some(staged) if staged.save_reason == save_reason => staged,
                _ => self.stage(save_reason).await,
            };
            match self.store.flush().await {
                Ok(()) => break,
                Err(store::Error::OutsideChange(outside_change)) => self.recover_from(outside_change),
                // A snapshot replaces the journal, so it may fit where one more entry does not.
                Err(store::Error::Full(_)) if !staged.is_snapshot => {
                    self.staged = None;
                    self.shared.state().journal.needs_snapshot = true;
                }
                Err(error) => return Err(error),
            }
        }
        self.staged = None;
        let drafted = self.shared.health().drafted_saves;
        self.shared.health().written_saves = drafted;
        self.shared.update(|state, now| state.tracker.saved(now));
        Ok(())
    }

    async fn stage(&mut self, save_reason: SaveReason) -> Staged {
        let shared = self.shared;
        let mut draft = Draft::begin(&mut shared.state(), save_reason == SaveReason::Stopping, shared.clock.now());
        let is_snapshot = draft.is_snapshot;
        let mut encoder = if is_snapshot { Encoder::snapshot(Some(&self.origin)) } else { Encoder::journal_entry() };
        loop {
            let mut records = draft.next_slice(&mut shared.state(), SLICE, shared.clock.now());
            if let Some(Record::Commit(commit)) = records.last_mut() {
                commit.lag = shared.lag();
                commit.report = self.report_for(is_snapshot);
                self.stage_summary(commit);
                if is_snapshot {
                    commit.shelf = self.tidied_shelf();
                }
                shared.health().drafted_saves += 1;
            }
            encoder.write(&records);
            if draft.is_finished {
                break;
            }
            yield_now().await;
        }

        let bytes = encoder.finish();
        debug!(bytes = bytes.len(), is_snapshot, "saving the checkpoint");
        shared.update(|state, _| state.journal.note_size(is_snapshot, bytes.len()));
        if is_snapshot {
            self.store.stage_snapshot(bytes);
        } else {
            self.store.stage_entry(&bytes);
        }
        *self.staged.insert(Staged { save_reason, is_snapshot })
    }

    fn stage_summary(&mut self, commit: &Commit) {
        let mut encoder = Encoder::snapshot(Some(&self.origin));
        encoder.write(&summary::of(&self.shared.state(), &self.report));
        encoder.write(&[Record::Commit(Commit { report: Some(self.report.clone()), ..commit.clone() })]);
        self.store.stage_summary(encoder.finish());
    }

    fn tidied_shelf(&mut self) -> Shelf {
        let shared = self.shared;
        for route in self.shelf.expire(&shared.plan, &shared.state().held, shared.clock.now()) {
            warn!(route, "the route has been gone for a week, so what the checkpoint held for it is dropped");
        }
        self.shelf.clone()
    }

    /// The report to put into this save. `None` for a journal entry if the report has not changed.
    fn report_for(&mut self, is_snapshot: bool) -> Option<Report> {
        let shared = self.shared;
        let state = shared.state();
        let problems = &mut shared.health().problems;
        problems.forget_what_is_over(&state.tracker, shared.clock.now());
        let report = Report {
            forwarder: self.identity.into(),
            lease: shared.options.lease.as_ref().map(ToString::to_string),
            removed_routes: self.shelf.backlogs(&shared.plan),
            ..problems.report(&shared.plan, &state.tracker)
        };
        if !is_snapshot && report == self.report {
            return None;
        }
        self.report = report.clone();
        Some(report)
    }

    fn recover_from(&mut self, outside_change: OutsideChange) {
        warn!("{outside_change}; saving it again from memory, and listing the cluster to mend what differs");
        self.staged = None;
        self.shared.health().failed_saves += 1;
        self.shared.update(|state, _| state.recover_from(outside_change));
        self.shared.interrupt_watches();
    }
}
