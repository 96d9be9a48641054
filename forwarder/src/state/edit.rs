//! What an edit of a route does to all that was saved for it.

use watchpost_event::{Cause, News};

use super::{Key, State, Version};
use crate::{ids::RouteId, plan::RouteEdit, time::Time};

impl State {
    /// An edited route keeps its identities, so that deletions are still found. Unless it has `changesOnly`, it owes them all.
    pub(super) fn take_edit(&mut self, route: RouteId, edit: RouteEdit, now: Time) {
        let changes_only = self.plan.routes[route].changes_only;
        for (key, version) in self.no_longer_watched(route) {
            if changes_only {
                self.forget_silently(&key);
            } else {
                self.forget(&key, News::DELETED, &version, now);
            }
        }

        if edit.of_fields {
            self.routes[route].previous.accepted.clear();
        }
        if edit.of_fields || !changes_only {
            self.routes[route].ledger.0.values_mut().for_each(|seen| seen.fingerprint = None);
        }
        if edit.of_selection {
            self.routes[route].pending.restart(now);
        }
        if !changes_only {
            self.owe_everything(route, Cause::RouteEdited, now);
        }
    }

    /// The objects in namespaces that the route has dropped.
    fn no_longer_watched(&self, route: RouteId) -> Vec<(Key, Version)> {
        let watched: Vec<_> = self.plan.namespaces_of(route).collect();
        (self.routes[route].ledger.0.iter())
            .filter(|(object, _)| !watched.contains(&None) && !watched.contains(&object.namespace()))
            .map(|(object, seen)| (Key { route, object: object.clone() }, seen.version.clone()))
            .collect()
    }
}
