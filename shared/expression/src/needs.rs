//! What an event must carry, beyond its route's `fields`, for a hook's expressions to work on it.
//!
//! We add as little as possible, since all of it reaches the queue. So where `fields` chooses some of a list's elements
//! or of a map's keys, the event holds only those.

use std::collections::BTreeSet;

use watchpost_event::{FieldPath, Step};

use crate::reads::{Read, Usage, first_keys};

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What some expressions need that a route's `fields` leave out.
#[derive(Default)]
pub struct Needs {
    /// The fields whose values are read.
    pub values: BTreeSet<FieldPath>,
    /// The maps and list elements that must be present even if they hold none of `values`. Each path ends in
    /// [`Step::SHELL`].
    pub shells: BTreeSet<FieldPath>,
}

impl Needs {
    fn add(&mut self, read: &Read, fields: &[FieldPath]) {
        if read.is_in_identity() {
            return;
        }
        let has_whole_object = fields.is_empty();
        let fields: Vec<_> =
            if has_whole_object { vec![&[][..]] } else { fields.iter().map(FieldPath::steps).collect() };
        self.values.extend(elements_sought(read, &fields));

        // A key that is searched for is read, unless the container is a list. Only the object shows which it is.
        let mut steps = read.steps.clone();
        steps.extend(if let Usage::Searched(key) = &read.usage { Some(Step::Key(key.clone())) } else { None });
        let field = read.field();
        if !is_sent(&steps, &fields) {
            self.values.extend(narrowed(field.steps(), &fields).into_iter().map(FieldPath::from_steps));
        }
        for shell in shells(read).into_iter().filter(|shell| !has_whole_object && !is_around_identity(shell)) {
            let path = [shell, &[Step::SHELL]].concat();
            self.shells.extend(narrowed(&path, &fields).into_iter().map(FieldPath::from_steps));
        }
    }

    /// Adds several reads of one variable. Counting or indexing a list doesn't pull in its whole elements if another
    /// read says which parts are needed.
    pub(crate) fn add_all(&mut self, reads: &[&Read], fields: &[FieldPath]) {
        for read in reads {
            let goes_inside =
                |other: &&Read| other.steps.starts_with(&read.steps) && other.steps.len() > read.steps.len();
            let is_read_whole = |other: &&Read| other.steps == read.steps && other.usage == Usage::Whole;
            let is_outline = matches!(read.usage, Usage::Length | Usage::Indexed(_));
            if !is_outline || !reads.iter().any(|other| goes_inside(other) || is_read_whole(other)) {
                self.add(read, fields);
            }
            // A list keeps its length, though some of its elements lack every field that is sent.
            if is_outline && !fields.is_empty() && !read.is_in_identity() {
                let chosen: Vec<_> = fields.iter().map(FieldPath::steps).collect();
                let path = [&read.steps[..], &[Step::Each, Step::SHELL]].concat();
                self.shells.extend(narrowed(&path, &chosen).into_iter().map(FieldPath::from_steps));
            }
        }
    }
}

/// The maps and list elements that pruning must keep for this read, even if they end up empty.
fn shells(read: &Read) -> Vec<&[Step]> {
    let steps = &read.steps[..];
    // An element that lacks a field keeps its place in its list.
    let elements = (1..steps.len()).filter(|&length| steps[length - 1] == Step::Each);
    // `labels.?team` gives its default only if `labels` is there.
    let lengths = elements.chain(read.optional_after).chain((read.usage == Usage::Presence).then_some(steps.len()));
    lengths.map(|length| &steps[..length]).collect()
}

/// Whether the path is the object itself or its `metadata`, both of which every event has.
pub(crate) fn is_around_identity(steps: &[Step]) -> bool {
    steps.is_empty() || (steps.len() == 1 && first_keys(steps)[0] == "metadata")
}

/// Whether an event can have any of what is read, if its route has these fields.
fn is_sent(read: &[Step], fields: &[&[Step]]) -> bool {
    // The elements that `[type=Ready]` chooses keep their `type`.
    let keeps_key = |field| list_that_it_searches(read, field).is_some();
    is_around_identity(read) || fields.iter().any(|field| shows(field, read) || keeps_key(field))
}

/// Whether a chosen field and a read follow the same path, up to the end of the shorter one.
fn shows(field: &[Step], read: &[Step]) -> bool {
    // A projection keeps these two bulky fields only if a route's field names them exactly.
    let least_length = match first_keys(read) {
        ["metadata", "managedFields", _] => 2,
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

/// The list whose elements a field chooses by the key that is read, as `[type=Ready]` does by `type`.
fn list_that_it_searches<'a>(read: &'a [Step], field: &[Step]) -> Option<&'a [Step]> {
    let searched = (0..shared_steps(field, read)).find(|&at| {
        matches!((&field[at], read.get(at + 1)), (Step::Where { key, .. }, Some(Step::Key(tested))) if key == tested)
    })?;
    Some(&read[..searched])
}

/// The path of the list elements that a comparison looks for, if `fields` leaves them out. An example is
/// `c.type == "Progressing"` where `fields` chooses only `[type=Available]`.
fn elements_sought(read: &Read, fields: &[&[Step]]) -> Option<FieldPath> {
    let Usage::ComparedWith(value) = read.usage.clone() else { return None };
    let list = fields.iter().find_map(|field| list_that_it_searches(&read.steps, field))?;
    let Some(Step::Key(key)) = read.steps.get(list.len() + 1) else { return None };
    let sought = [list, &[Step::Where { key: key.clone(), value }]].concat();
    let is_chosen = fields.iter().any(|field| field.starts_with(&sought) || sought.starts_with(field));
    (!is_chosen).then(|| FieldPath::from_steps(sought))
}

/// Restricts a path to the list elements that `fields` chooses.
fn narrowed(path: &[Step], fields: &[&[Step]]) -> Vec<Vec<Step>> {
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
