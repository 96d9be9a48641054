//! The state, as the forwarder's tasks share it.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use tokio::sync::Notify;
use typed_index_collections::TiVec;
use watchpost_config::Tuning;
use watchpost_kubernetes::Connection;

use crate::{
    Options,
    checkpoint::store::Place,
    ids::{RouteId, SinkId, WatchId},
    inspect::problems::Problems,
    plan::{Plan, Sighting},
    source::{Encodings, PageBudget},
    state::State,
    time::{self, Clock, Time, Wait},
    tracker::Urgency,
};

pub(crate) struct Shared {
    pub plan: Arc<Plan>,
    pub tuning: Tuning,
    pub options: Options,
    /// Where the checkpoint is. That can depend on the cluster's identity, so it is set once the server has answered.
    pub place: OnceLock<Place>,
    pub connection: Connection,
    pub clock: Clock,
    pub page_budget: PageBudget,
    pub encodings: Encodings,
    state: Mutex<State>,
    changed: Notify,
    /// Wakeups for the sink and reader tasks, of which there may be hundreds. See [`Shared::dispatch_wakeups`].
    sink_wakeups: TiVec<SinkId, Notify>,
    reader_wakeup: Notify,
    interrupted: Notify,
    health: Mutex<Health>,
}

/// The health of the process: what probes, metrics and `status` report beyond the tracked objects.
#[derive(Default)]
pub(crate) struct Health {
    pub watches: TiVec<WatchId, WatchHealth>,
    pub problems: Problems,
    /// Whether the checks before a start have passed. Until then, not even a standby is ready.
    pub has_started: bool,
    pub with_right_paths: BTreeSet<RouteId>,
    pub failed_saves: u64,
    /// How many saves have been drafted, and the number of the last that was written.
    pub drafted_saves: u64,
    pub written_saves: u64,
}

#[derive(Clone, Default)]
pub(crate) struct WatchHealth {
    /// When the API server last answered this watch.
    pub last_answer: Time,
    pub watch_error: Option<String>,
    /// The watch has a lasting error or no running route, so `--once` doesn't wait for it.
    pub given_up: bool,
    /// The latest error was a 403.
    pub is_denied: bool,
    /// Whether the latest watch request was answered in protobuf.
    pub is_protobuf: bool,
}

impl WatchHealth {
    /// The initial health of each watch.
    pub fn starting(plan: &Plan, now: Time) -> TiVec<WatchId, Self> {
        plan.watches
            .iter()
            .map(|_| Self { last_answer: now, watch_error: Some("starting".into()), ..Self::default() })
            .collect()
    }
}

impl Shared {
    pub fn new(
        plan: Arc<Plan>,
        tuning: Tuning,
        options: Options,
        connection: Connection,
        clock: Clock,
        state: State,
    ) -> Self {
        let health = Mutex::new(Health { watches: WatchHealth::starting(&plan, clock.now()), ..Health::default() });
        Self {
            sink_wakeups: plan.sinks.iter().map(|_| Notify::new()).collect(),
            reader_wakeup: Notify::new(),
            plan,
            tuning,
            options,
            place: OnceLock::new(),
            connection,
            clock,
            page_budget: PageBudget::default(),
            encodings: Encodings::default(),
            state: Mutex::new(state),
            changed: Notify::new(),
            interrupted: Notify::new(),
            health,
        }
    }

    /// Locks the state and wakes no one. Use [`Shared::update`] for a change that a task may be waiting for.
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn health(&self) -> MutexGuard<'_, Health> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn wake(&self) {
        self.changed.notify_waiters();
    }

    /// Tells the watches to look whether their phase was changed from outside.
    pub fn interrupt_watches(&self) {
        self.interrupted.notify_waiters();
    }

    pub async fn interruption(&self, watch: WatchId) {
        loop {
            let told = self.interrupted.notified();
            if self.state().watchers[watch].is_interrupted {
                return;
            }
            told.await;
        }
    }

    /// Changes the state, and wakes whoever waits on it.
    pub fn update<T>(&self, change: impl FnOnce(&mut State, Time) -> T) -> T {
        let result = change(&mut self.state(), self.clock.now());
        self.wake();
        result
    }

    /// Tries `attempt` after every change, and at the time that it asks for, until it succeeds.
    pub async fn until<T>(&self, attempt: impl FnMut(&mut State, Time) -> Result<T, Wait>) -> T {
        self.after_each(&self.changed, attempt).await
    }

    /// Like [`Shared::until`], but a change counts only while this sink has something to send.
    pub async fn until_for_sink<T>(&self, sink: SinkId, attempt: impl FnMut(&mut State, Time) -> Result<T, Wait>) -> T {
        self.after_each(&self.sink_wakeups[sink], attempt).await
    }

    /// Like [`Shared::until`], but a change counts only while some object waits to be read.
    pub async fn until_for_reader<T>(&self, attempt: impl FnMut(&mut State, Time) -> Result<T, Wait>) -> T {
        self.after_each(&self.reader_wakeup, attempt).await
    }

    /// Passes each change on to the tasks that have work, so that it costs an idle route or namespace next to nothing.
    pub async fn dispatch_wakeups(&self) -> Infallible {
        self.until(|state, _| {
            for (_, wakeup) in
                self.sink_wakeups.iter_enumerated().filter(|(sink, _)| state.tracker.outboxes[*sink].has_work())
            {
                wakeup.notify_waiters();
            }
            if state.tracker.wanted_reads() > 0 {
                self.reader_wakeup.notify_waiters();
            }
            Err(Wait::FOR_CHANGE)
        })
        .await
    }

    async fn after_each<T>(&self, wakeup: &Notify, mut attempt: impl FnMut(&mut State, Time) -> Result<T, Wait>) -> T {
        loop {
            let changed = pin!(wakeup.notified());
            let now = self.clock.now();
            let attempted = attempt(&mut self.state(), now);
            match attempted {
                Ok(value) => return value,
                Err(Wait(Some(time))) => drop(tokio::time::timeout(time.since(now), changed).await),
                Err(Wait(None)) => changed.await,
            }
        }
    }

    /// Waits until `holds` returns true.
    pub async fn when(&self, mut holds: impl FnMut(&mut State, Time) -> bool) {
        self.until(|state, now| if holds(state, now) { Ok(()) } else { Err(Wait::FOR_CHANGE) }).await;
    }

    /// Waits until the checkpoint holds the state as it is now.
    pub async fn saved(&self) {
        let drafted = self.health().drafted_saves;
        self.update(|state, _| state.tracker.unsaved.urge(Urgency::Now));
        self.when(|_, _| self.health().written_saves > drafted).await;
    }

    /// The routes that the state should hold, by what is known of their paths and namespaces now.
    pub fn to_hold(&self) -> BTreeSet<RouteId> {
        let problems = &self.health().problems;
        let senders = problems.wrong_paths.keys().chain(problems.awaited_namespaces.keys());
        senders.flat_map(|&route| [route, self.plan.watcher(route)]).collect()
    }

    /// A line for each route that can send nothing.
    pub fn holds(&self) -> Vec<String> {
        let problems = &self.health().problems;
        let routes = self.plan.senders();
        routes.filter_map(|(id, route)| Some(format!("route {} is held: {}", route.name, problems.hold(id)?))).collect()
    }

    /// Updates the problems. `note` returns whether it has changed the report, which is then saved.
    pub fn note_problem(&self, note: impl FnOnce(&mut Problems) -> bool) {
        let is_news = note(&mut self.health().problems);
        if is_news {
            self.update(|state, _| state.tracker.unsaved.urge(Urgency::Changes));
        }
    }

    /// What is wrong with the watches that `wanted` picks, each with its routes' names.
    pub fn watch_problems(&self, wanted: impl Fn(WatchId) -> bool) -> Vec<String> {
        let watch_healths = self.health().watches.clone().into_iter_enumerated().filter(|(watch, _)| wanted(*watch));
        watch_healths
            .filter_map(|(watch, watch_health)| {
                Some(format!("route {}: {}", self.plan.route_names(watch), watch_health.watch_error?))
            })
            .collect()
    }

    /// Prunes one object for one route, with its `at` by our clock.
    pub fn sight(&self, route: RouteId, json: &[u8]) -> serde_json::Result<Sighting> {
        let mut sighting = self.plan.sight(route, json)?;
        sighting.matches.set_clock(|| self.lag());
        Ok(sighting)
    }

    /// How many milliseconds our clock is behind the API server's.
    pub fn lag(&self) -> i64 {
        time::lag(&self.connection, self.clock.now().timestamp().unwrap_or_default())
    }

    pub fn is_leader(&self) -> bool {
        self.state().right_to_send.holds(self.clock.now())
    }
}
