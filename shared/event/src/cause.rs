//! Why an object is sent again, or reported deleted.

use serde::{Deserialize, Serialize};

/// The `cause` attribute. Where two are merged, the one that is listed later stands for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// On `resynced`: the route's `resync` came round.
    Resync,
    /// On `resynced`: one of the route's `followUp` times has passed.
    FollowUp,
    /// On `resynced`: after a crash or a restore, the consumer may hold something else.
    Recovery,
    /// On `resynced`: the route, or where it sends to, was edited. On `deleted`: an edit took a live object out of it.
    RouteEdited,
    /// On `resynced`: someone asked for the object to be sent.
    Requested,
    /// On `deleted`: the object lives on, and the route no longer selects it.
    Unselected,
}

impl Cause {
    #[doc(hidden)]
    pub const ALL: [Self; 6] =
        [Self::Resync, Self::FollowUp, Self::Recovery, Self::RouteEdited, Self::Requested, Self::Unselected];

    /// As the attribute spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Resync => "resync",
            Self::FollowUp => "follow-up",
            Self::Recovery => "recovery",
            Self::RouteEdited => "route-edited",
            Self::Requested => "requested",
            Self::Unselected => "unselected",
        }
    }

    /// `None` for one from a later release.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|cause| cause.as_str() == name)
    }
}
