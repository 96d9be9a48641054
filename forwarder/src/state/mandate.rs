//! Whether this process may send, and what it does when it no longer may.

use super::State;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mandate {
    /// A standby's.
    None,
    /// A leader's, until its last renewal of the Lease runs out.
    Until(Time),
    /// Where there is no Lease.
    Unlimited,
}

impl Mandate {
    /// Checked before every send: a process that was frozen may wake up deposed, and not know it yet.
    pub fn holds(self, now: Time) -> bool {
        match self {
            Self::None => false,
            Self::Until(deadline) => now < deadline,
            Self::Unlimited => true,
        }
    }
}

impl State {
    /// Ends a term, whose requests and sends have been dropped. The ledger is kept, in case we lead again.
    pub fn stand_down(&mut self, now: Time) {
        self.mandate = Mandate::None;
        for watcher in &mut self.watchers {
            watcher.disconnect();
        }
        for outbox in &mut self.outboxes {
            outbox.recall(now);
        }
    }
}
