//! The tag coverage report of `plan`: how many resources will have a value for each key once the plan is applied, and
//! which tags will remain although no label asks for them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;
use watchpost_checkup::Coverage;

use crate::output::{BOLD, count, paint, plain};

/// The resources and keys that each tagger reported, by function name. A function is judged only on its own keys.
#[derive(Default)]
pub struct Inventory(BTreeMap<String, Seen>);

#[derive(Default)]
struct Seen {
    /// The keys to report on. A key that matches a wildcard is included once any resource has it.
    keys: BTreeSet<String>,
    /// Each resource's Kubernetes object and coverage, by resource id.
    resources: BTreeMap<String, (String, Coverage)>,
}

/// The coverage counts, by key and then by kind of resource.
#[derive(Default, Serialize)]
pub struct Audit(BTreeMap<String, BTreeMap<String, Tally>>);

#[derive(Default, Serialize)]
struct Tally {
    covered: usize,
    total: usize,
    lacking: Vec<Gap>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kept: Vec<Kept>,
}

/// A tag that stays, and that `prune: true` would delete.
#[derive(Serialize)]
struct Kept {
    object: String,
    resource: String,
    value: String,
}

#[derive(Serialize)]
struct Gap {
    object: String,
    resource: String,
}

impl Inventory {
    pub fn add(&mut self, function: &str, object: &str, coverage: Coverage) {
        let seen = self.0.entry(function.into()).or_default();
        seen.keys.extend(coverage.keys.keys().cloned());
        seen.resources.entry(coverage.resource.clone()).or_insert((object.into(), coverage));
    }

    pub fn audit(&self) -> Audit {
        let mut audit = Audit::default();
        for Seen { keys, resources } in self.0.values() {
            for key in keys {
                let by_kind = audit.0.entry(key.clone()).or_default();
                for (object, coverage) in resources.values() {
                    by_kind.entry(coverage.kind.clone()).or_default().count(key, object, coverage);
                }
            }
        }
        audit
    }
}

impl Tally {
    fn count(&mut self, key: &str, object: &str, coverage: &Coverage) {
        self.total += 1;
        if coverage.keys.get(key) == Some(&true) {
            self.covered += 1;
        } else {
            self.lacking.push(Gap { object: object.into(), resource: coverage.resource.clone() });
        }
        if let Some(value) = coverage.kept.get(key) {
            self.kept.push(Kept { object: object.into(), resource: coverage.resource.clone(), value: value.clone() });
        }
    }
}

impl Audit {
    /// Renders the report, which is empty if no tagger found a resource.
    pub fn render(&self) -> String {
        if self.0.is_empty() {
            return String::new();
        }
        let mut lines = vec![String::new()];
        lines.extend(self.kept_lines());
        lines.push(format!("\n{}", paint(BOLD, "Coverage, once this is applied")));
        for (key, by_kind) in &self.0 {
            let share = |(kind, tally): (&String, &Tally)| format!("{} of {}", tally.covered, count(tally.total, kind));
            let shares: Vec<_> = by_kind.iter().map(share).collect();
            lines.push(format!("  {}: {}", plain(key), shares.join(", ")));
        }
        lines.join("\n")
    }

    fn kept_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (key, by_kind) in &self.0 {
            for Kept { object, resource, value } in by_kind.values().flat_map(|tally| &tally.kept) {
                let value = Value::from(value.as_str());
                lines.push(format!("  {}", plain(format!("{object} ({resource}): {key} = {value}"))));
            }
        }
        if !lines.is_empty() {
            let title = "Kept, though no label asks for them. With `prune: true`, these would be removed too";
            lines.insert(0, format!("\n{}", paint(BOLD, title)));
        }
        lines
    }
}
