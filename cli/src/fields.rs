//! Collects the field paths that routes use, and checks them against the cluster's schemas.

use std::collections::BTreeSet;

use watchpost_config::Route;
use watchpost_event::FieldPath;
use watchpost_expression::Condition;
use watchpost_forwarder::{
    Plan,
    inspect::{self, WrongPath},
};
use watchpost_kubernetes::Connection;

use crate::lint;

/// The paths in a route's `fields`, its `when` and its templates.
pub fn of(route: &Route) -> BTreeSet<FieldPath> {
    let when = route.when.as_ref().and_then(|when| Condition::compile(when).ok());
    let in_when = when.iter().flat_map(Condition::fields);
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
