//! A checkpoint in brief: each route's counts, and the few objects that it has owed longest or that fail its `when`.
//!
//! A summary fits in the Secret with the configured name, so `watchpost status` needs to read no other Secret.

use std::collections::BTreeMap;

use super::{ObjectRecord, Record, Report, RouteRecord, draft::route_records};
use crate::{ids::RouteId, object::ObjectId, state::State};

/// How many of a route's owed objects are shown.
pub(crate) const OLDEST: usize = 5;

/// All the records of a summary but its commit.
pub(super) fn of(state: &State, report: &Report) -> Vec<Record> {
    let mut records = Vec::new();
    for record in route_records(state) {
        let route = record.number.into();
        records.push(Record::Route(RouteRecord { tally: Some(state.tracker.table(route).tally()), ..record }));
        records.extend(oldest_owed(state, route, report).chain(unanswered(state, route)).map(Record::from));
    }
    records
}

/// Objects that are known to fail come first, as they do in `status`.
fn oldest_owed(state: &State, route: RouteId, report: &Report) -> impl Iterator<Item = ObjectRecord> {
    let table = state.tracker.table(route);
    let errors = report.send_errors.get(&state.plan().routes[route].name);
    let has_error = |object: &ObjectId| errors.is_some_and(|errors| errors.contains_key(object));
    let with_errors = errors.into_iter().flat_map(BTreeMap::keys);
    let with_errors = with_errors.filter_map(|object| Some((object.clone(), table.entries().get(object)?)));
    let backlog = table.entries().short_backlog(OLDEST).take(table.tally().backlog);

    let mut oldest = BTreeMap::new();
    for (object, entry) in with_errors.chain(backlog) {
        let Some(message) = entry.due() else { continue };
        oldest.insert((!has_error(&object), !message.has_failed(), message.since, object), entry);
        if oldest.len() > OLDEST {
            oldest.pop_last();
        }
    }
    oldest.into_iter().map(move |((.., object), entry)| ObjectRecord::in_brief(route.into(), &object, &entry))
}

fn unanswered(state: &State, route: RouteId) -> impl Iterator<Item = ObjectRecord> {
    let table = state.tracker.table(route);
    let failing = table.entries().whole().filter(|(_, entry)| entry.when_failure().is_some());
    let first_few = failing.take(table.tally().unanswered.min(OLDEST));
    first_few.map(move |(object, entry)| ObjectRecord::in_brief(route.into(), object, entry))
}
