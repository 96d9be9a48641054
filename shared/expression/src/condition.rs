//! An expression in a route's keys, which gives the same answer on a pruned object as on the whole one.

use serde_json::Value as Json;
use watchpost_config::{Located, Route};
use watchpost_event::{FieldPath, Step};

use crate::{
    Expression, OBJECT, Scope,
    needs::LAST_APPLIED,
    reads::{Read, Usage, first_keys},
};

/// The keys of a route that hold an expression.
#[derive(Clone, Copy, PartialEq)]
pub enum RouteKey {
    When,
    Until,
    At,
    GroupBy,
}

impl RouteKey {
    pub const ALL: [Self; 4] = [Self::When, Self::Until, Self::At, Self::GroupBy];

    /// The expression that a route has under this key.
    pub fn of(self, route: &Route) -> Option<&Located<String>> {
        match self {
            Self::When => route.when.as_ref(),
            Self::Until => route.until.as_ref(),
            Self::At => route.at.as_ref(),
            Self::GroupBy => route.group_by.as_ref(),
        }
    }

    /// The key as messages name it.
    pub fn subject(self) -> &'static str {
        match self {
            Self::When => "`when`",
            Self::Until => "`until`",
            Self::At => "`at`",
            Self::GroupBy => "`groupBy`",
        }
    }

    fn example(self) -> &'static str {
        match self {
            Self::When | Self::Until => r#"object.metadata.name == "web""#,
            Self::At => r#"timestamp(object.status.notAfter) - duration("14d")"#,
            Self::GroupBy => "object.spec.nodeName, or be `workload`",
        }
    }
}

/// A compiled `when`, `until`, `at` or `groupBy`.
pub struct Condition {
    key: RouteKey,
    expression: Expression,
}

impl Condition {
    /// Refuses an expression that would fail on every object, or that never reads the object.
    pub fn compile(key: RouteKey, source: &str) -> Result<Self, String> {
        let is_test = matches!(key, RouteKey::When | RouteKey::Until);
        let expression = Expression::compile(source, Scope { subject: key.subject(), variables: &[OBJECT], is_test })?;
        if expression.reads.is_empty() {
            return Err(format!("{} must look at `{OBJECT}`, as in {}", key.subject(), key.example()));
        }
        Ok(Self { key, expression })
    }

    /// The fields that the condition names, for checking against a schema.
    pub fn fields(&self) -> Vec<FieldPath> {
        self.reads().into_iter().map(|(field, _)| field).collect()
    }

    /// The fields that the condition names, each with whether `has`, `in` or `.?` allows it to be absent.
    pub fn reads(&self) -> Vec<(FieldPath, bool)> {
        self.expression.guarded_fields_of(OBJECT)
    }

    /// The paths that a [`View`](watchpost_event::View) must keep for the condition to answer as on the whole object.
    pub fn paths(&self) -> Vec<FieldPath> {
        let mut paths = Vec::new();
        for Read { steps, usage, .. } in &self.expression.reads {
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
        self.expression.reads.iter().all(|read| match first_keys(&read.steps) {
            ["apiVersion" | "kind", ..] | ["metadata", "name" | "namespace" | "uid", _] => true,
            // Pruning treats parts of `metadata` specially, and so does an expression.
            ["", ..] => false,
            _ if read.steps.contains(&Step::Key("metadata".into())) => false,
            _ => fields.is_empty() || fields.iter().any(|field| holds_whole(field.steps(), read)),
        })
    }

    /// For a route that blanks a Secret's values: refuses a test of one, which would see only empty text, and a
    /// group's key that could hold them.
    pub fn check_reads_no_secret_value(&self) -> Result<(), String> {
        let subject = self.key.subject();
        let values = self.expression.values_of(OBJECT);
        if let Some(path) = values.iter().find(|path| matches!(path.steps(), [Step::Key(map), _] if map == "data")) {
            return Err(format!(
                "a Secret's values are empty to {subject}, so it can't test `{path}`; use `has`, or add `revealSecrets: true`"
            ));
        }
        let copy_of_values = FieldPath::of(["metadata", "annotations", LAST_APPLIED]);
        if self.key == RouteKey::GroupBy && values.iter().any(|path| copy_of_values.steps().starts_with(path.steps())) {
            return Err("`groupBy` could put a Secret's values in the checkpoint; name one label or annotation".into());
        }
        Ok(())
    }

    /// Refuses `conditions[0]` beside the field `conditions[type=Ready]`, where it may be meant as the Ready one.
    pub fn check_indexes(&self, fields: &[FieldPath]) -> Result<(), String> {
        for read in &self.expression.reads {
            let Usage::Indexed(index) = read.usage else { continue };
            let choices: Vec<_> = fields.iter().filter_map(|field| choice_in(field.steps(), &read.steps)).collect();
            let keeps_its_place = (0..=index).all(|place| choices.contains(&&Step::Index(place)));
            let Some(choice) = choices.first().filter(|_| !keeps_its_place && !choices.contains(&&Step::Each)) else {
                continue;
            };
            let subject = self.key.subject();
            let list = format!("{OBJECT}.{}", read.field());
            let chosen = match choice {
                Step::Where { key, value } => format!("{list}.filter(x, x.{key} == {value:?})[{index}]"),
                Step::Index(chosen) => format!("({list} + [])[{chosen}]"),
                _ => continue,
            };
            return Err(format!(
                "{subject} sees the whole of `{list}`, though `fields` chooses from it, so `[{index}]` is ambiguous; \
                 for the chosen element write `{chosen}`, and for the list's own, `({list} + [])[{index}]`"
            ));
        }
        Ok(())
    }

    /// Tests one object. A missing field gives false. An error quotes no value, since values may be secret.
    pub fn holds(&self, object: &Json) -> Result<bool, String> {
        self.expression.holds(&[(OBJECT, object)])
    }

    /// The value for one object, as text. `None` if a field is missing. The items of a list are joined by `/`.
    pub fn text(&self, object: &Json) -> Result<Option<String>, String> {
        let value = self.expression.value_or_null(&[(OBJECT, object)])?;
        Ok((!value.is_null()).then(|| joined(&value)))
    }
}

fn joined(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Array(items) => items.iter().map(joined).collect::<Vec<_>>().join("/"),
        // `workload`, whose `title` only repeats the rest.
        Json::Object(map) if map.contains_key("title") => [&value["kind"], &value["name"]].map(joined).join("/"),
        other => other.to_string(),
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
