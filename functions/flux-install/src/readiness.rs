//! Checks whether a live object is ready, and works out how long we have been waiting for it.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    FIELD_MANAGER,
    yaml::{text, title},
};

/// What an install is waiting for.
#[derive(Debug)]
pub(crate) struct Blocker {
    pub message: String,
    pub since: Option<Timestamp>,
}

pub(crate) fn blocker(live: &Value) -> Option<Blocker> {
    let condition =
        |kind: &str| live["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind);
    let said = |kind| {
        condition(kind)
            .map(|found| text(found, "/message"))
            .filter(|said| !said.is_empty())
            .map(|said| format!(": {said}"))
            .unwrap_or_default()
    };
    let generation = live["metadata"]["generation"].as_i64();
    let problem = match text(live, "/kind") {
        _ if !live["metadata"]["deletionTimestamp"].is_null() => Some("is being deleted".into()),
        "CustomResourceDefinition" => {
            condition("Established").is_none_or(|found| found["status"] != "True").then(|| "is not established".into())
        }
        "Deployment" => {
            let status = &live["status"];
            let wanted = live["spec"]["replicas"].as_i64().unwrap_or(1);
            let rolled_out = ["replicas", "updatedReplicas", "availableReplicas"]
                .iter()
                .all(|count| status[count].as_i64().unwrap_or(0) == wanted);
            (!rolled_out || status["observedGeneration"].as_i64() < generation)
                .then(|| format!("is not available{}", said("Progressing")))
        }
        "FluxInstance" | "ResourceSet" => {
            let is_ready = condition("Ready")
                .is_some_and(|found| found["status"] == "True" && found["observedGeneration"].as_i64() == generation);
            (!is_ready).then(|| format!("is not ready{}", said("Ready")))
        }
        _ => None,
    }?;
    let ours = live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|entry| entry["manager"] == FIELD_MANAGER);
    let times = ours.map(|entry| text(entry, "/time")).chain([text(live, "/metadata/creationTimestamp")]);
    Some(Blocker {
        message: format!("{} {problem}", title(live)),
        since: times.filter_map(|time| time.parse().ok()).max(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ready_means_ready_at_this_generation() {
        let ready =
            |kind, status, at| json!({"conditions": [{"type": kind, "status": status, "observedGeneration": at}]});
        let rollout = |at, old| json!({"observedGeneration": at, "replicas": 1 + old, "updatedReplicas": 1, "availableReplicas": 1});
        for (kind, status, is_ready) in [
            ("FluxInstance", ready("Ready", "True", 3), true),
            ("FluxInstance", ready("Ready", "True", 2), false),
            ("FluxInstance", ready("Ready", "False", 3), false),
            ("FluxInstance", json!({}), false),
            ("Deployment", rollout(3, 0), true),
            ("Deployment", rollout(2, 0), false),
            ("Deployment", rollout(3, 1), false),
            ("CustomResourceDefinition", ready("Established", "True", 0), true),
            ("CustomResourceDefinition", json!({}), false),
            ("Service", json!({}), true),
        ] {
            let live = json!({"kind": kind, "metadata": {"generation": 3}, "status": status});
            assert_eq!(blocker(&live).is_none(), is_ready, "{live}");
        }
    }
}
