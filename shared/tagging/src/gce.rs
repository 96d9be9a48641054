//! Labels Compute Engine's VMs and disks: read, merge, and write the whole map back.

mod operation;
mod plan;

use std::{collections::BTreeSet, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;
use watchpost_checkup::Coverage;
use watchpost_cloud::google::Service;
use watchpost_kubernetes::Error;
use watchpost_runtime::{Context, Edit, Failure};

use crate::{Also, GceResource, Keys, Tags, report::Report};
pub(crate) use plan::warnings;

type Task<'a> = crate::Task<'a, GceResource>;

const COMPUTE: Service = Service { name: "COMPUTE", url: "https://compute.googleapis.com/compute/v1/" };
/// How many times to try a write that conflicts with another writer's, before the event fails and is retried.
const MAX_TRIES: usize = 5;
/// How many jobs run at once. Each resource needs its own calls, and one Namespace may have thousands of disks.
const AT_ONCE: usize = 16;
/// The waits for a rate limit or a busy resource start at the first, and double up to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// The time that must be left after a pause, for a write and its operation.
const TIME_FOR_A_WRITE: Duration = Duration::from_secs(5);
/// Text that the CSI and in-tree drivers write in the description of each disk that they create.
const MARK_OF_A_DRIVER: &str = "kubernetes.io/created-for/";

/// An instance or a disk.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Labelled {
    #[serde(default)]
    labels: Tags,
    label_fingerprint: String,
    #[serde(default)]
    description: String,
    /// An instance's attached disks. Empty for a disk.
    #[serde(default)]
    disks: Vec<AttachedDisk>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AttachedDisk {
    #[serde(default)]
    auto_delete: bool,
    /// The disk's URL. A local SSD has none.
    source: Option<String>,
}

impl AttachedDisk {
    fn if_deleted_with_its_instance(&self) -> Option<GceResource> {
        let url = self.source.as_deref().filter(|_| self.auto_delete)?;
        GceResource::disk(&url[url.find("projects/")?..])
    }
}

pub(crate) async fn label(tasks: Vec<Task<'_>>, keys: &Keys, also: &[Also], context: &Context) -> Vec<Report> {
    let labelling: Vec<_> = tasks.iter().map(|task| label_with_its_disks(task, keys, also, context)).collect();
    stream::iter(labelling).buffered(AT_ONCE).concat().await
}

async fn label_with_its_disks(task: &Task<'_>, keys: &Keys, also: &[Also], context: &Context) -> Vec<Report> {
    let (report, disks) = label_one(task, keys, context).await;
    let mut reports = vec![report];
    if also.contains(&Also::Volumes) {
        let disks: Vec<_> = disks.into_iter().map(|disk| task.for_attachment(disk)).collect();
        let labelled = join_all(disks.iter().map(|disk| label_one(disk, keys, context))).await;
        reports.extend(labelled.into_iter().map(|(report, _)| report));
    }
    reports
}

/// Labels one resource. For an instance, also returns the disks that are deleted with it.
async fn label_one(task: &Task<'_>, keys: &Keys, context: &Context) -> (Report, Vec<GceResource>) {
    for _ in 0..MAX_TRIES {
        let report = match label_patiently(task, keys, context).await {
            Ok(done) => return done,
            // Someone else wrote since we read, so our map must be merged again, never resent.
            Err(error) if error.is(412) => continue,
            Err(error) if error.is(404) => {
                let description = format!("{} {}", task.resource.kind.noun(), task.resource.name);
                task.not_found(&description, &error.to_string())
            }
            Err(error) if is_not_ready(&error) => task.failed(Failure::of_message(error)),
            Err(error) if error.is(400) => task.failed(Failure::reject(error)),
            Err(error) if is_throttling(&error) => task.failed(Failure::throttled(error)),
            Err(error) => task.failed(Failure::retry(error)),
        };
        return (report, Vec::new());
    }
    (task.failed(Failure::retry(format!("the labels of {} keep changing", task.resource.name))), Vec::new())
}

/// Waits out a rate limit or a busy resource, for as long as the deadline allows.
async fn label_patiently(task: &Task<'_>, keys: &Keys, context: &Context) -> Result<(Report, Vec<GceResource>), Error> {
    let mut pause = FIRST_PAUSE;
    loop {
        let result = try_to_label(task, keys, context).await;
        let is_passing = result.as_ref().is_err_and(|error| is_throttling(error) || is_not_ready(error));
        if !is_passing || pause + TIME_FOR_A_WRITE > context.time_left() {
            return result;
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Compute Engine answers 400 for a resource that is being created, resized or snapshotted. A call spells the reason
/// `resourceNotReady`, and an operation `RESOURCE_NOT_READY`.
fn is_not_ready(error: &Error) -> bool {
    error.is(400) && has_reason(error, "resourcenotready")
}

/// Whether the error's message has this text, whatever its case, spaces and underscores.
fn has_reason(error: &Error, reason: &str) -> bool {
    error.to_string().to_lowercase().replace([' ', '_'], "").contains(reason)
}

/// Compute Engine answers 403 both to an exceeded rate quota and to a denial, so the message must tell them apart.
fn is_throttling(error: &Error) -> bool {
    let names_a_limit = has_reason(error, "ratelimitexceeded") || has_reason(error, "quotaexceeded");
    error.is(429) || (error.is(403) && names_a_limit)
}

async fn try_to_label(task: &Task<'_>, keys: &Keys, context: &Context) -> Result<(Report, Vec<GceResource>), Error> {
    let Task { resource, job, .. } = task;
    let google = context.fleet.google().await?;
    let found: Labelled = google.call(COMPUTE, &resource.path(), None).await?;
    if task.is_attachment && found.description.contains(MARK_OF_A_DRIVER) {
        return Ok((task.report(), Vec::new()));
    }

    let current = &found.labels;
    let plan = plan::plan(keys, &job.request, resource.kind, current);
    let covered = plan::covered(keys, &job.request, &plan);
    let plan::LabelPlan { labels, left_out, kept } = plan;
    if labels != *current && !context.dry_run {
        let body = json!({"labels": labels, "labelFingerprint": found.label_fingerprint});
        let started = google.call(COMPUTE, &[resource.path(), vec!["setLabels"]].concat(), Some(&body)).await?;
        operation::finish(google, resource, started).await?;
    }

    let changed = current.keys().chain(labels.keys()).filter(|key| current.get(*key) != labels.get(*key));
    let edit = |key| Edit::new(&resource.name, key, current.get(key).cloned(), labels.get(key).cloned());
    let edits = changed.collect::<BTreeSet<_>>().into_iter().map(edit).collect();
    let coverage =
        Coverage { kind: resource.kind.noun().into(), resource: resource.path().join("/"), keys: covered, kept };
    let report = Report { edits, failures: left_out, coverage: Some(coverage), ..task.report() };
    Ok((report, found.disks.iter().filter_map(AttachedDisk::if_deleted_with_its_instance).collect()))
}
