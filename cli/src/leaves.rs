//! A JSON value as a flat list.

use std::collections::BTreeMap;

use serde_json::Value;

/// By a path that `--fields` would take.
pub type Leaves = BTreeMap<String, Value>;

/// `path` leads to `value`, and is empty for a whole object.
pub fn of(path: String, value: Value) -> Leaves {
    let mut leaves = Leaves::new();
    gather(path, value, &mut leaves);
    leaves
}

fn gather(path: String, value: Value, leaves: &mut Leaves) {
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                let path = match key.chars().all(char::is_alphanumeric) {
                    true if path.is_empty() => key,
                    true => format!("{path}.{key}"),
                    false => format!("{path}[{}]", Value::from(key)),
                };
                gather(path, value, leaves);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.into_iter().enumerate() {
                gather(format!("{path}[{index}]"), item, leaves);
            }
        }
        leaf => _ = leaves.insert(path, leaf),
    }
}
