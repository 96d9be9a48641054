//! What a target should be.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use watchpost_expression::as_text;

use crate::{
    ownership::{self, RULE_LABEL, SELECTION_ANNOTATION, TRIGGER_ANNOTATION, TRIGGER_LABEL},
    target::{self, Address, Target},
};

/// The parts of an object that a `create` keeps to its template even if the template lacks them.
pub(crate) const CONTENT: [&str; 3] = ["spec", "data", "binaryData"];

/// The target's manifest for one trigger.
pub(crate) fn manifest(target: &Target, trigger: &Value, source: &Value) -> Result<Value, String> {
    let mut manifest = target.body.fill(&|expression| target::evaluate(expression, trigger, source))?;
    drop_nulls(&mut manifest);
    if target.is_secret() {
        encode_string_data(&mut manifest)?;
    }
    for map in ["labels", "annotations"].map(|key| &manifest["metadata"][key]) {
        if !map.is_null() && !map.is_object() {
            return Err("`labels` and `annotations` must be maps".into());
        }
    }
    let Address { namespace, name } = target.address(trigger)?;
    manifest["apiVersion"] = target.watch.api_version.as_str().into();
    manifest["kind"] = target.watch.kind.as_str().into();
    manifest["metadata"]["name"] = name.into();
    if let Some(namespace) = namespace {
        manifest["metadata"]["namespace"] = namespace.into();
    }
    Ok(manifest)
}

/// An optional with no value leaves its key out.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The server does this too. Done here, the manifest can be compared with what the server holds.
fn encode_string_data(secret: &mut Value) -> Result<(), &'static str> {
    let texts = secret.as_object_mut().and_then(|secret| secret.remove("stringData")).unwrap_or(json!({}));
    // The server's own refusal would quote the values.
    let is_map_of_texts = |data: &Value| data.as_object().is_some_and(|data| data.values().all(Value::is_string));
    let (Value::Object(texts), true) = (texts, secret.get("data").is_none_or(is_map_of_texts)) else {
        return Err("a Secret's `data` and `stringData` must be maps of texts");
    };
    for (key, text) in texts {
        secret["data"][key] = STANDARD.encode(as_text(text)).into();
    }
    Ok(())
}

/// Marks a manifest as made by `rule` for `trigger`.
pub(crate) fn mark(manifest: &mut Value, rule: &str, selection: &str, trigger: &Address) {
    let metadata = &mut manifest["metadata"];
    metadata["labels"][RULE_LABEL] = rule.into();
    metadata["labels"][TRIGGER_LABEL] = ownership::trigger_label(trigger).into();
    metadata["annotations"][TRIGGER_ANNOTATION] = trigger.spelled().into();
    metadata["annotations"][SELECTION_ANNOTATION] = selection.into();
}

/// A marked manifest without the marks that depend on its rule.
pub(crate) fn unmarked(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    for (map, key) in [("labels", RULE_LABEL), ("annotations", SELECTION_ANNOTATION)] {
        if let Some(entries) = manifest["metadata"][map].as_object_mut() {
            entries.remove(key);
        }
    }
    manifest
}

/// A made object with its content set back to the manifest. Others' labels, annotations and finalizers stay.
pub(crate) fn replacement(live: &Value, manifest: &Value) -> Value {
    let mut next = live.clone();
    let is_content = |key: &&str| !["apiVersion", "kind", "metadata", "status"].contains(key);
    if let (Some(next), Some(manifest)) = (next.as_object_mut(), manifest.as_object()) {
        for key in ownership::keys_of_makers(live, &[]).chain(CONTENT).filter(is_content) {
            next.remove(key);
        }
        next.extend(
            manifest
                .iter()
                .filter(|(key, _)| is_content(&key.as_str()))
                .map(|(key, value)| (key.clone(), value.clone())),
        );
    }
    for (map, path) in [("labels", ["f:metadata", "f:labels"]), ("annotations", ["f:metadata", "f:annotations"])] {
        let mut entries = live["metadata"][map].as_object().cloned().unwrap_or_default();
        for key in ownership::keys_of_makers(live, &path) {
            entries.remove(key);
        }
        entries.extend(manifest["metadata"][map].as_object().cloned().unwrap_or_default());
        next["metadata"][map] = entries.into();
    }
    next
}

/// Whether `whole` has all that `part` has.
pub(crate) fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(part)) => part.iter().all(|(key, part)| contains(&whole[key], part)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| contains(whole, part))
        }
        _ => whole == part,
    }
}
