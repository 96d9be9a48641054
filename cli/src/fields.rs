//! Collects the field paths that routes use, and checks them against the cluster's schemas.

use std::collections::BTreeSet;

use watchpost_config::Route;
use watchpost_event::FieldPath;
use watchpost_expression::{Condition, RouteKey};
use watchpost_forwarder::{
    Plan,
    inspect::{self, WrongPath},
};
use watchpost_kubernetes::Connection;

use crate::lint;

/// A route's `when`, `until`, `at` and `groupBy`, where they are given and compile.
pub fn conditions(route: &Route) -> impl Iterator<Item = Condition> {
    RouteKey::ALL.into_iter().filter_map(|key| Condition::compile(key, key.of(route)?).ok())
}

/// The paths in a route's `fields`, its conditions and its templates.
pub fn of(route: &Route) -> BTreeSet<FieldPath> {
    let in_when = conditions(route).flat_map(|condition| condition.fields());
    let in_templates = route.reads.iter().map(|(path, _)| path.clone());
    route.fields.iter().cloned().chain(in_when).chain(in_templates).collect()
}

/// The wrong paths that would make a forwarder hold (not run) one of these routes, each with the route's name.
pub async fn wrong(connection: &Connection, routes: &[Route]) -> anyhow::Result<Vec<(String, WrongPath)>> {
    let mut plan = Plan::new(&lint::any_cluster());
    for route in routes {
        plan.add(route, "", "")?;
    }
    Ok(inspect::wrong_paths(connection, &plan).await)
}
