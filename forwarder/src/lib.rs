//! Watches a cluster, and gets the latest state of every selected object to its target at least once.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `source` | Lists, watches and reads by name |
//! | `tracker` | One entry for each object, and the step function that decides what its target is owed |
//! | `outbox` | Order, retries and the byte budget |
//! | `checkpoint` | What is kept across restarts |
//! | `leader` | Which replica may send |
//! | `inspect` | What `status`, `explain`, `resend` and `dlq` use |
//! | `simulator` | The same decisions on a made-up cluster and clock, for `watchpost test` |
//!
//! Their decisions do no I/O, and `state` holds them together. This file starts and stops the tasks around them.
//!
//! ```
//! use watchpost_config::Route;
//! use watchpost_forwarder::Plan;
//!
//! let mut plan = Plan::new(&"prod-eu".parse()?);
//! plan.add(&Route::new("images", "v1", "Pod", &["spec.containers[*].image"]), "console", "stdout").unwrap();
//! assert_eq!(plan.sinks(), ["console"]);
//! # Ok::<_, String>(())
//! ```

mod backoff;
mod checkpoint;
mod checks;
mod health;
mod heartbeat;
mod ids;
pub mod inspect;
mod leader;
mod object;
mod once;
mod options;
mod outbox;
mod plan;
mod rights;
mod shared;
pub mod simulator;
mod source;
mod state;
#[cfg(test)]
mod tests;
mod time;
mod tracker;

use std::{convert::Infallible, env, future::pending, panic::resume_unwind, pin::pin, sync::Arc, time::Duration};

use anyhow::Context;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use typed_index_collections::TiVec;
use watchpost_config::Tuning;
use watchpost_kubernetes::Connection;
use watchpost_queue::Sink;

use crate::{
    checkpoint::saver::{self, Saver},
    ids::SinkId,
    inspect::resend::RequestHandler,
    leader::{Elector, RightToSend},
    outbox::deliver,
    shared::{Shared, WatchHealth},
    state::{State, StateConfig},
    time::Clock,
    tracker::Read,
};
pub use checkpoint::store::Location;
pub use options::Options;
pub use plan::Plan;
pub use rights::{BUILT_IN_GROUPS, rules};

/// With the default `drainTimeout`, this timeout and the next keep a stop within 20 s.
const FINAL_SAVE_TIMEOUT: Duration = Duration::from_secs(7);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// A plan, with a cluster to watch and sinks to send to.
pub struct Forwarder {
    shared: Arc<Shared>,
    sinks: TiVec<SinkId, Box<dyn Sink>>,
    /// Names this process in the Lease and the checkpoint.
    identity: String,
}

impl Forwarder {
    /// # Panics
    /// Unless `sinks` has one entry for each of [`Plan::sinks`].
    pub fn new(
        plan: Plan,
        sinks: Vec<Box<dyn Sink>>,
        connection: Connection,
        tuning: Tuning,
        options: Options,
    ) -> Self {
        assert_eq!(plan.sinks.len(), sinks.len(), "a sink for each that the plan names");
        let plan = Arc::new(plan);
        let clock = Clock::start();
        let limits = sinks.iter().map(|sink| sink.limits()).collect();
        let config = StateConfig {
            plan: plan.clone(),
            limits,
            tuning: tuning.clone(),
            is_paced: !options.once,
            has_checkpoint: options.checkpoint.is_some(),
            lists_resync: options.all,
        };
        // The half of a version 4 UUID that is nearly all random.
        let (_, seed) = uuid::Uuid::new_v4().as_u64_pair();
        let mut state = State::new(Arc::new(config), seed, clock.now());
        if options.lease.is_some() {
            state.right_to_send = RightToSend::None;
        }
        let identity = format!("{}_{}", env::var("HOSTNAME").as_deref().unwrap_or("watchpost"), uuid::Uuid::new_v4());
        Self {
            shared: Arc::new(Shared::new(plan, tuning, options, connection, clock, state)),
            sinks: sinks.into(),
            identity,
        }
    }

    /// Runs until `stop`, then drains and saves. Outages are retried; an error needs a restart or a person.
    pub async fn run(&self, stop: &CancellationToken) -> anyhow::Result<()> {
        let health = async {
            let Some(address) = self.shared.options.listen else { return pending().await };
            let listener = health::listen(address).await.with_context(|| format!("can't listen on {address}"))?;
            info!(address = %listener.local_addr()?, "listening");
            health::serve(listener, self.shared.clone()).await;
            Ok(())
        };
        tokio::select! {
            biased;
            failed = health => failed,
            ended = self.campaign(stop) => ended,
        }
    }

    /// Whether the forwarder has got past its start: it has saved, or with no checkpoint it has listed every watch.
    pub fn has_started(&self) -> bool {
        if self.checkpoint().is_some() {
            return self.shared.health().written_saves > 0;
        }
        self.shared.state().watchers.iter().all(|watcher| watcher.position().is_some())
    }

    /// A line for each route whose `when` fails on some objects.
    pub fn when_failures(&self) -> Vec<String> {
        let state = self.shared.state();
        let describe = |(id, route): (_, &plan::Route)| {
            let table = state.tracker.table(id);
            let reason = table.entries().whole().find_map(|(_, entry)| entry.when_failure())?;
            Some(format!(
                "route {}: `when` has no answer for {} of its objects: {reason}",
                route.name,
                table.tally().unanswered
            ))
        };
        self.shared.plan.routes.iter_enumerated().filter_map(describe).collect()
    }

    /// Where this forwarder keeps its checkpoint.
    pub fn checkpoint(&self) -> Option<&Location> {
        self.shared.options.checkpoint.as_ref()
    }

    /// Waits until the checkpoint has been written anew, as a successor would write it, or until we don't lead.
    pub async fn saved_whole(&self) {
        let shared = &*self.shared;
        if self.checkpoint().is_none() || !shared.state().is_loaded {
            return;
        }
        shared.state().journal.needs_snapshot = true;
        tokio::select! {
            () = shared.saved() => {}
            () = shared.when(|state, _| state.right_to_send == RightToSend::None) => {}
        }
    }

    /// Makes the checks that can refuse a start. None of them changes anything.
    async fn prepare(&self) -> anyhow::Result<Option<Saver<'_>>> {
        let shared = &*self.shared;
        let mut saver = None;
        if let Some(location) = &shared.options.checkpoint {
            // `identify` waits out an outage, so it comes before the checks that read schemas.
            let origin = saver::identify(shared, location).await?;
            checks::before_start(shared, &self.sinks).await?;
            saver = Some(Saver::find(shared, location, origin, &self.identity).await?);
        } else {
            checks::before_start(shared, &self.sinks).await?;
        }
        shared.health().has_started = true;
        Ok(saver)
    }

    async fn campaign(&self, stop: &CancellationToken) -> anyhow::Result<()> {
        let shared @ Shared { options, .. } = &*self.shared;
        let Some(mut saver) = self.starting(stop, Box::pin(self.prepare())).await? else { return Ok(()) };
        let Some(lease) = &options.lease else { return self.lead(saver.as_mut(), stop).await };

        let mut elector = Elector::new(shared, lease, &self.identity);
        let ended = loop {
            if self.starting(stop, elector.acquire()).await?.is_none() {
                return Ok(());
            }
            let reason = tokio::select! {
                biased;
                reason = elector.hold() => reason,
                ended = self.lead(saver.as_mut(), stop) => break ended,
            };
            warn!(lease = %lease.name, reason, "lost the Lease; standing again");
            shared.update(State::stand_down);
            shared.health().watches = WatchHealth::starting(&shared.plan, shared.clock.now());
        };
        if !matches!(timeout(RELEASE_TIMEOUT, elector.release()).await, Ok(Ok(()))) {
            warn!("can't release the Lease, so a standby must wait for it to expire");
        }
        ended
    }

    /// Runs one step of the start. `None` if we were told to stop. Under `--once`, a stop or a timeout is an error.
    async fn starting<T>(
        &self,
        stop: &CancellationToken,
        step: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<Option<T>> {
        let step = stop.run_until_cancelled(step);
        if !self.shared.options.once {
            return step.await.transpose();
        }
        let done = timeout(self.shared.tuning.once_timeout(), step).await.ok().flatten();
        done.context("gave up waiting for the cluster, the Lease or the checkpoint")?.map(Some)
    }

    /// Works for as long as we lead. When a route is held or released, it stops cleanly and opens the checkpoint again.
    async fn lead(&self, mut saver: Option<&mut Saver<'_>>, stop: &CancellationToken) -> anyhow::Result<()> {
        let shared = &*self.shared;
        loop {
            if !shared.state().is_loaded {
                let held = shared.to_hold();
                shared.state().held = held;
            }
            self.term(saver.as_deref_mut(), stop).await?;
            if stop.is_cancelled() || shared.to_hold() == shared.state().held {
                break;
            }
            shared.update(State::start_afresh);
            shared.health().watches = WatchHealth::starting(&shared.plan, shared.clock.now());
        }
        deliver::log_let_go(shared);
        info!(owed = shared.state().tracker.backlog(), "stopped");
        if shared.options.once { once::verdict(shared) } else { Ok(()) }
    }

    /// Runs one term of leadership, from opening the checkpoint to its final save.
    async fn term(&self, saver: Option<&mut Saver<'_>>, stop: &CancellationToken) -> anyhow::Result<()> {
        let Some(saver) = saver else {
            self.forward(stop).await;
            return Ok(());
        };
        if self.starting(stop, saver.open()).await?.is_none() {
            return Ok(());
        }
        let stopped = CancellationToken::new();
        let forward = async {
            self.forward(stop).await;
            stopped.cancel();
            sleep(FINAL_SAVE_TIMEOUT).await;
        };
        tokio::select! {
            saved = saver.run(&stopped) => saved,
            () = forward => anyhow::bail!("can't save the checkpoint in time; the next start will send some events again"),
        }
    }

    /// Watches and delivers until it is time to stop, and then only delivers, for a while.
    async fn forward(&self, stop: &CancellationToken) {
        let shared = &*self.shared;
        if shared.options.once {
            shared.state().relist();
        }
        let mut watchers = JoinSet::new();
        let mut observing = vec![run_timers(shared).boxed(), deliver::log_what_is_let_go(shared).boxed()];
        // These tasks go on through the drain. They include the reads that a message may need before it can be sent.
        let mut delivering = vec![shared.dispatch_wakeups().boxed()];
        for (id, watch) in shared.plan.watches.iter_enumerated() {
            source::spawn(&mut watchers, self.shared.clone(), id);
            for &route in &watch.routes {
                let reader = |read| source::reread(shared, id, route, read).boxed();
                observing.push(reader(Read::Payload));
                delivering.extend([Read::State, Read::Existence].map(reader));
            }
        }
        let sinks = self.sinks.iter_enumerated();
        for (id, sink) in sinks.clone().filter(|_| !shared.options.once) {
            let every = shared.options.heartbeats.get(&shared.plan.sinks[id]);
            observing.extend(every.map(|&every| heartbeat::beat(shared, id, &**sink, every).boxed()));
        }
        if !shared.options.once {
            observing.extend(RequestHandler::new(shared).map(|handler| handler.poll_for_ever().boxed()));
            observing.push(checks::repeat(shared, &self.sinks).boxed());
        }
        delivering.extend(sinks.map(|(id, sink)| deliver::deliver(shared, id, &**sink).boxed()));
        let mut delivering = pin!(run_concurrently(delivering));

        tokio::select! {
            () = stop.cancelled() => {}
            () = shared.when(|state, _| shared.to_hold() != state.held) => {}
            Some(Err(crash)) = async move { watchers.join_next().await } => resume_unwind(crash.into_panic()),
            () = run_concurrently(observing) => {}
            () = &mut delivering => {}
            () = once::finished(shared), if shared.options.once => return,
        }
        tokio::select! {
            _ = timeout(*shared.tuning.drain_timeout, shared.when(|state, _| state.tracker.is_drained())) => {}
            () = delivering => {}
        }
    }
}

/// Runs tasks concurrently, polling only those that have been woken. None of them ends.
async fn run_concurrently(tasks: impl IntoIterator<Item = BoxFuture<'_, Infallible>>) {
    tasks.into_iter().collect::<FuturesUnordered<_>>().next().await;
}

/// Owes resyncs and follow-ups, and ends each `for` and `cooldown`, as they fall due.
async fn run_timers(shared: &Shared) -> Infallible {
    loop {
        shared.until(State::tick).await;
        shared.wake();
    }
}
