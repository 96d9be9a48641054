//! Events as the fields that changed. They carry no previous value, so this remembers one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;
use watchpost_event::{Change, Event};

use crate::output::{BOLD, difference, paint};

const IDENTITY: [&str; 6] =
    ["apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.resourceVersion", "metadata.uid"];

type Fields = BTreeMap<String, Value>;

/// By uid.
#[derive(Default)]
pub struct View(HashMap<String, Fields>);

impl View {
    pub fn show(&mut self, event: &Event) -> String {
        let time = event.time.unwrap_or_default().strftime("%H:%M:%SZ");
        let mut lines = vec![format!("{time} {} {}", event.change.as_str(), paint(BOLD, &event.object))];
        let before = self.0.remove(&event.object.uid).unwrap_or_default();
        if event.change != Change::Deleted {
            let mut after = Fields::new();
            flatten(String::new(), event.decode().unwrap_or_default(), &mut after);
            for path in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
                let [from, to] = [&before, &after].map(|fields| fields.get(path).unwrap_or(&Value::Null));
                if from != to {
                    lines.push(format!("  {}", difference(path, from, to)));
                }
            }
            self.0.insert(event.object.uid.clone(), after);
        }
        lines.join("\n")
    }
}

/// Names each leaf by a path that `--fields` would take.
fn flatten(path: String, value: Value, fields: &mut Fields) {
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                let path = match key.chars().all(char::is_alphanumeric) {
                    true if path.is_empty() => key,
                    true => format!("{path}.{key}"),
                    false => format!("{path}[{}]", Value::from(key)),
                };
                flatten(path, value, fields);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.into_iter().enumerate() {
                flatten(format!("{path}[{index}]"), item, fields);
            }
        }
        _ if IDENTITY.contains(&path.as_str()) => {}
        leaf => {
            fields.insert(path, leaf);
        }
    }
}
