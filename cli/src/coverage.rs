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

    /// A row for each resource, and a column for each key.
    pub fn to_csv(&self) -> anyhow::Result<String> {
        let keys: BTreeSet<_> = self.0.values().flat_map(|seen| &seen.keys).collect();
        // Quoted, so that a spreadsheet which splits at semicolons can't begin a cell within a value.
        let mut csv = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
        let titles = ["function", "object", "kind", "resource"].into_iter().chain(keys.iter().map(|key| key.as_str()));
        csv.write_record(titles.map(as_text_cell))?;
        for (function, seen) in &self.0 {
            for (object, coverage) in seen.resources.values() {
                let about = [function, object, &coverage.kind, &coverage.resource].map(String::as_str);
                let values = keys.iter().map(|key| coverage.keys.get(*key).map_or("", String::as_str));
                csv.write_record(about.into_iter().chain(values).map(as_text_cell))?;
            }
        }
        Ok(String::from_utf8(csv.into_inner()?)?)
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

/// Puts an apostrophe before a value that a spreadsheet would take for a formula.
fn as_text_cell(value: &str) -> String {
    let is_formula = value.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{value}") } else { value.into() }
}

impl Tally {
    fn count(&mut self, key: &str, object: &str, coverage: &Coverage) {
        self.total += 1;
        if coverage.keys.get(key).is_some_and(|value| !value.is_empty()) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_becomes_a_formula_or_leaves_its_cell() {
        let values = ["=1+1", "\t+1", "-1", "@a", "a;=b", "a\",\n=b", "a-b", ""];
        let keys = values.iter().enumerate().map(|(index, value)| (index.to_string(), (*value).into())).collect();
        let mut inventory = Inventory::default();
        inventory.add("f", "o", Coverage { kind: "k".into(), resource: "r".into(), keys, kept: BTreeMap::new() });

        let csv = inventory.to_csv().unwrap();
        let row = csv::Reader::from_reader(csv.as_bytes()).into_records().next().unwrap().unwrap();
        assert_eq!(row, vec!["f", "o", "k", "r", "'=1+1", "'\t+1", "'-1", "'@a", "a;=b", "a\",\n=b", "a-b", ""]);
        assert!(csv.contains(r#","a;=b","#));
    }
}
