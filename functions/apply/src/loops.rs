//! Keeps rules from triggering themselves, or each other, for ever.

use std::collections::{BTreeMap, BTreeSet};

use watchpost_event::{FieldPath, Step};

use crate::rule::{Action, Rule};

/// Refuses patches that feed themselves. Any other rule on a loop is told to pass over what `apply` has made.
pub(crate) fn prevent(rules: &mut BTreeMap<String, Rule>) -> Result<(), String> {
    let is_patch = |rule: &Rule| matches!(rule.action, Action::Patch(_));
    if let Some(name) = rules.keys().find(|name| is_on_a_loop(name, rules, is_patch)) {
        return Err(format!(
            "the rule {name} would never come to rest, since it patches a field that leads back to its own selector, \
             `when`, `at` or templates; to keep a field, patch it whatever it holds now"
        ));
    }
    let on_loops: BTreeSet<_> = rules.keys().filter(|name| is_on_a_loop(name, rules, |_| true)).cloned().collect();
    for (name, rule) in rules {
        rule.skips_made_objects = match rule.action {
            Action::Create(_) => on_loops.contains(name),
            Action::Patch(_) => false,
            // The rule that made the object would put it back.
            Action::Delete => true,
        };
    }
    Ok(())
}

/// Whether a rule's writes can lead back to it, by way of the rules that `counts` picks.
fn is_on_a_loop(name: &str, rules: &BTreeMap<String, Rule>, counts: impl Fn(&Rule) -> bool) -> bool {
    let mut reached = BTreeSet::new();
    let mut writers = vec![&rules[name]];
    while let Some(writer) = writers.pop() {
        let triggered = rules.iter().filter(|(_, reader)| counts(reader) && can_trigger(writer, reader));
        writers.extend(triggered.filter(|(name, _)| reached.insert(name.as_str())).map(|(_, reader)| reader));
    }
    reached.contains(name)
}

fn can_trigger(writer: &Rule, reader: &Rule) -> bool {
    let Some(target) = writer.target().filter(|target| target.watch.kind == reader.route.watch.kind) else {
        return false;
    };
    let is_read = |written: &FieldPath| reader.read_paths().iter().any(|read| overlap(written, read));
    matches!(writer.action, Action::Create(_)) || target.written_paths().iter().any(is_read)
}

/// Whether one path leads to the other.
fn overlap(written: &FieldPath, read: &FieldPath) -> bool {
    let agree = |(written, read): (&Step, &Step)| written == read || *read == Step::Each || read.is_shell();
    written.steps().iter().zip(read.steps()).all(agree)
}
