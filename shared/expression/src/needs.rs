//! What an event must carry, beyond its route's `fields`, for an expression to work on it.
//!
//! As little as will do, since all of it reaches the queue. A list or a map that `fields` narrows stays narrowed.

use std::collections::BTreeSet;

use watchpost_event::{FieldPath, Step};

use crate::{reads::Read, view};

/// What some expressions need that a route's `fields` leave out.
#[derive(Default)]
pub struct Needs {
    /// The fields whose values are read.
    pub values: BTreeSet<FieldPath>,
    /// The maps and list elements that must be there even when they hold none of those. Each ends in [`Step::SHELL`].
    pub shells: BTreeSet<FieldPath>,
}

impl Needs {
    pub(super) fn add(&mut self, read: &Read, fields: &[FieldPath]) {
        if view::is_in_identity(read) {
            return;
        }
        let has_whole_object = fields.is_empty();
        let fields = view::steps_of(fields);
        self.values.extend(elements_sought(read, &fields));

        // `labels.?team` gives its default only if `labels` is there.
        let mut shells = Vec::from_iter(read.optional_after.map(|length| &read.steps[..length]));
        let field = read.field();
        let steps = field.steps();
        if !view::is_sent(read, &fields) {
            self.values.extend(view::narrowed(steps, &fields).into_iter().map(FieldPath::from_steps));
            // An element that lacks the field keeps its place in its list.
            shells.extend((0..steps.len()).filter(|&at| steps[at] == Step::Each).map(|at| &steps[..=at]));
        }
        for shell in shells.into_iter().filter(|shell| !has_whole_object && !view::is_around_identity(shell)) {
            let path = [shell, &[Step::SHELL]].concat();
            self.shells.extend(view::narrowed(&path, &fields).into_iter().map(FieldPath::from_steps));
        }
    }
}

/// For `c.type == "Progressing"`, where the fields choose only `[type=Available]`: the elements that it looks for.
fn elements_sought(read: &Read, fields: &[&[Step]]) -> Option<FieldPath> {
    let value = read.compared_with.clone()?;
    let list = fields.iter().find_map(|field| view::list_that_it_searches(&read.steps, field))?;
    let Some(Step::Key(key)) = read.steps.get(list.len() + 1) else { return None };
    let sought = [list, vec![Step::Where { key: key.clone(), value }]].concat();
    let is_chosen = fields.iter().any(|field| field.starts_with(&sought) || sought.starts_with(field));
    (!is_chosen).then(|| FieldPath::from_steps(sought))
}
