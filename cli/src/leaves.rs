//! Flattens a JSON value into its leaf values and their paths.

use std::collections::BTreeMap;

use serde_json::Value;

/// Leaf values by path, in the syntax that `--fields` takes.
pub type Leaves = BTreeMap<String, Value>;

/// Flattens `value`. `path` is where `value` is in its object, and is empty for a whole object.
pub fn of(path: String, value: Value) -> Leaves {
    let mut leaves = Leaves::new();
    gather(path, value, &mut leaves);
    leaves
}

fn gather(path: String, value: Value, leaves: &mut Leaves) {
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                let path = match key.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter)) {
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
