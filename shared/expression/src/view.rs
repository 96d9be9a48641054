//! Compares what an expression reads with a route's `fields`.
//!
//! A condition is also shown any other field that it names. A list or a map that `fields` narrows stays narrowed, so that with
//! `conditions[type=Ready]` chosen, `conditions[0]` is still the Ready one.

use std::collections::BTreeSet;

use watchpost_event::{FieldPath, REQUESTED_AT, Step};

use super::reads::Read;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(super) fn missing(reads: &[Read], fields: &[FieldPath]) -> Vec<FieldPath> {
    let fields = steps_of(fields);
    let mut missing = BTreeSet::new();
    for read in reads.iter().filter(|read| !is_in_every_event(&read.steps)) {
        missing.extend(fields.iter().filter_map(|field| list_that_it_searches(&read.steps, field)));
        if !fields.iter().any(|field| shows(field, &read.steps)) {
            missing.extend(narrowed(needed(read), &fields));
        }
    }
    missing.into_iter().map(FieldPath::from_steps).collect()
}

/// Whether every event has what is read, even a deletion.
pub(super) fn is_in_identity(read: &Read) -> bool {
    is_in_every_event(&read.steps) || first_keys(&read.steps) == ["metadata", "resourceVersion", ""]
}

/// Whether an event can have any of what is read, if its route has these fields.
pub(super) fn is_sent(read: &Read, fields: &[&[Step]]) -> bool {
    // The elements that `[type=Ready]` chooses keep their `type`.
    let keeps_key = |field| list_that_it_searches(&read.steps, field).is_some();
    is_in_identity(read)
        || is_around_identity(&read.steps)
        || fields.iter().any(|field| shows(field, &read.steps) || keeps_key(field))
}

/// The object itself, or its `metadata`.
pub(super) fn is_around_identity(steps: &[Step]) -> bool {
    steps.is_empty() || (steps.len() == 1 && first_keys(steps)[0] == "metadata")
}

/// No `fields` means the whole object.
pub(super) fn steps_of(fields: &[FieldPath]) -> Vec<&[Step]> {
    if fields.is_empty() { vec![&[]] } else { fields.iter().map(FieldPath::steps).collect() }
}

/// The first three steps as text, with `""` for one that is absent or is no key.
fn first_keys(steps: &[Step]) -> [&str; 3] {
    std::array::from_fn(|position| match steps.get(position) {
        Some(Step::Key(key)) => key.as_str(),
        _ => "",
    })
}

fn is_in_every_event(steps: &[Step]) -> bool {
    matches!(
        first_keys(steps),
        ["apiVersion" | "kind", ..]
            | ["metadata", "name" | "namespace" | "uid", _]
            | ["metadata", "annotations", REQUESTED_AT]
    )
}

/// Whether a chosen field takes the same way as a read, for as long as both go on.
fn shows(field: &[Step], read: &[Step]) -> bool {
    // A projection holds these only where a field spells them out.
    let least_length = match first_keys(read) {
        ["metadata", "managedFields" | "resourceVersion", _] => 2,
        ["metadata", "annotations", LAST_APPLIED] => 3,
        _ => 0,
    };
    field.len() >= least_length && shared_steps(field, read) == field.len().min(read.len())
}

fn shared_steps(field: &[Step], read: &[Step]) -> usize {
    let agree = |(chosen, read): &(&Step, &Step)| match (chosen, read) {
        (_, Step::Each) => true,
        (Step::Family(prefix), Step::Key(key)) => key.starts_with(prefix),
        _ => chosen == read,
    };
    field.iter().zip(read).take_while(agree).count()
}

/// A condition that looks at each element's `type` does its own choosing, so it is shown every element.
pub(super) fn list_that_it_searches(read: &[Step], field: &[Step]) -> Option<Vec<Step>> {
    let searched = (0..shared_steps(field, read)).find(|&at| {
        matches!((&field[at], read.get(at + 1)), (Step::Where { key, .. }, Some(Step::Key(tested))) if key == tested)
    })?;
    Some(read[..searched].to_vec())
}

/// To tell an absent key from an absent map, the whole map is needed, unless every object has it.
fn needed(read: &Read) -> &[Step] {
    match read.optional_after.map(|length| &read.steps[..length]) {
        Some(map) if !matches!(first_keys(map), ["" | "metadata", "", ""]) => map,
        _ => &read.steps,
    }
}

/// The path, through the same elements of each list as the chosen fields.
pub(super) fn narrowed(path: &[Step], fields: &[&[Step]]) -> Vec<Vec<Step>> {
    let mut paths = Vec::new();
    for field in fields {
        let shared = shared_steps(field, path);
        if let Some(last_list) = path[..shared].iter().rposition(|step| *step == Step::Each) {
            paths.push([&field[..=last_list], &path[last_list + 1..]].concat());
        }
    }
    if paths.is_empty() {
        paths.push(path.to_vec());
    }
    paths
}
