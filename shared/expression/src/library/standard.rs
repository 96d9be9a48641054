//! CEL's own functions, and its extensions for text, lists, numbers and base64. The `cel` crate runs them.

use std::sync::{Arc, LazyLock};

use cel::{
    Context, Env, IdedExpr, Value,
    common::ast::{CallExpr, Expr},
    extensions,
};

use super::{Args, Library, Run};
use crate::budget::{BYTES_PER_STEP, SCALAR, of_text};

/// The functions that make at most one pass over their arguments. The evaluator runs a few itself, to avoid a copy.
const LINEAR: &str = "
    _==_ _!=_(dyn, dyn) -> bool
    @in(dyn, list) -> bool
    @in(dyn, map) -> bool
    _<_ _<=_ _>_ _>=_(number, number) -> bool
    _<_ _<=_ _>_ _>=_(string, string) -> bool
    _<_ _<=_ _>_ _>=_(bytes, bytes) -> bool
    _<_ _<=_ _>_ _>=_(bool, bool) -> bool
    _<_ _<=_ _>_ _>=_(timestamp, timestamp) -> bool
    _<_ _<=_ _>_ _>=_(duration, duration) -> bool
    _+_ _-_ _*_ _/_ _%_(int, int) -> int
    _+_ _-_ _*_ _/_ _%_(uint, uint) -> uint
    _+_ _-_ _*_ _/_(double, double) -> double
    _+_(string, string) -> string
    _+_(bytes, bytes) -> bytes
    _+_(list<T>, list<T>) -> list<T>
    _+_ _-_(duration, duration) -> duration
    _+_ _-_(timestamp, duration) -> timestamp
    _+_(duration, timestamp) -> timestamp
    _-_(timestamp, timestamp) -> duration
    -_(int) -> int
    -_(double) -> double

    dyn(dyn) -> dyn
    type(dyn) -> type
    size .size(string) -> int
    size .size(bytes) -> int
    size .size(list) -> int
    size .size(map) -> int
    bool(bool) -> bool
    bool(string) -> bool
    bytes(bytes) -> bytes
    bytes(string) -> bytes
    int(number) -> int
    int(string) -> int
    int(timestamp) -> int
    uint(number) -> uint
    uint(string) -> uint
    double(number) -> double
    double(string) -> double
    string(string) -> string
    string(number) -> string
    string(bool) -> string
    string(bytes) -> string
    string(timestamp) -> string
    string(duration) -> string

    optional.none() -> optional
    optional.of optional.ofNonZeroValue(T) -> optional<T>
    .hasValue(optional) -> bool
    .value(optional<T>) -> T
    .orValue(optional<T>, T) -> T
    .or(optional<T>, optional<T>) -> optional<T>

    timestamp(timestamp) -> timestamp
    timestamp(string) -> timestamp
    timestamp(int) -> timestamp
    duration(duration) -> duration
    .getFullYear .getMonth .getDayOfYear .getDayOfMonth .getDate .getDayOfWeek(timestamp) -> int
    .getFullYear .getMonth .getDayOfYear .getDayOfMonth .getDate .getDayOfWeek(timestamp, string) -> int
    .getHours .getMinutes .getSeconds .getMilliseconds(timestamp) -> int
    .getHours .getMinutes .getSeconds .getMilliseconds(timestamp, string) -> int
    .getHours .getMinutes .getSeconds .getMilliseconds(duration) -> int

    .contains .startsWith .endsWith(string, string) -> bool
    .lowerAscii .upperAscii .trim .reverse strings.quote(string) -> string
    .charAt .substring(string, int) -> string
    .substring(string, int, int) -> string
    base64.encode(bytes) -> string
    base64.decode(string) -> bytes

    .reverse(list<T>) -> list<T>
    .slice(list<T>, int, int) -> list<T>
    .flatten(list) -> list
    .flatten(list, int) -> list

    math.greatest math.least(list<number>) -> dyn
    math.greatest math.least(number) -> dyn
    math.ceil math.floor math.round math.trunc(double) -> double
    math.isInf math.isNaN math.isFinite(double) -> bool
    math.abs math.sign(int) -> int
    math.abs math.sign math.bitNot(uint) -> uint
    math.abs math.sign(double) -> double
    math.sqrt(number) -> double
    math.bitNot(int) -> int
    math.bitAnd math.bitOr math.bitXor math.bitShiftLeft math.bitShiftRight(int, int) -> int
    math.bitAnd math.bitOr math.bitXor(uint, uint) -> uint
    math.bitShiftLeft math.bitShiftRight(uint, int) -> uint
";

/// `%f` works out each of a double's digits, and there may be 400.
const STEPS_PER_FORMATTED_DOUBLE: usize = 300;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math, extensions::encoders] {
        env.add_extension(extension).expect("no two extensions declare the same overload");
    }
    Arc::new(env)
});

pub(super) fn add(library: &mut Library) {
    let as_is = Run::Cel(|_| ());
    for signature in LINEAR.lines().map(str::trim).filter(|line| !line.is_empty()) {
        library.add(signature, as_is, |_| 0);
    }

    // JSON doesn't tell 2 from 2.0, so `replicas * 0.5` must work.
    library.add("_+_ _-_ _*_ _/_(int, double) -> double", Run::Cel(as_doubles), |_| 0);
    library.add("_+_ _-_ _*_ _/_(double, int) -> double", Run::Cel(as_doubles), |_| 0);
    library.add("duration(string) -> duration", Run::Cel(days_as_hours), |args| args.text(0).len());

    library.add(".replace(string, string, string) -> string", as_is, cost_of_replace);
    library.add(".replace(string, string, string, int) -> string", as_is, cost_of_replace);
    library.add(".split(string, string) -> list<string>", as_is, cost_of_split);
    library.add(".split(string, string, int) -> list<string>", as_is, cost_of_split);
    library.add(".indexOf .lastIndexOf(string, string) -> int", as_is, cost_of_search);
    library.add(".indexOf .lastIndexOf(string, string, int) -> int", as_is, cost_of_search);
    library.add(".join(list<string>) -> string", as_is, |_| 0);
    library.add(".join(list<string>, string) -> string", as_is, |args| {
        args.list(0).len() * args.text(1).len() / BYTES_PER_STEP
    });
    library.add(".format(string, list) -> string", as_is, cost_of_format);
    library.add(".sort(list<T>) -> list<T>", as_is, |args| args.weight);
    library.add(".distinct(list<T>) -> list<T>", as_is, |args| super::lists::cost_of_pairs(args.list(0).len(), args));
    library.add("lists.range(int) -> list<int>", as_is, |args| {
        args.int(0).and_then(|count| usize::try_from(count).ok()).unwrap_or(0).saturating_mul(SCALAR)
    });
}

/// Calls one of the `cel` crate's functions. Its error is dropped, since that may quote the object.
pub(super) fn run(name: &str, values: Vec<Value>) -> Option<Value> {
    let mut context = Context::with_env(ENV.clone());
    let mut args = Vec::new();
    for (variable, value) in ["a", "b", "c", "d"].into_iter().zip(values) {
        context.add_variable_as_val(variable, value.try_into().ok()?);
        args.push(IdedExpr { id: 0, expr: Expr::Ident(variable.into()) });
    }
    let (func_name, target) = match name {
        "math.greatest" => ("math.@max", None),
        "math.least" => ("math.@min", None),
        _ => name.strip_prefix('.').map_or((name, None), |method| (method, Some(args.remove(0).into()))),
    };
    context.resolve(&IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: func_name.into(), target, args }) }).ok()
}

#[expect(clippy::cast_precision_loss, reason = "CEL's own `double` rounds alike")]
fn as_doubles(values: &mut [Value]) {
    for value in values {
        if let Value::Int(number) = value {
            *value = Value::Float(*number as f64);
        }
    }
}

/// Turns `1d12h` into `24h12h`.
fn days_as_hours(values: &mut [Value]) {
    if let [Value::String(text)] = values
        && let Some((days, rest)) = text.split_once('d')
        && let Ok(days) = days.parse::<f64>()
    {
        *text = format!("{}h{rest}", days * 24.0).into();
    }
}

/// How often the second argument occurs in the first, up to the optional limit in the argument at `limit_place`.
fn occurrences(args: Args, limit_place: usize) -> usize {
    let limit = args.int(limit_place).and_then(|limit| usize::try_from(limit).ok());
    args.text(0).matches(args.text(1)).take(limit.unwrap_or(usize::MAX)).count()
}

fn cost_of_replace(args: Args) -> usize {
    occurrences(args, 3).saturating_mul(args.text(2).len() + BYTES_PER_STEP / 2) / BYTES_PER_STEP
}

fn cost_of_split(args: Args) -> usize {
    occurrences(args, 2) * of_text(0)
}

/// The `cel` crate compares at every position, and uses four bytes for each character.
fn cost_of_search(args: Args) -> usize {
    args.text(0).len().saturating_mul(args.text(1).len() + 64) / (16 * BYTES_PER_STEP)
}

/// A number within a list or a map can grow to 300 digits too, though it is written faster.
fn cost_of_format(args: Args) -> usize {
    let doubles = args.list(1).iter().filter(|value| matches!(value, Value::Float(_))).count();
    4 * args.weight + doubles * STEPS_PER_FORMATTED_DOUBLE
}
