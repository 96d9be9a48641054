//! Bounds the time and the memory that one object can make an expression use.
//!
//! A step is about 100 ns of work or 32 bytes of memory. We count steps rather than time, so that the same object
//! always gets the same answer. Anything that may be large is charged to the budget before it is built.

use cel::{
    Value,
    objects::{Key, OptionalValue},
};
use serde_json::Value as Json;

use crate::{Fault, library};

pub(crate) const MAX_STEPS: usize = 400_000;
pub(crate) const BYTES_PER_STEP: usize = 32;

/// What a copy of a value costs, beside its content.
pub(crate) const SCALAR: usize = 3;
const TEXT: usize = 5;
const LIST: usize = 5;
/// As JSON, the smallest map takes a node with room for eleven entries.
pub(crate) const MAP: usize = 20;

#[derive(Default)]
pub(crate) struct Budget {
    spent: usize,
}

impl Budget {
    pub fn spend(&mut self, steps: usize) -> Result<(), Fault> {
        self.spent = self.spent.saturating_add(steps);
        if self.spent > MAX_STEPS { Err(Fault::OverLimit) } else { Ok(()) }
    }

    /// Charges for traversing or copying a whole value, and returns the cost.
    ///
    /// Values share their parts, so a value may be far larger than it cost to build. The walk stops at the limit.
    pub fn spend_on(&mut self, value: &Value) -> Result<usize, Fault> {
        let before = self.spent;
        match value {
            Value::String(text) => self.spend(of_text(text.len()))?,
            Value::Bytes(bytes) => self.spend(of_text(bytes.len()))?,
            Value::List(list) => {
                self.spend(LIST)?;
                list.iter().try_for_each(|element| self.spend_on(element).map(drop))?;
            }
            Value::Map(map) => {
                self.spend(MAP)?;
                for (key, value) in map.map.iter() {
                    self.spend(if let Key::String(key) = key { of_text(key.len()) } else { SCALAR })?;
                    self.spend_on(value)?;
                }
            }
            Value::Opaque(opaque) => match opaque.downcast_ref::<OptionalValue>().and_then(OptionalValue::value) {
                Some(inner) => self.spend(SCALAR).and(self.spend_on(inner).map(drop))?,
                None => self.spend(of_text(library::text_of(&**opaque).map_or(0, str::len)))?,
            },
            _ => self.spend(SCALAR)?,
        }
        Ok(self.spent - before)
    }
}

pub(crate) fn of_text(bytes: usize) -> usize {
    TEXT + bytes / BYTES_PER_STEP
}

/// What a copy of a part of an object costs.
pub(crate) fn of_json(json: &Json) -> usize {
    match json {
        Json::String(text) => of_text(text.len()),
        Json::Array(list) => LIST + list.iter().map(of_json).sum::<usize>(),
        Json::Object(map) => MAP + map.iter().map(|(key, value)| of_text(key.len()) + of_json(value)).sum::<usize>(),
        _ => SCALAR,
    }
}
