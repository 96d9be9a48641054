//! Reads and writes the checkpoint when the state says so.

use std::time::Duration;

use anyhow::Context;
use tokio::{task::yield_now, time::timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, info, warn};

use crate::{
    backoff::Backoff,
    shared::Shared,
    state::{
        Mishap, State,
        checkpoint::{self, Encoder, Origin, Record, Report, Saved},
    },
    store::{self, Store, Stored},
};

/// Objects that are drawn up and encoded at a stretch: about a millisecond's work.
const SLICE: usize = 1000;
/// For the chores that are left after the last save. The next start finds whatever this leaves.
const LAST_CHORES_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Saver<'a> {
    shared: &'a Shared,
    store: Box<dyn Store>,
    origin: Origin,
    /// Names this process.
    identity: &'a str,
    /// As the checkpoint has it.
    report: Report,
    /// The save that the store holds, but has yet to write. It is tried again as it is.
    staged: Option<Occasion>,
}

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Running,
    /// Nothing will be sent after it.
    Stopping,
}

impl<'a> Saver<'a> {
    pub fn new(shared: &'a Shared, store: Box<dyn Store>, identity: &'a str) -> Self {
        let origin = Origin { cluster: shared.plan.cluster.clone(), cluster_uid: None };
        Self { shared, store, origin, identity, report: Report::default(), staged: None }
    }

    /// Loads the state if it needs it, and saves it without its clean mark. Nothing may be sent before that.
    pub async fn open(&mut self) -> anyhow::Result<()> {
        let mut backoff = Backoff::up_to(*self.shared.tuning.max_backoff);
        loop {
            match self.try_to_open().await {
                Err(error) if error.is_passing() => warn!(%error, "can't open the checkpoint; will retry"),
                opened => return opened.context("can't open the checkpoint"),
            }
            backoff.wait(None).await;
        }
    }

    async fn try_to_open(&mut self) -> Result<(), store::Error> {
        if !self.shared.state().is_loaded {
            self.staged = None;
            self.origin.cluster_uid = self.read_cluster_uid().await?;
            let stored = self.store.claim().await?;
            self.load(stored);
        }
        let saved = self.save(Occasion::Running).await;
        if matches!(saved, Err(store::Error::Taken(_))) {
            self.shared.update(State::start_afresh);
        }
        saved
    }

    /// `None` where we may not read it: then only the configured name tells clusters apart.
    async fn read_cluster_uid(&self) -> Result<Option<String>, watchpost_kubernetes::Error> {
        match self.shared.connection.api("v1", "namespaces").metadata("kube-system").await {
            Err(error) if error.is(403) => Ok(None),
            reply => Ok(reply?.map(|namespace| namespace.uid)),
        }
    }

    fn load(&self, stored: Option<Stored>) {
        let Some(saved) = self.decode(stored) else {
            self.shared.update(|state, now| state.load(Saved::default(), now));
            return;
        };
        if saved.is_torn {
            warn!(
                "the end of the checkpoint's journal is torn or damaged, so whatever that leaves in doubt is sent again"
            );
        }
        let loaded = self.shared.update(|state, now| state.load(saved, now));
        for route in loaded.dropped {
            warn!(route, "the route is gone or has another kind, so what the checkpoint held for it is dropped");
        }
        if loaded.is_suspect {
            warn!(
                "the checkpoint is old and from no clean stop, as after a restore of etcd, so everything is sent again"
            );
        }
        info!(owed = self.shared.state().backlog(), "opened the checkpoint");
    }

    fn decode(&self, stored: Option<Stored>) -> Option<Saved> {
        let Some(Stored { bytes, is_whole }) = stored else {
            warn!(
                "there is no checkpoint yet, so everything is sent; unless this is the first start, it was deleted or emptied"
            );
            return None;
        };
        match checkpoint::decode(bytes, &self.origin) {
            Ok(mut saved) => {
                saved.is_torn |= !is_whole;
                Some(saved)
            }
            Err(error) => {
                warn!(reason = format!("{error:#}"), "can't use the checkpoint, so everything is sent again");
                None
            }
        }
    }

    /// Saves when that is due until `stopped` says that nothing more will be sent, and then once more.
    pub async fn run(&mut self, stopped: &CancellationToken) -> anyhow::Result<()> {
        let mut backoff = Backoff::up_to(*self.shared.tuning.max_backoff);
        loop {
            if self.staged.is_none() {
                stopped.run_until_cancelled(self.pass_the_time()).await;
            }
            let occasion = if stopped.is_cancelled() { Occasion::Stopping } else { Occasion::Running };
            let is_stopping = occasion == Occasion::Stopping;
            match self.save(occasion).await {
                Ok(()) if is_stopping => break,
                Ok(()) => backoff.reset(),
                Err(error) if matches!(error, store::Error::Taken(_)) || (is_stopping && !error.is_passing()) => {
                    return Err(error).context("can't save the checkpoint");
                }
                Err(error) => {
                    error!(%error, "can't save the checkpoint; will retry");
                    self.shared.vitals().failed_saves += 1;
                    self.shared.state().save_failed();
                    tokio::select! {
                        () = backoff.wait(None) => {}
                        () = stopped.cancelled(), if !is_stopping => {}
                    }
                }
            }
        }
        timeout(LAST_CHORES_TIMEOUT, self.do_chores_while(|| true)).await.ok();
        Ok(())
    }

    /// Does chores until a save is due.
    async fn pass_the_time(&mut self) {
        let shared = self.shared;
        self.do_chores_while(|| shared.state().save_is_due(shared.clock.now()).is_err()).await;
        shared.until(|state, now| state.save_is_due(now)).await;
    }

    async fn do_chores_while(&mut self, has_time: impl Fn() -> bool) {
        while self.store.has_chore() && has_time() {
            if let Err(error) = self.store.do_chore().await {
                warn!(%error, "can't tidy the checkpoint; will retry after the next save");
            }
        }
    }

    async fn save(&mut self, occasion: Occasion) -> Result<(), store::Error> {
        loop {
            if self.staged != Some(occasion) {
                self.stage(occasion).await;
            }
            match self.store.flush().await {
                Ok(()) => break,
                Err(store::Error::Mishap(mishap)) => self.recover_from(mishap),
                Err(error) => return Err(error),
            }
        }
        self.staged = None;
        let drafted = self.shared.vitals().drafted_saves;
        self.shared.vitals().written_saves = drafted;
        self.shared.update(|state, _| state.saved());
        Ok(())
    }

    async fn stage(&mut self, occasion: Occasion) {
        let shared = self.shared;
        let mut draft = shared.state().begin_save(occasion == Occasion::Stopping);
        let is_snapshot = draft.is_snapshot;
        let mut encoder = if is_snapshot { Encoder::snapshot(Some(&self.origin)) } else { Encoder::journal_entry() };
        loop {
            let mut records = shared.state().next_slice(&mut draft, SLICE, shared.clock.now());
            if let Some(Record::Commit(commit)) = records.last_mut() {
                commit.report = self.report_for(is_snapshot);
                shared.vitals().drafted_saves += 1;
            }
            encoder.write(&records);
            if draft.is_finished {
                break;
            }
            yield_now().await;
        }

        let bytes = encoder.finish();
        debug!(bytes = bytes.len(), is_snapshot, "saving the checkpoint");
        shared.update(|state, _| state.drafted(is_snapshot, bytes.len()));
        if is_snapshot {
            self.store.stage_snapshot(bytes);
        } else {
            self.store.stage_entry(&bytes);
        }
        self.staged = Some(occasion);
    }

    /// `None` if the checkpoint has it already.
    fn report_for(&mut self, is_snapshot: bool) -> Option<Report> {
        let shared = self.shared;
        let state = shared.state();
        let troubles = &mut shared.vitals().troubles;
        troubles.forget_unless(|key| state.is_owed(key));
        let report = Report {
            forwarder: self.identity.into(),
            lease: shared.options.lease.as_ref().map(ToString::to_string),
            ..troubles.report(&shared.plan)
        };
        if !is_snapshot && report == self.report {
            return None;
        }
        self.report = report.clone();
        Some(report)
    }

    fn recover_from(&mut self, mishap: Mishap) {
        warn!("{mishap}; saving it again from memory, and listing the cluster to mend what differs");
        self.staged = None;
        self.shared.vitals().failed_saves += 1;
        self.shared.update(|state, _| state.recover_from(mishap));
        self.shared.interrupt_watches();
    }
}
