//! When the consumer may hold something other than what the ledger says.

use super::Version;

/// Whether the consumer can have been sent more than the ledger knows.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Trust {
    #[default]
    Whole,
    /// After a crash: A saved, B sent, crash, back to A. Replaying the watch up to the version that
    /// the server has now mends that. A list can't show it, so it owes all that has moved.
    CatchingUp { to: Option<Version> },
}

/// Which objects to send again though they equal the ledger, because the consumer may hold something else.
#[derive(Clone, Copy)]
pub(super) enum Doubt {
    Nothing,
    WhatMoved,
    Everything,
    /// The consumer holds what it should, but its target may have drifted.
    Drift,
}
