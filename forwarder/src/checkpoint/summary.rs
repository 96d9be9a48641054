//! A checkpoint in brief: each route's counts, and the few objects that it has owed longest or that fail its `when`.
//!
//! A summary fits in the Secret with the configured name, so `watchpost status` needs to read no other Secret.

use std::collections::BTreeSet;

use super::{ObjectRecord, Record, Report, RouteRecord, draft::route_records};
use crate::{ids::RouteId, state::State};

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
    let errors = report.send_errors.get(&state.plan().routes[route].name);
    let mut oldest = Vec::new();
    let mut ranks = BTreeSet::new();
    for (object, message) in state.tracker.table(route).backlog() {
        let has_error = errors.is_some_and(|errors| errors.contains_key(object));
        ranks.insert((!has_error, !message.has_failed(), message.since, object));
        if ranks.len() > OLDEST {
            ranks.pop_last();
        }
    }
    for (.., object) in ranks {
        let entry = state.tracker.table(route).entries().get(object);
        oldest.extend(entry.map(|entry| ObjectRecord::in_brief(route.into(), object, &entry)));
    }
    oldest.into_iter()
}

fn unanswered(state: &State, route: RouteId) -> impl Iterator<Item = ObjectRecord> {
    let table = state.tracker.table(route);
    let failing = table.entries().full().filter(|(_, entry)| entry.when_failure().is_some());
    let first_few = failing.take(table.tally().unanswered.min(OLDEST));
    first_few.map(move |(object, entry)| ObjectRecord::in_brief(route.into(), object, entry))
}
