use serde_json::{Value, json};
use watchpost_runtime::testing;

use super::*;

const AUTO: &str = "reloader.stakater.com/auto";

/// The Secret `db`, created at `hour`.
fn secret(change: Change, uid: &str, version: u64, hour: u8) -> Source {
    let created = format!("2026-01-01T0{hour}:00:00Z");
    let metadata = json!({"name": "db", "namespace": "n", "uid": uid, "resourceVersion": version.to_string(), "creationTimestamp": created});
    Source::of(&testing::event(change, json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata})))
        .unwrap()
        .unwrap()
}

fn workload(annotations: &Value, pod: &Value) -> Workload {
    let metadata = json!({"name": "web", "annotations": annotations, "creationTimestamp": "2026-01-01T02:00:00Z"});
    serde_json::from_value(json!({"metadata": metadata, "spec": {"template": {"spec": pod}}})).unwrap()
}

#[test]
fn a_source_is_used_by_a_volume_a_projection_or_a_variable_of_any_container() {
    let follows =
        |pod: Value| workload(&json!({"watchpost/restart": "true"}), &pod).follows(&secret(Change::Changed, "a", 1, 1));
    assert!(follows(json!({"volumes": [{"secret": {"secretName": "db"}}]})));
    assert!(follows(json!({"volumes": [{"projected": {"sources": [{"secret": {"name": "db"}}]}}]})));
    assert!(follows(json!({"initContainers": [{"envFrom": [{"secretRef": {"name": "db"}}]}]})));
    assert!(follows(json!({"containers": [{}, {"env": [{"valueFrom": {"secretKeyRef": {"name": "db"}}}]}]})));
    assert!(!follows(json!({"volumes": [{"configMap": {"name": "db"}}, {"secret": {"secretName": "other"}}]})));
}

#[test]
fn reloaders_annotations_mean_what_they_do_there() {
    let user = json!({"volumes": [{"secret": {"secretName": "db"}}]});
    let mut source = secret(Change::Changed, "a", 1, 1);
    for (annotations, pod, follows) in [
        (json!({}), &user, false),
        (json!({AUTO: "true"}), &user, true),
        (json!({AUTO: "false"}), &user, false),
        (json!({AUTO: "true", "watchpost/restart": "false"}), &user, false),
        (json!({"secret.reloader.stakater.com/auto": "true"}), &user, true),
        (json!({"configmap.reloader.stakater.com/auto": "true"}), &user, false),
        (json!({"secret.reloader.stakater.com/reload": "other, d."}), &json!({}), true),
        (json!({"secret.reloader.stakater.com/reload": "d,("}), &user, false),
        (json!({AUTO: "true", "secrets.exclude.reloader.stakater.com/reload": "a,db"}), &user, false),
        (json!({"reloader.stakater.com/search": "true"}), &user, false),
    ] {
        assert_eq!(workload(&annotations, pod).follows(&source), follows, "{annotations}");
    }
    source.is_a_match = true;
    assert!(workload(&json!({"reloader.stakater.com/search": "true"}), &user).follows(&source));
    source.is_ignored = true;
    assert!(!workload(&json!({AUTO: "true"}), &user).follows(&source));
}

#[test]
fn one_change_is_one_rollout_however_often_and_late_its_event_comes() {
    let mut web = workload(&json!({}), &json!({}));
    let mut rolls = |source: Source| {
        let Some(step) = plan::step(&source, &web) else { return false };
        let is_a_rollout = step.patch["spec"].is_object();
        let annotated = if is_a_rollout { &mut web.spec.template.metadata } else { &mut web.metadata };
        annotated.annotations.insert(step.key, step.to);
        is_a_rollout
    };
    assert!(!rolls(secret(Change::Added, "a", 5, 3)), "a new source");
    assert!(!rolls(secret(Change::Deleted, "a", 6, 3)));
    assert!(rolls(secret(Change::Added, "b", 7, 4)), "a source that was re-created");
    assert!(rolls(secret(Change::Changed, "b", 10, 4)));
    for late in
        [secret(Change::Changed, "b", 10, 4), secret(Change::Changed, "b", 9, 4), secret(Change::Changed, "a", 5, 3)]
    {
        assert!(!rolls(late));
    }
    assert!(rolls(secret(Change::Changed, "c", 2, 5)), "a source in a rebuilt cluster");
}
