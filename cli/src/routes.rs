//! Gathers a configuration's routes, both the functions' and the user's, and works out which sink each one sends to.

use watchpost_config::{Diagnostic, LOCAL_SINK, Name, Route, Sink, did_you_mean};
use watchpost_forwarder::Plan;
use watchpost_runtime::Catalog;

use crate::setup::Setup;

pub const NOTHING_TO_WATCH: &str = "there is nothing to watch; add a function or a route";

/// Where functions run.
#[derive(Clone, Copy)]
pub enum Placement {
    AsConfigured,
    Local,
}

/// The functions' routes, and then the user's.
pub fn all(setup: &Setup) -> Vec<Route> {
    with_functions(setup).into_iter().map(|(route, _)| route).collect()
}

/// Fails if the configuration has no routes. Commands call this where an empty result would look like a valid one.
pub fn require_some(setup: &Setup) -> anyhow::Result<()> {
    if all(setup).is_empty() {
        return Err(setup.source.error(Diagnostic::new(NOTHING_TO_WATCH)).into());
    }
    Ok(())
}

/// Like [`all`], with the function that each belongs to.
pub fn with_functions(Setup { config, .. }: &Setup) -> Vec<(Route, Option<&str>)> {
    let mut routes = Vec::new();
    for (function, settings) in config.functions.iter() {
        routes.extend(settings.routes().into_iter().map(|route| (route, Some(function.as_str()))));
    }
    routes.extend(config.routes.iter().map(|route| (route.clone(), None)));
    routes
}

/// All of a function's routes, or else the one route with this name. The function's prefix may be left out, so `teams`
/// finds `webhook.teams`.
pub fn named(setup: &Setup, name: &str) -> anyhow::Result<Vec<Route>> {
    if let Some(settings) = setup.config.functions.get(name) {
        return Ok(settings.routes());
    }
    let routes = with_functions(setup);
    let has_full_name = routes.iter().any(|(route, _)| **route.name == *name);
    let is_named = |(route, function): &&(Route, Option<&str>)| match function {
        Some(function) if !has_full_name => **route.name == format!("{function}.{name}"),
        _ => **route.name == *name,
    };
    match routes.iter().filter(is_named).collect::<Vec<_>>()[..] {
        [(route, _)] => Ok(vec![route.clone()]),
        [(first, _), (second, _), ..] => anyhow::bail!("`{name}` may mean `{}` or `{}`", *first.name, *second.name),
        [] => {
            let names: Vec<&str> = routes.iter().map(|(route, _)| &**route.name).collect();
            let known = names.iter().copied().chain(routes.iter().filter_map(|(_, function)| *function));
            let fix = did_you_mean(name, known).unwrap_or_else(|| format!("its routes are: {}", names.join(", ")));
            anyhow::bail!("the configuration has no route or function `{name}`; {fix}")
        }
    }
}

/// The routes of the function, route or sink called `name`. `None` if there are none, or if any sends to a queue.
pub fn without_a_queue(setup: &Setup, name: &str) -> Option<Vec<Route>> {
    let config = &setup.config;
    let has_queue = |sink: &str| matches!(config.sinks.get(sink), Some(Sink::Sqs(_) | Sink::PubSub(_)));
    let sink_of = |route: &Route, function: Option<&str>| match function {
        Some(function) => {
            config.functions.get(function).and_then(|settings| settings.sink()).map(|sink| sink.to_string())
        }
        None => Some(route.sink.to_string()),
    };
    let named = named(setup, name).unwrap_or_default();
    let mut chosen = Vec::new();
    for (route, function) in with_functions(setup) {
        let sink = sink_of(&route, function).unwrap_or_else(|| LOCAL_SINK.into());
        if sink == name || named.iter().any(|other| *other.name == *route.name) {
            if has_queue(&sink) {
                return None;
            }
            chosen.push(route);
        }
    }
    (!chosen.is_empty()).then_some(chosen)
}

/// The plans that `run` and, if it can, `forward` would build from the configuration. Either command may have written
/// the checkpoint.
pub fn plans(setup: &Setup) -> anyhow::Result<Vec<Plan>> {
    let cluster = setup.cluster()?;
    let mut plans = vec![plan(setup, cluster, Placement::Local)?];
    plans.extend(plan(setup, cluster, Placement::AsConfigured).ok());
    Ok(plans)
}

pub fn plan<C: Catalog>(setup: &Setup<C>, cluster: &Name, placement: Placement) -> anyhow::Result<Plan> {
    plan_of_some(setup, cluster, placement, &|_| true)
}

/// Like [`plan`], with only the wanted routes.
pub fn plan_of_some<C: Catalog>(
    setup: &Setup<C>,
    cluster: &Name,
    placement: Placement,
    is_wanted: &dyn Fn(&Route) -> bool,
) -> anyhow::Result<Plan> {
    let located = |diagnostic| setup.source.error(diagnostic);
    if matches!(placement, Placement::AsConfigured) {
        check_cooldowns(setup)?;
    }
    let mut plan = Plan::new(cluster);
    for (name, settings) in setup.config.functions.iter() {
        let queue = match placement {
            Placement::AsConfigured => setup.sink_of(name, &**settings)?,
            Placement::Local => None,
        };
        for route in settings.routes().into_iter().filter(is_wanted) {
            let (sink_name, address) = match queue {
                Some((sink_name, sink)) => (sink_name.to_string(), sink.address()),
                None => (local_sink(name, &route), LOCAL_SINK.into()),
            };
            plan.add(&route, &sink_name, &address).map_err(located)?;
        }
    }
    for route in setup.config.routes.iter().filter(|route| is_wanted(route)) {
        let sink = setup.config.sink(&route.sink).map_err(located)?;
        plan.add(route, &route.sink, &sink.address()).map_err(located)?;
    }
    if plan.sinks().is_empty() {
        return Err(located(Diagnostic::new(NOTHING_TO_WATCH)).into());
    }
    Ok(plan)
}

/// Refuses a route that has both `if` and `cooldown` behind a queue. The forwarder can't know that the function skipped
/// an event there, so a skipped event would start the cooldown and delay a real one.
pub fn check_cooldowns<C: Catalog>(setup: &Setup<C>) -> anyhow::Result<()> {
    for (_, settings) in setup.config.functions.iter() {
        let Some(queue) = settings.sink().filter(|sink| ***sink != LOCAL_SINK) else { continue };
        let routes = settings.routes();
        if let Some(route) = routes.iter().find(|route| route.target.has_own_condition && route.cooldown.is_some()) {
            let problem = format!(
                "{} has `if` and `cooldown`. Behind a queue, an event that `if` skips would start the cooldown, \
                 and hold back a real one; move the condition to `when`, or use the sink `{LOCAL_SINK}`",
                *route.name
            );
            return Err(setup.source.error(queue.diagnostic(problem)).into());
        }
    }
    Ok(())
}

/// Names the sink for a local function's route. Each function gets its own sink, so that none waits for another. So
/// does each independent route, such as a hook or a script.
fn local_sink(function: &str, route: &Route) -> String {
    if route.origin.is_independent() {
        format!("{LOCAL_SINK}/{function}/{}", *route.name)
    } else {
        format!("{LOCAL_SINK}/{function}")
    }
}

/// The function, and perhaps the route, that a local sink delivers to.
#[derive(Clone, Copy)]
pub struct LocalSink<'a> {
    pub function: &'a str,
    /// Set where the sink serves one hook or script.
    pub route: Option<&'a str>,
}

impl<'a> LocalSink<'a> {
    /// Parses a sink name that [`plan`] made. `None` if the sink is not local.
    pub fn named(sink: &'a str) -> Option<Self> {
        let mut parts = sink.strip_prefix(LOCAL_SINK)?.strip_prefix('/')?.split('/');
        Some(Self { function: parts.next()?, route: parts.next() })
    }
}
