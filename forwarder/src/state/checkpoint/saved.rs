//! What a checkpoint's records add up to.

use std::collections::BTreeMap;

use anyhow::Context;

use super::{Commit, ObjectRecord, Owed, Record, RouteRecord, WatchRecord};
use crate::state::{
    ObjectId,
    follow_ups::FollowUps,
    ledger::{Ledger, Seen},
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Saved {
    pub(in crate::state) routes: BTreeMap<usize, SavedRoute>,
    pub(in crate::state) commit: Option<Commit>,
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
            Record::Commit(commit) => self.commit = Some(commit),
        }
        Ok(())
    }

    fn route(&mut self, number: usize) -> anyhow::Result<&mut SavedRoute> {
        self.routes.get_mut(&number).context("a record comes before its route")
    }
}

impl SavedRoute {
    fn apply(&mut self, ObjectRecord { id, seen, owed, follow_up, .. }: ObjectRecord) {
        match seen {
            Some((version, fingerprint)) => self.ledger.0.insert(id.clone(), Seen { fingerprint, version, list: 0 }),
            None => self.ledger.0.remove(&id),
        };
        match owed {
            Some(owed) => self.debts.insert(id.clone(), owed),
            None => self.debts.remove(&id),
        };
        self.follow_ups.cancel(&id);
        if let Some(follow_up) = follow_up {
            self.follow_ups.insert(id, follow_up);
        }
    }
}
