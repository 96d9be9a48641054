//! The lines of a checkpoint. Each replaces the earlier one for the same route, watch or object.
//!
//! A reader passes over keys that it doesn't know, so a record can gain optional ones within this format.

use std::{collections::BTreeMap, num::NonZeroU64, ops::Not};

use serde::{Deserialize, Serialize};
use watchpost_event::{Cause, Change};

use super::Shelf;
use crate::{
    plan::Aspects,
    state::{ObjectId, Version, follow_ups::FollowUp, previous::Fields},
    time::Time,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Record {
    Route(RouteRecord),
    Watch(WatchRecord),
    Object(ObjectRecord),
    Commit(Commit),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RouteRecord {
    /// What the other records know the route by.
    pub number: usize,
    pub name: String,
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

/// How many of a route's objects are in each state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub objects: usize,
    pub pending: usize,
    pub cooling: usize,
    pub backlog: usize,
}

/// How far one of a route's watches has got. Watches are saved by route, since an edit can regroup them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WatchRecord {
    pub route: usize,
    /// Empty for the watch on all namespaces.
    pub namespace: String,
    /// Where it can resume.
    pub position: Option<Version>,
    /// It has yet to make up for a crash.
    #[serde(skip_serializing_if = "Not::not")]
    pub catching_up: bool,
    /// It has yet to make up for a restore.
    #[serde(skip_serializing_if = "Not::not")]
    pub restored: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub has_crd: bool,
    /// Its next list is a baseline, of the objects created up to this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Time>,
}

/// All that a route keeps about an object. With nothing but its id, it removes the object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ObjectRecord {
    pub route: usize,
    pub id: ObjectId,
    /// Its version and fingerprint in the ledger.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<(Version, Option<NonZeroU64>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owed: Option<Owed>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub follow_up: Option<FollowUp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_since: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cooling_since: Option<Time>,
    /// The route's `previous`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Fields>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Owed {
    pub change: Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    pub version: Version,
    /// Of the oldest change that it stands for.
    pub since: Time,
    /// Of the latest.
    pub time: Time,
    /// Debts are sent in the order of these numbers.
    pub order: u64,
}

/// Ends a save.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Commit {
    /// Format 1 has none.
    pub time: Option<Time>,
    /// Nothing was sent that this checkpoint doesn't know of.
    pub clean: bool,
    /// Only in a snapshot, and where it has changed.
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
    /// As its Lease names it.
    pub forwarder: String,
    /// `NAMESPACE/NAME`
    pub lease: Option<String>,
    /// Whether it may read the requests of `watchpost resend`.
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
}
