//! A route's `when`: a test of one object.

use watchpost_event::FieldPath;

use crate::{Expression, OBJECT, STANDARD, Scope, Variables, check, parse, view};

const WHEN: Scope = Scope { subject: "`when`", variables: &[OBJECT], is_test: true };

/// A compiled `when`.
pub struct Condition {
    expression: Expression,
    /// Whether it calls a function beyond CEL's own.
    pub uses_helpers: bool,
}

impl Condition {
    /// Refuses what would fail on every object, or looks at none.
    pub fn compile(source: &str) -> Result<Self, String> {
        let expression = Expression::compile(source, WHEN)?;
        if expression.reads.is_empty() {
            return Err(format!("`when` must look at `{OBJECT}`, as in {OBJECT}.metadata.name == \"web\""));
        }
        let uses_helpers = check::check(&parse(source, WHEN)?, WHEN, &STANDARD).is_err();
        Ok(Self { expression, uses_helpers })
    }

    /// The fields that it names, for checking against a schema.
    pub fn fields(&self) -> Vec<FieldPath> {
        self.expression.fields_of(OBJECT)
    }

    /// The same, each with whether `has`, `in` or `.?` allows it to be absent.
    pub fn reads(&self) -> Vec<(FieldPath, bool)> {
        self.expression.guarded_fields_of(OBJECT)
    }

    /// What it must be shown besides a route's `fields`.
    pub fn fields_beyond(&self, fields: &[FieldPath]) -> Vec<FieldPath> {
        view::missing(&self.expression.reads, fields)
    }

    /// A missing field makes it false. The error quotes no value, since one may be secret.
    pub fn holds(&self, object: &serde_json::Value) -> Result<bool, String> {
        self.expression.holds(&Variables::new(&[(OBJECT, object)]))
    }
}
