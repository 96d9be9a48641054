//! A route's `when`: a test that gives the same answer on a pruned object as on the whole one.

use watchpost_event::{FieldPath, Step};

use crate::{
    Expression, OBJECT, Scope,
    reads::{Read, Usage, first_keys},
};

const WHEN: Scope = Scope { subject: "`when`", variables: &[OBJECT], is_test: true };

/// A compiled `when`.
pub struct Condition(Expression);

impl Condition {
    /// Refuses a condition that would fail on every object, or that never reads the object.
    pub fn compile(source: &str) -> Result<Self, String> {
        let expression = Expression::compile(source, WHEN)?;
        if expression.reads.is_empty() {
            return Err(format!("`when` must look at `{OBJECT}`, as in {OBJECT}.metadata.name == \"web\""));
        }
        Ok(Self(expression))
    }

    /// The fields that the condition names, for checking against a schema.
    pub fn fields(&self) -> Vec<FieldPath> {
        self.0.fields_of(OBJECT)
    }

    /// The fields that the condition names, each with whether `has`, `in` or `.?` allows it to be absent.
    pub fn reads(&self) -> Vec<(FieldPath, bool)> {
        self.0.guarded_fields_of(OBJECT)
    }

    /// The paths that a [`View`](watchpost_event::View) must keep for the condition to answer as on the whole object.
    pub fn paths(&self) -> Vec<FieldPath> {
        let mut paths = Vec::new();
        for Read { steps, usage, .. } in &self.0.reads {
            let ending = match usage {
                Usage::Whole | Usage::ComparedWith(_) => vec![],
                Usage::Presence => vec![Step::SHELL],
                // A view keeps text wherever a path reaches it, so this also serves a search of a list.
                Usage::Length | Usage::Indexed(_) | Usage::Searched(_) => vec![Step::Each, Step::SHELL],
            };
            paths.push(FieldPath::from_steps([steps.clone(), ending].concat()));
        }
        paths.sort();
        paths.dedup();
        paths
    }

    /// Whether an object pruned to `fields` has all that the condition reads, so that no separate view is needed.
    pub fn is_served_by(&self, fields: &[FieldPath]) -> bool {
        self.0.reads.iter().all(|read| match first_keys(&read.steps) {
            ["apiVersion" | "kind", ..] | ["metadata", "name" | "namespace" | "uid", _] => true,
            // Pruning treats parts of `metadata` specially, and so does an expression.
            ["", ..] => false,
            _ if read.steps.contains(&Step::Key("metadata".into())) => false,
            _ => fields.is_empty() || fields.iter().any(|field| holds_whole(field.steps(), read)),
        })
    }

    /// Refuses a test of a Secret's value, for a route that blanks those values. The test would see only empty text.
    pub fn check_reads_no_secret_value(&self) -> Result<(), String> {
        match self.0.values_of(OBJECT).iter().find(|path| matches!(path.steps(), [Step::Key(map), _] if map == "data"))
        {
            Some(path) => Err(format!(
                "a Secret's values are empty to `when`, so it can't test `{path}`; use `has`, or add `revealSecrets: true`"
            )),
            None => Ok(()),
        }
    }

    /// Refuses `conditions[0]` beside the field `conditions[type=Ready]`, where it may be meant as the Ready one.
    pub fn check_indexes(&self, fields: &[FieldPath]) -> Result<(), String> {
        for read in &self.0.reads {
            let Usage::Indexed(index) = read.usage else { continue };
            let choices: Vec<_> = fields.iter().filter_map(|field| choice_in(field.steps(), &read.steps)).collect();
            let keeps_its_place = (0..=index).all(|place| choices.contains(&&Step::Index(place)));
            let Some(choice) = choices.first().filter(|_| !keeps_its_place && !choices.contains(&&Step::Each)) else {
                continue;
            };
            let list = format!("{OBJECT}.{}", read.field());
            let chosen = match choice {
                Step::Where { key, value } => format!("{list}.filter(x, x.{key} == {value:?})[{index}]"),
                Step::Index(chosen) => format!("({list} + [])[{chosen}]"),
                _ => continue,
            };
            return Err(format!(
                "`when` sees the whole of `{list}`, though `fields` chooses from it, so `[{index}]` is ambiguous; \
                 for the chosen element write `{chosen}`, and for the list's own, `({list} + [])[{index}]`"
            ));
        }
        Ok(())
    }

    /// Tests one object. A missing field gives false. An error quotes no value, since values may be secret.
    pub fn holds(&self, object: &serde_json::Value) -> Result<bool, String> {
        self.0.holds(&[(OBJECT, object)])
    }
}

/// Whether a field keeps all that is read, and every map that the read needs to be there.
fn holds_whole(field: &[Step], read: &Read) -> bool {
    let needed = &read.steps[..read.optional_after.unwrap_or(read.steps.len())];
    needed.starts_with(field) && field.iter().all(|step| matches!(step, Step::Key(_)))
}

/// Which of a list's elements a field chooses, if it leads to that list.
fn choice_in<'a>(field: &'a [Step], list: &[Step]) -> Option<&'a Step> {
    let leads_there = field.iter().zip(list).all(|(chosen, read)| chosen == read || *read == Step::Each);
    leads_there.then(|| field.get(list.len()).unwrap_or(&Step::Each))
}
