//! Remembers what became of each alert whose `if` or `to` reads a related object, so that its all-clear can follow it.
//! By then that object may have changed or gone.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use watchpost_event::{Change, Event};

#[derive(Clone)]
pub(crate) enum Fate {
    /// The alert's `if` was false.
    Skipped,
    Sent {
        channel: Option<String>,
    },
}

/// By route, namespace, and the key of a group or the uid of an object.
type Fates = HashMap<(String, Option<String>, String), Fate>;

#[derive(Default)]
pub(crate) struct OpenAlerts(Mutex<Fates>);

impl OpenAlerts {
    /// For a deletion: what became of the alert that it ends, if this process handled that.
    pub fn ended_by(&self, event: &Event) -> Option<Fate> {
        self.fates().get(&key(event)).filter(|_| event.change == Change::Deleted).cloned()
    }

    pub fn note(&self, event: &Event, fate: Fate) {
        match (event.change, fate) {
            (Change::Deleted, _) => _ = self.fates().remove(&key(event)),
            // An update that is skipped leaves its alert as it was.
            (Change::Changed | Change::Resynced, Fate::Skipped) => {}
            (_, fate) => _ = self.fates().insert(key(event), fate),
        }
    }

    fn fates(&self) -> MutexGuard<'_, Fates> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn key(event: &Event) -> (String, Option<String>, String) {
    let subject = event.group().map_or_else(|| event.object.uid.clone(), |group| group.key);
    (event.route.clone(), event.object.namespace.clone(), subject)
}
