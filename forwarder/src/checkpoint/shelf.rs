//! Matches a checkpoint's routes with the configuration's, and keeps those that are left over.
//!
//! A route may be missing only for now: it is commented out, or can't run until a mistake is corrected, or belongs to
//! another configuration that shares the checkpoint. If its state were dropped, the objects deleted meanwhile would stay
//! in its target for good. So the state goes on a *shelf*, compressed, and comes back with the route.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use super::{Commit, Encoder, Origin, Record, RouteRecord, Saved, SavedRoute, decode};
use crate::{
    ids::RouteId,
    plan::{Plan, Route},
    time::Time,
};

const KEPT_FOR: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Shelf(Vec<Shelved>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Shelved {
    route: RouteRecord,
    /// When the configuration last had it.
    since: Time,
    /// How many objects have an event that is due.
    #[serde(default)]
    backlog: usize,
    /// A checkpoint of this route alone.
    checkpoint: ByteString,
}

/// What became of a saved route that did not simply go on under the same name.
#[derive(Debug, PartialEq)]
pub(crate) enum Move {
    Renamed { from: String, to: String },
    Shelved(String),
    Unshelved(String),
}

type RouteMatcher = fn(&RouteRecord, &Route) -> bool;

/// The ways to recognise a route, best first. A route that was only renamed has the same definition.
const ROUTE_MATCHERS: [RouteMatcher; 2] =
    [RouteRecord::is_of, |saved, ours| ours.has_definition(&saved.definition) && saved.members == ours.has_members()];

impl RouteRecord {
    pub(super) fn is_of(&self, route: &Route) -> bool {
        self.name == route.name && self.kind == route.group_kind() && self.members == route.has_members()
    }
}

impl Saved {
    /// Leaves only routes that will run, under their present names. The rest go on the shelf.
    pub fn match_routes(&mut self, plan: &Plan, held: &BTreeSet<RouteId>, now: Time) -> Vec<Move> {
        let mut unclaimed: Vec<_> = mem::take(&mut self.routes).into_values().collect();
        let mut moves = Vec::new();
        for is_like in ROUTE_MATCHERS {
            for (id, ours) in plan.routes.iter_enumerated() {
                if held.contains(&id) || self.routes.contains_key(&id.into()) {
                    continue;
                }
                let is_its_own = |saved: &RouteRecord| is_like(saved, ours) && !is_for_held(saved, plan, held);
                let mut its_moves = Vec::new();
                let mut found = unclaimed.extract_if(.., |saved| is_its_own(&saved.record)).next();
                if found.is_none() {
                    found = self.shelf.take(is_its_own);
                    its_moves.extend(found.is_some().then(|| Move::Unshelved(ours.name.clone())));
                }
                let Some(mut route) = found else { continue };
                let from = mem::replace(&mut route.record.name, ours.name.clone());
                if from != ours.name {
                    its_moves.push(Move::Renamed { from, to: ours.name.clone() });
                }
                moves.extend(its_moves.into_iter().filter(|_| !ours.has_members()));
                self.routes.insert(id.into(), route);
            }
        }
        for route in unclaimed {
            moves.extend((!route.record.members).then(|| Move::Shelved(route.record.name.clone())));
            let has_crashed = self.has_crashed();
            self.shelf.put(route, has_crashed, now);
        }
        moves
    }

    /// Whether the checkpoint has any of the plan's routes, and so probably belongs to this configuration.
    pub fn has_a_route_of(&self, plan: &Plan) -> bool {
        let is_ours = |saved: &RouteRecord| {
            plan.routes.iter().any(|ours| ROUTE_MATCHERS.iter().any(|is_like| is_like(saved, ours)))
        };
        self.routes.values().any(|route| is_ours(&route.record))
    }

    /// Whether the checkpoint has one of the plan's routes unedited, and so almost surely belongs to this
    /// configuration.
    pub fn has_an_unedited_route_of(&self, plan: &Plan) -> bool {
        self.routes.values().any(|saved| plan.routes.iter().any(|ours| ours.has_definition(&saved.record.definition)))
    }

    /// After [`Saved::match_routes`]: the routes that have objects in a namespace which they no longer watch.
    pub fn routes_that_drop_objects(&self, plan: &Plan) -> BTreeSet<RouteId> {
        let drops_objects = |&(&route, saved): &(&usize, &SavedRoute)| {
            let watched: Vec<_> = plan.namespaces_of(route.into()).collect();
            !watched.contains(&None)
                && saved.entries.within(None).any(|(object, _)| !watched.contains(&object.namespace()))
        };
        self.routes.iter().filter(drops_objects).map(|(&route, _)| plan.sender(route.into())).collect()
    }
}

fn is_for_held(saved: &RouteRecord, plan: &Plan, held: &BTreeSet<RouteId>) -> bool {
    held.iter().any(|&route| plan.routes[route].name == saved.name)
}

impl Shelf {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The backlog of each route that has one, and that the configuration lacks.
    pub fn backlogs(&self, plan: &Plan) -> BTreeMap<String, usize> {
        let removed = self.0.iter().filter(|shelved| plan.route_named(&shelved.route.name).is_none());
        let owing = removed.filter(|shelved| shelved.backlog > 0);
        owing.map(|shelved| (shelved.route.name.clone(), shelved.backlog)).collect()
    }

    /// Drops what has been here too long, and gives those routes' names. A held route is kept while it is held.
    pub fn expire(&mut self, plan: &Plan, held: &BTreeSet<RouteId>, now: Time) -> Vec<String> {
        for shelved in self.0.iter_mut().filter(|shelved| is_for_held(&shelved.route, plan, held)) {
            shelved.since = now;
        }
        let expired = self.0.extract_if(.., |shelved| now.since(shelved.since) > KEPT_FOR);
        expired.filter(|shelved| !shelved.route.members).map(|shelved| shelved.route.name).collect()
    }

    fn put(&mut self, mut route: SavedRoute, has_crashed: bool, now: Time) {
        // `told` is what the target was last sent. An earlier release kept a Secret's annotations there, and those can
        // hold its values.
        if route.record.kind == "Secret" {
            route.entries.update_unsettled(|entry| entry.told = None);
        }
        // The watches' positions will be too old to resume from, so the route must list when it returns.
        for watch in route.watches.values_mut() {
            watch.position = None;
            watch.catching_up |= has_crashed;
        }
        let mut encoder = Encoder::snapshot(Some(&Origin::default()));
        for record in route.records().chain([Record::Commit(Commit::default())]) {
            encoder.write(&[record]);
        }
        let backlog = route.entries.backlog().count();
        self.0.push(Shelved { route: route.record, since: now, backlog, checkpoint: ByteString(encoder.finish()) });
    }

    fn take(&mut self, is_wanted: impl Fn(&RouteRecord) -> bool) -> Option<SavedRoute> {
        let shelved = self.0.extract_if(.., |shelved| is_wanted(&shelved.route)).next()?;
        decode(&shelved.checkpoint.0[..]).ok()?.routes.into_values().next()
    }
}
