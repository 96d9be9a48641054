//! Shows each event as a diff of fields. Most events carry no previous state, so the view remembers each object's last.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use watchpost_event::{Change, Event};

use crate::{
    leaves::{self, Leaves},
    output::{BOLD, difference, paint},
};

const IDENTITY: [&str; 6] =
    ["apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.resourceVersion", "metadata.uid"];

/// The fields last seen for each object, by uid.
#[derive(Default)]
pub struct View(HashMap<String, Leaves>);

impl View {
    pub fn show(&mut self, event: &Event) -> String {
        let time = event.time.unwrap_or_default().strftime("%H:%M:%SZ");
        let mut lines = vec![format!("{time} {} {}", event.change.as_str(), paint(BOLD, &event.object))];
        let before = self.0.remove(&event.object.uid).unwrap_or_default();
        if event.change != Change::Deleted {
            let mut after = leaves::of(String::new(), event.decode().unwrap_or_default());
            after.retain(|path, _| !IDENTITY.contains(&path.as_str()));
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
