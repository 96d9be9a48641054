//! What a checkpoint's records add up to.

use std::{collections::BTreeMap, mem};

use anyhow::Context;

use super::{Commit, ObjectRecord, Origin, Record, Report, RouteRecord, Shelf, WatchRecord};
use crate::tracker::Entries;

#[derive(Clone, Debug, Default)]
pub(crate) struct Saved {
    pub origin: Origin,
    pub shelf: Shelf,
    pub routes: BTreeMap<usize, SavedRoute>,
    pub commit: Option<Commit>,
    pub report: Option<Report>,
    /// Later saves were made, or begun, but can't be read.
    pub is_torn: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SavedRoute {
    pub record: RouteRecord,
    /// By namespace.
    pub watches: BTreeMap<String, WatchRecord>,
    pub entries: Entries,
}

impl Saved {
    pub fn apply(&mut self, record: Record) -> anyhow::Result<()> {
        match record {
            Record::Route(record) => {
                let route = self.routes.entry(record.number).or_default();
                route.record = record;
            }
            Record::Watch(record) => _ = self.route(record.route)?.watches.insert(record.namespace.clone(), record),
            Record::Object(record) => {
                let id = record.id.clone();
                self.route(record.route)?.entries.update(&id, |_, entry| *entry = record.into_entry());
            }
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

    /// Whether the forwarder that wrote this checkpoint may have sent more than the checkpoint records.
    pub fn has_crashed(&self) -> bool {
        self.is_torn || self.commit.as_ref().is_some_and(|commit| !commit.clean)
    }

    /// Makes every route count as edited, as if its target had changed.
    pub fn mark_all_edited(&mut self) {
        for route in self.routes.values_mut() {
            route.record.definition.clear();
        }
    }

    /// Converts the saved times to a clock that is `lag` milliseconds behind the API server's.
    ///
    /// The writer's clock and the reader's may differ, or have been set since. The server's is the one that they share.
    pub fn set_clock(&mut self, lag: i64) {
        let Some(commit) = &mut self.commit else { return };
        let millis = mem::replace(&mut commit.lag, lag).saturating_sub(lag);
        if millis == 0 {
            return;
        }
        commit.time = commit.time.map(|time| time.shifted(millis));
        for route in self.routes.values_mut() {
            route.record.last_resync = route.record.last_resync.shifted(millis);
            route.entries.update_unsettled(|entry| entry.shift(millis));
        }
        for rejection in self.report.iter_mut().flat_map(|report| report.rejections.values_mut().flatten()) {
            rejection.time = rejection.time.shifted(millis);
        }
    }

    fn route(&mut self, number: usize) -> anyhow::Result<&mut SavedRoute> {
        self.routes.get_mut(&number).context("a record comes before its route")
    }
}

impl SavedRoute {
    /// The records from which this route can be rebuilt.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let objects =
            self.entries.all().map(|(id, entry)| ObjectRecord::of(self.record.number, &id, &entry, None).into());
        let watches = self.watches.values().cloned().map(Record::Watch);
        [Record::Route(self.record.clone())].into_iter().chain(watches).chain(objects)
    }
}
