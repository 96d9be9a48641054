//! A HelmRelease, as far as we read it, and what follows from it alone.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use watchpost_kubernetes::Meta;

pub(crate) const API: &str = "helm.toolkit.fluxcd.io/v2";

#[derive(Deserialize)]
pub(crate) struct Release {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    release_name: String,
    target_namespace: String,
    storage_namespace: String,
    pub kube_config: Option<serde::de::IgnoredAny>,
    pub suspend: bool,
    timeout: String,
    install: Action,
    upgrade: Action,
    rollback: Action,
    test: Action,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Action {
    timeout: String,
    enable: bool,
    ignore_failures: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    storage_namespace: String,
    conditions: Vec<Condition>,
    pub history: Vec<Snapshot>,
    pub last_attempted_revision: String,
    pub last_attempted_config_digest: String,
}

/// A status condition, either read from the release or derived by `Release::summary`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type", skip_serializing)]
    pub(crate) kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// The cause in one word, such as `UpgradeFailed`.
    pub reason: String,
    /// The explanation for people.
    pub message: String,
    #[serde(skip_serializing)]
    observed_generation: i64,
    #[serde(skip_serializing)]
    pub(crate) last_transition_time: Timestamp,
}

/// What helm-controller recorded of one revision.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    pub name: String,
    pub version: u64,
    pub status: String,
    pub chart_name: String,
    pub chart_version: String,
    pub app_version: String,
    pub config_digest: String,
    pub oci_digest: String,
    /// When Helm made the revision.
    #[serde(skip_serializing)]
    pub(crate) last_deployed: Option<Timestamp>,
    /// The test results. `None` means that no tests have run, and an empty map that they ran but the chart has none.
    pub test_hooks: Option<BTreeMap<String, TestHook>>,
}

/// The last run of one test.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct TestHook {
    /// `Succeeded` or `Failed`.
    pub phase: String,
}

impl Release {
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn latest(&self) -> Option<&Snapshot> {
        self.status.history.iter().max_by_key(|snapshot| snapshot.version)
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    pub fn is(&self, kind: &str) -> Option<&Condition> {
        self.condition(kind).filter(|condition| condition.status == "True")
    }

    pub fn last_transition(&self) -> Timestamp {
        self.status.conditions.iter().map(|condition| condition.last_transition_time).max().unwrap_or_default()
    }

    /// The namespace and name under which Helm stores the release. The status says what was done, so it overrides the
    /// spec.
    pub fn storage(&self) -> (&str, String) {
        let namespaces = [&self.status.storage_namespace, &self.spec.storage_namespace];
        let namespace =
            namespaces.into_iter().find(|namespace| !namespace.is_empty()).map_or(self.namespace(), String::as_str);
        (
            namespace,
            self.latest()
                .map(|snapshot| snapshot.name.clone())
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| self.helm_name()),
        )
    }

    fn helm_name(&self) -> String {
        let name = match (self.spec.release_name.as_str(), self.spec.target_namespace.as_str()) {
            ("", "") => self.metadata.name.clone(),
            ("", target) => format!("{target}-{}", self.metadata.name),
            (given, _) => given.into(),
        };
        if name.len() <= 53 {
            return name;
        }
        format!("{}-{}", &name[..name.floor_char_boundary(40)], &hex::encode(Sha256::digest(&name))[..12])
    }

    /// How long the action behind a revision with this status may take.
    pub fn timeout(&self, revision_status: &str) -> SignedDuration {
        let action = match revision_status {
            "pending-install" => &self.spec.install.timeout,
            "pending-upgrade" => &self.spec.upgrade.timeout,
            "pending-rollback" => &self.spec.rollback.timeout,
            _ => "",
        };
        [action, &self.spec.timeout]
            .into_iter()
            .find_map(|timeout| timeout.parse().ok())
            .unwrap_or(SignedDuration::from_mins(5))
    }

    pub fn awaits_a_test(&self) -> bool {
        self.spec.test.enable && self.latest().is_some_and(|snapshot| snapshot.test_hooks.is_none())
    }

    /// The Ready condition that Released, TestSuccess and Remediated imply. The one with the highest observed
    /// generation decides, and priority breaks ties.
    pub fn summary(&self) -> Condition {
        let tests_count = self.spec.test.enable && !self.spec.test.ignore_failures;
        let rising_priority =
            ["Released", "TestSuccess", "Remediated"].into_iter().filter(|kind| tests_count || *kind != "TestSuccess");
        // On a tie, `max_by_key` returns the last, which has the highest priority.
        match rising_priority
            .filter_map(|kind| self.condition(kind))
            .max_by_key(|condition| condition.observed_generation)
        {
            Some(remediated) if remediated.kind == "Remediated" => {
                Condition { status: "False".into(), ..remediated.clone() }
            }
            Some(winner) => winner.clone(),
            None => Condition { status: "Unknown".into(), ..Condition::default() },
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// `conditions` reads like `Released=True@4 Ready=False@4:Reason`. They all date from the epoch.
    pub fn release(spec: &Value, conditions: &str, history: &Value) -> Release {
        let condition = |text: &str| {
            let parts: Vec<_> = text.split(['=', '@', ':']).collect();
            json!({"type": parts[0], "status": parts[1], "observedGeneration": parts[2].parse::<i64>().unwrap(), "reason": parts.get(3).unwrap_or(&parts[0])})
        };
        let conditions: Value = conditions.split_whitespace().map(condition).collect();
        let status = json!({"conditions": conditions, "history": history, "lastAttemptedRevision": "1.0.0"});
        Release::deserialize(json!({"metadata": {"name": "shop", "namespace": "apps"}, "spec": spec, "status": status}))
            .unwrap()
    }

    #[test]
    fn the_newest_candidate_wins_and_priority_breaks_ties() {
        let on = json!({"enable": true});
        let ignoring = json!({"enable": true, "ignoreFailures": true});
        let off = json!({});
        for (test, conditions, expected) in [
            (&on, "Released=True@4 TestSuccess=False@4", "False TestSuccess"),
            (&ignoring, "Released=True@4 TestSuccess=False@4", "True Released"),
            (&off, "Released=True@4 TestSuccess=False@4", "True Released"),
            (&off, "Released=False@4 Remediated=True@4", "False Remediated"),
            (&off, "Remediated=True@4 Released=True@5", "True Released"),
            (&off, "Stalled=True@4", "Unknown "),
        ] {
            let summary = release(&json!({"test": test}), conditions, &json!([])).summary();
            assert_eq!(format!("{} {}", summary.status, summary.reason), expected, "{conditions}");
        }
    }

    #[test]
    fn the_storage_is_named_as_helm_controller_names_it() {
        let long = "a".repeat(54);
        for (spec, history, expected) in [
            (json!({}), json!([]), "apps/shop"),
            (json!({"targetNamespace": "prod", "storageNamespace": "helm"}), json!([]), "helm/prod-shop"),
            (
                json!({"releaseName": "new"}),
                json!([{"name": "older", "version": 9}, {"name": "old", "version": 10}]),
                "apps/old",
            ),
            (json!({"releaseName": long}), json!([]), &format!("apps/{}-a3f01b693925", &long[..40])),
        ] {
            let release = release(&spec, "", &history);
            let (namespace, name) = release.storage();
            assert_eq!(format!("{namespace}/{name}"), expected);
        }
    }
}
