//! Finds what a route needs and lacks: a path in its kind's schema, a secret, or a namespace.
//!
//! | It lacks | The route |
//! | --- | --- |
//! | A path | Is shown no object, and its saved state waits on the checkpoint's shelf |
//! | A secret | Goes on tracking, and its sends fail as in an outage |
//! | A namespace | Runs, since the namespace may come later. The log and `status` name it |
//! | A namespace that has replaced one with objects | Is held as for a path, since a typo would report them all deleted |
//!
//! Users see all but the third as *held*.

pub(crate) mod paths;
mod schema;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    mem,
};

use futures::{StreamExt, stream};
use tokio::time::sleep;
use tracing::{error, info, warn};
use typed_index_collections::TiSlice;
use watchpost_queue::Sink;

use crate::{
    ids::{RouteId, SinkId},
    shared::Shared,
};

type Sinks = TiSlice<SinkId, Box<dyn Sink>>;

/// A schema is large and rarely changes, so it is read again on only one round in so many.
const ROUNDS_BETWEEN_SCHEMAS: usize = 10;
const NAMESPACES_AT_ONCE: usize = 8;

/// Fails if no route at all can run.
pub(crate) async fn before_start(shared: &Shared, sinks: &Sinks) -> anyhow::Result<()> {
    check_secrets(shared, sinks);
    check_paths(shared, shared.plan.routes.keys()).await;
    let holds = shared.holds();
    anyhow::ensure!(holds.len() < shared.plan.senders().count(), "no route can run\n{}", holds.join("\n"));
    Ok(())
}

/// Looks again for whatever is lacking, since a CRD, a secret's file or a namespace may come at any time.
pub(crate) async fn repeat(shared: &Shared, sinks: &Sinks) -> Infallible {
    find_missing_namespaces(shared).await;
    loop {
        for _ in 0..ROUNDS_BETWEEN_SCHEMAS {
            sleep(*shared.tuning.max_backoff).await;
            check_secrets(shared, sinks);
            let missing = shared.health().problems.missing_namespaces.clone();
            check_namespaces(shared, missing).await;
        }
        check_paths(shared, shared.plan.routes.keys()).await;
    }
}

/// Checks the paths of the given routes, skipping routes that have passed already.
pub(crate) async fn check_paths(shared: &Shared, routes: impl IntoIterator<Item = RouteId>) {
    let unchecked: Vec<_> =
        routes.into_iter().filter(|route| !shared.health().with_right_paths.contains(route)).collect();
    for (id, wrong) in paths::check(&shared.connection, &shared.plan, unchecked).await {
        let route = &shared.plan.routes[id].name;
        let mut health = shared.health();
        if wrong.is_empty() {
            health.with_right_paths.insert(id);
            if health.problems.wrong_paths.remove(&id).is_some() {
                info!(route, "its kind has every path that it names now, so the route runs");
            }
            continue;
        }
        let reason = wrong.iter().map(ToString::to_string).collect::<Vec<_>>().join(" Also, ");
        if health.problems.wrong_paths.insert(id, reason.clone()).is_none() {
            error!(route, reason, "the route is held: it sends nothing, and keeps its state");
        }
    }
    shared.wake();
}

fn check_secrets(shared: &Shared, sinks: &Sinks) {
    let routes = shared.plan.senders();
    let missing: BTreeMap<_, _> =
        routes.filter_map(|(id, route)| Some((id, sinks[route.sink].missing_secret()?))).collect();
    shared.note_problem(|problems| {
        for (&id, reason) in missing.iter().filter(|(id, _)| !problems.missing_secrets.contains_key(id)) {
            error!(route = shared.plan.routes[id].name, reason, "the route lacks a secret, so its events wait");
        }
        mem::replace(&mut problems.missing_secrets, missing.clone()) != missing
    });
}

/// Warns of watched namespaces that don't exist, since a watch on one succeeds and stays empty.
pub(crate) async fn find_missing_namespaces(shared: &Shared) {
    let named = shared.plan.watches.iter().filter_map(|watch| watch.selection.namespace.clone());
    // An object in a namespace shows that it exists.
    let has_object = |namespace: &String| {
        shared.state().tracker.routes.iter().any(|route| route.table.entries().within(Some(namespace)).next().is_some())
    };
    let empty = named.filter(|namespace| !has_object(namespace)).collect();
    check_namespaces(shared, empty).await;
}

/// Holds each of these routes that names a namespace which doesn't exist. True if there is one.
pub(crate) async fn hold_misspelled_namespaces(shared: &Shared, routes: BTreeSet<RouteId>) -> bool {
    let mut holds_any = false;
    for route in routes {
        let named: BTreeSet<_> = shared.plan.namespaces_of(route).flatten().map(String::from).collect();
        check_namespaces(shared, named.clone()).await;
        let problems = &mut shared.health().problems;
        if let Some(missing) = named.intersection(&problems.missing_namespaces).next().cloned() {
            problems.awaited_namespaces.insert(route, missing);
            let reason = problems.hold(route);
            error!(
                route = shared.plan.routes[route].name,
                reason, "the route is held: it sends nothing, and keeps its state"
            );
            holds_any = true;
        }
    }
    if holds_any {
        let held = shared.to_hold();
        shared.state().held = held;
    }
    holds_any
}

async fn check_namespaces(shared: &Shared, names: BTreeSet<String>) {
    let check = async |namespace: String| {
        // Most roles can't read namespaces. But a Role is in its namespace, so if that is missing the watch gets a 403
        // and reports it.
        let Ok(found) = shared.connection.api("v1", "namespaces").metadata(&namespace).await else { return };
        shared.note_problem(|problems| {
            if found.is_some() {
                problems.awaited_namespaces.retain(|_, awaited| *awaited != namespace);
                return problems.missing_namespaces.remove(&namespace);
            }
            let is_news = problems.missing_namespaces.insert(namespace.clone());
            if is_news {
                warn!(namespace, "there is no such namespace, so nothing is watched there; check `namespaces`");
            }
            is_news
        });
    };
    stream::iter(names).for_each_concurrent(NAMESPACES_AT_ONCE, check).await;
}
