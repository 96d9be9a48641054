//! The report on one release.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use watchpost_kubernetes::{Connection, Error};

use crate::{
    findings::{self, Finding},
    release::{API, Condition, Release, Snapshot},
    storage::{self, Revision},
};

/// A HelmRelease's status beside what Helm has stored.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The HelmRelease's namespace.
    pub namespace: String,
    /// The HelmRelease's name.
    pub name: String,
    /// The Ready condition in the HelmRelease's status.
    pub ready: Option<Condition>,
    /// The Ready condition that the other conditions imply.
    pub summary: Condition,
    /// Why helm-controller has given up, if it has.
    pub stalled: Option<String>,
    /// What helm-controller recorded, newest first.
    pub history: Vec<Snapshot>,
    /// What Helm stored, newest first, or `None` where that can't be seen.
    pub stored: Option<Vec<Revision>>,
    /// The disagreements that have outlasted the grace period.
    pub findings: Vec<Finding>,
    /// The disagreements that are still within the grace period.
    pub unconfirmed: Vec<Finding>,
    /// What could not be checked.
    pub notes: Vec<String>,
}

impl Report {
    /// `storage_changed` is when Helm last changed the release's storage, if the caller has just been told of that.
    pub(crate) async fn on(
        connection: &Connection,
        release: &Release,
        grace: Duration,
        storage_changed: Option<Timestamp>,
    ) -> Result<Self, Error> {
        let mut notes = Vec::new();
        let stored = storage::revisions(connection, release, &mut notes).await?;
        let now = Timestamp::now();
        let grace = grace.try_into().unwrap_or(SignedDuration::MAX);
        let mut found = findings::find(release, stored.as_deref(), grace);
        findings::allow_for_a_deletion(&mut found, storage_changed, grace);
        // A release that is being deleted is meant to lose its storage.
        found.retain(|_| release.metadata.deletion_timestamp.is_none());
        let (findings, unconfirmed) = found.into_iter().partition(|finding| finding.due <= now);

        let mut history = release.status.history.clone();
        history.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.version));
        Ok(Self {
            namespace: release.namespace().into(),
            name: release.metadata.name.clone(),
            ready: release.condition("Ready").cloned(),
            summary: release.summary(),
            stalled: release.is("Stalled").map(|stalled| stalled.reason.clone()),
            history,
            stored: stored.map(|revisions| revisions.into_iter().rev().collect()),
            findings,
            unconfirmed,
            notes,
        })
    }

    /// Reports on one release, on all those in a namespace, or, if neither is given, on all those in the cluster.
    pub async fn gather(
        connection: &Connection,
        namespace: Option<&str>,
        name: Option<&str>,
        grace: Duration,
    ) -> Result<Vec<Self>, Error> {
        // Use discovery for its clearer error: if the CRD is missing, a plain read only says "not found".
        let api = connection.api(API, &connection.discover(API, "HelmRelease").await?.plural).within(namespace);
        let releases: Vec<Release> = match name {
            Some(name) => Vec::from_iter(api.get(name).await?),
            None => api.list("").await?,
        };
        stream::iter(&releases)
            .map(|release| Self::on(connection, release, grace, None))
            .buffered(8)
            .try_collect()
            .await
    }

    /// The report in one line, for a log.
    pub(crate) fn headline(&self) -> String {
        let version = |version: Option<u64>| version.map_or("none".into(), |version| format!("v{version}"));
        let state = format!(
            "{}/{}: Ready {}, summary {}, snapshot {}, stored {}",
            self.namespace,
            self.name,
            self.ready.as_ref().map_or("unset", |ready| &ready.status),
            self.summary.status,
            version(self.history.first().map(|snapshot| snapshot.version)),
            version(self.stored.iter().flatten().next().map(|revision| revision.version)),
        );
        let findings = self.findings.iter().map(|finding| finding.kind.to_string());
        let unconfirmed = self.unconfirmed.iter().map(|finding| format!("{} not yet confirmed", finding.kind));
        [state].into_iter().chain(findings).chain(unconfirmed).chain(self.notes.clone()).collect::<Vec<_>>().join(", ")
    }
}
