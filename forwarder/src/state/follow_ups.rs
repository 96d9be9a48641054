//! When each of a route's objects is next sent again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::ObjectId;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FollowUp {
    pub changed: Time,
    pub due: Time,
}

#[derive(Clone, Debug, Default)]
pub(super) struct FollowUps {
    by_object: BTreeMap<ObjectId, FollowUp>,
    by_time: BTreeSet<(Time, ObjectId)>,
}

impl FollowUps {
    /// Plans the first of `delays` after `changed` that is still to come.
    pub fn plan(&mut self, object: &ObjectId, changed: Time, delays: &[Duration], now: Time) {
        self.cancel(object);
        if let Some(due) = delays.iter().map(|delay| changed + *delay).filter(|due| *due > now).min() {
            self.insert(object.clone(), FollowUp { changed, due });
        }
    }

    pub fn insert(&mut self, object: ObjectId, follow_up: FollowUp) {
        self.by_time.insert((follow_up.due, object.clone()));
        self.by_object.insert(object, follow_up);
    }

    pub fn cancel(&mut self, object: &ObjectId) -> Option<FollowUp> {
        let follow_up = self.by_object.remove(object)?;
        self.by_time.remove(&(follow_up.due, object.clone()));
        Some(follow_up)
    }

    /// Takes one that is due, and plans that object's next.
    pub fn take_due(&mut self, delays: &[Duration], now: Time) -> Option<ObjectId> {
        let (_, object) = self.by_time.first().filter(|(due, _)| *due <= now)?.clone();
        let FollowUp { changed, .. } = self.cancel(&object)?;
        self.plan(&object, changed, delays, now);
        Some(object)
    }

    pub fn next_due(&self) -> Option<Time> {
        self.by_time.first().map(|(due, _)| *due)
    }

    pub fn of(&self, object: &ObjectId) -> Option<FollowUp> {
        self.by_object.get(object).copied()
    }
}
