//! Whether this process may send.

use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RightToSend {
    /// This process is a standby, and may not send.
    None,
    /// This process leads, and may send until this deadline. Each renewal of the Lease extends it.
    Until(Time),
    /// No Lease is configured, so this process may always send.
    Unlimited,
}

impl RightToSend {
    /// Checked before every send: a process that was paused may have lost the Lease, and not know it yet.
    pub fn holds(self, now: Time) -> bool {
        match self {
            Self::None => false,
            Self::Until(deadline) => now < deadline,
            Self::Unlimited => true,
        }
    }
}
