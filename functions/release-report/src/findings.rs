//! Finds disagreements between a release's status and Helm's storage.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::{
    release::Release,
    storage::{Origin, Revision},
};

/// The kinds of disagreement. Each is also an Event's reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum FindingKind {
    /// The latest revision has been pending for longer than its action may take.
    StuckPending,
    /// Something other than Flux made a newer revision, or replaced Flux's.
    OutOfBandChange,
    /// The revision that Flux deployed is gone or uninstalled.
    ReleaseMissing,
    /// Ready contradicts the other conditions, or the storage.
    StaleReady,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One disagreement.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// The kind of disagreement.
    pub kind: FindingKind,
    /// The Helm revision that the finding is about.
    pub revision: u64,
    /// A description for people. It contains no timestamp, so that a repeated finding has the same text.
    pub message: String,
    /// When the finding counts as confirmed. Until then it may be a normal lag, since Helm writes its storage before
    /// helm-controller writes the status.
    #[serde(skip)]
    pub(crate) due: Timestamp,
}

/// `stored` is oldest first, and `None` where the storage can't be seen.
pub(crate) fn find(release: &Release, stored: Option<&[Revision]>, grace: SignedDuration) -> Vec<Finding> {
    let latest = stored.and_then(<[_]>::last);
    let found = [
        latest.and_then(|latest| stuck_pending(release, latest, grace)),
        stored.and_then(|stored| out_of_band(release, stored, grace)),
        latest.and_then(|latest| replaced(release, latest, grace)),
        stored.and_then(|stored| missing(release, stored, grace)),
        stale_ready(release, latest, grace),
    ];
    found.into_iter().flatten().collect()
}

/// Starts the grace period of a missing release at `storage_changed`, which may be when its revisions were deleted.
pub(crate) fn allow_for_a_deletion(found: &mut [Finding], storage_changed: Option<Timestamp>, grace: SignedDuration) {
    let Some(changed) = storage_changed else { return };
    for finding in found.iter_mut().filter(|finding| finding.kind == FindingKind::ReleaseMissing) {
        finding.due = finding.due.max(after(changed, grace));
    }
}

fn after(time: Timestamp, wait: SignedDuration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

fn stuck_pending(release: &Release, latest: &Revision, grace: SignedDuration) -> Option<Finding> {
    let Revision { version, status, time, hooks, .. } = latest;
    // Helm gives the whole timeout to each hook, and again to the rollout. The payload may be unreadable,
    // so one hook before and one after are always allowed for.
    let steps = i32::try_from(*hooks).unwrap_or(i32::MAX).max(2).saturating_add(1);
    let timeout = release.timeout(status);
    let message = format!("v{version} has been {status} for longer than {steps} steps of {timeout:#} may take");
    latest.is_pending().then(|| Finding {
        kind: FindingKind::StuckPending,
        revision: *version,
        message,
        due: after(*time, timeout.saturating_mul(steps).max(grace)),
    })
}

fn out_of_band(release: &Release, stored: &[Revision], grace: SignedDuration) -> Option<Finding> {
    let snapshot = release.latest()?;
    let latest = stored.last()?;
    let is_running = release.is("Reconciling").is_some()
        || latest.status == "uninstalling"
        || stored.iter().any(Revision::is_pending);
    let rollback = latest.rollback_to.map(|version| format!(", a rollback to v{version}")).unwrap_or_default();
    let suspended = if release.spec.suspend { "; the release is suspended, so this may be deliberate" } else { "" };
    let message =
        format!("Helm has v{}{rollback}, but Flux last made v{}{suspended}", latest.version, snapshot.version);
    (latest.version > snapshot.version && !is_running).then(|| Finding {
        kind: FindingKind::OutOfBandChange,
        revision: latest.version,
        message,
        due: after(latest.time, grace),
    })
}

/// Finds a revision that has the number of Flux's latest but is another, as after an uninstall and an install by hand.
fn replaced(release: &Release, latest: &Revision, grace: SignedDuration) -> Option<Finding> {
    let snapshot = release.latest().filter(|snapshot| snapshot.version == latest.version)?;
    let Origin { deployed, chart_version } = latest.origin.as_ref()?;
    let is_another = deployed.as_second() != snapshot.last_deployed?.as_second();
    let is_running = release.is("Reconciling").is_some() || latest.is_pending();
    let message = format!(
        "Helm's v{} was deployed at another time than Flux's: it has the chart version {chart_version}, and Flux's had {}",
        latest.version, snapshot.chart_version
    );
    (is_another && !is_running).then(|| Finding {
        kind: FindingKind::OutOfBandChange,
        revision: latest.version,
        message,
        due: after(latest.time, grace),
    })
}

fn missing(release: &Release, stored: &[Revision], grace: SignedDuration) -> Option<Finding> {
    let snapshot = release.latest().filter(|snapshot| snapshot.status == "deployed")?;
    // Nothing records when a revision was deleted, so use the last condition change. If helm-controller deleted the
    // revision, it changed a condition as it began.
    let (fate, since) = match stored.iter().find(|revision| revision.version == snapshot.version) {
        Some(revision) if revision.status == "uninstalled" => {
            ("it is uninstalled", revision.time.max(release.last_transition()))
        }
        Some(_) => return None,

        None => ("Helm no longer has it", release.last_transition()),
    };
    let message = format!("Flux deployed v{}, but {fate}", snapshot.version);
    Some(Finding { kind: FindingKind::ReleaseMissing, revision: snapshot.version, message, due: after(since, grace) })
}

fn stale_ready(release: &Release, latest: Option<&Revision>, grace: SignedDuration) -> Option<Finding> {
    let ready = release.condition("Ready")?;
    let summary = release.summary();
    let snapshot = release.latest();
    let deployed = snapshot.filter(|snapshot| {
        snapshot.status == "deployed"
            && latest.is_some_and(|stored| stored.version == snapshot.version && stored.status == "deployed")
    });
    // An attempt can differ in what no snapshot records, such as its post-renderers, and fail before Helm
    // stores anything. Then the controller is retrying, or the failure is newer than the deployed revision.
    let is_over =
        release.is("Reconciling").is_none() && latest.is_some_and(|stored| stored.time >= ready.last_transition_time);
    let is_last_attempt = deployed.is_some_and(|snapshot| {
        snapshot.chart_version == release.status.last_attempted_revision
            && snapshot.config_digest == release.status.last_attempted_config_digest
    });
    let revision =
        latest.map(|latest| latest.version).or(snapshot.map(|snapshot| snapshot.version)).unwrap_or_default();
    let (but, wait) = match (ready.status.as_str(), ready.reason.as_str()) {
        ("True", _) if summary.status == "False" => (format!("its other conditions say {}", summary.reason), grace),
        ("True", _) if latest.is_some_and(|latest| latest.status == "failed") => (format!("v{revision} failed"), grace),
        ("Unknown", _) if deployed.is_some() && !release.awaits_a_test() => {
            (format!("v{revision} is deployed"), release.timeout("").max(grace))
        }
        ("False", "InstallFailed" | "UpgradeFailed") if is_last_attempt && is_over => {
            (format!("the last attempt is deployed as v{revision}"), grace)
        }
        _ => return None,
    };
    let since = ready
        .last_transition_time
        .max(summary.last_transition_time)
        .max(latest.map(|latest| latest.time).unwrap_or_default());
    Some(Finding {
        kind: FindingKind::StaleReady,
        revision,
        message: format!("Ready is {}, but {but}", ready.status),
        due: after(since, wait),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::release::tests::release;

    /// Returns each finding with the minute at which it is due, for a release whose latest snapshot is v9, deployed.
    /// `stored` reads like `9:superseded 10:deployed`, and every revision dates from the epoch.
    fn found(spec: &Value, conditions: &str, stored: &str) -> String {
        let revision = |text: &str| {
            let (version, status) = text.split_once(':').unwrap();
            Revision {
                version: version.parse().unwrap(),
                status: status.into(),
                time: Timestamp::UNIX_EPOCH,
                rollback_to: None,
                hooks: 0,
                origin: None,
            }
        };
        let stored: Vec<_> = stored.split_whitespace().map(revision).collect();
        let release =
            release(spec, conditions, &json!([{"version": 9, "status": "deployed", "chartVersion": "1.0.0"}]));
        let findings = find(&release, Some(&stored), SignedDuration::from_mins(2));
        findings
            .iter()
            .map(|finding| format!("{}@{}", finding.kind, finding.due.as_second() / 60))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn each_disagreement_is_found_once_its_time_has_passed() {
        let (plain, slow, tested) =
            (json!({}), json!({"timeout": "10m0s", "upgrade": {"timeout": "1.5h"}}), json!({"test": {"enable": true}}));
        for (spec, conditions, stored, expected) in [
            (&plain, "Ready=True@1 Released=True@1", "9:deployed", ""),
            (&plain, "Ready=False@1:DependencyNotReady Released=True@1", "9:deployed", ""),
            (&plain, "", "9:superseded 10:deployed", "OutOfBandChange@2"),
            (&plain, "Reconciling=True@1", "9:superseded 10:deployed", ""),
            (&plain, "", "9:deployed 10:pending-upgrade", "StuckPending@15"),
            (&slow, "", "9:deployed 10:pending-upgrade", "StuckPending@270"),
            (&slow, "", "9:deployed 10:pending-rollback", "StuckPending@30"),
            (&plain, "", "", "ReleaseMissing@2"),
            (&plain, "", "9:uninstalled", "ReleaseMissing@2"),
            (&plain, "Ready=True@1 Released=False@1", "9:deployed", "StaleReady@2"),
            (&plain, "Ready=True@1 Released=True@1", "9:failed", "StaleReady@2"),
            (&plain, "Ready=Unknown@1 Released=True@1", "9:deployed", "StaleReady@5"),
            (&tested, "Ready=Unknown@1 Released=True@1", "9:deployed", ""),
            (&plain, "Ready=False@1:UpgradeFailed", "9:deployed", "StaleReady@2"),
            (&plain, "Ready=False@1:UpgradeFailed", "9:failed", ""),
            (&plain, "Ready=False@2:UpgradeFailed Reconciling=True@2", "9:deployed", ""),
        ] {
            assert_eq!(found(spec, conditions, stored), expected, "{conditions} with {stored}");
        }
    }

    #[test]
    fn with_no_history_nothing_is_out_of_band_and_with_no_storage_nothing_is_missing() {
        let stored = [Revision {
            version: 3,
            status: "deployed".into(),
            time: Timestamp::UNIX_EPOCH,
            rollback_to: None,
            hooks: 0,
            origin: None,
        }];
        assert!(find(&release(&json!({}), "", &json!([])), Some(&stored), SignedDuration::ZERO).is_empty());
        assert!(
            find(&release(&json!({}), "", &json!([{"version": 9, "status": "deployed"}])), None, SignedDuration::ZERO)
                .is_empty()
        );
    }

    #[test]
    fn each_hook_has_a_timeout_of_its_own_and_a_failure_after_the_deployed_revision_is_not_stale() {
        let revision = |status: &str, time| Revision {
            version: 9,
            status: status.into(),
            time,
            rollback_to: None,
            hooks: 4,
            origin: None,
        };
        let history = json!([{"version": 9, "status": "deployed", "chartVersion": "1.0.0"}]);
        let failed = release(&json!({}), "Ready=False@2:UpgradeFailed Stalled=True@2", &history);

        let pending = find(&failed, Some(&[revision("pending-upgrade", Timestamp::UNIX_EPOCH)]), SignedDuration::ZERO);
        assert_eq!(pending[0].due.as_second() / 60, 25);
        let an_hour_before = Timestamp::UNIX_EPOCH - SignedDuration::from_hours(1);
        assert!(find(&failed, Some(&[revision("deployed", an_hour_before)]), SignedDuration::ZERO).is_empty());
    }
}
