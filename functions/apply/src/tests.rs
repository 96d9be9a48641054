//! What `check` refuses, and the decisions that need no cluster.

use serde::Deserialize;
use serde_json::json;
use watchpost_config::{Config, Source};

use super::*;

#[derive(Default, Deserialize)]
struct Section {
    apply: Option<Settings>,
}

const NAMESPACES: &str = "watch: {apiVersion: v1, kind: Namespace, labelSelector: team}";
const FROM: &str = "from: {apiVersion: v1, kind: Secret, namespace: platform, name: registry}";

fn parse(rules: &str) -> Result<Settings, String> {
    let source = Source::new("test", format!("functions: {{apply: {{rules: {{{rules}}}}}}}"));
    Config::<Section>::parse(&source).map(|config| config.functions.apply.unwrap()).map_err(|error| error.to_string())
}

/// A rule on Namespaces. `$NAME` stands for the trigger's name, and `$TEAM` for one of its labels.
fn rule(rest: &str) -> String {
    let rest =
        rest.replace("$NAME", "'{{ object.metadata.name }}'").replace("$TEAM", "'{{ object.metadata.labels.team }}'");
    format!("r: {{{NAMESPACES}, {rest}}}")
}

fn config_map(metadata: &str, rest: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{{metadata}}}, {rest}}}")
}

#[test]
fn a_rule_that_a_tenant_could_steer_or_that_could_leak_or_loop_is_refused() {
    let own = "name: a, namespace: $NAME";
    for (rules, cause) in [
        (rule(&format!("create: {}", config_map("name: a, namespace: $TEAM", ""))), "no tenant can choose it"),
        (
            rule(&format!("create: {}", config_map("name: $TEAM, namespace: kube-system", ""))),
            "only the trigger's name",
        ),
        (
            rule(&format!("patch: {}", config_map("name: $NAME, namespace: kube-system", ""))),
            "needs a literal `metadata.name`",
        ),
        (rule("create: {apiVersion: v1, kind: $TEAM, metadata: {name: a}}"), "a literal `kind`"),
        (
            rule(&format!("{}, create: {}", FROM.replace("registry", "$TEAM"), config_map(own, ""))),
            "object.metadata.labels.team",
        ),
        (
            rule(&format!("{FROM}, create: {}", config_map(own, "data: '{{ source.data }}'"))),
            "only into a Secret's `data`",
        ),
        (
            rule(&format!("{FROM}, patch: {{metadata: {{annotations: '{{{{ source.metadata.annotations }}}}'}}}}")),
            "only into a Secret's",
        ),
        (rule(&format!("create: {}", config_map(own, "data: '{{ source.data }}'"))), "needs `from`"),
        (rule("patch: {metadata: {labels: {team: a}}}"), "would never come to rest"),
        (
            rule("when: '!has(object.metadata.labels.a)', patch: {metadata: {labels: {a: b}}}"),
            "would never come to rest",
        ),
        (
            format!(
                "a: {{{NAMESPACES}, patch: {{metadata: {{labels: {{a: 'x{{{{ object.metadata.labels.b }}}}'}}}}}}}}, \
                 b: {{{NAMESPACES}, patch: {{metadata: {{labels: {{b: 'x{{{{ object.metadata.labels.a }}}}'}}}}}}}}"
            ),
            "would never come to rest",
        ),
        ("r: {watch: {apiVersion: v1, kind: Namespace}, delete: true}".into(), "needs a `labelSelector`"),
        (rule("delete: true, groupBy: workload"), "there can be no `groupBy`"),
        (rule("delete: true, patch: {spec: {}}"), "give one of"),
    ] {
        let error = parse(&rules).err().unwrap_or_else(|| panic!("{rules} was accepted"));
        assert!(error.contains(cause), "{rules}: {error}");
    }
}

#[test]
fn a_replacement_drops_others_content_and_our_former_keys_and_keeps_others_metadata() {
    let ours = json!({"manager": "watchpost-create-r", "fieldsV1": {"f:immutable": {}, "f:metadata": {"f:labels": {"f:old": {}}}}});
    let metadata = json!({"labels": {"old": "1", "theirs": "2"}, "finalizers": ["f"], "managedFields": [ours]});
    let live = json!({"metadata": metadata, "data": {"a": "1", "added": "2"}, "binaryData": {"b": ""}, "immutable": false, "secrets": []});
    let mut next = wanted::replacement(&live, &json!({"metadata": {"labels": {"new": "3"}}, "data": {"a": "0"}}));
    next["metadata"]["managedFields"].take();
    let metadata =
        json!({"labels": {"new": "3", "theirs": "2"}, "annotations": {}, "finalizers": ["f"], "managedFields": null});
    assert_eq!(next, json!({"metadata": metadata, "data": {"a": "0"}, "secrets": []}));
}

#[test]
fn no_edit_and_no_refusal_shows_a_secrets_value() {
    let secret = |value| json!({"kind": "Secret", "metadata": {"name": "a"}, "data": {"key": value}});
    let edits =
        [diff::between(&secret("b2xk"), &secret("aHVudGVyMg==")), vec![diff::creation(&secret("b2xk"))]].concat();
    let shown: Vec<_> = edits.iter().map(ToString::to_string).collect();
    assert_eq!(
        shown,
        [r#"Secret/a ~data.key="(hidden)" (was "(hidden)")"#, r#"Secret/a +object={"data":{"key":"(hidden)"}}"#]
    );
    assert_eq!(
        diff::without_values("no hunter2 or aHVudGVyMg==".into(), &secret("aHVudGVyMg==")),
        "no (hidden) or (hidden)"
    );
}
