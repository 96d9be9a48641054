//! Detects that something other than this process has changed the checkpoint.

use crate::time::Time;

/// Who last wrote a checkpoint, and a number that each save raises.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub writer: String,
    pub saves: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum OutsideChange {
    #[error("the checkpoint has been deleted")]
    Deleted,
    #[error("the checkpoint has been emptied")]
    Emptied,
    #[error("the checkpoint has been replaced or cut short")]
    Altered,
    #[error("the checkpoint has been rolled back, as by a restore of etcd")]
    RolledBack,
}

/// A successor has written the checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("another forwarder has taken over the checkpoint")]
pub(crate) struct TakenOver;

impl Mark {
    /// The number for the next save. A new checkpoint counts from the time, and so from above any that was
    /// deleted. Otherwise a restore of that older one would look like a successor's work.
    pub fn next_save(&self, now: Time) -> u64 {
        if self.saves == 0 { now.0 } else { self.saves.saturating_add(1) }
    }

    /// Compares our own mark with the one found after a save met a conflict, and catches up with it.
    ///
    /// `Ok(None)` if the conflict was harmless: someone changed a label, or the reply to our own write was lost.
    pub fn compare_with_stored(&mut self, found: Option<&Self>) -> Result<Option<OutsideChange>, TakenOver> {
        match found {
            None => Ok(Some(OutsideChange::Emptied)),
            // A successor would count on from our number of saves. So a lower number is a rollback, whoever wrote it.
            Some(found) if found.saves < self.saves => Ok(Some(OutsideChange::RolledBack)),
            Some(found) if found.writer != self.writer => Err(TakenOver),
            Some(found) => {
                self.saves = found.saves;
                Ok(None)
            }
        }
    }
}
