//! What is refused, what fails, and what stops at the limit. The API server judges the answers, in the end-to-end tests.

mod helpers;
mod library;
mod views;

use serde_json::{Map, Value, json};

use crate::{Condition, Expression, OBJECT, RouteKey, Scope};

const TEMPLATE: Scope = Scope { subject: "a template", variables: &[OBJECT], is_test: false };

fn pod() -> Value {
    let labels = json!({"team": "a", "tier": "gold", "days": "never"});
    json!({"metadata": {"name": "web", "labels": labels}, "spec": {"replicas": 3, "key": "hunter2", "list": [1]}})
}

fn holds(source: &str) -> Result<bool, String> {
    Condition::compile(RouteKey::When, source).unwrap().holds(&pod())
}

#[test]
fn a_mistake_that_would_fail_on_every_object_is_refused_with_a_fix() {
    for (source, fix) in [
        ("object.spec.(", "bad CEL"),
        ("1 == 1", "must look at `object`"),
        ("self.spec.replicas > 1", "did you mean `object`?"),
        ("objet.spec.replicas > 1", "did you mean `object`?"),
        ("spec.replicas > 1", "did you mean `object.spec`?"),
        ("object.spec != oldObject.spec", "only the present state"),
        ("object.spec.size == web", "text needs quotes"),
        ("object.spec.ports.exists(port, prot.number == 1)", "did you mean `port`?"),
        (r#"object.metadata.name.startswith("x")"#, "did you mean `startsWith`?"),
        (r#"false && object.spec.list.all(x, x.endswith("x"))"#, "did you mean `endsWith`?"),
        ("object.spec.key.frobnicate()", "no function `frobnicate`"),
        ("timestamp(object.status.since) < now()", "can't depend on the time"),
        (r#"startsWith(object.metadata.name, "x")"#, "not called in this way"),
        ("object.spec.list.exists(x > 1)", "takes a name for each element"),
        ("object.metadata.name.startsWith()", "`startsWith` doesn't take"),
        ("object.spec.name.startsWith(1)", "`startsWith` doesn't take"),
        ("object.metadata.labels.replicas > 3", "`>` doesn't take"),
        (r#"object.metadata.labels["on"] == true"#, "never equal"),
        (r#"object.metadata.name.matches("[")"#, "regex"),
        (r#"duration(object.spec.wait) > duration("five minutes")"#, "duration"),
        ("object.metadata.name", "needs true or false"),
        ("size(object.spec.list)", "needs true or false"),
        ("object.spec.list.filter(x, x > 1)", "needs true or false"),
        ("object.metadata.name && true", "needs true or false"),
        (&format!("object.a == '{}'", "x".repeat(8 << 10)), "limit of 8 KiB"),
    ] {
        let error = Condition::compile(RouteKey::When, source).err().unwrap_or_else(|| panic!("{source} was accepted"));
        assert!(error.contains(fix), "{source}: {error}");
    }
}

#[test]
fn a_failure_on_one_object_names_the_cause_and_no_value() {
    for (source, cause) in
        [("object.spec.key", "neither true nor false"), ("int(object.spec.key) > 1", "`int(object.spec.key)` fails")]
    {
        let error = holds(source).unwrap_err();
        assert!(error.contains(cause) && !error.contains("hunter2"), "{source}: {error}");
    }
}

#[test]
fn work_that_grows_faster_than_the_object_stops_at_the_limit() {
    let data: Map<_, _> = (0..3000).map(|n| (format!("key-{n}"), json!("value"))).collect();
    let object = json!({"data": data, "list": (0..3000).collect::<Vec<_>>(), "text": "x".repeat(100_000)});
    let on_object = |source: &str| Condition::compile(RouteKey::When, source).unwrap().holds(&object);
    for quadratic in [
        "object.data.exists(a, object.data.exists(b, a + b == 'never')) || true",
        "object.list.all(n, n in object.list)",
        "object.list.all(n, !object.text.contains(string(n)))",
        "object.list.map(n, object.list).size() > 0",
        "object.list.distinct().size() > 0",
    ] {
        assert_eq!(on_object(quadratic), Err("it takes more than the limit of 400000 steps on this object".into()));
    }
    for linear in [
        "object.data.all(key, key.matches('^key-') && object.data[key] == 'value' && size(object.list) > 0)",
        r"object.data.all(key, key.matches('^[\\w.-]{1,63}$'))",
        "object.list.filter(n, n >= 0).map(n, n + 1).size() == 3000",
    ] {
        assert_eq!(on_object(linear), Ok(true), "{linear}");
    }
}

#[test]
fn what_has_two_likely_meanings_is_refused_and_each_rewrite_is_taken() {
    let env = "object.metadata.labels.env";
    for (source, rewrites) in [
        (
            format!("{env} != 'prod'"),
            [r#"object.metadata.labels.?env.orValue("")"#, "has(object.metadata.labels.env) &&"],
        ),
        (format!("!({env} in ['prod'])"), [".?env.orValue", "has("]),
        (
            "!object.metadata.annotations['a/b'].startsWith('x')".into(),
            [r#"object.metadata.annotations[?"a/b"].orValue("")"#, r#""a/b" in object.metadata.annotations &&"#],
        ),
        ("object.data.?v == 'gold'".into(), [r#"object.data.?v.orValue("")"#, "never equal"]),
        ("object.spec.?on".into(), ["object.spec.?on.orValue(false)", "hasValue"]),
        ("object.spec.memory > '1Gi'".into(), [r#"quantity(object.spec.memory).compareTo(quantity("1Gi")) > 0"#, ""]),
        ("object.spec.version < 'v1.30.0'".into(), ["semver(object.spec.version, true)", ""]),
        ("object.spec.memory == quantity('1Gi')".into(), ["`quantity(object.spec.memory)`", ""]),
        ("has(object.metadata.labels['a/b'])".into(), [r#""a/b" in object.metadata.labels"#, ""]),
    ] {
        let refusal =
            Condition::compile(RouteKey::When, &source).err().unwrap_or_else(|| panic!("{source} was accepted"));
        assert!(rewrites.iter().all(|rewrite| refusal.contains(rewrite)), "{source}: {refusal}");
    }
    for (source, answer) in [
        ("object.metadata.labels.?env.orValue('') != 'prod'", true),
        ("has(object.metadata.labels.env) && object.metadata.labels.env != 'prod'", false),
        ("!has(object.metadata.labels.env) || object.metadata.labels.env != 'prod'", true),
        ("'a/b' in object.metadata.annotations && object.metadata.annotations['a/b'] != 'x'", false),
        ("object.metadata.labels.team != ''", true),
        ("string(object.spec.key) > '1'", true),
        ("object.metadata.labels.env != null && object.metadata.labels.env != 'prod'", false),
        ("object.metadata.deletionTimestamp == null && object.metadata.labels.team != null", true),
    ] {
        assert_eq!(holds(source), Ok(answer), "{source}");
    }
}

#[test]
fn a_missing_field_never_hides_a_failure() {
    let fails = "int(object.metadata.labels.days) > 30";
    for source in [
        format!("{fails} || object.spec.absent"),
        format!("object.spec.absent && {fails}"),
        "['days', 'absent'].exists(key, int(object.metadata.labels[key]) > 30)".into(),
    ] {
        assert!(holds(&source).is_err_and(|reason| reason.contains("`int(object.metadata.labels")), "{source}");
    }
    assert_eq!(holds(&format!("{fails} || object.spec.replicas == 3")), Ok(true));
}

#[test]
fn a_template_has_what_json_lacks_as_string_gives_it_and_a_maps_keys_in_order() {
    for (source, expected) in [
        ("object.spec.?key", json!("hunter2")),
        ("[object.spec.?absent, object.spec.?replicas]", json!([null, 3])),
        ("bytes(object.spec.key)", json!("hunter2")),
        ("{'a': duration('1d12h'), 'b': timestamp(0)}", json!({"a": "129600s", "b": "1970-01-01T00:00:00Z"})),
        (
            "[quantity('1Gi'), quantity('1').sub(quantity('500m')), cidr('10.0.0.1/8').masked()]",
            json!(["1Gi", "500m", "10.0.0.0/8"]),
        ),
        ("object.metadata.labels.map(k, k).join(',')", json!("days,team,tier")),
        ("{'c': 1, 'a': 2, 'd': 3, 'b': 4}.map(k, k).join()", json!("abcd")),
        ("object.metadata.annotations", json!({})),
        ("object.spec.replicas * 0.5", json!(1.5)),
    ] {
        assert_eq!(Expression::compile(source, TEMPLATE).unwrap().value(&[(OBJECT, &pod())]), Ok(expected), "{source}");
    }
}

#[test]
fn a_result_is_paid_for_before_it_is_made() {
    let object = json!({"text": "$N".repeat(100_000), "name": "n".repeat(30_000), "spec": vec![json!({"a": 1}); 4000]});
    for source in [
        "object.text.replace('$N', object.name)",
        "object.text.split('').size()",
        "object.spec.map(x, '').join(object.name)",
        "object.spec.map(x, object.spec)",
        "lists.range(size(object.text) * 5)",
        &format!("[object.name]{}", ".map(x, [x, x, x, x])".repeat(12)),
    ] {
        let expression = Expression::compile(source, TEMPLATE).unwrap();
        let memory = allocation_counter::measure(|| {
            assert!(expression.value(&[(OBJECT, &object)]).is_err_and(|reason| reason.contains("limit")), "{source}");
        });
        assert!(memory.bytes_max < 16 << 20, "{source}: {memory:?}");
    }
}
