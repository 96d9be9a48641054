//! What a tagger asks for.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use watchpost_runtime::Failure;

use crate::{PastValues, Prune, Resource, Wanted, report::Report};

/// How long after an object's creation "not found" is retried. A cloud gives that answer both for a resource that is
/// too new and for one that is deleted, and only the Kubernetes object's age tells which.
const TOO_NEW: SignedDuration = SignedDuration::from_mins(5);

/// What is deleted with an instance, and gets its tags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Also {
    /// EBS volumes, and GCE disks.
    Volumes,
    /// On EC2 only: GCE's take no labels.
    NetworkInterfaces,
}

/// A request, with the instance or volume that it is for.
pub struct Job {
    /// The name of the event's cluster.
    pub cluster: String,
    /// What to tag.
    pub resource: Resource,
    /// The tags to set and to delete.
    pub request: Request,
}

/// What one object asks of its resource.
pub struct Request {
    /// The tags that the resource should have.
    pub wanted: Wanted,
    /// What the object asked for before, as far as its event shows.
    pub past: PastValues,
    /// Which tags may be deleted, at most. The `prune` setting can restrict this further.
    pub prune: Prune,
    /// Whether the object has just changed, so that an earlier write may not show yet.
    pub just_changed: bool,
    /// When the Node or the PersistentVolume was created.
    pub created: Option<Timestamp>,
}

/// One resource to tag, in one cloud.
pub(crate) struct Task<'a, R> {
    /// The index of the task's event in the batch.
    pub position: usize,
    pub job: &'a Job,
    pub resource: R,
    /// Whether the resource is a volume or an interface that is attached to the job's instance.
    pub is_attachment: bool,
}

impl<'a, R> Task<'a, R> {
    pub fn new(position: usize, job: &'a Job, resource: R) -> Self {
        Self { position, job, resource, is_attachment: false }
    }

    pub fn for_attachment(&self, resource: R) -> Self {
        Self { position: self.position, job: self.job, resource, is_attachment: true }
    }

    pub fn report(&self) -> Report {
        Report { position: self.position, ..Report::default() }
    }

    pub fn failed(&self, failure: Failure) -> Report {
        Report { failures: vec![failure], ..self.report() }
    }

    /// The report for a resource that was not found: a retry if its object is new, and otherwise a skip. `description`
    /// names the resource, as in `instance i-0abc`.
    pub fn not_found(&self, description: &str, error: &str) -> Report {
        let created = self.job.request.created;
        if created.is_some_and(|created| Timestamp::now().duration_since(created) < TOO_NEW) {
            return self.failed(Failure::retry(error));
        }
        Report { skipped: Some(format!("the {description} is gone")), ..self.report() }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::{Keys, keys::tests::tags};

    /// Builds the request of an object that has `labels` now, and had each of `past` before.
    pub fn request(keys: &Keys, prune: Prune, past: &[&str], labels: &str) -> Request {
        let wanted = |labels: &str| keys.wanted(&tags(labels), &tags(""));
        let past = past.iter().map(|labels| wanted(labels)).collect();
        Request { wanted: wanted(labels), past, prune, just_changed: false, created: None }
    }
}
