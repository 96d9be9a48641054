//! Outcomes as a diff, by function and object.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    mem,
};

use serde::Serialize;
use watchpost_runtime::{Outcome, Status};

use crate::{
    coverage::Inventory,
    output::{BOLD, RED, YELLOW, count, difference, first_few, paint, plain},
};

/// Text output shows at most this many skip reasons, and this many objects for each. JSON output has them all.
const SKIPS_SHOWN: usize = 5;

#[derive(Default, Serialize)]
pub struct Diff {
    /// The objects that have a change, or that are waiting, rejected or failed.
    objects: Vec<Entry>,
    skipped: Vec<Skipped>,
    pub summary: Summary,
    #[serde(skip)]
    pub inventory: Inventory,
    /// The edits already listed, as function, target and key. Several objects can lead to the same edit, as a Namespace
    /// and its HelmRelease do.
    #[serde(skip)]
    shown: HashSet<[String; 3]>,
}

#[derive(Serialize)]
struct Entry {
    function: String,
    object: String,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Serialize)]
struct Skipped {
    function: String,
    object: String,
    reason: String,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Summary {
    checked: usize,
    add: usize,
    change: usize,
    remove: usize,
    skipped: usize,
    waiting: usize,
    pub rejected: usize,
    pub failed: usize,
}

impl Summary {
    /// Whether anything differs from the desired state. A rejected object counts, since its target was not updated.
    pub fn differs(self) -> bool {
        self.add + self.change + self.remove + self.rejected > 0
    }
}

impl Diff {
    pub fn add(&mut self, function: &str, object: String, mut outcome: Outcome) {
        outcome.changes.retain(|edit| self.shown.insert([function.into(), edit.target.clone(), edit.key.clone()]));
        for coverage in mem::take(&mut outcome.details).into_iter().flat_map(serde_json::from_value) {
            self.inventory.add(function, &object, coverage);
        }
        let summary = &mut self.summary;
        summary.checked += 1;
        for edit in &outcome.changes {
            match (edit.from.is_null(), edit.to.is_null()) {
                (true, _) => summary.add += 1,
                (_, true) => summary.remove += 1,
                _ => summary.change += 1,
            }
        }
        match outcome.status {
            Status::Waiting => summary.waiting += 1,
            Status::Rejected => summary.rejected += 1,
            Status::Failed => summary.failed += 1,
            Status::Skipped if outcome.changes.is_empty() => {
                summary.skipped += 1;
                return self.skipped.push(Skipped { function: function.into(), object, reason: outcome.reason });
            }
            _ if outcome.changes.is_empty() => return,
            _ => {}
        }
        self.objects.push(Entry { function: function.into(), object, outcome });
    }

    /// `verbs` are the words to print after the counts of additions, changes and removals, such as `to add`.
    pub fn render(&self, title: &str, verbs: [&str; 3]) -> String {
        let mut lines = Vec::new();
        for entries in self.objects.chunk_by(|a, b| a.function == b.function) {
            lines.push(paint(BOLD, &entries[0].function));
            lines.extend(entries.iter().flat_map(Entry::lines));
            lines.push(String::new());
        }
        for skipped in self.skipped.chunk_by(|a, b| a.function == b.function) {
            lines.push(paint(BOLD, format_args!("Skipped by {}", skipped[0].function)));
            lines.extend(by_reason(skipped));
            lines.push(String::new());
        }
        let Summary { checked, add, change, remove, skipped, waiting, rejected, failed } = self.summary;
        let problems = [(waiting, "waiting"), (rejected, "rejected"), (failed, "failed")];
        let counts = [add, change, remove].into_iter().zip(verbs).chain(problems).filter(|(number, _)| *number > 0);
        let counts: Vec<_> = counts.map(|(number, what)| format!("{number} {what}")).collect();
        let counts = if counts.is_empty() { "no changes".into() } else { counts.join(", ") };
        let skipped = if skipped > 0 { format!(", {skipped} skipped") } else { String::new() };
        lines.push(format!("{BOLD}{title}:{BOLD:#} {counts}. {} checked{skipped}.", count(checked, "object")));
        lines.join("\n")
    }
}

/// Groups skipped objects by reason, with a line for each of the most common reasons.
fn by_reason(skipped: &[Skipped]) -> Vec<String> {
    let mut objects = BTreeMap::<_, Vec<_>>::new();
    for skip in skipped {
        objects.entry(&skip.reason).or_default().push(skip.object.clone());
    }
    let mut groups = Vec::from_iter(objects);
    groups.sort_by_key(|(_, objects)| Reverse(objects.len()));

    let shown = groups.iter().take(SKIPS_SHOWN);
    let line =
        |(reason, objects): &(_, Vec<_>)| format!("  {}: {}", plain(first_few(objects, SKIPS_SHOWN)), plain(reason));
    let mut lines: Vec<_> = shown.map(line).collect();
    let others: usize = groups.iter().skip(SKIPS_SHOWN).map(|(_, objects)| objects.len()).sum();
    if others > 0 {
        lines.push(format!("  and {others} more, for other reasons"));
    }
    lines
}

impl Entry {
    fn lines(&self) -> Vec<String> {
        let (Outcome { status, reason, changes, .. }, object) = (&self.outcome, plain(&self.object));
        let mut lines = Vec::new();
        for edits in changes.chunk_by(|a, b| a.target == b.target) {
            let target = plain(&edits[0].target);
            lines.push(if target == object { format!("  {object}") } else { format!("  {object} ({target})") });
            lines.extend(edits.iter().map(|edit| format!("    {}", difference(&edit.key, &edit.from, &edit.to))));
        }
        if matches!(status, Status::Waiting | Status::Rejected | Status::Failed) {
            if changes.is_empty() {
                lines.push(format!("  {object}"));
            }
            let style = if *status == Status::Waiting { YELLOW } else { RED };
            lines.push(format!("    {}", paint(style, format_args!("! {status}: {reason}"))));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;
    use watchpost_runtime::{Edit, Failure};

    use super::*;

    fn diff_of(outcomes: Vec<Outcome>) -> Diff {
        let mut diff = Diff::default();
        for outcome in outcomes {
            diff.add("function", "object".into(), outcome);
        }
        diff
    }

    #[test]
    fn an_edit_that_two_objects_lead_to_counts_once() {
        let addition = Edit::new("vm", "team", Value::Null, "a");
        let others = [Edit::new("vm", "tier", "1", "2"), Edit::new("vm", "old", "x", Value::Null)];
        let diff =
            diff_of(vec![Outcome::done(vec![addition.clone()]), Outcome::done([&[addition], &others[..]].concat())]);
        let Summary { checked, add, change, remove, .. } = diff.summary;
        assert_eq!([checked, add, change, remove], [2, 1, 1, 1]);
    }

    #[test]
    fn a_rejection_is_a_difference_and_a_skip_or_a_wait_is_not() {
        assert!(!diff_of(vec![Outcome::skipped("no"), Outcome::waiting("soon")]).summary.differs());
        assert!(diff_of(vec![Failure::reject("never").into()]).summary.differs());
    }
}
