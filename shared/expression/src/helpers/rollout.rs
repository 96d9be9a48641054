//! `rollout`: how far a Deployment, a StatefulSet or a DaemonSet has got with its latest template.

use serde_json::Value as Json;
use watchpost_event::FieldPath;

use super::{condition, path_in_condition, paths_under, text};
use crate::Fault;

const RUNNING: &str = "running";
const FINISHED: &str = "finished";
const STUCK: &str = "stuck";
pub(super) const STATES: [&str; 3] = [RUNNING, FINISHED, STUCK];

pub(super) fn paths() -> Vec<FieldPath> {
    let counts = "observedGeneration replicas updatedReplicas availableReplicas \
        desiredNumberScheduled updatedNumberScheduled numberAvailable";
    let mut paths = paths_under(&["status"], counts);
    paths.extend([FieldPath::of(["metadata", "generation"]), FieldPath::of(["spec", "replicas"])]);
    paths.push(path_in_condition("Progressing", "reason"));
    paths
}

/// Only a Deployment has a deadline, so no other kind is ever stuck.
pub(super) fn state(object: &Json) -> Result<&'static str, Fault> {
    let number = |value: &Json| value.as_i64().unwrap_or_default();
    let count = |key: &str| number(&object["status"][key]);
    let (wanted, counts) = match text(&object["kind"]) {
        "Deployment" | "StatefulSet" => {
            (number(&object["spec"]["replicas"]), &["replicas", "updatedReplicas", "availableReplicas"][..])
        }
        "DaemonSet" => (count("desiredNumberScheduled"), &["updatedNumberScheduled", "numberAvailable"][..]),
        _ => return Err(Fault::Failed("`rollout` takes a Deployment, a StatefulSet or a DaemonSet".into())),
    };
    // Until its controller has seen the latest spec, the status is about the rollout before.
    if count("observedGeneration") < number(&object["metadata"]["generation"]) {
        return Ok(RUNNING);
    }
    let is_whole = counts.iter().all(|key| count(key) == wanted);
    Ok(match condition(object, "Progressing").map(|progress| text(&progress["reason"])) {
        Some("ProgressDeadlineExceeded") => STUCK,
        Some("NewReplicaSetAvailable") | None if is_whole => FINISHED,
        _ => RUNNING,
    })
}
