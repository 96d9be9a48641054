//! A condition gives the same answer on what a route keeps as on the whole object, for made-up expressions, objects and `fields`.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use watchpost_event::{FieldPath, Projection, View};

use crate::{Condition, RouteKey};

const EXPRESSIONS: u64 = 3000;
const OBJECTS_FOR_EACH: usize = 20;

/// `P` is a path, `V` a value, `L` a list or a map, and `T` a test. `x` and `y` are in scope in the parts after them.
const PATHS: &[&str] =
    &["P.a", "P.a", "P.b", "P['b']", "P[0]", "P.?a.orValue(V)", "P[?1].orValue(V)", "P[V]", "(T ? P : P)"];
const LISTS: &[&str] = &[
    "P",
    "P",
    "P",
    "P.?a.orValue([])",
    "P.?a.or(P.?b).value()",
    "(L + L)",
    "L.filter(x, T)",
    "L.map(x, V)",
    "[P, P]",
    "L.sortBy(x, V)",
    "dyn(L).reverse()",
    "L.slice(0, 1)",
    "L.distinct()",
    "L.transformList(y, x, V)",
    "{'a': P}.a",
    "object.metadata.labels",
    "object.metadata.annotations",
    "object.a.metadata.labels",
];
const VALUES: &[&str] = &[
    "P",
    "P",
    "dyn(1)",
    "dyn('a')",
    "dyn(size(L))",
    "dyn(L)",
    "dyn(L)[0]",
    "dyn(L)[0].a",
    "P.?a.optMap(x, V).orValue(P)",
];
const TESTS: &[&str] = &[
    "has(P.a)",
    "!has(P.a.b)",
    "has(P.?b.a)",
    "P.?a.hasValue()",
    "V == V",
    "V != V",
    "P == 'a'",
    "P == null",
    "P > 0",
    "size(L) > 1",
    "size(L) == 0",
    "'a' in L",
    "!('b' in L)",
    "V in L",
    "L.exists(x, T)",
    "L.all(x, T)",
    "L.exists_one(x, T)",
    "L.exists(y, x, T)",
    "L.all(y, x, y != 'a')",
    "!(T)",
    "(T && T)",
    "(T || T)",
    "type(P) == map",
    "object.kind == 'Pod' && T",
];
const FIELDS: &[&str] = &[
    "a",
    "b",
    "a.a",
    "a.b",
    "b.a",
    "a[*].a",
    "a[*].b.a",
    "a[0]",
    "a[a=a].b",
    "b['a*']",
    "metadata.labels.a",
    "metadata",
    "a.metadata.labels",
];

fn expand(symbol: char, depth: u8, is_in_loop: bool, random: &mut Rng) -> String {
    let shapes: &[&str] = match (symbol, depth) {
        ('P', _) if depth == 0 || random.u8(..3) == 0 => {
            if is_in_loop {
                &["x", "x", "x", "object.a"]
            } else {
                &["object.a", "object.a", "object.b", "object"]
            }
        }
        ('T', 0) => &["has(P.a)", "P == 'a'"],
        (_, 0) => &["P"],
        ('P', _) => PATHS,
        ('L', _) => LISTS,
        ('V', _) => VALUES,
        _ => TESTS,
    };
    let shape = shapes[random.usize(..shapes.len())];
    let mut text = String::new();
    for (offset, character) in shape.char_indices() {
        let is_symbol = "PVLT".contains(character) && !shape[offset + 1..].starts_with(char::is_alphabetic);
        if is_symbol {
            text += &expand(character, depth.saturating_sub(1), is_in_loop || shape[..offset].contains("x, "), random);
        } else {
            text.push(character);
        }
    }
    text
}

fn any_value(depth: u8, random: &mut Rng) -> Value {
    match random.u8(..if depth == 0 { 4 } else { 12 }) {
        0 => Value::Null,
        1 => random.i8(0..3).into(),
        2 => "a".into(),
        3 => "b".into(),
        4..=7 => (0..random.u8(..4)).map(|_| any_value(depth - 1, random)).collect(),
        _ => any_map(&["a", "b", "c"], depth - 1, random),
    }
}

fn any_map(keys: &[&str], depth: u8, random: &mut Rng) -> Value {
    let present: Vec<_> = keys.iter().filter(|_| random.u8(..4) > 0).collect();
    present.into_iter().map(|&key| (key, any_value(depth, random))).collect()
}

fn any_object(random: &mut Rng) -> Value {
    let mut object = any_map(&["a", "b", "c"], 3, random);
    object["apiVersion"] = "v1".into();
    object["kind"] = "Pod".into();
    object["metadata"] = json!({"name": "p", "resourceVersion": "1", "managedFields": [{}]});
    for (map, key) in
        [("labels", "a"), ("labels", "b"), ("annotations", "kubectl.kubernetes.io/last-applied-configuration")]
    {
        if random.bool() {
            object["metadata"][map][key] = "a".into();
        }
    }
    if object["a"].is_object() && random.bool() {
        object["a"]["metadata"] = any_map(&["labels"], 1, random);
    }
    object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    object
}

#[test]
fn fuzz_a_condition_answers_on_what_is_kept_as_on_the_whole_object() {
    // `tests/fuzz` sets this, and wants fresh cases each time.
    let first_seed = if std::env::var_os("PROPTEST_CASES").is_some() { fastrand::u64(..) } else { 0 };
    let mut counts = BTreeMap::<_, usize>::new();
    for seed in 0..EXPRESSIONS {
        let random = &mut Rng::with_seed(seed ^ first_seed);
        let source = expand('T', random.u8(1..=4), false, random);
        let Ok(condition) = Condition::compile(RouteKey::When, &source) else { continue };
        let view = View::new("v1", "Pod", condition.paths(), false);
        for _ in 0..OBJECTS_FOR_EACH {
            let object = any_object(random);
            let json = object.to_string();
            let fields = random.choose_multiple(FIELDS.iter(), random.clone().usize(..4));
            let fields: Vec<FieldPath> = fields.into_iter().map(|field| field.parse().unwrap()).collect();
            let is_served = condition.is_served_by(&fields);
            let kept = if is_served {
                Projection::new("v1", "Pod", &fields).skim(json.as_bytes()).unwrap().object().clone()
            } else {
                view.apply(json.as_bytes()).unwrap()
            };

            let answer = condition.holds(&object);
            assert_eq!(condition.holds(&kept), answer, "{source}\nfields: {fields:?}\nwhole: {object}\nkept: {kept}");
            let is_pruned = kept.get("c").is_none();
            *counts.entry((answer.ok(), is_served)).or_default() += usize::from(is_pruned);
        }
    }
    assert!(counts.len() == 6 && counts.values().all(|count| *count > 200), "some case is too rare: {counts:?}");
}
