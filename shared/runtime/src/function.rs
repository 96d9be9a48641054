use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use futures::future::join_all;
use tokio::time::Instant;
use watchpost_checkup::Checkup;
use watchpost_cloud::Fleet;
use watchpost_event::Event;
use watchpost_kubernetes::{Connection, kube};

use crate::{Failure, Outcome};

tokio::task_local! {
    /// The deadline of the events being handled. One [`Context`] serves many batches at once, so it can't hold this.
    pub(crate) static DEADLINE: Instant;
}

/// Brings a target in line with the cluster. An event may come twice, so a repeat must be harmless.
#[async_trait]
pub trait Function: Send + Sync {
    /// Handles one event.
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure>;

    /// How many events [`Function::handle_batch`] would like at once.
    fn batch_size(&self) -> usize {
        1
    }

    /// How many events the function can work on at once, if it has a limit. The forwarder then sends it no more.
    fn concurrency(&self) -> Option<usize> {
        None
    }

    /// Handles events of different groups, to share API calls. Gives an outcome for each, in order.
    async fn handle_batch(&self, events: &[&Event], context: &Context) -> Vec<Outcome> {
        let results = join_all(events.iter().map(|event| self.handle(event, context))).await;
        results.into_iter().map(|result| result.unwrap_or_else(Outcome::from)).collect()
    }

    /// Merges an earlier event about the same object into `later`. Return false to have the two handled separately.
    #[doc(hidden)]
    fn merge(&self, earlier: &Event, later: &mut Event) -> bool {
        later.absorb(earlier);
        true
    }

    /// The function's part of a self-check: tests its login and permissions at one cluster's target, and changes
    /// nothing.
    async fn examine(&self, _cluster: &str, _context: &Context, _checkup: &mut Checkup) {}

    /// Whether a dry run contacts the target. If it doesn't, `watchpost doctor` also calls [`Function::examine`].
    fn dry_run_reaches_target(&self) -> bool {
        true
    }

    /// Whether a rejection, or a repeated failure, is recorded as a Warning Event on the object, where there is a
    /// connection.
    fn records_rejections(&self) -> bool {
        true
    }

    /// An event for each object that the function once wrote to and no longer looks after. `watchpost doctor` lists
    /// these, and `watchpost cleanup` passes them to [`Function::clean_up`].
    #[doc(hidden)]
    async fn leftovers(&self, _cluster: &str, _context: &Context) -> Result<Vec<Event>, Failure> {
        Ok(Vec::new())
    }

    /// For `watchpost cleanup`: stops managing the event's object, and with `purge`, removes what was written for it.
    async fn clean_up(&self, _event: &Event, _context: &Context, _purge: bool) -> Result<Outcome, Failure> {
        Ok(Outcome::done(Vec::new()))
    }
}

/// What a host gives a function besides the event.
#[derive(Default)]
#[non_exhaustive]
pub struct Context {
    /// Connections and cloud identities, by cluster.
    pub fleet: Fleet,
    /// Plan, report, and write nothing.
    pub dry_run: bool,
    /// Set by a host whose deadline also covers an event's wait for its turn.
    pub(crate) time_for_one_event: Option<Duration>,
    /// Set by `watchpost test`, in place of the wall clock.
    clock: Option<Arc<dyn Fn() -> SystemTime + Send + Sync>>,
}

impl Context {
    /// Creates a context. The host calls this, not the function.
    pub fn new(fleet: Fleet, dry_run: bool) -> Self {
        Self { fleet, dry_run, time_for_one_event: None, clock: None }
    }

    /// Makes [`Context::now`] read a made-up clock.
    #[doc(hidden)]
    #[must_use]
    pub fn with_clock(self, clock: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    /// The time by the wall clock, which unlike a monotonic one runs on while Lambda is frozen.
    #[doc(hidden)]
    pub fn now(&self) -> SystemTime {
        self.clock.as_ref().map_or_else(SystemTime::now, |clock| clock())
    }

    /// The time left for the current events, which a function may use to wait out throttling. Outside a host, there is
    /// no limit.
    pub fn time_left(&self) -> Duration {
        DEADLINE.try_with(|deadline| deadline.saturating_duration_since(Instant::now())).unwrap_or(Duration::MAX)
    }

    /// For a function with a [`Function::concurrency`]: how long one event may take, once its turn has come.
    #[doc(hidden)]
    pub fn time_for_one_event(&self) -> Duration {
        self.time_for_one_event.unwrap_or(Duration::MAX)
    }

    /// The connection to an event's cluster, for a function that can't work without one.
    pub async fn connection(&self, event: &Event) -> Result<Connection, Failure> {
        let cluster = &event.cluster;
        let missing = || {
            let fix = format!("set clusters.{cluster}.api, or for the file's own cluster give --context");
            Failure::retry(format!("there is no connection to cluster {cluster}; {fix}"))
        };
        self.fleet.connection(cluster).await?.ok_or_else(missing)
    }

    /// The connection to an event's cluster, as a client for [`kube::Api`]. The client ignores [`Context::dry_run`], so
    /// check that yourself before you write.
    pub async fn client(&self, event: &Event) -> Result<kube::Client, Failure> {
        Ok(self.connection(event).await?.client())
    }
}
