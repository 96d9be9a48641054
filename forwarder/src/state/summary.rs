//! A checkpoint in brief: each route's counts, and the few objects that it has owed longest.
//!
//! It fits in the Secret with the configured name, so `watchpost status` needs the right to read no other Secret.

use std::{collections::BTreeSet, ops::Bound};

use super::{
    Key, State,
    checkpoint::{ObjectRecord, Record, Report, RouteRecord, Tally, progress::OLDEST},
};
use crate::ids::RouteId;

impl State {
    /// All the records of a summary but its commit.
    pub fn summary(&self, report: &Report) -> Vec<Record> {
        let mut records = Vec::new();
        for record in self.route_records() {
            let route = record.number.into();
            records.push(Record::Route(RouteRecord { tally: Some(self.tally(route)), ..record }));
            records.extend(self.oldest_owed(route, report).map(Record::Object));
        }
        records
    }

    fn tally(&self, route: RouteId) -> Tally {
        Tally {
            objects: self.tracked(route),
            pending: self.pending_count(route),
            cooling: self.cooling_count(route),
            backlog: self.owed_since(route).count(),
        }
    }

    /// Objects that are known to fail come first, as they do in `status`.
    fn oldest_owed(&self, route: RouteId, report: &Report) -> impl Iterator<Item = ObjectRecord> {
        let errors = report.send_errors.get(&self.plan.routes[route].name);
        let mut oldest = BTreeSet::new();
        for (object, debt) in self.debts_from(route, Bound::Unbounded).filter(|(_, debt)| !debt.is_cooling()) {
            let has_no_error = errors.is_none_or(|errors| !errors.contains_key(object));
            oldest.insert((has_no_error, debt.since, object));
            if oldest.len() > OLDEST {
                oldest.pop_last();
            }
        }
        oldest.into_iter().map(move |(.., object)| ObjectRecord {
            route: route.into(),
            id: object.clone(),
            owed: self.outbox(route).debts().get(&Key { route, object: object.clone() }).map(|debt| debt.as_saved()),
            seen: None,
            follow_up: None,
            pending_since: None,
            cooling_since: None,
            accepted: None,
        })
    }
}
