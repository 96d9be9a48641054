//! CEL, checked before there is an object, and bounded in the work that one object can cause.
//!
//! A route's `when` is a [`Condition`], and a hook's templates hold [`Expression`]s. This crate is for
//! watchpost's own, and its API may change.
#![doc(hidden)]

mod budget;
mod check;
mod condition;
mod needs;
mod reads;
mod view;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, ExecutionError, IdedExpr, Value, extensions};
use watchpost_event::FieldPath;

pub use condition::Condition;
pub use needs::Needs;
use reads::{Detail, Read};

/// The variable that every expression has.
pub const OBJECT: &str = "object";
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

/// Where an expression is written.
#[derive(Clone, Copy)]
pub struct Scope {
    /// What messages call it, such as "`when`".
    pub subject: &'static str,
    /// What it may look at.
    pub variables: &'static [&'static str],
    /// Whether it must give true or false.
    pub is_test: bool,
}

/// An expression that may work on some object.
pub struct Expression {
    source: String,
    /// As written, with a charge on each step whose cost depends on the object.
    metered: IdedExpr,
    reads: Vec<Read>,
    /// The same, in [`Detail::Fine`].
    fine_reads: Vec<Read>,
}

/// The values of an expression's variables.
pub struct Variables(Context<'static, 'static>);

/// Why an expression has no value for one object. It quotes nothing of the object, which may be secret.
enum Fault {
    Missing(String),
    Other(String),
}

impl Variables {
    /// Converts each value once, for any number of expressions.
    pub fn new(values: &[(&str, &serde_json::Value)]) -> Self {
        let mut context = Context::with_env(EXTENDED.clone());
        for (name, value) in values {
            context.add_variable_from_value(*name, to_cel(value));
        }
        Self(context)
    }
}

impl Expression {
    /// Refuses what would fail on every object.
    pub fn compile(source: &str, scope: Scope) -> Result<Self, String> {
        let parsed = parse(source, scope)?;
        check::check(&parsed, scope, &EXTENDED)?;
        let reads = reads::of(&parsed, scope, Detail::Coarse);
        let fine_reads = reads::of(&parsed, scope, Detail::Fine);
        Ok(Self { source: source.into(), reads, fine_reads, metered: budget::meter(parsed) })
    }

    /// As it was written.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The fields of a variable that it names. The variable itself is the empty path.
    pub fn fields_of(&self, variable: &str) -> Vec<FieldPath> {
        self.reads_of(variable).map(Read::field).collect()
    }

    /// The same, each with whether `has`, `in` or `.?` allows it to be absent.
    pub fn guarded_fields_of(&self, variable: &str) -> Vec<(FieldPath, bool)> {
        // Only the fine reads follow a list through `+` or `orValue`.
        let fine_reads = self.fine_reads.iter().filter(|read| read.variable == variable);
        self.reads_of(variable).chain(fine_reads).map(|read| (read.field(), read.optional_after.is_some())).collect()
    }

    /// Whether it reads more of the object than its identity, which is all that some events have.
    pub fn reads_beyond_identity(&self) -> bool {
        !self.reads_of(OBJECT).all(view::is_in_identity)
    }

    /// Whether it reads a field beyond the identity, and nowhere allows for one to be absent.
    pub fn fails_on_identity_alone(&self) -> bool {
        let is_a_field = |read: &Read| !view::is_in_identity(read) && !view::is_around_identity(&read.steps);
        let fields: Vec<_> = self.reads_of(OBJECT).filter(|read| is_a_field(read)).collect();
        !fields.is_empty() && fields.iter().all(|read| read.optional_after.is_none())
    }

    /// Adds what it reads of a variable that holds an object, and that a route with these `fields` would not send.
    pub fn add_needs(&self, variable: &str, fields: &[FieldPath], needs: &mut Needs) {
        for read in self.fine_reads.iter().filter(|read| read.variable == variable) {
            needs.add(read, fields);
        }
    }

    fn reads_of(&self, variable: &str) -> impl Iterator<Item = &Read> {
        self.reads.iter().filter(move |read| read.variable == variable)
    }

    /// Its value, as JSON.
    pub fn value(&self, variables: &Variables) -> Result<serde_json::Value, String> {
        let value = self.evaluate(variables).map_err(|(Fault::Missing(reason) | Fault::Other(reason))| reason)?;
        value.json().map_err(|_| "its value has no form in JSON".into())
    }

    /// A missing field makes it false.
    pub fn holds(&self, variables: &Variables) -> Result<bool, String> {
        match self.evaluate(variables) {
            Ok(Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("it gives neither true nor false".into()),
            Err(Fault::Missing(_)) => Ok(false),
            Err(Fault::Other(reason)) => Err(reason),
        }
    }

    fn evaluate(&self, Variables(context): &Variables) -> Result<Value, Fault> {
        budget::within(|| context.resolve(&self.metered)).map_err(Fault::Other)?.map_err(|error| match error {
            // A key that the expression doesn't spell came from the object.
            ExecutionError::NoSuchKey(key) if self.source.contains(key.as_str()) => {
                Fault::Missing(format!("there is no `{key}`"))
            }
            ExecutionError::NoSuchKey(_) => Fault::Missing("a key is missing".into()),
            ExecutionError::NoSuchOverload(_) => Fault::Other(error.to_string()),
            _ => Fault::Other("a value has the wrong type or is out of range".into()),
        })
    }
}

fn parse(source: &str, Scope { subject, .. }: Scope) -> Result<IdedExpr, String> {
    if source.len() > MAX_BYTES {
        return Err(format!("{subject} is longer than the limit of {} KiB", MAX_BYTES >> 10));
    }
    EXTENDED.parser().max_recursion_depth(MAX_DEPTH).parse(source).map_err(|failure| {
        if failure.errors.iter().any(|error| error.msg.contains("Recursion limit")) {
            return format!("{subject} nests deeper than the limit of {MAX_DEPTH} levels");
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
