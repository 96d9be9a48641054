//! Why an object is sent again, or reported deleted.

use serde::{Deserialize, Serialize};

/// The `cause` attribute. When two `resynced` events merge, the cause that is listed later here wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// On `resynced`: the route's `resync` period has passed.
    Resync,
    /// On `resynced`: one of the route's `followUp` times has passed.
    FollowUp,
    /// On `resynced`: after a crash or a restore, the consumer may hold something else.
    Recovery,
    /// On `resynced`: the route or its destination was edited. On `deleted`: the object still exists, but the edited
    /// route no longer selects it.
    RouteEdited,
    /// On `resynced`: someone asked for the object to be sent.
    Requested,
    /// On `deleted`: the object still exists, but the route no longer selects it.
    Unselected,
}

impl Cause {
    #[doc(hidden)]
    pub const ALL: [Self; 6] =
        [Self::Resync, Self::FollowUp, Self::Recovery, Self::RouteEdited, Self::Requested, Self::Unselected];

    /// The value of the `cause` attribute.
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

    /// Returns `None` for an unknown cause, such as one that a later release added.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|cause| cause.as_str() == name)
    }
}
