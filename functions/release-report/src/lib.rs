//! Compares a Flux HelmRelease's status with what Helm has stored, and raises an alert where they disagree.
//!
//! The function writes only its own Events and alerts, because helm-controller owns the release and the storage.

mod alert;
mod findings;
mod owners;
mod release;
mod report;
mod settings;
mod storage;

use jiff::Timestamp;
use serde_json::Value;
use watchpost_event::{Cause, Change, Event};
use watchpost_kubernetes::{Connection, Notice};
use watchpost_runtime::{Context, Edit, Failure, Function, Named, Outcome, async_trait};

use alert::Notifier;
pub use findings::{Finding, FindingKind};
use owners::Owners;
use release::{API, Release};
pub use release::{Condition, Snapshot, TestHook};
pub use report::Report;
pub use settings::Settings;
pub use storage::Revision;

struct ReleaseReport {
    settings: Settings,
    notifier: Notifier,
    owners: Owners,
}

#[async_trait]
impl Function for ReleaseReport {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let connection = context.connection(event).await?;
        let releases = self.concerned(event, &connection).await?;
        if releases.is_empty() {
            return Ok(Outcome::skipped("it is a superseded revision, or concerns no HelmRelease"));
        }
        let mut edits = Vec::new();
        let mut headlines = Vec::new();
        let mut failures = Vec::new();
        let mut in_grace = false;
        for release in &releases {
            let report = Report::on(&connection, release, *self.settings.grace, storage_changed(event)).await?;
            for finding in &report.findings {
                let notice = alert::notice(release, finding);
                edits.extend(record(&connection, &notice, context.dry_run).await?);
                if !context.dry_run {
                    failures.extend(self.post(&connection, &notice).await.err());
                }
            }
            in_grace |= !report.unconfirmed.is_empty();
            headlines.push(report.headline());
        }
        if !failures.is_empty() {
            return Ok(Outcome::partly(edits, &failures));
        }
        let mut outcome = if in_grace { Outcome::waiting("").with_changes(edits) } else { Outcome::done(edits) };
        outcome.reason = headlines.join("; ");
        Ok(outcome)
    }
}

/// The latest time at which Helm's storage may have lost a revision, which leaves no trace of that time. `None` if the
/// event shows that the grace is over, or if no other event would confirm a finding.
fn storage_changed(event: &Event) -> Option<Timestamp> {
    let is_follow_up = event.cause == Some(Cause::FollowUp);
    match (event.object.kind.as_str(), event.change) {
        ("Secret", change) => event.time.filter(|_| change != Change::Resynced && !is_follow_up),
        // The deletion has a follow-up of its own.
        (_, change) if change == Change::Changed || is_follow_up => Some(Timestamp::now()),
        _ => None,
    }
}

/// Records a finding as an Event, unless it already is. This is done before posting, so that the finding is visible
/// even if notification-controller can't be reached.
async fn record(connection: &Connection, notice: &Notice, dry_run: bool) -> Result<Option<Edit>, Failure> {
    if notice.is_recorded(connection).await? {
        return Ok(None);
    }
    if !dry_run {
        notice.record(connection, Settings::NAME).await?;
    }
    Ok(Some(Edit::new(&notice.regarding, &notice.reason, Value::Null, notice.note.as_str())))
}

impl ReleaseReport {
    /// Posts a finding to notification-controller. Every event tries again until a receipt Event records a success.
    async fn post(&self, connection: &Connection, notice: &Notice) -> Result<(), Failure> {
        let Some(notify) = &self.settings.notify else { return Ok(()) };
        let receipt = alert::receipt(notice);
        if !receipt.is_recorded(connection).await? {
            self.notifier.post(notify, connection, notice).await?;
            receipt.record(connection, Settings::NAME).await?;
        }
        Ok(())
    }

    /// The event's HelmRelease, or those that keep their storage in the event's Secret.
    async fn concerned(&self, event: &Event, connection: &Connection) -> Result<Vec<Release>, Failure> {
        let object = &event.object;
        let namespace = object.namespace.as_deref().unwrap_or_default();
        if !self.settings.covers(namespace) {
            return Ok(Vec::new());
        }
        if object.kind == "HelmRelease" && event.change != Change::Deleted {
            let release = connection.api(API, "helmreleases").within(namespace).get(&object.name).await?;
            return Ok(Vec::from_iter(release));
        }
        // Skip a superseded revision: it always has a successor, whose own event triggers the check.
        let is_news =
            object.kind == "Secret" && event.decode::<Value>()?["metadata"]["labels"]["status"] != "superseded";
        let Some(name) = storage::release_in(&object.name).filter(|_| is_news) else { return Ok(Vec::new()) };
        Ok(self.owners.of(&event.cluster, connection, &(namespace.into(), name.into())).await?)
    }
}
