//! CEL, checked before there is an object, and bounded in the work that one object can cause.
//!
//! A route's `when` is a [`Condition`], and a [`Template`] holds [`Expression`]s. This crate is for
//! watchpost's own, and its API may change.
//!
//! | Module | Its job |
//! | --- | --- |
//! | `syntax`, `parse` | The tree of an expression, made from the `cel` crate's |
//! | `types`, `check`, `pitfalls` | Refusing what can't work, or is ambiguous |
//! | `evaluate`, `operand`, `budget` | Walking the tree over an object's JSON, within a limit |
//! | `library` | Every function: its signature, its cost, and whether `cel` runs it or we do |
//! | `helpers` | What expressions know of Kubernetes, such as `workload` |
//! | `template`, `body` | Text and structures with expressions in them |
//! | `reads`, `condition`, `needs` | Which parts of an object an expression must be shown |

mod body;
mod budget;
mod check;
mod condition;
mod evaluate;
mod helpers;
mod library;
mod needs;
mod operand;
mod parse;
mod pitfalls;
mod reads;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod types;

use serde_json::Value as Json;
use watchpost_event::FieldPath;

pub use body::Body;
use budget::Budget;
pub use condition::{Condition, RouteKey};
pub use helpers::{Failure, Reference};
pub use needs::Needs;
use operand::Operand;
use reads::{Read, Usage};
use syntax::Node;
pub use template::{Part, Site, Template, as_text};

/// The variable that every expression has.
pub const OBJECT: &str = "object";

/// Where an expression is written.
#[derive(Clone, Copy)]
pub struct Scope {
    /// What error messages call the expression, such as "`when`".
    pub subject: &'static str,
    /// The variables that the expression may use.
    pub variables: &'static [&'static str],
    /// Whether the expression must give true or false.
    pub is_test: bool,
}

/// A compiled expression that has passed the static checks.
pub struct Expression {
    source: String,
    tree: Node,
    reads: Vec<Read>,
}

/// The values of an expression's variables, by name.
pub type Variables<'a> = [(&'a str, &'a Json)];

/// Why an expression has no value for one object. No reason quotes the object, which may be secret.
#[derive(Debug)]
enum Fault {
    /// A field, a key or an element is absent. That makes a condition false.
    Missing(String),
    Failed(String),
    /// The step budget ran out. Unlike the other faults, this one is never ignored, not even by `|| true`.
    OverLimit,
}

impl Fault {
    fn into_reason(self) -> String {
        match self {
            Self::Missing(reason) | Self::Failed(reason) => reason,
            Self::OverLimit => format!("it takes more than the limit of {} steps on this object", budget::MAX_STEPS),
        }
    }
}

impl Expression {
    /// Refuses what would fail on every object, and what has two likely meanings.
    pub fn compile(source: &str, scope: Scope) -> Result<Self, String> {
        let mut tree = parse::parse(source, scope)?;
        check::check(&mut tree, scope)?;
        pitfalls::check(&tree, scope)?;
        Ok(Self { source: source.into(), reads: reads::of(&tree, scope), tree })
    }

    /// The expression as it was written.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The fields of `variable` that the expression names. The variable itself is the empty path.
    pub fn fields_of(&self, variable: &str) -> Vec<FieldPath> {
        self.reads_of(variable).map(Read::field).collect()
    }

    /// Whether the expression reads any of `variable`.
    pub fn uses(&self, variable: &str) -> bool {
        self.reads_of(variable).next().is_some()
    }

    /// The fields of `variable` that are written out, each with whether `has`, `in` or `.?` allows it to be absent.
    pub fn guarded_fields_of(&self, variable: &str) -> Vec<(FieldPath, bool)> {
        self.reads_of(variable).filter(|read| !read.is_by_helper).map(|read| (read.field(), read.is_guarded)).collect()
    }

    /// The fields of `variable` whose content the expression reads, as opposed to only testing for their presence.
    pub fn values_of(&self, variable: &str) -> Vec<FieldPath> {
        self.reads_of(variable).filter(|read| read.usage != Usage::Presence).map(Read::field).collect()
    }

    /// The string literals that `variable.key` is compared with, as in `variable.key == "text"`.
    pub fn texts_compared_with(&self, variable: &str, key: &str) -> impl Iterator<Item = &str> {
        self.reads_of(variable).filter_map(move |read| match &read.usage {
            Usage::ComparedWith(text) if reads::first_keys(&read.steps) == [key, "", ""] => Some(text.as_str()),
            _ => None,
        })
    }

    /// Whether the expression reads more than the object's identity, which is all that some events carry.
    pub fn reads_beyond_identity(&self) -> bool {
        !self.reads_of(OBJECT).all(Read::is_in_identity)
    }

    /// Whether the expression reads fields beyond the identity, and allows none of them to be absent. A helper doesn't
    /// fail without its fields, but its answer is wrong.
    pub fn fails_on_identity_alone(&self) -> bool {
        let is_a_field = |read: &&Read| !read.is_in_identity() && !needs::is_around_identity(&read.steps);
        let fields: Vec<_> = self.reads_of(OBJECT).filter(is_a_field).collect();
        let requires_all = !fields.is_empty() && fields.iter().all(|read| !read.is_guarded);
        requires_all || fields.iter().any(|read| read.is_by_helper)
    }

    /// Adds to `needs` what the expression reads from the object in `variable`, but a route with these `fields`
    /// wouldn't send.
    pub fn add_needs(&self, variable: &str, fields: &[FieldPath], needs: &mut Needs) {
        needs.add_all(&self.reads_of(variable).collect::<Vec<_>>(), fields);
    }

    fn reads_of(&self, variable: &str) -> impl Iterator<Item = &Read> {
        self.reads.iter().filter(move |read| read.variable == variable)
    }

    /// Evaluates the expression to JSON. An optional becomes its value or null, and any other type that JSON lacks
    /// becomes the text that `string()` gives.
    pub fn value(&self, variables: &Variables) -> Result<Json, String> {
        self.json(variables).map_err(Fault::into_reason)
    }

    /// Like [`Self::value`], but a missing field gives null.
    pub fn value_or_null(&self, variables: &Variables) -> Result<Json, String> {
        match self.json(variables) {
            Err(Fault::Missing(_)) => Ok(Json::Null),
            value => value.map_err(Fault::into_reason),
        }
    }

    fn json(&self, variables: &Variables) -> Result<Json, Fault> {
        let mut budget = Budget::default();
        evaluate::evaluate(&self.tree, variables, &mut budget)?.into_json(&mut budget)
    }

    /// Evaluates the expression as a test. A missing field gives false.
    pub fn holds(&self, variables: &Variables) -> Result<bool, String> {
        match evaluate::evaluate(&self.tree, variables, &mut Budget::default()).and_then(Operand::into_bool) {
            Err(Fault::Missing(_)) => Ok(false),
            answer => answer.map_err(Fault::into_reason),
        }
    }
}
