//! Compares a Flux HelmRelease's status with what Helm has stored, and raises an alert where they disagree.
//!
//! It writes only its own Events and alerts: helm-controller owns the release and the storage.

mod alert;
mod findings;
mod release;
mod report;
mod settings;
mod storage;

use serde_json::Value;
use watchpost_cluster::Connection;
use watchpost_event::{Change, Event};
use watchpost_runtime::{Context, Edit, Failure, Function, Named, Outcome, async_trait};

use alert::Notifier;
pub use findings::{Finding, FindingKind};
use release::{API, Release};
pub use release::{Condition, Snapshot, TestHook};
pub use report::Report;
pub use settings::Settings;
pub use storage::Revision;

struct ReleaseReport {
    settings: Settings,
    notifier: Notifier,
}

#[async_trait]
impl Function for ReleaseReport {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        let connection = context.connection(event).await?;
        let releases = concerned(event, &connection).await?;
        if releases.is_empty() {
            return Ok(Outcome::skipped("it concerns no HelmRelease"));
        }
        let (mut edits, mut headlines, mut in_grace) = (Vec::new(), Vec::new(), false);
        for release in &releases {
            let report = Report::on(&connection, release, *self.settings.grace).await?;
            for finding in &report.findings {
                edits.extend(self.raise(&connection, release, finding, context.dry_run).await?);
            }
            in_grace |= !report.unconfirmed.is_empty();
            headlines.push(report.headline());
        }
        let mut outcome = if in_grace { Outcome::waiting("").with_changes(edits) } else { Outcome::done(edits) };
        outcome.reason = headlines.join("; ");
        Ok(outcome)
    }
}

impl ReleaseReport {
    /// The Event is made last, so that it means "everyone has been told".
    async fn raise(
        &self,
        connection: &Connection,
        release: &Release,
        finding: &Finding,
        dry_run: bool,
    ) -> Result<Option<Edit>, Failure> {
        let notice = alert::notice(release, finding);
        if notice.is_recorded(connection).await? {
            return Ok(None);
        }
        if !dry_run {
            if let Some(notify) = &self.settings.notify {
                self.notifier.post(notify, connection, &notice).await?;
            }
            notice.record(connection, Settings::NAME).await?;
        }
        Ok(Some(Edit::new(&notice.regarding, finding.kind, Value::Null, notice.note)))
    }
}

/// The event's HelmRelease, or those that keep their storage in the event's Secret.
async fn concerned(event: &Event, connection: &Connection) -> Result<Vec<Release>, Failure> {
    let (api, object) = (connection.api(API, "helmreleases"), &event.object);
    let namespace = object.namespace.as_deref().unwrap_or_default();
    if object.kind == "HelmRelease" && event.change != Change::Deleted {
        return Ok(Vec::from_iter(api.within(namespace).get(&object.name).await?));
    }
    // A superseded revision always has a successor, whose own event will do.
    let is_news = object.kind == "Secret" && event.decode::<Value>()?["metadata"]["labels"]["status"] != "superseded";
    let Some(name) = storage::release_in(&object.name).filter(|_| is_news) else { return Ok(Vec::new()) };
    // Storage is usually beside its HelmRelease, which saves listing the cluster.
    for scope in [Some(namespace), None] {
        let mut releases: Vec<Release> = api.clone().within(scope).list("").await?;
        releases.retain(|release| release.spec.kube_config.is_none() && release.storage() == (namespace, name.into()));
        if !releases.is_empty() {
            return Ok(releases);
        }
    }
    Ok(Vec::new())
}
