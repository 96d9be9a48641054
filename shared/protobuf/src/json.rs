//! Writes a message's chosen fields as Go's `encoding/json` would.
//!
//! Protobuf has every field that is no pointer, zero or not. JSON leaves out the empty ones that are `omitempty`, and
//! has `null` for any other list, map or pointer that is missing.

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde::{Serialize, de::IgnoredAny};

use crate::{
    Error, MAX_JSON_BYTES,
    selection::{Field, Kind, Message},
    table::Shape,
    wire::{Fields, Value},
};

/// Appends to a JSON text.
pub(crate) struct Writer<'a>(pub &'a mut Vec<u8>);

impl Writer<'_> {
    pub fn push(&mut self, json: &str) {
        self.0.extend_from_slice(json.as_bytes());
    }

    /// Begins the next entry of a map or element of a list.
    pub fn separate(&mut self) -> Result<(), Error> {
        if !matches!(self.0.last(), Some(b'{' | b'[')) {
            self.0.push(b',');
        }
        if self.0.len() > MAX_JSON_BYTES { Err(Error::TooLong) } else { Ok(()) }
    }

    pub fn message(&mut self, message: &Message, bytes: &[u8]) -> Result<(), Error> {
        self.push("{");
        self.entries(message, bytes)?;
        self.push("}");
        Ok(())
    }

    fn entries(&mut self, message: &Message, bytes: &[u8]) -> Result<(), Error> {
        let mut fields = Fields::of(bytes)?;
        for field in &message.fields {
            skip_to(field.number, &mut fields, message)?;
            self.field(field, &mut fields)?;
        }
        // Unless an unknown field would matter, the rest of the message is not even looked at.
        if message.known_numbers.is_some() { skip_to(u64::MAX, &mut fields, message) } else { Ok(()) }
    }

    /// Takes each of a field's values from `fields`.
    fn field(&mut self, field: &Field, fields: &mut Fields) -> Result<(), Error> {
        let first = fields.take(field.number)?;
        let name = match (field.name, &field.kind, first) {
            (Some(name), ..) => name,
            (None, Kind::Message(inline), Some(value)) => return self.entries(inline, value.bytes()?),
            (None, ..) => return Ok(()),
        };
        let is_empty = first.is_none_or(|value| field.shape == Shape::Single && is_zero(value));
        if is_empty && field.omits_empty {
            return Ok(());
        }
        self.separate()?;
        self.push("\"");
        self.push(name);
        self.push("\":");

        match (field.shape, first) {
            (Shape::Single, None) if !matches!(field.kind, Kind::Bytes) => {
                return Err(Error::Malformed("it lacks a field that is always written"));
            }
            (_, None) => self.push("null"),
            (Shape::Single | Shape::Pointer, Some(value)) => self.value(&field.kind, value)?,
            (Shape::List, Some(first)) => self.list(&field.kind, first, field.number, fields)?,
            (Shape::Map, Some(first)) => self.map(field, first, fields)?,
        }
        Ok(())
    }

    fn list(&mut self, kind: &Kind, first: Value, number: u64, fields: &mut Fields) -> Result<(), Error> {
        self.push("[");
        self.value(kind, first)?;
        while let Some(element) = fields.take(number)? {
            self.separate()?;
            self.value(kind, element)?;
        }
        self.push("]");
        Ok(())
    }

    fn map<'a>(&mut self, field: &Field, first: Value<'a>, fields: &mut Fields<'a>) -> Result<(), Error> {
        self.push("{");
        let mut next = Some(first);
        while let Some(entry) = next {
            let mut entry = Fields::of(entry.bytes()?)?;
            let key = entry.bytes(1)?;
            if field.wants_key(key) {
                self.separate()?;
                self.text(key);
                self.push(":");
                match entry.find(2)? {
                    Some(value) => self.value(&field.kind, value)?,
                    None => self.push("null"),
                }
            }
            next = fields.take(field.number)?;
        }
        self.push("}");
        Ok(())
    }

    fn value(&mut self, kind: &Kind, value: Value) -> Result<(), Error> {
        match kind {
            Kind::Bool => self.scalar(value.number()? != 0),
            Kind::Int => self.scalar(value.number()?),
            Kind::Text => self.text(value.bytes()?),
            Kind::Bytes => self.scalar(STANDARD.encode(value.bytes()?)),
            Kind::Message(message) => self.message(message, value.bytes()?)?,
            Kind::Time => self.time(value.bytes()?, 0)?,
            Kind::MicroTime => self.time(value.bytes()?, 6)?,
            Kind::Quantity => self.text(Fields::of(value.bytes()?)?.bytes(1)?),
            Kind::IntOrText => self.int_or_text(Fields::of(value.bytes()?)?)?,
            Kind::Raw => self.raw(Fields::of(value.bytes()?)?.bytes(1)?)?,
            Kind::Texts => {
                let mut wrapper = Fields::of(value.bytes()?)?;
                match wrapper.take(1)? {
                    Some(first) => self.list(&Kind::Text, first, 1, &mut wrapper)?,
                    None => self.push("[]"),
                }
            }
        }
        Ok(())
    }

    fn scalar(&mut self, value: impl Serialize) {
        serde_json::to_writer(&mut *self.0, &value).expect("a scalar serializes, and a Vec takes it");
    }

    /// Go writes a replacement character for each byte that is not UTF-8, where Rust would write one for several.
    pub fn text(&mut self, bytes: &[u8]) {
        // Nearly every text is such, and needs neither a check nor an escape.
        if bytes.iter().all(|byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\')) {
            self.push("\"");
            self.0.extend_from_slice(bytes);
            return self.push("\"");
        }
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().map(|_| char::REPLACEMENT_CHARACTER));
        }
        self.scalar(text);
    }

    /// `digits` is how many a second's fraction has.
    fn time(&mut self, bytes: &[u8], digits: usize) -> Result<(), Error> {
        const OUT_OF_RANGE: Error = Error::Malformed("a time is out of range");
        if bytes.is_empty() {
            self.push("null");
            return Ok(());
        }
        let mut fields = Fields::of(bytes)?;
        let seconds = fields.number(1)?;
        let nanoseconds = fields.number(2)?.try_into().map_err(|_| OUT_OF_RANGE)?;
        let time = Timestamp::new(seconds, nanoseconds).map_err(|_| OUT_OF_RANGE)?;
        self.scalar(format_args!("{time:.digits$}"));
        Ok(())
    }

    fn int_or_text(&mut self, mut fields: Fields) -> Result<(), Error> {
        let is_int = fields.number(1)? == 0;
        if is_int {
            self.scalar(fields.number(2)?);
        } else {
            self.text(fields.bytes(3)?);
        }
        Ok(())
    }

    /// The bytes must be one JSON value, or they could add fields of their own to the object around them.
    fn raw(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let json = if bytes.is_empty() { b"null" } else { bytes };
        serde_json::from_slice::<IgnoredAny>(json).map_err(|_| Error::Malformed("a raw value is not JSON"))?;
        self.0.extend_from_slice(json);
        Ok(())
    }
}

fn is_zero(value: Value) -> bool {
    matches!(value, Value::Number(0) | Value::Bytes([]))
}

/// Skips the fields that come before a number.
fn skip_to(number: u64, fields: &mut Fields, message: &Message) -> Result<(), Error> {
    while let Some(skipped) = fields.skip_below(number)? {
        if message.known_numbers.as_ref().is_some_and(|known| !known.contains(&skipped)) {
            return Err(Error::UnknownField { message: message.name, number: skipped });
        }
    }
    Ok(())
}
