//! A route's `when`, alone and beside its `fields`.

use serde_json::{Value, json};
use watchpost_config::Route;
use watchpost_expression::{Condition, RouteKey};

use super::{Match, Plan, RouteId};

fn pod() -> Value {
    json!({
        "metadata": {"name": "Web-1", "resourceVersion": "7", "labels": {"team": "a", "tier": "gold"}, "finalizers": ["keep"]},
        "spec": {"replicas": 2, "key": "hunter2", "containers": [{"name": "app", "image": "app:1"}, {"name": "proxy"}]},
        "status": {"conditions": [
            {"type": "Disk", "status": "False", "reason": "Full"}, {"type": "Ready", "status": "True", "reason": "Up"},
        ]},
    })
}

fn holds(source: &str) -> Result<bool, String> {
    Condition::compile(RouteKey::When, source)?.holds(&pod())
}

fn plan(fields: &[&'static str], when: &str) -> Plan {
    let mut route = Route::new("r", "v1", "Pod", fields);
    route.when = Some(when.to_owned().into());
    let mut plan = Plan::new(&"c".parse().unwrap());
    plan.add(&route, "a", "a").unwrap();
    plan
}

fn selects(fields: &[&'static str], when: &str) -> bool {
    let matches = plan(fields, when).sight(RouteId::FIRST, pod().to_string().as_bytes()).unwrap().matches;
    assert_eq!(matches.failure(), None);
    matches != Match::No
}

/// Conditions that are true of [`pod`].
const TRUTHS: [&str; 25] = [
    r#"object.metadata.name.startsWith("Web-")"#,
    "object.spec.replicas + 1 == 3",
    r#"object.metadata.name.lowerAscii().split("-")[0] == "web""#,
    r#"object.metadata.name.substring(4).replace("1", "2").trim() == "2""#,
    r#"object.metadata.name.matches("^W.b-[0-9]$")"#,
    r#"object.metadata.labels["team"] in ["a", "b"]"#,
    r#""tier" in object.metadata.labels && !("zone" in object.metadata.labels)"#,
    r#""keep" in object.metadata.finalizers"#,
    "has(object.status) && !has(object.metadata.labels.zone) && !has(object.metadata.deletionTimestamp)",
    r#"object.metadata.labels.?zone.orValue("none") == "none""#,
    "!object.metadata.?annotations.?team.hasValue()",
    "object.?spec.?replicas.orValue(0) > 1",
    r#"object.spec.containers.exists(c, c.name == "proxy" && !has(c.image))"#,
    r#"object.spec.containers.map(c, c.name).sort().join(",") == "app,proxy""#,
    r#"object.spec.containers.filter(c, has(c.image))[0].name == "app""#,
    r#"object.spec.containers[1].name == "proxy""#,
    r#"object.status.conditions.exists_one(c, c.type == "Disk" && c.reason == "Full")"#,
    "object.metadata.labels.all(key, size(object.metadata.labels[key]) > 0)",
    "math.greatest(object.spec.replicas, 1) == 2 && math.abs(-2) == object.spec.replicas",
    "type(object.spec.key) == string",
    "int(object.metadata.resourceVersion) == 7",
    r#"timestamp("2026-01-01T00:00:00Z") + duration("1h") > timestamp(object.spec.replicas)"#,
    r#"base64.encode(bytes(object.spec.key)) != """#,
    r#"(object.spec.replicas > 1 ? "many" : "one") == "many""#,
    "object.spec.containers.map(c, c.name).distinct().size() == 2",
];

#[test]
fn a_condition_sees_the_object_and_has_the_common_helpers() {
    for source in TRUTHS {
        assert_eq!(holds(source), Ok(true), "{source}");
    }
    assert_eq!(holds(r#"object.metadata.annotations.team == "a""#), Ok(false));
}

#[test]
fn a_condition_sees_the_fields_that_it_names_whatever_the_route_sends() {
    for fields in [&[][..], &["data"], &["metadata.labels.other"], &["status.conditions[type=Ready].status"]] {
        for source in TRUTHS {
            assert!(selects(fields, source), "{source} with {fields:?}");
            assert!(!selects(fields, &format!("({source}) == false")), "not {source} with {fields:?}");
        }
    }
}

#[test]
fn what_only_the_condition_names_is_neither_sent_nor_a_trigger() {
    let plan = plan(&["spec.replicas"], r#"object.metadata.labels.team in ["a", "b"]"#);
    let sight = |team: &str| {
        let mut pod = pod();
        pod["metadata"]["labels"]["team"] = team.into();
        plan.sight(RouteId::FIRST, pod.to_string().as_bytes()).unwrap().object
    };
    assert_eq!(sight("a").fingerprint(), sight("b").fingerprint());
    assert_eq!(sight("a").object()["metadata"], json!({"name": "Web-1"}));
}

#[test]
fn fields_never_change_what_a_condition_sees() {
    let ready = &["status.conditions[type=Ready].status"];
    assert!(!selects(ready, r#"object.status.conditions.all(c, c.status == "True")"#));
    assert!(selects(ready, r#"object.status.?conditions.orValue([]).exists(c, c.reason == "Full")"#));
    assert!(selects(&[r#"metadata.labels["te*"]"#], "size(object.metadata.labels) == 2"));
    let no_limits = "object.spec.containers.exists(c, !has(c.resources.limits))";
    assert!(selects(&["spec.containers[*].resources.limits"], no_limits));
}

#[test]
fn a_literal_index_into_a_list_that_fields_choose_from_is_refused_with_rewrites_that_work() {
    let ready = &["status.conditions[type=Ready].status"];
    let mut route = Route::new("r", "v1", "Pod", ready);
    route.when = Some(r#"object.status.conditions[0].reason == "Up""#.to_owned().into());
    let refusal = Plan::new(&"c".parse().unwrap()).add(&route, "a", "a").unwrap_err().to_string();
    let chosen = r#"object.status.conditions.filter(x, x.type == "Ready")[0]"#;
    for (rewrite, reason) in [(chosen, "Up"), ("(object.status.conditions + [])[0]", "Full")] {
        assert!(refusal.contains(rewrite), "{refusal}");
        assert!(selects(ready, &format!("{rewrite}.reason == '{reason}'")));
    }
    for unambiguous in ["spec.containers[0].image", "spec.containers[*].image", "spec"] {
        assert!(selects(&[unambiguous], "object.spec.containers[0].name == 'app'"));
    }
}

#[test]
fn the_server_is_asked_for_more_than_metadata_if_the_condition_needs_it() {
    let needs_only_metadata = |when| plan(&["metadata.labels"], when).routes[RouteId::FIRST].needs_only_metadata();
    assert!(needs_only_metadata("has(object.metadata.annotations.a)"));
    assert!(!needs_only_metadata("object.spec.replicas > 1"));
}

#[test]
fn a_route_is_known_by_either_definition_that_an_earlier_release_saved() {
    let when = r#"object.metadata.labels.team == "a""#;
    let fieldset = Route::new("r", "v1", "Pod", &["data"]).projection().fieldset().to_owned();
    let parts = [&fieldset, when, "added,changed,deleted", "blank", "a", "v1", "Pod", "", "", ""];
    let plan = plan(&["data"], when);
    for (mark, is_known) in [(None, true), (Some("when sees what it names"), true), (Some("another"), false)] {
        let saved = watchpost_event::digest(parts.into_iter().chain(mark));
        assert_eq!(plan.routes[RouteId::FIRST].has_definition(&saved), is_known, "{mark:?}");
    }
}

#[test]
fn a_test_of_a_secrets_value_is_refused_unless_the_route_reveals_it() {
    for (when, reveals, is_taken) in [
        ("object.data.key != ''", false, false),
        ("object.data.key != ''", true, true),
        ("has(object.data.key)", false, true),
    ] {
        let mut route = Route::new("r", "v1", "Secret", &["type"]);
        route.when = Some(when.to_owned().into());
        route.reveal_secrets = reveals;
        assert_eq!(Plan::new(&"c".parse().unwrap()).add(&route, "a", "a").is_ok(), is_taken, "{when}");
    }
}
