//! A route's `when`: a CEL expression over one object.

mod budget;
mod check;
mod reads;
#[cfg(test)]
mod tests;
mod view;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};
use watchpost_event::FieldPath;

use reads::Read;

const VARIABLE: &str = "object";
const MAX_BYTES: usize = 8 << 10;
/// The parser recurses, and a level can cost it 100 KiB of stack.
const MAX_DEPTH: u16 = 32;

/// CEL's own functions.
static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

/// Those, and the helpers for strings, lists, numbers and base64.
static EXTENDED: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math, extensions::encoders, budget::extension]
    {
        env.add_extension(extension).expect("no two extensions declare the same overload");
    }
    Arc::new(env)
});

pub(crate) struct Condition {
    /// As written, with a charge on each step whose cost depends on the object.
    metered: IdedExpr,
    reads: Vec<Read>,
    /// Whether it calls a function beyond CEL's own.
    pub uses_helpers: bool,
}

/// The fields that a `when` names, for checking against a schema. None if it doesn't compile.
#[doc(hidden)]
pub fn fields_named_by(when: &str) -> Vec<FieldPath> {
    let reads = Condition::compile(when).map(|condition| condition.reads).unwrap_or_default();
    reads.iter().map(Read::field).collect()
}

impl Condition {
    pub fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("`when` is longer than the limit of {} KiB", MAX_BYTES >> 10));
        }
        let expression = parse(source)?;
        check::check(&expression, &EXTENDED)?;
        let reads = reads::of(&expression);
        if reads.is_empty() {
            return Err(format!("`when` must look at `{VARIABLE}`, as in {VARIABLE}.metadata.name == \"web\""));
        }
        let uses_helpers = check::check(&expression, &STANDARD).is_err();
        Ok(Self { metered: budget::meter(expression), reads, uses_helpers })
    }

    /// What it must be shown besides a route's `fields`.
    pub fn fields_beyond(&self, fields: &[FieldPath]) -> Vec<FieldPath> {
        view::missing(&self.reads, fields)
    }

    /// A missing field makes it false. The error quotes no value, since one may be secret.
    pub fn holds(&self, object: &serde_json::Value) -> Result<bool, String> {
        let mut context = Context::with_env(EXTENDED.clone());
        context.add_variable_from_value(VARIABLE, to_cel(object));
        match budget::within(|| context.resolve(&self.metered))? {
            Ok(Value::Bool(holds)) => Ok(holds),
            Err(ExecutionError::NoSuchKey(_)) => Ok(false),
            Ok(_) => Err("it gives neither true nor false".into()),
            Err(error @ ExecutionError::NoSuchOverload(_)) => Err(error.to_string()),
            Err(_) => Err("a value has the wrong type or is out of range".into()),
        }
    }
}

fn parse(source: &str) -> Result<IdedExpr, String> {
    EXTENDED.parser().max_recursion_depth(MAX_DEPTH).parse(source).map_err(|failure| {
        if failure.errors.iter().any(|error| error.msg.contains("Recursion limit")) {
            return format!("`when` nests deeper than the limit of {MAX_DEPTH} levels");
        }
        format!("bad CEL: {}", failure.errors.first().map_or("it doesn't parse", |error| &error.msg))
    })
}

/// As in Kubernetes' own CEL, a whole number is an `int`. Through serde it would be a `uint`.
fn to_cel(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(f64::NAN)), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(list) => list.iter().map(to_cel).collect::<Vec<_>>().into(),
        Json::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

/// In `math.abs(x)`, `math` is no value. Parsing can't tell, so the names are listed.
fn is_namespace(target: &IdedExpr) -> bool {
    const NAMESPACES: [&str; 5] = ["base64", "lists", "math", "optional", "strings"];
    matches!(&target.expr, cel::common::ast::Expr::Ident(name) if NAMESPACES.contains(&name.as_str()))
}
