//! What a checkpoint's records add up to.

use std::{collections::BTreeMap, mem};

use anyhow::Context;

use super::{Commit, ObjectRecord, Origin, Owed, Record, Report, RouteRecord, Shelf, WatchRecord};
use crate::{
    state::{
        ObjectId,
        clocks::Clocks,
        follow_ups::FollowUps,
        ledger::{Ledger, Seen},
        previous::Fields,
    },
    time::Time,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Saved {
    pub origin: Origin,
    pub shelf: Shelf,
    pub(in crate::state) routes: BTreeMap<usize, SavedRoute>,
    pub(in crate::state) commit: Option<Commit>,
    pub report: Option<Report>,
    /// Later saves were made, or begun, but can't be read.
    pub is_torn: bool,
}

#[derive(Clone, Debug, Default)]
pub(in crate::state) struct SavedRoute {
    pub record: RouteRecord,
    /// By namespace.
    pub watches: BTreeMap<String, WatchRecord>,
    pub ledger: Ledger,
    pub debts: BTreeMap<ObjectId, Owed>,
    pub follow_ups: FollowUps,
    pub pending: Clocks,
    pub cooldowns: BTreeMap<ObjectId, Time>,
    pub accepted: BTreeMap<ObjectId, Fields>,
}

impl Saved {
    pub fn apply(&mut self, record: Record) -> anyhow::Result<()> {
        match record {
            Record::Route(record) => {
                let route = self.routes.entry(record.number).or_default();
                route.record = record;
            }
            Record::Watch(record) => _ = self.route(record.route)?.watches.insert(record.namespace.clone(), record),
            Record::Object(record) => self.route(record.route)?.apply(record),
            Record::Commit(mut commit) => {
                if let Some(report) = commit.report.take() {
                    self.report = Some(report);
                }
                if !commit.shelf.is_empty() {
                    self.shelf = mem::take(&mut commit.shelf);
                }
                self.commit = Some(commit);
            }
        }
        Ok(())
    }

    /// Whether its forwarder may have sent more than it shows.
    pub fn has_crashed(&self) -> bool {
        self.is_torn || self.commit.as_ref().is_some_and(|commit| !commit.clean)
    }

    /// Makes every route count as edited, as if its target had changed.
    pub fn mark_all_edited(&mut self) {
        for route in self.routes.values_mut() {
            route.record.definition.clear();
        }
    }

    fn route(&mut self, number: usize) -> anyhow::Result<&mut SavedRoute> {
        self.routes.get_mut(&number).context("a record comes before its route")
    }
}

impl SavedRoute {
    /// The records that add up to it.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let departed = self.debts.keys().chain(self.cooldowns.keys()).filter(|id| !self.ledger.0.contains_key(*id));
        let objects = self.ledger.0.keys().chain(departed).map(|id| ObjectRecord {
            route: self.record.number,
            id: id.clone(),
            seen: self.ledger.0.get(id).map(|seen| (seen.version.clone(), seen.fingerprint)),
            owed: self.debts.get(id).cloned(),
            follow_up: self.follow_ups.of(id),
            pending_since: self.pending.started(id),
            cooling_since: self.cooldowns.get(id).copied(),
            accepted: self.accepted.get(id).cloned(),
        });
        let watches = self.watches.values().cloned().map(Record::Watch);
        [Record::Route(self.record.clone())].into_iter().chain(watches).chain(objects.map(Record::Object))
    }

    fn apply(&mut self, record: ObjectRecord) {
        let id = &record.id;
        let seen = record.seen.map(|(version, fingerprint)| Seen { fingerprint, version, list: 0 });
        replace(&mut self.ledger.0, id, seen);
        replace(&mut self.debts, id, record.owed);
        replace(&mut self.cooldowns, id, record.cooling_since);
        // The ledger's own key, so that they share one allocation.
        let shared = record.accepted.as_ref().and_then(|_| self.ledger.0.get_key_value(id));
        replace(&mut self.accepted, shared.map_or(id, |(id, _)| id), record.accepted);
        self.follow_ups.cancel(id);
        if let Some(follow_up) = record.follow_up {
            self.follow_ups.insert(id.clone(), follow_up);
        }
        self.pending.remove(id);
        if let Some(since) = record.pending_since {
            self.pending.start(id, since);
        }
    }
}

fn replace<T>(map: &mut BTreeMap<ObjectId, T>, id: &ObjectId, value: Option<T>) {
    match value {
        Some(value) => map.insert(id.clone(), value),
        None => map.remove(id),
    };
}
