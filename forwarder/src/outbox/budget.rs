//! Who may keep a payload in memory, when there is not room for all.
//!
//! Background payloads may fill three quarters of the budget and waiting ones a quarter, so that neither a resync
//! nor a stuck object crowds out a live change.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub used: usize,
    pub budget: usize,
}

/// How soon a payload will be sent.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    /// Not soon: its message waits for a cooldown, a namesake or a retry.
    Waiting,
    /// The payload is for a resync or a follow-up.
    Background,
    Live,
    /// The payloads that fill the budget can't be sent before this one.
    Urgent,
}

impl Room {
    fn quarter(self) -> usize {
        self.budget / 4
    }

    /// The room that there would be without some bytes that are in use.
    pub fn without(self, bytes: usize) -> Self {
        Self { used: self.used - bytes, ..self }
    }

    pub fn takes(self, bytes: usize, claim: Claim) -> bool {
        let total = self.used + bytes;
        match claim {
            Claim::Urgent => true,
            Claim::Waiting => total <= self.quarter(),
            // A nearly empty budget takes any payload, or one that is larger than the whole would never go.
            Claim::Background | Claim::Live if !self.is_crowded() => true,
            Claim::Background => total <= 3 * self.quarter(),
            Claim::Live => total <= self.budget,
        }
    }

    pub fn is_crowded(self) -> bool {
        self.used > self.quarter()
    }

    /// Whether a read of the cluster would find room for enough to be worth making.
    pub fn is_worth_a_read(self) -> bool {
        self.used <= self.budget / 2
    }
}
