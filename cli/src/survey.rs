//! Runs a temporary forwarder to get events for the cluster's current objects, and runs functions on those events.

use std::{cell::RefCell, collections::BTreeMap, sync::mpsc};

use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use watchpost_cloud::Fleet;
use watchpost_config::{Name, Route, Tuning};
use watchpost_event::{Change, Event};
use watchpost_forwarder::{Forwarder, Options, Plan, inspect::Progress};
use watchpost_kubernetes::Connection;
use watchpost_queue::{Delivery, Limits, Message, Sink, Verdict};
use watchpost_runtime::{Context, Function, Outcome, Runner, async_trait};

use crate::{diff::Diff, object::Object, output::age, setup::Setup};

/// How many batches of ten events a function is given at once. The timeout is multiplied by the same number.
const BATCHES: u32 = 4;

/// A sink that passes each event to a closure.
pub struct Tap<F>(pub F);

#[async_trait]
impl<F: Fn(&Event) + Send + Sync> Sink for Tap<F> {
    fn limits(&self) -> Limits {
        Limits { batch: 100, calls: 1, message_bytes: usize::MAX }
    }

    async fn send(&self, batch: &[Message]) -> Vec<Verdict> {
        batch.iter().filter_map(Message::event).for_each(&self.0);
        vec![Verdict::Delivered; batch.len()]
    }
}

/// One cluster, to be read with no checkpoint and no Lease.
pub struct Survey<'a> {
    pub cluster: &'a Name,
    pub connection: Connection,
    pub tuning: Tuning,
    /// A line for each route whose `when` has failed on an object so far.
    pub when_failures: RefCell<Vec<String>>,
}

impl<'a> Survey<'a> {
    pub fn new(cluster: &'a Name, connection: Connection, tuning: Tuning) -> Self {
        Self { cluster, connection, tuning, when_failures: RefCell::default() }
    }

    pub async fn of(setup: &'a Setup) -> anyhow::Result<Self> {
        Ok(Self::new(setup.cluster()?, setup.connection().await?, setup.config.tuning.clone()))
    }

    pub fn forwarder(&self, routes: &[Route], sink: Box<dyn Sink>, once: bool) -> anyhow::Result<Forwarder> {
        let mut plan = Plan::new(self.cluster);
        let mut options = Options::default();
        for route in routes {
            plan.add(route, "survey", "survey")?;
        }
        options.once = once;
        Ok(Forwarder::new(plan, vec![sink], self.connection.clone(), self.tuning.clone(), options))
    }

    /// An `added` event for each object or group that the routes select, sorted by object. A route's `for` is ignored.
    pub async fn events(&self, routes: &[Route]) -> anyhow::Result<Vec<Event>> {
        let mut routes = routes.to_vec();
        for route in &mut routes {
            route.selected_for = None;
            // A group grows as the list goes on.
            if route.group_by.is_some() && !is_silent_at_first(route) {
                route.events = [Change::Added, Change::Changed].into_iter().collect();
            }
        }
        let (sender, seen) = mpsc::channel();
        let tap = Tap(move |event: &Event| drop(sender.send(event.clone())));
        let forwarder = self.forwarder(&routes, Box::new(tap), true)?;
        forwarder.run(&CancellationToken::new()).await?;
        self.when_failures.borrow_mut().extend(forwarder.when_failures());
        let mut events = Vec::new();
        let mut latest_of_groups = BTreeMap::new();
        for mut event in seen.try_iter() {
            let is_grouped = routes.iter().any(|route| route.group_by.is_some() && **route.name == event.route);
            if let Some(group) = is_grouped.then(|| event.group()).flatten() {
                event.change = Change::Added;
                latest_of_groups.insert((event.route.clone(), event.object.namespace.clone(), group.key), event);
            } else {
                events.push(event);
            }
        }
        events.extend(latest_of_groups.into_values());
        events.sort_by_cached_key(|event| event.object.to_string());
        Ok(events)
    }

    /// Builds a runner for a function in this process, as the sink `local` would.
    pub fn runner(&self, setup: &Setup, name: &str, function: Box<dyn Function>, dry_run: bool) -> Runner {
        Runner::new(name, function, self.context(setup, dry_run))
    }

    pub fn context(&self, setup: &Setup, dry_run: bool) -> Context {
        Context::new(Fleet::new(&setup.config.clusters).with_own(self.cluster, self.connection.clone()), dry_run)
    }

    /// An outcome for each event. A terminal shows a progress bar called `label` meanwhile.
    pub async fn outcomes(&self, label: &str, runner: &Runner, events: &[Event]) -> Vec<Outcome> {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len}").expect("a valid template");
        let progress = ProgressBar::new(events.len() as u64).with_style(style).with_message(label.to_owned());
        let mut outcomes = Vec::new();
        for some in events.chunks(10 * BATCHES as usize) {
            progress.set_position(outcomes.len() as u64);
            let deliveries: Vec<_> = some.iter().map(|event| Delivery::new(&event.id, event.to_json())).collect();
            outcomes.extend(runner.run(&deliveries, Instant::now() + *self.tuning.function_timeout * BATCHES).await);
        }
        progress.finish_and_clear();
        outcomes
    }
}

/// Whether a route sends nothing for the objects that exist when it first starts.
pub fn is_silent_at_first(route: &Route) -> bool {
    route.changes_only || !route.events.contains(&Change::Added)
}

/// Which of a function's objects to look at.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// The objects in one namespace, and the Namespace object itself. `None` means the whole cluster.
    Within(Option<&'a str>),
    Only(&'a Object),
}

/// Runs the objects that a function watches through `runner`, adds the outcomes to `diff`, and returns their number.
///
/// An object counts as waiting if the forwarder's checkpoint, `progress`, shows that its `for` is still running.
pub async fn examine(
    setup: &Setup,
    survey: &Survey<'_>,
    function: &str,
    runner: &Runner,
    scope: Scope<'_>,
    progress: Option<&Progress>,
    diff: &mut Diff,
) -> anyhow::Result<usize> {
    let routes = routes_in(scope, setup, survey, function).await?;
    let events = if routes.is_empty() { Vec::new() } else { survey.events(&routes).await? };
    for (event, outcome) in events.iter().zip(survey.outcomes(function, runner, &events).await) {
        let waiting = progress.and_then(|progress| pending_outcome(progress, &routes, event));
        diff.add(function, event.object.to_string(), waiting.unwrap_or(outcome));
    }
    Ok(events.len())
}

/// A function's routes, narrowed to a scope.
pub async fn routes_in(
    scope: Scope<'_>,
    setup: &Setup,
    survey: &Survey<'_>,
    function: &str,
) -> anyhow::Result<Vec<Route>> {
    let mut routes = Vec::new();
    for route in setup.function(function)?.routes() {
        routes.extend(match scope {
            Scope::Within(None) => Some(route),
            Scope::Within(Some(namespace)) => within(&survey.connection, route, namespace).await?,
            Scope::Only(object) => object.narrow(&route),
        });
    }
    Ok(routes)
}

/// `None` once the `for` has run out, as it may have while the forwarder was down.
fn pending_outcome(progress: &Progress, routes: &[Route], Event { route, object, .. }: &Event) -> Option<Outcome> {
    let since = progress.object(route, object.namespace.as_deref(), &object.name).pending_since?;
    let length = routes.iter().find(|known| **known.name == **route)?.selected_for?;
    let is_running = since.checked_add(*length).is_ok_and(|end| end > jiff::Timestamp::now());
    is_running
        .then(|| Outcome::waiting(format_args!("the `for` of {route} began {} ago, and is still running", age(since))))
}

/// Restricts a route to one namespace, so that listing it needs no permission outside that namespace. `None` if the
/// route watches nothing there.
async fn within(connection: &Connection, mut route: Route, namespace: &str) -> anyhow::Result<Option<Route>> {
    let watch = &mut route.watch;
    if (watch.api_version.as_str(), watch.kind.as_str()) == ("v1", "Namespace") {
        watch.field_selector = watch.field_selector.and_named(namespace);
        return Ok(Some(route));
    }
    let name: Name = namespace.parse().map_err(anyhow::Error::msg)?;
    let is_named = watch.namespaces.is_empty() || watch.namespaces.contains(&name);
    // If discovery fails, the list will fail too and say why, unless the kind is optional.
    let is_namespaced = connection.discover(&watch.api_version, &watch.kind).await.map_or(true, |kind| kind.namespaced);
    let is_watched = is_namespaced && is_named && !watch.exclude_namespaces.contains(&name);
    watch.namespaces = [name].into_iter().collect();
    Ok(is_watched.then_some(route))
}
