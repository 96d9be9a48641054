//! Draws up the records of one save, a slice at a time, so that the watches go on in between.
//!
//! What changes meanwhile is drawn up again. The last slice takes all that is left, with the watches'
//! positions, so the save shows the state at that one moment.

use std::{collections::BTreeSet, ops::Bound};

use super::{
    Key, ObjectId, State,
    checkpoint::{Commit, ObjectRecord, Record, RouteRecord, WatchRecord},
    doubt::Trust,
    journal::Urgency,
    watcher::{Crd, Phase},
};
use crate::{ids::RouteId, time::Time};

#[derive(Clone, Debug)]
pub(crate) struct Draft {
    pub is_snapshot: bool,
    pub is_finished: bool,
    is_clean: bool,
    /// What a snapshot has yet to walk through, last first.
    walks: Vec<Walk>,
    /// The last object of the current walk that has been drawn up.
    walked_to: Option<ObjectId>,
    /// How many changed objects the last slice left.
    left: usize,
}

#[derive(Clone, Copy, Debug)]
enum Walk {
    Progress,
    Ledger(RouteId),
    /// Those of objects that have left the ledger.
    Debts(RouteId),
    /// These too may be of objects that have left it.
    Cooldowns(RouteId),
}

impl State {
    /// `is_stopping` promises that nothing will be sent after this save.
    pub fn begin_save(&mut self, is_stopping: bool) -> Draft {
        let must_start_over = self.journal.needs_snapshot || self.journal.is_drafting;
        let is_snapshot = must_start_over || (self.should_fold() && !is_stopping);
        self.journal.needs_snapshot = false;
        self.journal.is_drafting = true;
        let mut walks = Vec::new();
        if is_snapshot {
            self.journal.changed = Some(BTreeSet::new());
            self.journal.progress.clear();
            for route in self.routes.keys().rev() {
                walks.extend(self.plan.routes[route].cooldown.map(|_| Walk::Cooldowns(route)));
                walks.extend([Walk::Debts(route), Walk::Ledger(route)]);
            }
            walks.push(Walk::Progress);
        }
        Draft { is_snapshot, is_finished: false, is_clean: is_stopping, walks, walked_to: None, left: usize::MAX }
    }

    /// The records of about `size` more objects.
    pub fn next_slice(&mut self, draft: &mut Draft, size: usize, now: Time) -> Vec<Record> {
        if let Some(&walk) = draft.walks.last() {
            return self.walk(draft, walk, size);
        }
        // `left` shrinks with every slice, however many objects change meanwhile, so the draft comes to an end.
        let changed = self.journal.changed.get_or_insert_default();
        draft.left = draft.left.min(changed.len()).saturating_sub(size);
        let keys: Vec<_> = (draft.left..changed.len()).filter_map(|_| changed.pop_first()).collect();
        let mut records: Vec<_> = keys.into_iter().map(|key| self.object_record(key)).collect();
        if draft.left == 0 {
            records.extend(self.progress_records());
            records.push(Record::Commit(Commit { time: Some(now), clean: draft.is_clean, ..Commit::default() }));
            draft.is_finished = true;
            self.finish_draft(now);
        }
        records
    }

    fn finish_draft(&mut self, now: Time) {
        self.journal.is_drafting = false;
        self.journal.urgency = Urgency::Idle;
        self.journal.last_save = now;
        self.births.drafted(now);
    }

    fn walk(&mut self, draft: &mut Draft, walk: Walk, size: usize) -> Vec<Record> {
        let after = draft.walked_to.take();
        let start = after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let (route, objects): (_, Vec<_>) = match walk {
            Walk::Progress => {
                draft.walks.pop();
                return self.progress_records();
            }
            Walk::Ledger(route) => {
                let rest = self.routes[route].ledger.0.range::<ObjectId, _>((start, Bound::Unbounded));
                (route, rest.map(|(object, _)| object.clone()).take(size).collect())
            }
            Walk::Debts(route) => {
                let rest = self.debts_from(route, start).filter(|(_, debt)| debt.gone);
                (route, rest.map(|(object, _)| object.clone()).take(size).collect())
            }
            Walk::Cooldowns(route) => {
                (route, self.routes[route].cooldowns.objects_from(start).take(size).cloned().collect())
            }
        };
        if objects.len() < size {
            draft.walks.pop();
        } else {
            draft.walked_to = objects.last().cloned();
        }
        objects.into_iter().map(|object| self.object_record(Key { route, object })).collect()
    }

    fn object_record(&self, key: Key) -> Record {
        let route = &self.routes[key.route];
        let owed = self.outbox(key.route).debts().get(&key).map(|debt| debt.as_saved());
        Record::Object(ObjectRecord {
            route: key.route.into(),
            seen: route.ledger.0.get(&key.object).map(|seen| (seen.version.clone(), seen.fingerprint)),
            owed,
            follow_up: route.follow_ups.of(&key.object),
            pending_since: route.pending.clocks.started(&key.object),
            cooling_since: route.cooldowns.started(&key.object),
            accepted: route.previous.accepted.get(&key.object).cloned(),
            id: key.object,
        })
    }

    /// The records of the routes and watches that have moved since they were last drawn up.
    fn progress_records(&mut self) -> Vec<Record> {
        let all: Vec<_> = self.route_records().map(Record::Route).chain(self.watch_records()).collect();
        let moved = all.iter().enumerate().filter(|(place, record)| self.journal.progress.get(*place) != Some(record));
        let moved = moved.map(|(_, record)| record.clone()).collect();
        self.journal.progress = all;
        moved
    }

    pub(super) fn route_records(&self) -> impl Iterator<Item = RouteRecord> {
        let running = self.plan.routes.iter_enumerated().filter(|(route, _)| !self.held.contains(route));
        running.map(|(route, planned)| RouteRecord {
            number: route.into(),
            name: planned.name.clone(),
            kind: planned.group_kind(),
            plural: self.routes[route].plural.clone(),
            definition: planned.definition.clone(),
            last_resync: self.routes[route].last_resync,
            aspects: planned.aspects.clone(),
            tally: None,
        })
    }

    fn watch_records(&self) -> impl Iterator<Item = Record> {
        self.plan.watches.iter_enumerated().zip(&self.watchers).flat_map(move |((watch, planned), watcher)| {
            self.running_routes(watch).into_iter().map(move |route| {
                Record::Watch(WatchRecord {
                    route: route.into(),
                    namespace: planned.selection.namespace.clone().unwrap_or_default(),
                    position: watcher.phase.position().cloned(),
                    catching_up: watcher.trust != Trust::Whole,
                    restored: watcher.phase == Phase::Restored,
                    has_crd: watcher.crd != Crd::Unseen,
                    baseline: self.routes[route].baselines.get(&watch).copied(),
                })
            })
        })
    }
}
