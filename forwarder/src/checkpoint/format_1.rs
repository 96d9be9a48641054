//! Reads format 1, which has no journal: each route is followed by its objects, owed events and follow-ups.

use std::{collections::BTreeMap, io, num::NonZeroU64};

use anyhow::bail;
use serde::Deserialize;
use watchpost_event::Change;

use super::{Commit, ObjectRecord, RouteRecord, Saved, SavedRoute, WatchRecord, record::MessageRecord};
use crate::{
    object::{ObjectId, Version},
    time::Time,
    tracker::FollowUp,
};

#[derive(Deserialize)]
struct Header {
    clean: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Record {
    Route(Route),
    Object(ObjectId, Version, Option<NonZeroU64>),
    /// With the times of the oldest and the latest change.
    Owed(ObjectId, Version, Change, Time, Time),
    /// With the times of the change and of the next sending.
    FollowUp(ObjectId, Time, Time),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Route {
    name: String,
    kind: String,
    plural: String,
    definition: String,
    last_resync: Time,
    /// By namespace; `""` is the watch on all.
    positions: BTreeMap<String, Version>,
}

pub(super) fn read(header: &str, lines: impl Iterator<Item = io::Result<String>>) -> anyhow::Result<Saved> {
    let Header { clean } = serde_json::from_str(header)?;
    let mut routes: Vec<SavedRoute> = Vec::new();
    for (order, line) in (0..).zip(lines) {
        match (serde_json::from_str(&line?)?, routes.last_mut()) {
            (Record::Route(route), _) => routes.push(saved_route(routes.len(), route)),
            (_, None) => bail!("a record comes before its route"),
            (Record::Object(id, version, fingerprint), Some(route)) => {
                amend(route, &id, |record| record.seen = Some((version, fingerprint)));
            }
            (Record::Owed(id, version, change, since, time), Some(route)) => {
                amend(route, &id, |record| {
                    record.owed = Some(MessageRecord::plain(change, version, since, time, order));
                });
            }
            (Record::FollowUp(id, changed, due), Some(route)) => {
                amend(route, &id, |record| record.follow_up = Some(FollowUp { changed, due }));
            }
        }
    }
    let routes = routes.into_iter().enumerate().collect();
    Ok(Saved { routes, commit: Some(Commit { clean, ..Commit::default() }), ..Saved::default() })
}

/// Updates part of an object's record. Format 1 spreads over several lines what format 2 keeps in one.
fn amend(route: &mut SavedRoute, id: &ObjectId, amend: impl FnOnce(&mut ObjectRecord)) {
    route.entries.update(id, |id, entry| {
        let mut record = ObjectRecord::of(route.record.number, id, entry, None);
        amend(&mut record);
        *entry = record.into_entry();
    });
}

fn saved_route(number: usize, route: Route) -> SavedRoute {
    let Route { name, kind, plural, definition, last_resync, positions } = route;
    let watch = |(namespace, version): (String, Version)| {
        (namespace.clone(), WatchRecord { route: number, namespace, position: Some(version), ..WatchRecord::default() })
    };
    SavedRoute {
        record: RouteRecord { number, name, kind, plural, definition, last_resync, ..RouteRecord::default() },
        watches: positions.into_iter().map(watch).collect(),
        ..SavedRoute::default()
    }
}
