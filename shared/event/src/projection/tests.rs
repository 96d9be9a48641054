use std::collections::BTreeSet;

use proptest::prelude::*;
use serde_json::json;

use super::{pick::LAST_APPLIED, *};

fn projection(kind: &str, fields: &[&str]) -> Projection {
    let fields: Vec<_> = fields.iter().map(|field| field.parse().unwrap()).collect();
    Projection::new("v1", kind, &fields)
}

fn project(projection: &Projection, object: &Value) -> Projected {
    let json = object.to_string().into_bytes();
    let (applied, skimmed) = (projection.apply(&json).unwrap(), projection.skim(&json).unwrap());
    assert_eq!((applied.object(), applied.fingerprint()), (skimmed.object(), skimmed.fingerprint()));
    applied
}

fn pod() -> Value {
    json!({
        "metadata": {
            "name": "web", "namespace": "shop", "uid": "u1", "resourceVersion": "7",
            "labels": {"app.io/name": "web", "app.io/part": "shop", "tier": "1"},
            "annotations": {LAST_APPLIED: "{}"},
            "managedFields": [{"manager": "kubectl"}],
        },
        "spec": {"id": 9_007_199_254_740_993_u64, "containers": [{"name": "a", "image": "a:1"}, {"name": "b", "image": "b:1"}]},
        "status": {"conditions": [{"type": "Scheduled", "status": "True"}, {"type": "Ready", "status": "False", "at": "1"}]},
    })
}

#[test]
fn the_payload_is_the_chosen_fields_and_the_identity() {
    let fields = [
        r#"metadata.labels["app.io/*"]"#,
        "spec.containers[*].image",
        "spec.containers[1].name",
        "spec.id",
        "spec.missing.field",
        "status.conditions[type=Ready].status",
    ];
    let data = project(&projection("Pod", &fields), &pod()).to_data("7").unwrap();
    let expected = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "web", "namespace": "shop", "uid": "u1", "resourceVersion": "7",
                     "labels": {"app.io/name": "web", "app.io/part": "shop"}},
        "spec": {"id": 9_007_199_254_740_993_u64, "containers": [{"image": "a:1"}, {"name": "b", "image": "b:1"}]},
        "status": {"conditions": [{"type": "Ready", "status": "False"}]},
    });
    assert_eq!(data.get(), expected.to_string());
}

#[test]
fn bulky_fields_are_sent_only_when_named_exactly() {
    for fields in [&[][..], &["metadata"], &["metadata.annotations"], &[r#"metadata["*"]"#]] {
        let data = project(&projection("Pod", fields), &pod()).to_data("7").unwrap();
        assert!(!data.get().contains("kubectl"), "{fields:?} gave {data}");
    }
    let last_applied = format!("metadata.annotations['{LAST_APPLIED}']");
    let named = project(&projection("Pod", &["metadata.managedFields", &last_applied]), &pod());
    assert_eq!(named.object()["metadata"]["managedFields"], pod()["metadata"]["managedFields"]);
    assert_eq!(named.object()["metadata"]["annotations"], pod()["metadata"]["annotations"]);
}

#[test]
fn only_a_chosen_field_or_a_request_changes_the_fingerprint() {
    let projection = projection("Pod", &["spec", "metadata.labels.team"]);
    let of = |json: &str| projection.apply(json.as_bytes()).unwrap().fingerprint();
    let base = of(r#"{"metadata":{"name":"a","resourceVersion":"1"},"spec":{"x":1,"y":2}}"#);
    assert_eq!(base, of(r#"{"spec":{"y":2,"x":1},"metadata":{"labels":{"z":""},"resourceVersion":"2","name":"a"}}"#));
    assert_ne!(base, of(r#"{"metadata":{"name":"a","labels":{"team":""}},"spec":{"x":1,"y":2}}"#));
    assert_ne!(
        base,
        of(r#"{"metadata":{"name":"a","annotations":{"watchpost/requested-at":"1"}},"spec":{"x":1,"y":2}}"#)
    );
}

#[test]
fn a_key_that_serde_json_reserves_is_a_key_like_any_other() {
    for text in ["no JSON", "[1]"] {
        let volumes = json!([{"name": "v", "attributes": {"$serde_json::private::RawValue": text}}]);
        let pod = json!({"metadata": {"name": "a"}, "spec": {"volumes": volumes}});
        for fields in [&[][..], &["spec"], &["spec.volumes[name=v].attributes"]] {
            let projected = project(&projection("Pod", fields), &pod);
            assert_eq!(projected.object()["spec"]["volumes"], volumes, "{fields:?}");
            assert_eq!(projected.identity().name, "a");
            assert!(projected.to_data("7").is_none(), "such fields can't be written, so the event is sent truncated");
        }
    }
}

#[test]
fn skimming_stops_after_the_last_field_that_it_needs() {
    let json = br#"{"spec": {"id": 1}, "kind": "Pod", "metadata": {"name": "a"}, "status": unreadable}"#;
    assert_eq!(projection("Pod", &["spec.id"]).skim(json).unwrap().object()["spec"]["id"], 1);
    for fields in [&[][..], &["status"], &["absent"], &[r#"["s*"]"#]] {
        assert!(projection("Pod", fields).skim(json).is_err(), "{fields:?}");
    }
}

#[test]
fn the_fieldset_ignores_order_and_spelling() {
    let fieldset = |fields: &[&str]| projection("Pod", fields).fieldset().to_owned();
    assert_eq!(fieldset(&["spec.a", "spec.b"]), fieldset(&[".spec['b']", "spec.a", "spec.a"]));
    assert_ne!(fieldset(&["spec.a", "spec.b"]), fieldset(&["spec.a"]));
}

#[test]
fn a_secrets_values_trigger_but_are_blank() {
    let secret = |password| json!({"metadata": {"name": "db", "annotations": {LAST_APPLIED: password}}, "data": {"key": password}});
    let blanking = projection("Secret", &["data", &format!("metadata.annotations['{LAST_APPLIED}']")]);
    let (old, new) = (project(&blanking, &secret("b2xk")), project(&blanking, &secret("bmV3")));
    assert_ne!(old.fingerprint(), new.fingerprint());
    assert_eq!(new.object()["data"], json!({"key": ""}));
    assert!(!new.to_data("1").unwrap().get().contains("bmV3"));
    assert_eq!(project(&blanking.revealing_secrets(), &secret("bmV3")).object()["data"]["key"], "bmV3");
}

const KAPP: &str = "kapp.k14s.io/original";

fn annotated_secret(copy: &str) -> Value {
    json!({"metadata": {"name": "db", "annotations": {KAPP: copy, "owner": "shop", REQUESTED_AT: "now"}}})
}

#[test]
fn a_secrets_annotations_trigger_but_are_blank_unless_named_exactly() {
    for (fields, copy, owner) in [
        (&[][..], "", ""),
        (&["metadata"], "", ""),
        (&["metadata.annotations"], "", ""),
        (&["metadata.annotations['kapp.k14s.io/*']", "metadata.annotations.owner"], "", "shop"),
        (&["metadata.annotations", "metadata.annotations['kapp.k14s.io/original']"], "hunter2", ""),
    ] {
        let projection = projection("Secret", fields);
        let seen = project(&projection, &annotated_secret("hunter2"));
        let expected = json!({KAPP: copy, "owner": owner, REQUESTED_AT: "now"});
        assert_eq!(seen.object()["metadata"]["annotations"], expected, "{fields:?}");
        assert_ne!(seen.fingerprint(), project(&projection, &annotated_secret("other")).fingerprint());
    }
    for whole in [projection("Secret", &[]).revealing_secrets(), projection("ConfigMap", &[])] {
        assert_eq!(project(&whole, &annotated_secret("hunter2")).object()["metadata"]["annotations"][KAPP], "hunter2");
    }
}

#[test]
fn an_extra_field_is_sent_and_triggers_nothing() {
    let plain = projection("Pod", &["metadata.labels"]);
    let carrying = plain.clone().carrying(&[], &["spec.nodeName".parse().unwrap()]);
    let pod = json!({"metadata": {"name": "web", "labels": {"a": "b"}}, "spec": {"nodeName": "worker"}});
    assert_eq!(project(&carrying, &pod).object()["spec"]["nodeName"], "worker");
    assert_eq!(project(&carrying, &pod).fingerprint(), project(&plain, &pod).fingerprint());
    assert_eq!(carrying.fieldset(), plain.fieldset());
    assert!(!carrying.needs_only_metadata());
}

#[test]
fn metadata_alone_is_asked_for_only_when_it_is_enough() {
    assert!(projection("Pod", &["metadata.labels"]).needs_only_metadata());
    assert!(!projection("Pod", &["metadata.labels", "spec"]).needs_only_metadata());
    assert!(!projection("Pod", &[]).needs_only_metadata());
}

/// The reference: follow each path through the whole tree, then copy what was reached.
mod plain {
    use super::*;

    type Address = Vec<String>;

    #[derive(Default)]
    struct Reached {
        whole: BTreeSet<Address>,
        matched_keys: BTreeSet<Address>,
    }

    fn children(value: &Value) -> Vec<(String, &Value)> {
        match value {
            Value::Object(map) => map.iter().map(|(key, child)| (key.clone(), child)).collect(),
            Value::Array(list) => list.iter().enumerate().map(|(at, child)| (at.to_string(), child)).collect(),
            _ => Vec::new(),
        }
    }

    fn follow(value: &Value, steps: &[Step], at: &[String], reached: &mut Reached) {
        let Some((step, rest)) = steps.split_first() else {
            reached.whole.insert(at.to_vec());
            return;
        };
        for (name, child) in children(value) {
            let at = [at, std::slice::from_ref(&name)].concat();
            let leads_here = match step {
                Step::Key(key) => value.is_object() && name == *key,
                Step::Family(prefix) => value.is_object() && name.starts_with(prefix),
                Step::Each => value.is_array(),
                Step::Index(index) => value.is_array() && name == index.to_string(),
                Step::Where { key, value: wanted } => {
                    let found = child.get(key).map(|found| found.to_string().replace('"', ""));
                    let matches = value.is_array() && found.as_ref() == Some(wanted);
                    if matches {
                        reached.matched_keys.insert([&at, std::slice::from_ref(key)].concat());
                    }
                    matches
                }
            };
            if leads_here {
                follow(child, rest, &at, reached);
            }
        }
    }

    fn copy(value: &Value, at: &[String], reached: &Reached) -> Option<Value> {
        if reached.whole.contains(at) {
            return Some(value.clone());
        }
        if !reached.whole.iter().any(|address| address.starts_with(at)) {
            return None;
        }
        let kept = children(value).into_iter().filter_map(|(name, child)| {
            let at = [at, std::slice::from_ref(&name)].concat();
            let kept = if reached.matched_keys.contains(&at) { Some(child.clone()) } else { copy(child, &at, reached) };
            Some((name, kept?))
        });
        Some(if value.is_object() { kept.collect() } else { kept.map(|(_, child)| child).collect() })
    }

    pub fn project(value: &Value, paths: &[Vec<Step>]) -> Option<Value> {
        let mut reached = Reached::default();
        for path in paths {
            follow(value, path, &[], &mut reached);
        }
        copy(value, &[], &reached)
    }
}

// Few distinct keys and values, so that paths often match and overlap.
const KEY: &str = "a|b|ab|é\"|\\$serde_json::private::RawValue";

fn any_json() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        prop_oneof![0..2_i64, any::<i64>()].prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        prop_oneof!["x|1", "[^\"]{2,5}"].prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 60, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(KEY, inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        KEY.prop_map(Step::Key),
        "a?".prop_map(Step::Family),
        Just(Step::Each),
        (0..3_usize).prop_map(Step::Index),
        (KEY, "x|1|true").prop_map(|(key, value)| Step::Where { key, value }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn streaming_equals_the_plain_projection(spec in any_json(), paths in prop::collection::vec(prop::collection::vec(any_step(), 0..4), 1..8)) {
        let fields: Vec<_> = paths.iter().map(|steps| FieldPath([&[Step::Key("spec".into())], &steps[..]].concat())).collect();
        let object = json!({"metadata": {"name": "a"}, "spec": spec});
        let streamed = project(&Projection::new("v1", "Pod", &fields), &object);
        prop_assert_eq!(streamed.object().get("spec").cloned(), plain::project(&spec, &paths));
    }

    #[test]
    fn damaged_input_never_panics(metadata in any_json(), path in r#"[a-z.\[\]"'*=0é]{0,12}"#, cut in 0..400_usize) {
        let fields: Vec<FieldPath> = path.parse().into_iter().collect();
        let projection = Projection::new("v1", "Secret", &fields);
        let json = json!({"metadata": {"name": "a", "annotations": metadata}, "data": metadata}).to_string();
        let cut = cut.min(json.len());
        prop_assert_eq!(projection.apply(&json.as_bytes()[..cut]).is_ok(), cut == json.len());
        let nameless = json!({"metadata": metadata}).to_string();
        prop_assert!(projection.apply(nameless.as_bytes()).is_err());
    }
}

#[test]
fn an_identity_that_holds_no_text_is_left_out_so_that_the_event_can_be_read() {
    let object = br#"{"metadata": {"name": "a", "namespace": 0, "uid": null, "resourceVersion": []}}"#;
    let data = Projection::new("v1", "Pod", &[]).skim(object).unwrap().to_data("7").unwrap();
    assert_eq!(data.get(), r#"{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","resourceVersion":"7"}}"#);
}
