//! Builds the records of one save, a slice at a time, so that the watches can run in between.
//!
//! An object that changes meanwhile gets a new record. The last slice takes all the remaining changes and the watches'
//! positions, so the save shows the state at that one moment.

use std::collections::BTreeSet;

use super::{Commit, ObjectRecord, Record, RouteRecord, WatchRecord};
use crate::{
    ids::RouteId,
    object::{Key, ObjectId},
    source::{Crd, Phase, Trust},
    state::State,
    time::Time,
    tracker::{Half, Table},
};

#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub is_snapshot: bool,
    pub is_finished: bool,
    is_clean: bool,
    /// What a snapshot has yet to walk through, last first.
    walks: Vec<Walk>,
    /// The last object of the current walk whose record has been built.
    walked_to: Option<ObjectId>,
    /// How many changed objects the last slice left.
    left: usize,
}

#[derive(Clone, Copy, Debug)]
enum Walk {
    Progress,
    Entries(RouteId, Half),
}

impl Draft {
    /// `is_stopping` promises that nothing will be sent after this save.
    pub fn begin(state: &mut State, is_stopping: bool, now: Time) -> Self {
        if is_stopping {
            state.tracker.cancel_in_flight(now);
        }
        let should_fold = state.journal.should_fold(state.is_listing()) && !is_stopping;
        let journal = &mut state.journal;
        let is_snapshot = journal.needs_snapshot || journal.is_drafting || should_fold;
        journal.needs_snapshot = false;
        journal.is_drafting = true;

        let mut walks = Vec::new();
        if is_snapshot {
            state.tracker.unsaved.changed = Some(BTreeSet::new());
            journal.progress.clear();
            for route in state.tracker.routes.keys().rev() {
                walks.extend([Walk::Entries(route, Half::Departed), Walk::Entries(route, Half::Watched)]);
            }
            walks.push(Walk::Progress);
        }
        Self { is_snapshot, is_finished: false, is_clean: is_stopping, walks, walked_to: None, left: usize::MAX }
    }

    /// The records of about `size` more objects.
    pub fn next_slice(&mut self, state: &mut State, size: usize, now: Time) -> Vec<Record> {
        match self.walks.last() {
            Some(Walk::Progress) => {
                self.walks.pop();
                moved_progress(state)
            }
            Some(&Walk::Entries(route, half)) => self.walk(route, state.tracker.table(route), half, size),
            None => self.changes(state, size, now),
        }
    }

    fn walk(&mut self, route: RouteId, table: &Table, half: Half, size: usize) -> Vec<Record> {
        let rest = table.entries().after(half, self.walked_to.take());
        let records =
            rest.take(size).map(|(id, entry)| ObjectRecord::of(route.into(), &id, &entry, Some(table.policy())));
        let records: Vec<_> = records.collect();
        if records.len() < size {
            self.walks.pop();
        } else {
            self.walked_to = records.last().map(|record| record.id.clone());
        }
        records.into_iter().map(Record::from).collect()
    }

    fn changes(&mut self, state: &mut State, size: usize, now: Time) -> Vec<Record> {
        // `left` shrinks with every slice, however many objects change meanwhile, so the draft comes to an end.
        let changed = state.tracker.unsaved.changed.get_or_insert_default();
        self.left = self.left.min(changed.len()).saturating_sub(size);
        let keys: Vec<_> = (self.left..changed.len()).filter_map(|_| changed.pop_first()).collect();
        let mut records: Vec<_> = keys.iter().map(|key| object_record(state, key)).collect();
        if self.left == 0 {
            records.extend(moved_progress(state));
            records.push(Record::Commit(Commit { time: Some(now), clean: self.is_clean, ..Commit::default() }));
            self.is_finished = true;
            state.journal.is_drafting = false;
            state.journal.last_save = now;
            state.tracker.drafted(now);
        }
        records
    }
}

fn object_record(state: &State, key: &Key) -> Record {
    let table = state.tracker.table(key.route);
    let entry = table.entries().get(&key.object).unwrap_or_default();
    ObjectRecord::of(key.route.into(), &key.object, &entry, Some(table.policy())).into()
}

/// The route and watch records that differ from those in the last draft.
fn moved_progress(state: &mut State) -> Vec<Record> {
    let all: Vec<_> = route_records(state).map(Record::Route).chain(watch_records(state)).collect();
    let moved = all.iter().enumerate().filter(|(place, record)| state.journal.progress.get(*place) != Some(record));
    let moved = moved.map(|(_, record)| record.clone()).collect();
    state.journal.progress = all;
    moved
}

pub(super) fn route_records(state: &State) -> impl Iterator<Item = RouteRecord> {
    let running = state.plan().routes.iter_enumerated().filter(|(route, _)| !state.held.contains(route));
    running.map(|(route, planned)| RouteRecord {
        number: route.into(),
        name: planned.name.clone(),
        members: planned.has_members(),
        kind: planned.group_kind(),
        plural: state.tracker.routes[route].plural.clone(),
        definition: planned.definition.clone(),
        last_resync: state.tracker.routes[route].last_resync,
        aspects: Some(planned.aspects.clone()),
        tally: None,
    })
}

fn watch_records(state: &State) -> Vec<Record> {
    let mut records = Vec::new();
    for (watch, watcher) in state.watchers.iter_enumerated() {
        for route in state.running_routes(watch) {
            let first_list = watcher.first_list(route);
            records.push(Record::Watch(WatchRecord {
                route: route.into(),
                namespace: state.plan().watches[watch].selection.namespace.clone().unwrap_or_default(),
                position: watcher.position().cloned(),
                catching_up: watcher.trust != Trust::Whole,
                restored: watcher.phase == Phase::Restored,
                has_crd: watcher.crd != Crd::Unseen,
                baseline: first_list.baseline,
                follows_edit: first_list.follows_edit,
                evaluated_up_to: first_list.evaluated_up_to,
            }));
        }
    }
    records
}
