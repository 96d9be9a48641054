//! Whether this process may send.

use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RightToSend {
    /// A standby's.
    None,
    /// A leader's, until its last renewal of the Lease runs out.
    Until(Time),
    /// Where there is no Lease.
    Unlimited,
}

impl RightToSend {
    /// Checked before every send: a process that was frozen may wake up deposed, and not know it yet.
    pub fn holds(self, now: Time) -> bool {
        match self {
            Self::None => false,
            Self::Until(deadline) => now < deadline,
            Self::Unlimited => true,
        }
    }
}
