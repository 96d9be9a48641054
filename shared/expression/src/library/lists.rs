//! Kubernetes' functions for lists and sets.

use std::cmp::Ordering;

use cel::{Value, common::ast::operators};

use super::{Args, Kind, Library, Parsed, Run, STEPS_PER_CALL, int, optional, standard};
use crate::{Fault, budget::Budget, operand::Operand, types::Type};

pub(super) fn add(library: &mut Library) {
    library.ours(".isSorted(list) -> bool", |args| {
        let orders: Option<Vec<_>> = args.list(0).windows(2).map(|pair| compare(&pair[0], &pair[1])).collect();
        Some(Value::Bool(orders?.into_iter().all(Ordering::is_le)))
    });
    library.ours(".min(list<T>) -> T", |args| extreme(args.list(0), Ordering::Less));
    library.ours(".max(list<T>) -> T", |args| extreme(args.list(0), Ordering::Greater));
    for signature in [".sum(list<number>) -> dyn", ".sum(list<duration>) -> duration"] {
        library.add(signature, Run::Ours(sum), |args| args.list(0).len() * 2 * STEPS_PER_CALL);
    }
    library.ours(".indexOf(list, dyn) -> int", |args| {
        Some(args.list(0).iter().position(|element| *element == args.values[1]).map_or(Value::Int(-1), int))
    });
    library.ours(".lastIndexOf(list, dyn) -> int", |args| {
        Some(args.list(0).iter().rposition(|element| *element == args.values[1]).map_or(Value::Int(-1), int))
    });
    library.ours(".first(list<T>) -> optional<T>", |args| Some(optional(args.list(0).first().cloned())));
    library.ours(".last(list<T>) -> optional<T>", |args| Some(optional(args.list(0).last().cloned())));
    library.ours("optional.unwrap .unwrapOpt(list<optional<T>>) -> list<T>", unwrap);

    let cost = |args: Args| cost_of_pairs(args.list(0).len().min(args.list(1).len()), args);
    let contains = |args: Args| Some(Value::Bool(contains_all(args.list(0), args.list(1))));
    library.add("sets.contains(list, list) -> bool", Run::Ours(contains), cost);
    library.add("sets.equivalent(list, list) -> bool", Run::Ours(equivalent), cost);
    library.add("sets.intersects(list, list) -> bool", Run::Ours(intersects), cost);
}

/// The cost of comparing each of `count` values with all the arguments. A comparison is much cheaper than a copy.
pub(super) fn cost_of_pairs(count: usize, args: Args) -> usize {
    count.saturating_mul(args.weight) / 16
}

/// `None` for values that have no order.
fn compare(one: &Value, other: &Value) -> Option<Ordering> {
    match (one, other) {
        (Value::Bytes(one), Value::Bytes(other)) => Some(one.cmp(other)),
        (Value::Opaque(one), Value::Opaque(other)) => {
            match (&one.downcast_ref::<Parsed>()?.kind, &other.downcast_ref::<Parsed>()?.kind) {
                (Kind::Quantity(one), Kind::Quantity(other)) => Some(one.cmp(other)),
                (Kind::Version(one), Kind::Version(other)) => Some(one.cmp(other)),
                _ => None,
            }
        }
        (Value::Null, _) => None,
        _ => one.partial_cmp(other),
    }
}

fn extreme(list: &[Value], wanted: Ordering) -> Option<Value> {
    let mut best = list.first()?;
    for element in list {
        if compare(element, best)? == wanted {
            best = element;
        }
    }
    Some(best.clone())
}

fn sum(args: Args) -> Option<Value> {
    let is_summable =
        |value: &Value| matches!(value, Value::Int(_) | Value::UInt(_) | Value::Float(_) | Value::Duration(_));
    let Some((first, rest)) = args.list(0).split_first() else { return Some(Value::Int(0)) };
    let add = |total, next: &Value| standard::run(operators::ADD, vec![total, next.clone()]);
    rest.iter().try_fold(first.clone(), add).filter(|_| args.list(0).iter().all(is_summable))
}

fn unwrap(args: Args) -> Option<Value> {
    let mut values = Vec::new();
    for element in args.list(0) {
        let Operand::Optional(inner) = element.clone().into() else { return None };
        values.extend(inner.map(|inner| inner.into_value(&mut Budget::default())).transpose().ok()?);
    }
    Some(values.into())
}

fn contains_all(list: &[Value], wanted: &[Value]) -> bool {
    wanted.iter().all(|element| list.contains(element))
}

#[expect(clippy::unnecessary_wraps, reason = "the library calls it so")]
fn equivalent(args: Args) -> Option<Value> {
    Some(Value::Bool(contains_all(args.list(0), args.list(1)) && contains_all(args.list(1), args.list(0))))
}

#[expect(clippy::unnecessary_wraps, reason = "the library calls it so")]
fn intersects(args: Args) -> Option<Value> {
    Some(Value::Bool(args.list(0).iter().any(|element| args.list(1).contains(element))))
}

/// The last step of `sortBy`: sorts `list` by `keys`, which holds each element's key at the same index.
pub(crate) fn sorted_by(list: Vec<Value>, keys: &[Value], budget: &mut Budget) -> Result<Vec<Value>, Fault> {
    let is_in_order_with = |first: &Value, key: &Value| Type::of(first) == Type::of(key) && compare(key, key).is_some();
    if !keys.iter().all(|key| is_in_order_with(&keys[0], key)) {
        return Err(Fault::Failed("`sortBy` needs keys of one type that has an order".into()));
    }
    keys.iter().try_for_each(|key| budget.spend_on(key).map(drop))?;
    let mut pairs: Vec<_> = keys.iter().zip(list).collect();
    pairs.sort_by(|(one, _), (other, _)| compare(one, other).unwrap_or(Ordering::Equal));
    Ok(pairs.into_iter().map(|(_, element)| element).collect())
}
