//! Kubernetes objects from YAML.

use serde_json::Value;
use watchpost_runtime::Failure;

/// Flattens lists, and drops documents that lack an apiVersion, a kind or a name.
pub(crate) fn objects(yaml: &str, what: &str) -> Result<Vec<Value>, Failure> {
    // Kubernetes reads `0644` as octal.
    let options = serde_saphyr::options! { legacy_octal_numbers: true };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(yaml, options)
        // Omit the error's source snippet, which could quote a Secret.
        .map_err(|error| Failure::reject(format!("{what} is not valid YAML: {}", error.without_snippet())))?;
    Ok(documents.into_iter().flat_map(flatten).collect())
}

fn flatten(document: Value) -> Vec<Value> {
    let has = |pointer| document.pointer(pointer).and_then(Value::as_str).is_some_and(|text| !text.is_empty());
    match document["items"].as_array() {
        Some(items) if document["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) => {
            items.iter().cloned().flat_map(flatten).collect()
        }
        _ if ["/apiVersion", "/kind", "/metadata/name"].into_iter().all(has) => vec![document],
        _ => Vec::new(),
    }
}

/// The string at a JSON pointer, or `""` if there is none.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The object's kind and name, such as `Deployment/flux-operator`.
pub(crate) fn title(object: &Value) -> String {
    format!("{}/{}", text(object, "/kind"), text(object, "/metadata/name"))
}

/// Returns the map at a path of keys, creating it if missing. Unlike indexing, a wrong type is an error, not a panic.
pub(crate) fn map_at<'a>(
    object: &'a mut Value,
    path: &[&str],
) -> Result<&'a mut serde_json::Map<String, Value>, Failure> {
    let no_map = Failure::reject(format!("{}: {} is not a map", title(object), path.join(".")));
    let as_map = |value: &'a mut Value| {
        if value.is_null() {
            *value = Value::Object(serde_json::Map::new());
        }
        value.as_object_mut()
    };
    let found = path.iter().try_fold(object, |value, key| Some(as_map(value)?.entry(*key).or_insert(Value::Null)));
    found.and_then(as_map).ok_or(no_map)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_flattened_and_what_is_no_object_is_dropped() {
        let yaml = "\u{feff}---\n# nothing\n---\r\napiVersion: v1\nkind: List\nitems:
- {apiVersion: v1, kind: A, metadata: {name: a}, mode: 0644}
- {apiVersion: v1, kind: Nameless}
---\njust text\n---\n{apiVersion: v1, kind: B, metadata: {name: b}}";
        let found = objects(yaml, "it").unwrap();
        assert_eq!(found.iter().map(title).collect::<Vec<_>>(), ["A/a", "B/b"]);
        assert_eq!(found[0]["mode"], 420);
    }
}
