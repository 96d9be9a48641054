//! Kubernetes' quantities, such as `500m` and `1Gi`.

use std::cmp::Ordering;

use cel::Value;

use super::{Args, Kind, Library};

const NANOS_PER_UNIT: i128 = 1_000_000_000;
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// From a billionth upwards, each suffix a thousand times the one before.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// A quantity in billionths. Anything finer is rounded up, as Kubernetes does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Quantity(i128);

pub(super) fn add(library: &mut Library) {
    library.ours("quantity(string) -> quantity", |args| {
        Some(Kind::Quantity(Quantity::parse(args.text(0))?).written_as(args.text(0)))
    });
    library.ours("isQuantity(string) -> bool", |args| Some(Value::Bool(Quantity::parse(args.text(0)).is_some())));
    library.ours("string(quantity) -> string", |args| super::string(args.values[0].clone()).map(Into::into));
    library.ours("sign .sign(quantity) -> int", |args| Some(Value::Int(nanos(args, 0)?.cmp(&0) as i64)));
    library.ours(".isInteger(quantity) -> bool", |args| Some(Value::Bool(as_integer(args).is_some())));
    library.ours(".asInteger(quantity) -> int", |args| as_integer(args).map(Value::Int));
    #[expect(clippy::cast_precision_loss, reason = "it is meant to be approximate")]
    library.ours(".asApproximateFloat(quantity) -> double", |args| Some(Value::Float(nanos(args, 0)? as f64 / 1e9)));
    library.ours(".compareTo(quantity, quantity) -> int", |args| Some(Value::Int(order(args)? as i64)));
    library.ours(".isLessThan(quantity, quantity) -> bool", |args| Some(Value::Bool(order(args)?.is_lt())));
    library.ours(".isGreaterThan(quantity, quantity) -> bool", |args| Some(Value::Bool(order(args)?.is_gt())));
    for signature in [".add(quantity, quantity) -> quantity", ".add(quantity, int) -> quantity"] {
        library.ours(signature, |args| nanos(args, 0)?.checked_add(nanos(args, 1)?).map(value_of));
    }
    for signature in [".sub(quantity, quantity) -> quantity", ".sub(quantity, int) -> quantity"] {
        library.ours(signature, |args| nanos(args, 0)?.checked_sub(nanos(args, 1)?).map(value_of));
    }
}

impl Quantity {
    /// Returns `None` if the text isn't a quantity, or has more than about 29 digits.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let is_in_number = |character: char| character.is_ascii_digit() || character == '.';
        let suffix = unsigned.trim_start_matches(is_in_number);
        let number = &unsigned[..unsigned.len() - suffix.len()];
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

        let (factor, exponent) = scale_of(suffix)?;
        let scaled = digits.checked_mul(factor)?;
        let exponent = exponent.checked_add(9)?.checked_sub(fraction.len().try_into().ok()?)?;
        let nanos = match 10_u128.checked_pow(exponent.unsigned_abs()) {
            Some(power) if exponent >= 0 => scaled.checked_mul(power)?,
            Some(power) => scaled.div_ceil(power),
            None if exponent < 0 => scaled.min(1),
            None => return None,
        };
        let nanos = i128::try_from(nanos).ok()?;
        Some(Self(if text.starts_with('-') { -nanos } else { nanos }))
    }
}

/// A suffix's scale, as a binary factor and a decimal exponent.
fn scale_of(suffix: &str) -> Option<(u128, i32)> {
    if let Some((power, _)) = (1..).zip(BINARY_SUFFIXES).find(|(_, known)| *known == suffix) {
        return Some((1024_u128.pow(power), 0));
    }
    if let Some((exponent, _)) = (-9..).step_by(3).zip(DECIMAL_SUFFIXES).find(|(_, known)| *known == suffix) {
        return Some((1, exponent));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

/// The value in billionths of an argument that is a quantity or a whole number.
fn nanos(args: Args, place: usize) -> Option<i128> {
    match args.parsed(place) {
        Some(Kind::Quantity(Quantity(nanos))) => Some(*nanos),
        _ => args.int(place).map(|units| i128::from(units) * NANOS_PER_UNIT),
    }
}

fn order(args: Args) -> Option<Ordering> {
    Some(nanos(args, 0)?.cmp(&nanos(args, 1)?))
}

fn as_integer(args: Args) -> Option<i64> {
    let nanos = nanos(args, 0).filter(|nanos| nanos % NANOS_PER_UNIT == 0)?;
    (nanos / NANOS_PER_UNIT).try_into().ok()
}

/// Wraps the result of `add` or `sub`, written with the largest decimal suffix that leaves a whole number.
fn value_of(nanos: i128) -> Value {
    let (mut number, mut suffix) = (nanos, 0);
    while number % 1000 == 0 && suffix + 1 < DECIMAL_SUFFIXES.len() {
        number /= 1000;
        suffix += 1;
    }
    let text = if nanos == 0 { "0".into() } else { format!("{number}{}", DECIMAL_SUFFIXES[suffix]) };
    Kind::Quantity(Quantity(nanos)).written_as(text)
}
