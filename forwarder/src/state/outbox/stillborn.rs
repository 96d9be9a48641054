//! A bound on objects that come and go while their sink is down. All other debts are bounded by the cluster.

use super::{Key, Outbox};

/// About 4 MiB for each sink.
pub(in crate::state) const MAX_STILLBORN: usize = 10_000;

impl Outbox {
    /// Notes that no consumer can know of an object that has just been owed.
    pub fn mark_unheard(&mut self, key: &Key) {
        self.update(key, |debt| debt.is_unheard = true);
    }

    /// Drops the debt of an object that has just gone, if no consumer knows of it and there are too many such.
    pub fn let_go(&mut self, key: &Key) -> bool {
        let is_stillborn = self.debts.get(key).is_some_and(super::Debt::is_stillborn);
        if !is_stillborn || self.stillborn <= MAX_STILLBORN {
            return false;
        }
        self.remove(key);

        // Its ticket stays in the queue, which doesn't move during an outage.
        self.void_tickets += 1;
        if self.void_tickets >= self.debts.len() / 2 {
            self.turns.retain(|(ticket, key)| self.debts.get(key).is_some_and(|debt| debt.has_ticket(*ticket)));
            self.void_tickets = 0;
        }
        true
    }
}
