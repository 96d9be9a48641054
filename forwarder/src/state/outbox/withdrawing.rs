//! The two cases in which a debt is dropped unsent. In both, no sink has been handed anything of it.

use super::{Debt, Key, Outbox, debt::Holds};

/// Bounds the objects that come and go while their sink is down, to about 4 MiB for each sink.
/// All other debts are bounded by the cluster.
const MAX_STILLBORN: usize = 10_000;

impl Outbox {
    /// Notes that no consumer can know of an object that has just been owed.
    pub fn mark_unheard(&mut self, key: &Key) {
        self.update(key, |debt| debt.consumer_holds = Holds::Nothing);
    }

    /// Drops the debt of an object that has just gone, if no consumer knows of it and there are too many such.
    pub fn let_go(&mut self, key: &Key) -> bool {
        let is_stillborn = self.debts.get(key).is_some_and(|debt| debt.is_stillborn());
        if !is_stillborn || self.stillborn <= MAX_STILLBORN {
            return false;
        }
        self.withdraw(key);
        true
    }

    /// Notes that the consumer held the last accepted state when an object became owed just now.
    pub fn allow_lapse(&mut self, key: &Key) {
        self.update(key, |debt| {
            if !debt.is_resend() {
                debt.consumer_holds = Holds::LastAccepted;
            }
        });
    }

    /// The object is back in the state that its sink last accepted. Drops its debt, if the consumer is sure to hold that.
    pub fn lapse(&mut self, key: &Key) {
        let may_lapse = |debt: &Debt| debt.consumer_holds == Holds::LastAccepted && !debt.gone && debt.flight.is_none();
        if self.debts.get(key).is_some_and(|debt| may_lapse(debt)) {
            self.withdraw(key);
        }
    }

    fn withdraw(&mut self, key: &Key) {
        self.remove(key);
        self.unread.remove(key);

        // Its ticket stays in the queue, which doesn't move during an outage.
        self.void_tickets += 1;
        if self.void_tickets >= self.debts.len() / 2 {
            self.turns.retain(|(ticket, key)| self.debts.get(key).is_some_and(|debt| debt.has_ticket(*ticket)));
            self.void_tickets = 0;
        }
    }
}
