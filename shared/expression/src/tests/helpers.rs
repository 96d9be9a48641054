//! `workload`, `failure`, `condition`, `imageChanges` and `rollout`.

use serde_json::{Value, json};
use watchpost_event::View;

use crate::{Condition, Expression, OBJECT, RouteKey, Scope};

const SCOPE: Scope = Scope { subject: "it", variables: &[OBJECT, "previous"], is_test: false };

/// Evaluates on the whole object, and checks that the part which a route would show gives the same.
fn value(source: &str, object: &Value) -> Value {
    let condition = Condition::compile(RouteKey::GroupBy, source).unwrap();
    let view = View::new("v1", object["kind"].as_str().unwrap(), condition.paths(), false);
    let expression = Expression::compile(source, SCOPE).unwrap();
    let on = |object: &Value| expression.value_or_null(&[(OBJECT, object)]).unwrap();
    assert_eq!(on(&view.apply(object.to_string().as_bytes()).unwrap()), on(object), "{source}");
    on(object)
}

#[test]
fn a_workload_is_a_pods_deployment_or_else_the_controller_or_else_the_object() {
    for (kind, name, controller, title) in [
        ("ReplicaSet", "web-5d4f8c7b9", true, "Deployment shop/web"),
        ("ReplicaSet", "bare", true, "ReplicaSet shop/bare"),
        ("StatefulSet", "db", true, "StatefulSet shop/db"),
        ("ConfigMap", "other", false, "Pod shop/p"),
        ("Node", "worker", true, "Pod shop/p"),
    ] {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": controller});
        let labels = json!({"pod-template-hash": "5d4f8c7b9"});
        let metadata = json!({"name": "p", "namespace": "shop", "labels": labels, "ownerReferences": [owner]});
        assert_eq!(value("workload.title", &json!({"kind": "Pod", "metadata": metadata})), title);
    }
}

#[test]
fn an_events_workload_is_guessed_from_the_name_of_what_it_is_about() {
    for (kind, namespace, name, title) in [
        ("Pod", "shop", "web-5d4f8c7b9-x2x9z", "Deployment shop/web"),
        ("ReplicaSet", "shop", "web-5d4f8c7b9", "Deployment shop/web"),
        ("Pod", "shop", "agent-x2x9z", "Pod shop/agent-*"),
        ("Pod", "shop", "db-12", "StatefulSet shop/db"),
        ("Pod", "shop", "my-redis", "Pod shop/my-redis"),
        ("Node", "", "worker-1", "Node worker-1"),
    ] {
        let about = json!({"kind": kind, "namespace": namespace, "name": name});
        let event =
            json!({"kind": "Event", "metadata": {"name": "e", "namespace": "default"}, "involvedObject": about});
        assert_eq!(value("workload.title", &event), title);
    }
}

#[test]
fn a_failure_is_that_of_a_container_which_is_down_or_else_the_latest() {
    let run = |reason: &str, code: u8, hour: u8| json!({"terminated": {"reason": reason, "exitCode": code, "finishedAt": format!("2026-01-01T0{hour}:00:00Z")}});
    let (running, never) = (json!({"running": {}}), json!({}));
    let waiting = |reason: &str| json!({"waiting": {"reason": reason, "message": "no"}});
    let old_kill = (&running, &run("OOMKilled", 137, 1));
    for (app, init, expected) in [
        ((&waiting("PodInitializing"), &never), (&running, &never), json!(["", "", false])),
        ((&running, &never), (&run("Completed", 0, 1), &never), json!(["", "", false])),
        (old_kill, (&running, &never), json!(["app", "OOMKilled, exit code 137", false])),
        (old_kill, (&running, &run("Error", 1, 2)), json!(["init", "Error, exit code 1", false])),
        (old_kill, (&run("Error", 2, 0), &never), json!(["init", "Error, exit code 2", true])),
        (
            (&waiting("CrashLoopBackOff"), &run("Completed", 0, 1)),
            old_kill,
            json!(["app", "Completed, exit code 0", true]),
        ),
        ((&waiting("ErrImagePull"), &never), old_kill, json!(["app", "ErrImagePull: no", true])),
    ] {
        let list = |name, (state, last_state)| json!([{"name": name, "state": state, "lastState": last_state}]);
        let status = json!({"containerStatuses": list("app", app), "initContainerStatuses": list("init", init)});
        let mut pod = json!({"kind": "Pod", "metadata": {"name": "p"}, "status": status});
        assert_eq!(value("[failure.container, failure.why, failure.down]", &pod), expected);

        pod["metadata"]["deletionTimestamp"] = "2026-01-01T03:00:00Z".into();
        assert_eq!(value("failure.down", &pod), false);
    }
}

#[test]
fn only_the_images_that_differ_are_changes() {
    let pod = |containers: &str| {
        let container = |text: &str| text.split_once('=').map(|(name, image)| json!({"name": name, "image": image}));
        json!({"spec": {"containers": containers.split(' ').filter_map(container).collect::<Value>()}})
    };
    let changes = Expression::compile("imageChanges(previous, object)", SCOPE).unwrap();
    for (before, after, expected) in [
        ("a=x:1 b=y:1 c=z:1", "a=x:1 b=y:2 c=z:1", json!(["y:1 → y:2"])),
        ("a=x:1 b=y:1", "b=y:1 renamed=x:1", json!([])),
        ("a=x:1 b=x:1", "a=x:2 b=x:2", json!(["x:1 → x:2"])),
        ("a=x:1 b=y:1", "a=x:1 c=z:1", json!(["nothing → z:1", "y:1 → nothing"])),
    ] {
        assert_eq!(changes.value(&[("previous", &pod(before)), (OBJECT, &pod(after))]), Ok(expected));
    }
}

#[test]
fn a_rollout_has_finished_only_when_its_status_is_current_and_whole() {
    for (seen, [replicas, updated, available], reason, expected) in [
        (2, [3, 3, 3], "NewReplicaSetAvailable", "finished"),
        (1, [3, 3, 3], "NewReplicaSetAvailable", "running"),
        (2, [0, 0, 0], "NewReplicaSetAvailable", "running"),
        (2, [4, 3, 3], "ReplicaSetUpdated", "running"),
        (2, [4, 1, 3], "ProgressDeadlineExceeded", "stuck"),
        (1, [4, 1, 3], "ProgressDeadlineExceeded", "running"),
    ] {
        let conditions = json!([{"type": "Available", "status": "True"}, {"type": "Progressing", "reason": reason}]);
        let status = json!({
            "observedGeneration": seen, "conditions": conditions,
            "replicas": replicas, "updatedReplicas": updated, "availableReplicas": available,
        });
        let object =
            json!({"kind": "Deployment", "metadata": {"generation": 2}, "spec": {"replicas": 3}, "status": status});
        assert_eq!(value("rollout(object)", &object), expected);
        assert_eq!(value(r#"condition(object, "Progressing").reason"#, &object), reason);
        assert_eq!(value(r#"condition(object, "Ready").status"#, &object), Value::Null);
    }
}

#[test]
fn a_typo_in_a_helper_is_refused() {
    for (source, fix) in [
        ("workload.nmae == 'a'", "did you mean `name`?"),
        ("worklod.name == 'a'", "did you mean `workload`?"),
        ("rollout(object) == 'finshed'", "did you mean `finished`?"),
        ("condition('Ready').status == 'True'", r#"like condition(object, "Ready")"#),
        ("condition(object, 'Ready').status == true", "never equal"),
    ] {
        let error = Condition::compile(RouteKey::When, source).err().unwrap();
        assert!(error.contains(fix), "{source}: {error}");
    }
}
