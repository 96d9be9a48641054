//! A value during evaluation. A part of an object is only pointed to, until a function needs a copy.

use std::{collections::HashMap, sync::Arc};

use cel::{
    Value,
    objects::{Key, OptionalValue},
};
use serde_json::Value as Json;

use crate::{
    Fault,
    budget::{self, BYTES_PER_STEP, Budget},
    library,
    types::Type,
};

/// Comparing two parts of an object allocates nothing, so it is this much cheaper than a copy.
const COMPARISON_DISCOUNT: usize = 4;

#[derive(Clone)]
pub(crate) enum Operand<'a> {
    /// Text, a list or a map in a variable.
    Stored(&'a Json),
    /// Anything else but an optional. A clone shares its content.
    Made(Value),
    Optional(Option<Box<Operand<'a>>>),
}

/// The index or key of each element or entry, with its value.
pub(crate) type Entries<'a> = Box<dyn Iterator<Item = (Operand<'a>, Operand<'a>)> + 'a>;

impl<'a> From<&'a Json> for Operand<'a> {
    fn from(json: &'a Json) -> Self {
        match json {
            Json::String(_) | Json::Array(_) | Json::Object(_) => Self::Stored(json),
            _ => Self::Made(copy_of(json)),
        }
    }
}

impl From<Value> for Operand<'_> {
    fn from(value: Value) -> Self {
        let optional = if let Value::Opaque(opaque) = &value { opaque.downcast_ref::<OptionalValue>() } else { None };
        match optional {
            Some(optional) => Self::optional(optional.value().cloned().map(Self::from)),
            None => Self::Made(value),
        }
    }
}

impl From<bool> for Operand<'_> {
    fn from(flag: bool) -> Self {
        Self::Made(Value::Bool(flag))
    }
}

impl<'a> Operand<'a> {
    pub fn optional(inner: Option<Self>) -> Self {
        Self::Optional(inner.map(Box::new))
    }

    pub fn get_type(&self) -> Type {
        match self {
            Self::Stored(Json::Array(_)) => Type::spelled("list"),
            Self::Stored(Json::Object(_)) => Type::spelled("map"),
            Self::Stored(_) => Type::STRING,
            Self::Made(value) => Type::of(value),
            Self::Optional(_) => Type::spelled("optional"),
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Stored(Json::String(text)) => Some(text),
            Self::Made(Value::String(text)) => Some(text),
            _ => None,
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self, Self::Stored(Json::Object(_)) | Self::Made(Value::Map(_)))
    }

    /// The length of a list or a map. `None` for any other value.
    pub fn len(&self) -> Option<usize> {
        match self {
            Self::Stored(Json::Array(list)) => Some(list.len()),
            Self::Stored(Json::Object(map)) => Some(map.len()),
            Self::Made(Value::List(list)) => Some(list.len()),
            Self::Made(Value::Map(map)) => Some(map.map.len()),
            _ => None,
        }
    }

    /// Looks up a map's value or a list's element. Gives `None` for any other kind of value.
    pub fn get(&self, key: &Operand, budget: &mut Budget) -> Result<Option<Self>, Fault> {
        budget.spend(key.as_text().map_or(0, str::len) / BYTES_PER_STEP)?;
        let index = match key {
            Operand::Made(Value::Int(index)) => usize::try_from(*index).ok(),
            Operand::Made(Value::UInt(index)) => usize::try_from(*index).ok(),
            _ => None,
        };
        Ok(match self {
            Self::Stored(Json::Object(map)) => key.as_text().and_then(|key| map.get(key)).map(Self::from),
            Self::Stored(Json::Array(list)) => index.and_then(|index| list.get(index)).map(Self::from),
            Self::Made(Value::List(list)) => index.and_then(|index| list.get(index)).cloned().map(Self::from),
            Self::Made(Value::Map(map)) => {
                let key: Option<Key> = key.clone().into_value(budget)?.try_into().ok();
                key.and_then(|key| map.get(&key)).cloned().map(Self::from)
            }
            _ => None,
        })
    }

    /// Iterates over a list, or over a map in the order of its keys.
    pub fn entries(&self, budget: &mut Budget) -> Result<Option<Entries<'a>>, Fault> {
        let indexes = (0..).map(|index| Self::Made(Value::Int(index)));
        Ok(Some(match self {
            Self::Stored(Json::Array(list)) => Box::new(indexes.zip(list.iter().map(Self::from))),
            Self::Stored(Json::Object(map)) => {
                Box::new(map.iter().map(|(key, value)| (Self::Made(key.as_str().into()), value.into())))
            }
            Self::Made(Value::List(list)) => {
                let list = list.clone();
                Box::new(indexes.zip((0..list.len()).map(move |index| list[index].clone().into())))
            }
            Self::Made(whole @ Value::Map(map)) => {
                budget.spend_on(whole)?;
                let mut entries: Vec<_> = map.map.iter().map(|(key, value)| (key.clone(), value.clone())).collect();
                entries.sort_by(|(one, _), (other, _)| one.cmp(other));
                Box::new(entries.into_iter().map(|(key, value)| (Self::Made(key.into()), value.into())))
            }
            _ => return Ok(None),
        }))
    }

    pub fn equals(&self, other: &Self, budget: &mut Budget) -> Result<bool, Fault> {
        if let (Some(ours), Some(theirs)) = (self.as_text(), other.as_text()) {
            budget.spend(ours.len().min(theirs.len()) / BYTES_PER_STEP)?;
            return Ok(ours == theirs);
        }
        match (self, other) {
            (Self::Optional(Some(ours)), Self::Optional(Some(theirs))) => ours.equals(theirs, budget),
            (Self::Optional(ours), Self::Optional(theirs)) => Ok(ours.is_none() && theirs.is_none()),
            (Self::Optional(_), _) | (_, Self::Optional(_)) => {
                Err(Fault::Failed("it compares an optional with a plain value; use `orValue`".into()))
            }
            _ if self.len() != other.len() || self.as_text().is_some() != other.as_text().is_some() => Ok(false),
            (Self::Stored(ours), Self::Stored(theirs)) => {
                budget.spend(budget::of_json(ours) / COMPARISON_DISCOUNT)?;
                Ok(ours == theirs)
            }
            _ => Ok(self.clone().into_argument(budget)?.0 == other.clone().into_argument(budget)?.0),
        }
    }

    pub fn into_bool(self) -> Result<bool, Fault> {
        match self {
            Self::Made(Value::Bool(flag)) => Ok(flag),
            other => Err(Fault::Failed(format!("a test gives {}, which is neither true nor false", other.get_type()))),
        }
    }

    /// Converts the operand for storing in a new list or map. Only what is copied is charged to the budget.
    pub fn into_value(self, budget: &mut Budget) -> Result<Value, Fault> {
        match self {
            Self::Stored(json) => budget.spend(budget::of_json(json)).map(|()| copy_of(json)),
            Self::Made(value) => budget.spend(budget::SCALAR).map(|()| value),
            Self::Optional(inner) => {
                budget.spend(budget::SCALAR)?;
                Ok(library::optional(inner.map(|inner| inner.into_value(budget)).transpose()?))
            }
        }
    }

    /// Converts the operand for a function that may traverse all of it. Charges for that, and also returns the cost.
    pub fn into_argument(self, budget: &mut Budget) -> Result<(Value, usize), Fault> {
        if let Self::Stored(json) = self {
            let weight = budget::of_json(json);
            return budget.spend(weight).map(|()| (copy_of(json), weight));
        }
        let value = if let Self::Made(value) = self { value } else { self.into_value(budget)? };
        budget.spend_on(&value).map(|weight| (value, weight))
    }

    pub fn into_json(self, budget: &mut Budget) -> Result<Json, Fault> {
        match self {
            // One plain copy of what is in memory already needs no limit.
            Self::Stored(json) => Ok(json.clone()),
            Self::Optional(inner) => inner.map_or(Ok(Json::Null), |inner| inner.into_json(budget)),
            Self::Made(value) => budget.spend_on(&value).and_then(|_| json_of(value)),
        }
    }
}

/// As in Kubernetes' own CEL, a whole number is an `int`.
pub(crate) fn copy_of(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(f64::NAN)), Value::Int)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(list) => Value::List(Arc::new(list.iter().map(copy_of).collect())),
        Json::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), copy_of(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

fn json_of(value: Value) -> Result<Json, Fault> {
    let value = match Operand::from(value) {
        Operand::Made(value) => value,
        optional => return optional.into_json(&mut Budget::default()),
    };
    Ok(match value {
        Value::Null => Json::Null,
        Value::Bool(flag) => flag.into(),
        Value::Int(number) => number.into(),
        Value::UInt(number) => number.into(),
        Value::Float(number) if number.is_finite() => number.into(),
        Value::String(text) => Arc::unwrap_or_clone(text).into(),
        Value::List(list) => list.iter().cloned().map(json_of).collect::<Result<_, _>>()?,
        Value::Map(map) => {
            let entries = map.map.iter().map(|(key, value)| Ok((key.to_string(), json_of(value.clone())?)));
            Json::Object(entries.collect::<Result<_, Fault>>()?)
        }
        other => {
            let failure = Fault::Failed(format!("its value is {} that can't be written as text", Type::of(&other)));
            library::string(other).ok_or(failure)?.into()
        }
    })
}
