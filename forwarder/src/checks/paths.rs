//! Compares the paths that a route names with its kind's schema.
//!
//! A path that no object can have selects nothing. In `when` that would report every object deleted, and in `fields`
//! it would blank every entry of the target. So such a route is held.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    io::BufReader,
    time::Duration,
};

use futures::TryStreamExt;
use tokio::time::timeout;
use watchpost_event::FieldPath;
use watchpost_expression::Condition;
use watchpost_kubernetes::{Connection, Error};

use super::schema::{Document, Schema};
use crate::{
    backoff::Backoff,
    checkpoint::store::Pieces,
    ids::RouteId,
    plan::{Plan, Route},
};

/// An aggregated API that is down never gives its schema, and must not keep the other routes waiting.
const TRIES: usize = 3;
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(30);

/// The paths in a route's `fields` and expressions.
#[derive(Clone, Default)]
pub(crate) struct Paths {
    all: BTreeSet<FieldPath>,
    /// Paths under `has`, `in` or `.?`, which may be meant for a newer cluster.
    guarded: BTreeSet<FieldPath>,
}

/// A path that a route's kind doesn't have.
#[derive(Debug)]
pub struct WrongPath {
    /// What is wrong.
    pub fault: String,
    /// What to write instead.
    pub fix: String,
}

impl fmt::Display for WrongPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.fault, self.fix)
    }
}

impl Paths {
    /// Collects a route's paths. Empty under `checkPaths: false`.
    pub fn of<'a>(route: &watchpost_config::Route, conditions: impl Iterator<Item = &'a Condition>) -> Self {
        let mut paths = Self::default();
        if !route.check_paths {
            return paths;
        }
        paths.all.extend(route.fields.iter().cloned());
        for (path, is_guarded) in conditions.flat_map(Condition::reads).chain(route.reads.iter().cloned()) {
            if is_guarded {
                paths.guarded.insert(path.clone());
            }
            paths.all.insert(path);
        }
        paths
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    fn wrong_in(&self, schema: Schema, api_version: &str, kind: &str) -> Vec<WrongPath> {
        let mut wrong = Vec::new();
        for path in &self.all {
            let steps = path.steps();
            let Some((position, _)) = schema.first_wrong_step(steps) else { continue };
            // `has(object.spec.new) && object.spec.new.size > 1` guards both of its paths.
            let is_guarded = self.guarded.iter().any(|guarded| guarded.steps().starts_with(&steps[..=position]));
            if is_guarded && schema.near_miss(steps).is_none() {
                continue;
            }
            let fix = match schema.suggest(steps) {
                Some(better) => format!("did you mean `{better}`?"),
                None => format!(
                    "`kubectl explain {kind} --api-version {api_version} --recursive` lists its fields, \
                     and `checkPaths: false` allows any other"
                ),
            };
            wrong.push(WrongPath { fault: format!("the kind {kind} has no `{path}`"), fix });
        }
        wrong
    }
}

/// The wrong paths of each given route. A route is left out if the server gives no schema for its kind.
pub(super) async fn check(
    connection: &Connection,
    plan: &Plan,
    routes: impl IntoIterator<Item = RouteId>,
) -> BTreeMap<RouteId, Vec<WrongPath>> {
    let mut by_version = BTreeMap::<&str, Vec<RouteId>>::new();
    for route in routes.into_iter().filter(|&route| !plan.routes[route].paths.is_empty()) {
        by_version.entry(&plan.routes[route].api_version).or_default().push(route);
    }
    let mut checked = BTreeMap::new();
    // One document at a time, and none is kept.
    for (api_version, routes) in by_version {
        let Some(document) = document(connection, api_version).await else { continue };
        for route in routes {
            let Route { kind, paths, .. } = &plan.routes[route];
            if let Some(schema) = document.schema_of(api_version, kind) {
                checked.insert(route, paths.wrong_in(schema, api_version, kind));
            }
        }
    }
    checked
}

/// Every path that would hold one of a plan's routes, with that route's name.
pub async fn wrong_paths(connection: &Connection, plan: &Plan) -> Vec<(String, WrongPath)> {
    let mut all = Vec::new();
    for (route, wrong) in check(connection, plan, plan.routes.keys()).await {
        all.extend(wrong.into_iter().map(|path| (plan.routes[route].name.clone(), path)));
    }
    all
}

async fn document(connection: &Connection, api_version: &str) -> Option<Document> {
    let mut backoff = Backoff::up_to(Duration::from_secs(1));
    for _ in 0..TRIES {
        match timeout(DOWNLOAD_TIMEOUT, download(connection, api_version)).await {
            Ok(Ok(json)) => return serde_json::from_reader(BufReader::new(json)).ok(),
            Ok(Err(error)) if error.is(403) => {
                tracing::warn!(
                    api_version,
                    "may not read the schema, so no path is checked; grant `get` on /openapi/v3/*"
                );
                return None;
            }
            Ok(Err(error)) if error.is(404) => return None,
            Ok(Err(error)) => backoff.wait(error.retry_after()).await,
            Err(_) => return None,
        }
    }
    None
}

async fn download(connection: &Connection, api_version: &str) -> Result<Pieces, Error> {
    let mut chunks = std::pin::pin!(connection.openapi(api_version).await?);
    let mut json = Pieces::default();
    while let Some(chunk) = chunks.try_next().await? {
        json.push(chunk.into());
    }
    Ok(json)
}
