//! Every function and operator: what it takes, what it costs, and who runs it.

mod lists;
mod network;
mod pattern;
mod quantity;
mod standard;
mod url;
mod version;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use cel::{
    Value,
    objects::{Opaque, OptionalValue},
};

use crate::{
    Fault,
    budget::Budget,
    operand::Operand,
    syntax::Call,
    types::{Type, listed},
};
pub(crate) use lists::sorted_by;
pub(crate) use pattern::Pattern;
pub(crate) use quantity::Quantity;

/// What any call costs, beside its arguments and its result.
const STEPS_PER_CALL: usize = 6;

static LIBRARY: LazyLock<BTreeMap<&str, Vec<Overload>>> = LazyLock::new(|| {
    let mut library = Library::default();
    for add in [standard::add, lists::add, pattern::add, quantity::add, version::add, url::add, network::add] {
        add(&mut library);
    }
    library.0
});

/// One way to call a function.
pub(crate) struct Overload {
    pub name: &'static str,
    pub parameters: Vec<Type>,
    result: Type,
    run: Run,
    /// The steps that a call takes beyond one pass over its arguments. They are charged before it runs.
    extra_cost: fn(Args) -> usize,
}

#[derive(Clone, Copy)]
enum Run {
    /// The `cel` crate runs the function, after this callback has adjusted the arguments.
    Cel(fn(&mut [Value])),
    /// Our own implementation, which returns `None` if it can't take the values.
    Ours(fn(Args) -> Option<Value>),
    /// Our own implementation, which charges the budget as it runs because its cost isn't known beforehand.
    Metered(fn(Args, &mut Budget) -> Result<Option<Value>, Fault>),
}

/// A function's arguments, whose types fit its signature.
#[derive(Clone, Copy)]
struct Args<'a> {
    values: &'a [Value],
    /// The cost of copying all the arguments, in steps.
    weight: usize,
}

impl<'a> Args<'a> {
    fn text(self, place: usize) -> &'a str {
        if let Some(Value::String(text)) = self.values.get(place) { text } else { "" }
    }

    fn list(self, place: usize) -> &'a [Value] {
        if let Some(Value::List(list)) = self.values.get(place) { list } else { &[] }
    }

    fn int(self, place: usize) -> Option<i64> {
        if let Some(Value::Int(number)) = self.values.get(place) { Some(*number) } else { None }
    }

    fn opaque<T: Opaque>(self, place: usize) -> Option<&'a T> {
        if let Some(Value::Opaque(opaque)) = self.values.get(place) { opaque.downcast_ref() } else { None }
    }
}

#[derive(Default)]
struct Library(BTreeMap<&'static str, Vec<Overload>>);

impl Library {
    /// A signature reads `names(parameters) -> result`, with a space between names. A method's name begins with a dot.
    fn add(&mut self, signature: &'static str, run: Run, extra_cost: fn(Args) -> usize) {
        let (names, rest) = signature.split_once('(').expect("a signature has parameters");
        let (parameters, result) = rest.split_once(") -> ").expect("a signature has a result");
        for name in names.split_whitespace() {
            let parameters = parameters.split(", ").filter(|text| !text.is_empty()).map(Type::spelled).collect();
            let overload = Overload { name, parameters, result: Type::spelled(result), run, extra_cost };
            self.0.entry(name).or_default().push(overload);
        }
    }

    fn ours(&mut self, signature: &'static str, run: fn(Args) -> Option<Value>) {
        self.add(signature, Run::Ours(run), |_| 0);
    }
}

impl Overload {
    pub fn accepts(&self, types: &[Type]) -> bool {
        types.len() == self.parameters.len()
            && self.parameters.iter().zip(types).all(|(ours, given)| ours.accepts(given))
    }

    pub fn result_for(&self, types: &[Type]) -> Type {
        let given = self.parameters.iter().zip(types).filter_map(|(parameter, given)| parameter.parameter_in(given));
        self.result.with_parameter(&Type::common(given))
    }
}

pub(crate) fn overloads(name: &str) -> impl Iterator<Item = &'static Overload> + use<> {
    LIBRARY.get(name).into_iter().flatten()
}

#[cfg(test)]
pub(crate) fn all_overloads() -> impl Iterator<Item = &'static Overload> {
    LIBRARY.values().flatten()
}

/// The names of all functions, as users write them.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    LIBRARY.keys().map(|name| plain_name(name))
}

/// A function's name without the `.`, `_` and `@` that mark a method or an operator.
pub(crate) fn plain_name(name: &str) -> &str {
    name.trim_matches(['.', '_', '@'])
}

pub(crate) fn is_namespace(name: &str) -> bool {
    LIBRARY.keys().any(|function| function.split_once('.').is_some_and(|(namespace, _)| namespace == name))
}

pub(crate) fn call(call: &Call, operands: Vec<Operand>, budget: &mut Budget) -> Result<Value, Fault> {
    budget.spend(STEPS_PER_CALL)?;
    let types: Vec<_> = operands.iter().map(Operand::get_type).collect();
    let Some(overload) = call.overloads.iter().find(|overload| overload.accepts(&types)) else {
        let name = plain_name(&call.name);
        return Err(failure(call, &format!("`{name}` doesn't take {}", listed(&types)), budget));
    };
    let (mut values, mut weight) = (Vec::new(), 0);
    for operand in operands {
        let (value, its_weight) = operand.into_argument(budget)?;
        values.push(value);
        weight += its_weight;
    }
    let args = Args { values: &values, weight };
    budget.spend((overload.extra_cost)(args))?;

    let result = match overload.run {
        Run::Ours(run) => run(args),
        Run::Metered(run) => run(args, budget)?,
        Run::Cel(adjust) => {
            adjust(&mut values);
            standard::run(overload.name, values)
        }
    };
    let result = result.ok_or_else(|| failure(call, "a value is not valid there, or is out of range", budget))?;
    budget.spend_on(&result).map(|_| result)
}

/// Builds a call's error. A loop may fail on every element and go on, so even the message is charged to the budget.
fn failure(call: &Call, cause: &str, budget: &mut Budget) -> Fault {
    let reason = format!("`{call}` fails: {cause}");
    budget.spend(reason.len() / 2).err().unwrap_or(Fault::Failed(reason))
}

// ---- Values ----

pub(crate) fn int(count: usize) -> Value {
    Value::Int(count.try_into().unwrap_or(i64::MAX))
}

pub(crate) fn optional(inner: Option<Value>) -> Value {
    Value::Opaque(Arc::new(inner.map_or_else(OptionalValue::none, OptionalValue::of)))
}

/// What `string()` gives.
pub(crate) fn string(value: Value) -> Option<String> {
    if let Value::Opaque(opaque) = &value {
        return text_of(&**opaque).map(Into::into);
    }
    match standard::run("string", vec![value])? {
        Value::String(text) => Some(Arc::unwrap_or_clone(text)),
        _ => None,
    }
}

/// A value of one of Kubernetes' types, such as a quantity.
#[derive(Debug)]
struct Parsed {
    kind: Kind,
    /// What `string()` gives.
    text: String,
}

#[derive(Debug, PartialEq, Eq)]
enum Kind {
    Quantity(Quantity),
    Version(semver::Version),
    Url(url::Url),
    Ip(std::net::IpAddr),
    Cidr(ipnet::IpNet),
}

/// `1Gi` equals `1024Mi`.
impl PartialEq for Parsed {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

impl Eq for Parsed {}

impl Opaque for Parsed {
    fn runtime_type_name(&self) -> &'static str {
        self.kind.name()
    }
}

impl Kind {
    fn name(&self) -> &'static str {
        match self {
            Self::Quantity(_) => "quantity",
            Self::Version(_) => "semver",
            Self::Url(_) => "url",
            Self::Ip(_) => "ip",
            Self::Cidr(_) => "cidr",
        }
    }

    fn written_as(self, text: impl Into<String>) -> Value {
        Value::Opaque(Arc::new(Parsed { kind: self, text: text.into() }))
    }
}

impl<'a> Args<'a> {
    fn parsed(self, place: usize) -> Option<&'a Kind> {
        self.opaque::<Parsed>(place).map(|parsed| &parsed.kind)
    }
}

/// The name in signatures of a type that the `cel` crate doesn't know.
pub(crate) fn type_of(opaque: &dyn Opaque) -> &'static str {
    opaque.downcast_ref::<Parsed>().map_or("pattern", |parsed| parsed.kind.name())
}

pub(crate) fn text_of(opaque: &dyn Opaque) -> Option<&str> {
    opaque.downcast_ref::<Parsed>().map(|parsed| parsed.text.as_str())
}
