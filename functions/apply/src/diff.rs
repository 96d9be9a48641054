//! The difference between two states of an object, as edits that are safe to log.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value};
use watchpost_event::{FieldPath, Step};
use watchpost_runtime::Edit;

const HIDDEN: &str = "(hidden)";
const LONGEST_TEXT: usize = 200;
/// The parts of an object that the server changes by itself.
const BOOKKEEPING: [&str; 4] = ["metadata.managedFields", "metadata.resourceVersion", "metadata.generation", "status"];

/// Such as `Secret/shop/registry`.
pub(crate) fn title(object: &Value) -> String {
    let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
    parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("/")
}

pub(crate) fn between(before: &Value, after: &Value) -> Vec<Edit> {
    let mut found = Vec::new();
    differences(&[], before, after, &mut found);
    let edit = |(path, from, to): (FieldPath, &Value, &Value)| {
        let path = path.to_string();
        let is_hidden =
            after["kind"] == "Secret" && (path.starts_with("data") || path.starts_with("metadata.annotations"));
        Edit::new(title(after), path, shown(from, is_hidden), shown(to, is_hidden))
    };
    found.into_iter().map(edit).collect()
}

/// A new object, without its metadata.
pub(crate) fn creation(object: &Value) -> Edit {
    let content = object
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()));
    let shown: Value =
        content.map(|(key, value)| (key.clone(), shown(value, object["kind"] == "Secret" && key == "data"))).collect();
    Edit::new(title(object), "object", (), shown)
}

pub(crate) fn deletion(object: &Value) -> Edit {
    Edit::new(title(object), "object", object["metadata"]["uid"].clone(), ())
}

fn differences<'a>(
    path: &[Step],
    before: &'a Value,
    after: &'a Value,
    found: &mut Vec<(FieldPath, &'a Value, &'a Value)>,
) {
    let here = FieldPath::from_steps(path.to_vec());
    if before == after || BOOKKEEPING.contains(&&*here.to_string()) {
        return;
    }
    let keys: BTreeSet<_> = [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
    if keys.is_empty() || [before, after].iter().any(|side| !side.is_object() && !side.is_null()) {
        return found.push((here, before, after));
    }
    for key in keys {
        differences(&[path, &[Step::Key(key.clone())]].concat(), &before[key], &after[key], found);
    }
}

fn shown(value: &Value, is_hidden: bool) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), shown(value, is_hidden))).collect(),
        _ if is_hidden => HIDDEN.into(),
        Value::String(text) if text.len() > LONGEST_TEXT => {
            format!("{}…", &text[..text.floor_char_boundary(LONGEST_TEXT)]).into()
        }
        other => other.clone(),
    }
}

/// Takes a Secret's values out of a refusal, since an admission webhook may quote them.
pub(crate) fn without_values(refusal: String, manifest: &Value) -> String {
    let encoded = manifest["data"]
        .as_object()
        .filter(|_| manifest["kind"] == "Secret")
        .into_iter()
        .flat_map(Map::values)
        .filter_map(Value::as_str);
    let both_forms = encoded.flat_map(|text| {
        [text.into(), String::from_utf8_lossy(&STANDARD.decode(text).unwrap_or_default()).trim().to_owned()]
    });
    both_forms.filter(|value| !value.is_empty()).fold(refusal, |refusal, value| refusal.replace(&value, HIDDEN))
}
