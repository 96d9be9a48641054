//! What we change in the operator's objects, and the order in which they are applied.

use serde_json::{Map, Value, json};
use watchpost_runtime::Failure;

use crate::{
    OPERATOR,
    yaml::{map_at, text, title},
};

const LAST_STAGE_ORDER: [&str; 13] = [
    "ClusterRoleBinding",
    "ResourceQuota",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ConfigMap",
    "Secret",
    "Service",
    "LimitRange",
    "Deployment",
    "StatefulSet",
    "CronJob",
    "PodDisruptionBudget",
];

/// The labels that the operator's Helm chart selects on. Using them lets the chart take over the install later.
fn two_labels() -> Map<String, Value> {
    ["name", "instance"].map(|key| (format!("app.kubernetes.io/{key}"), OPERATOR.into())).into_iter().collect()
}

/// Splits the objects into three stages: CRDs, Namespaces and ClusterRoles; `*Class` kinds; and the rest. Each stage
/// must be ready before the next begins.
pub(crate) fn stages(objects: Vec<Value>, multitenant: bool) -> Result<[Vec<Value>; 3], Failure> {
    if objects.is_empty() {
        return Err(Failure::reject("the manifest holds no objects"));
    }
    let mut stages = [const { Vec::new() }; 3];
    for mut object in objects {
        adapt(&mut object, multitenant)?;
        let stage = match text(&object, "/kind") {
            "CustomResourceDefinition" | "Namespace" | "ClusterRole" => 0,
            kind if kind.ends_with("Class") => 1,
            _ => 2,
        };
        stages[stage].push(object);
    }
    stages[2].sort_by_key(|object| {
        let kind = text(object, "/kind");
        // Admission webhooks go last: one applied before its server would refuse every later object.
        (
            kind.ends_with("WebhookConfiguration"),
            LAST_STAGE_ORDER.iter().position(|known| *known == kind).unwrap_or(usize::MAX),
        )
    });
    Ok(stages)
}

fn adapt(object: &mut Value, multitenant: bool) -> Result<(), Failure> {
    map_at(object, &["metadata", "labels"])?.extend(two_labels());
    if object["kind"] == "Service" {
        *map_at(object, &["spec", "selector"])? = two_labels();
    }
    if object["kind"] == "Deployment" {
        *map_at(object, &["spec", "selector", "matchLabels"])? = two_labels();
        map_at(object, &["spec", "template", "metadata", "labels"])?.extend(two_labels());
        set_variable(object, "REPORTING_INTERVAL", "30s")?;
        if multitenant {
            set_variable(object, "DEFAULT_SERVICE_ACCOUNT", OPERATOR)?;
        }
    }
    Ok(())
}

/// Sets an environment variable, replacing any of the same name, since server-side apply refuses duplicates.
fn set_variable(deployment: &mut Value, name: &str, value: &str) -> Result<(), Failure> {
    let no_container = Failure::reject(format!("{} has no container", title(deployment)));
    let container = deployment
        .pointer_mut("/spec/template/spec/containers/0")
        .and_then(Value::as_object_mut)
        .ok_or(no_container)?;
    let mut variables = container.get("env").and_then(Value::as_array).cloned().unwrap_or_default();
    // A variable is replaced where it stands, since a later one may refer to it.
    let place = variables.iter().position(|variable| variable["name"] == name).unwrap_or(variables.len());
    variables.retain(|variable| variable["name"] != name);
    variables.insert(place, json!({"name": name, "value": value}));
    container.insert("env".into(), variables.into());
    Ok(())
}

/// Keeps an existing Deployment's selector, which is immutable, and adds its labels to the Pod template.
pub(crate) fn keep_live_selector(object: &mut Value, live: &Value) -> Result<(), Failure> {
    if let Some(selector) = live["spec"]["selector"].as_object().filter(|_| object["kind"] == "Deployment") {
        map_at(object, &["spec", "selector"])?.clone_from(selector);
        let labels = selector.get("matchLabels").and_then(Value::as_object).cloned().unwrap_or_default();
        map_at(object, &["spec", "template", "metadata", "labels"])?.extend(labels);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(kind: &str) -> Value {
        let container = json!({"env": [{"name": "REPORTING_INTERVAL", "value": "5m"}, {"name": "OTHER"}, {"name": "REPORTING_INTERVAL"}]});
        let template = json!({"metadata": {"labels": {"pod": "kept"}}, "spec": {"containers": [container]}});
        json!({"kind": kind, "metadata": {"name": "x", "labels": {"own": "kept"}}, "spec": {"selector": {"matchLabels": {"old": "x"}}, "template": template}})
    }

    #[test]
    fn objects_go_in_three_stages_with_webhooks_last() {
        let kinds = [
            "ValidatingWebhookConfiguration",
            "Widget",
            "Deployment",
            "PriorityClass",
            "ServiceAccount",
            "ClusterRole",
            "ClusterRoleBinding",
            "Namespace",
        ];
        let staged = stages(kinds.map(object).into(), false)
            .unwrap()
            .map(|stage| stage.iter().map(|object| text(object, "/kind")).collect::<Vec<_>>().join(" "));
        assert_eq!(
            staged,
            [
                "ClusterRole Namespace",
                "PriorityClass",
                "ClusterRoleBinding ServiceAccount Deployment Widget ValidatingWebhookConfiguration"
            ]
        );
    }

    #[test]
    fn adapting_twice_is_adapting_once() {
        let mut deployment = object("Deployment");
        for _ in 0..2 {
            adapt(&mut deployment, true).unwrap();
            let expected = json!([
                {"name": "REPORTING_INTERVAL", "value": "30s"}, {"name": "OTHER"}, {"name": "DEFAULT_SERVICE_ACCOUNT", "value": "flux-operator"},
            ]);
            assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["env"], expected);
        }
        assert_eq!(deployment["spec"]["selector"], json!({"matchLabels": two_labels()}));
        assert_eq!(
            [&deployment["metadata"]["labels"]["own"], &deployment["spec"]["template"]["metadata"]["labels"]["pod"]],
            ["kept", "kept"]
        );
    }

    #[test]
    fn a_part_of_the_wrong_type_is_named() {
        let mut service = json!({"kind": "Service", "metadata": {"name": "x"}, "spec": "text"});
        assert_eq!(adapt(&mut service, false), Err(Failure::reject("Service/x: spec.selector is not a map")));
    }
}
