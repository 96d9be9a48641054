//! The lines of a checkpoint. Each replaces the earlier one for the same route, watch or object.
//!
//! A reader passes over keys that it doesn't know, so a record can gain optional ones within this format.

mod object;

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};
use watchpost_event::Change;

use super::Shelf;
use crate::{
    object::{ObjectId, Version},
    plan::Aspects,
    time::Time,
    tracker::Tally,
};
pub(crate) use object::{MessageRecord, ObjectRecord};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Record {
    Route(RouteRecord),
    Watch(WatchRecord),
    Object(ObjectRecord),
    Commit(Commit),
}

impl From<ObjectRecord> for Record {
    fn from(record: ObjectRecord) -> Self {
        Self::Object(record)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RouteRecord {
    /// What the other records know the route by.
    pub number: usize,
    pub name: String,
    /// The route's entries are the members of groups, which another route with this name has.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub members: bool,
    pub kind: String,
    pub plural: String,
    pub definition: String,
    pub last_resync: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aspects: Option<Aspects>,
    /// Only in a summary, which leaves out most objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tally: Option<Tally>,
}

/// How far one of a route's watches has got. Watches are saved by route, since an edit can regroup them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is a key of the stored format")]
pub(crate) struct WatchRecord {
    pub route: usize,
    /// Empty for the watch on all namespaces.
    pub namespace: String,
    /// The version from which the watch can resume.
    pub position: Option<Version>,
    /// The watch has yet to catch up after a crash.
    #[serde(skip_serializing_if = "Not::not")]
    pub catching_up: bool,
    /// The watch has yet to list after a restore of the cluster.
    #[serde(skip_serializing_if = "Not::not")]
    pub restored: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub has_crd: bool,
    /// The watch's next list is a baseline: objects created up to this time are recorded and not sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Time>,
    /// The watch's next list is the first since the route's selection was edited.
    #[serde(skip_serializing_if = "Not::not")]
    pub follows_edit: bool,
    /// Set until the first list after an upgrade that changed how `when` is evaluated: the version that the earlier
    /// release had reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evaluated_up_to: Option<u64>,
}

/// Ends a save.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Commit {
    /// Format 1 has none.
    pub time: Option<Time>,
    /// Nothing was sent that this checkpoint doesn't know of.
    pub clean: bool,
    /// How many milliseconds the clock behind all these times was behind the API server's.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub lag: i64,
    /// Present in every snapshot, and in a journal entry if the report has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Report>,
    /// Only in a snapshot.
    #[serde(default, skip_serializing_if = "Shelf::is_empty")]
    pub shelf: Shelf,
}

/// Who the forwarder is, and how it is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Report {
    /// The forwarder's identity, as in its Lease.
    pub forwarder: String,
    /// `NAMESPACE/NAME`
    pub lease: Option<String>,
    /// Whether the forwarder is allowed to read the requests of `watchpost resend`.
    pub takes_requests: bool,
    /// Why a watch is not running, by the name of its route.
    pub watch_errors: BTreeMap<String, String>,
    /// Why some owed objects were not accepted, by the name of their route.
    pub send_errors: BTreeMap<String, BTreeMap<ObjectId, String>>,
    /// Why a route sends nothing, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub held: BTreeMap<String, String>,
    /// The namespaces that a route names and the cluster lacks, by the route's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub missing_namespaces: BTreeMap<String, Vec<String>>,
    /// Each route's last few rejected events, by the route's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rejections: BTreeMap<String, Vec<Rejection>>,
    /// How many events each route has dropped unsent since this forwarder started, by the route's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub let_go: BTreeMap<String, u64>,
    /// How many objects each route still owed when it left the configuration, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub removed_routes: BTreeMap<String, usize>,
}

/// An event that a function rejected, and that is not retried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rejection {
    pub object: ObjectId,
    pub change: Change,
    pub time: Time,
    pub reason: String,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde calls it so")]
fn is_zero(number: &i64) -> bool {
    *number == 0
}
