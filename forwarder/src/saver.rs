//! When the checkpoint is read and written.

use std::time::Duration;

use anyhow::Context;
use tokio_util::sync::CancellationToken;
use tracing::{debug, error, info, warn};

use crate::{
    backoff::Backoff,
    shared::Shared,
    state::{State, Unsaved, Wait},
    store::{self, Store},
};

/// When only versions have moved. Well within the five minutes of history that a server keeps.
const IDLE_INTERVAL: Duration = Duration::from_mins(1);

pub(crate) struct Saver<'a> {
    shared: &'a Shared,
    store: Box<dyn Store>,
    cluster_uid: Option<String>,
}

impl<'a> Saver<'a> {
    /// Restores the state, and saves it without its clean mark. Nothing may be sent before that.
    pub async fn start(shared: &'a Shared, store: Box<dyn Store>, blank: impl Fn() -> State) -> anyhow::Result<Self> {
        let mut saver = Self { shared, store, cluster_uid: None };
        let mut backoff = Backoff::up_to(*shared.tuning.max_backoff);
        loop {
            match saver.claim(&blank).await {
                Err(error) if error.is_passing() => warn!(%error, "can't open the checkpoint; will retry"),
                claimed => return claimed.map(|()| saver).context("can't open the checkpoint"),
            }
            backoff.wait(None).await;
        }
    }

    async fn claim(&mut self, blank: impl Fn() -> State) -> Result<(), store::Error> {
        self.cluster_uid = self.read_cluster_uid().await?;
        let saved = self.store.claim().await?;
        *self.shared.state() =
            match saved.map(|bytes| blank().restore(&bytes, self.cluster_uid.as_deref(), self.shared.clock.now())) {
                None => blank(),
                Some(Ok((state, dropped))) => {
                    for route in dropped {
                        warn!(
                            route,
                            "the route is gone or has another kind, so what the checkpoint held for it is dropped"
                        );
                    }
                    info!(owed = state.backlog(), "restored the checkpoint");
                    state
                }
                Some(Err(error)) => {
                    warn!(reason = format!("{error:#}"), "can't use the checkpoint, so everything is sent again");
                    blank()
                }
            };
        self.save(false).await
    }

    /// `None` where we may not read it: then only the configured name tells clusters apart.
    async fn read_cluster_uid(&self) -> Result<Option<String>, watchpost_cluster::Error> {
        match self.shared.connection.api("v1", "namespaces").metadata("kube-system").await {
            Err(error) if error.is(403) => Ok(None),
            reply => Ok(reply?.map(|namespace| namespace.uid)),
        }
    }

    async fn save(&mut self, stopping: bool) -> Result<(), store::Error> {
        let bytes = self.shared.state().save(self.cluster_uid.as_deref(), stopping);
        debug!(bytes = bytes.len(), stopping, "saving the checkpoint");
        self.store.save(bytes).await.inspect_err(|_| self.shared.state().unsaved = Unsaved::Changes)
    }

    /// Saves at a bounded rate until `stopped` says that nothing more will be sent, and then once more.
    pub async fn run(mut self, stopped: &CancellationToken) -> anyhow::Result<()> {
        let shared = self.shared;
        let mut backoff = Backoff::up_to(*shared.tuning.max_backoff);

        let (started, mut last) = (shared.clock.now(), None);
        loop {
            let due = shared.until(|state, now| {
                let listed = shared.plan.watches.keys().all(|watch| state.position(watch).is_some());
                let gap = gap(state.unsaved, listed && last.is_none(), *shared.tuning.checkpoint_interval);
                let due = gap.map(|gap| last.unwrap_or(started) + gap);
                if due.is_some_and(|due| now >= due) { Ok(()) } else { Err(Wait(due)) }
            });
            let stopping = stopped.run_until_cancelled(due).await.is_none();
            match self.save(stopping).await {
                Ok(()) if stopping => return Ok(()),
                Ok(()) => backoff.reset(),
                Err(error) if matches!(error, store::Error::Taken) || (stopping && !error.is_passing()) => {
                    return Err(error).context("can't save the checkpoint");
                }
                Err(error) => {
                    error!(%error, "can't save the checkpoint; will retry");
                    shared.vitals().failed_saves += 1;
                    let wait = backoff.wait(None);
                    tokio::select! {
                        () = wait => {}
                        () = stopped.cancelled(), if !stopping => {}
                    }
                }
            }
            last = Some(shared.clock.now());
        }
    }
}

/// How long after one save the next is due, if it is at all.
fn gap(unsaved: Unsaved, first_list: bool, interval: Duration) -> Option<Duration> {
    match unsaved {
        Unsaved::Nothing => None,
        Unsaved::Position => Some(IDLE_INTERVAL.max(interval)),
        // Until this is saved, a crash has no version to resume from.
        Unsaved::Changes if first_list => Some(Duration::ZERO),
        Unsaved::Changes => Some(interval),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_idle_forwarder_saves_at_most_once_a_minute() {
        let second = Duration::from_secs(1);
        assert_eq!(gap(Unsaved::Nothing, true, second), None);
        assert_eq!(gap(Unsaved::Position, true, second), Some(Duration::from_mins(1)));
        assert_eq!(gap(Unsaved::Changes, false, second), Some(second));
    }
}
