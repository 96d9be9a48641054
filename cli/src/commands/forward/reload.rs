//! Runs a forwarder. On SIGHUP, reads the configuration again and replaces the forwarder with a new one.

use std::{convert::Infallible, future::pending, mem, pin::pin, sync::Arc, time::Duration};

use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tracing::{error, info, warn};
use watchpost_forwarder::Forwarder;
use watchpost_runtime::{
    Catalog,
    program::{stop_on_signal, stop_or_reload_on_signal},
};

use crate::{output::while_read, setup::Setup};

/// The file is checked for changes once every `checkpointInterval`, but no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// If the save before a reload takes longer than this, we log a warning.
const USUAL_SAVE: Duration = Duration::from_secs(3);

pub async fn run<C: Catalog>(
    mut setup: Setup<C>,
    is_once: bool,
    build: impl AsyncFn(&Setup<C>) -> anyhow::Result<Forwarder>,
) -> anyhow::Result<()> {
    let hangup = Arc::new(Notify::new());
    let signalled = hangup.clone();
    let stop = if is_once { stop_on_signal()? } else { stop_or_reload_on_signal(move || signalled.notify_one())? };

    let mut forwarder = build(&setup).await?;
    let mut earlier_setup = None;
    loop {
        let stop_this_one = stop.child_token();
        let mut successor = None;
        let await_successor = async {
            let (next_setup, next_forwarder) = next_valid(&setup, &hangup, &build).await;
            if next_forwarder.checkpoint() == forwarder.checkpoint() {
                wait_for_checkpoint(&forwarder).await;
            }
            successor = Some((next_setup, next_forwarder));
            stop_this_one.cancel();
            pending::<Infallible>().await
        };
        let ended = tokio::select! {
            ended = while_read(forwarder.run(&stop_this_one)) => ended,
            never = await_successor => match never {},
            never = note_changes(&setup) => match never {},
        };
        if stop.is_cancelled() {
            return ended;
        }

        if let Some((next_setup, next_forwarder)) = successor {
            if let Err(error) = ended {
                warn!(reason = format!("{error:#}"), "the old configuration did not stop cleanly");
            }
            info!("reloaded the configuration");
            earlier_setup = Some(mem::replace(&mut setup, next_setup));
            forwarder = next_forwarder;
            continue;
        }
        let Err(error) = ended else {
            // Only `--once` ends by itself.
            let failures = forwarder.when_failures();
            anyhow::ensure!(failures.is_empty(), "{}", failures.join("\n"));
            return Ok(());
        };
        // Some configuration errors show only at startup, such as a checkpoint that can't be opened. If a reloaded
        // forwarder fails as it starts, go back to the previous configuration.
        let Some(earlier) = earlier_setup.take().filter(|_| !forwarder.has_started()) else { return Err(error) };
        error!(reason = format!("{error:#}"), "the new configuration can't start; going back to the old one");
        setup = earlier;
        forwarder = build(&setup).await?;
    }
}

/// Waits for the old forwarder to save its checkpoint. The new forwarder starts from the checkpoint, so any state that
/// is unsaved at the reload would be lost.
async fn wait_for_checkpoint(forwarder: &Forwarder) {
    let mut saved = pin!(forwarder.saved_whole());
    if timeout(USUAL_SAVE, &mut saved).await.is_err() {
        warn!("the reload waits until the checkpoint can be saved; the old configuration goes on meanwhile");
        saved.await;
    }
}

/// Waits for a SIGHUP at which the configuration has changed and is valid, and builds its forwarder.
async fn next_valid<C: Catalog>(
    current: &Setup<C>,
    hangup: &Notify,
    build: &impl AsyncFn(&Setup<C>) -> anyhow::Result<Forwarder>,
) -> (Setup<C>, Forwarder) {
    loop {
        hangup.notified().await;
        let error = match current.reload() {
            Ok(next) if next.source == current.source => {
                info!("SIGHUP changes nothing, since the configuration is as it was");
                continue;
            }
            Ok(next) => match build(&next).await {
                Ok(forwarder) => return (next, forwarder),
                Err(error) => error,
            },
            Err(error) => error,
        };
        error!(reason = format!("{error:#}"), "can't reload; keeping the old configuration");
    }
}

/// Logs a warning when the file changes. It doesn't reload, since a half-written file may be valid but lack a route.
async fn note_changes<C>(setup: &Setup<C>) -> Infallible {
    let Some(file) = setup.source.path() else { return pending().await };
    let mut last_noted = None;
    loop {
        sleep(SHORTEST_PAUSE.max(*setup.config.tuning.checkpoint_interval)).await;
        let changed = setup.source.read_again().and_then(Result::ok).filter(|found| *found != setup.source);
        if changed.is_some() && changed != last_noted {
            warn!(file = %file.display(), "the configuration has changed; send SIGHUP or restart to take it up");
        }
        last_noted = changed;
    }
}
