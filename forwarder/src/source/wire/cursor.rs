//! Cuts JSON into values, and leaves each as the bytes that it came as.
//!
//! serde_json's `RawValue` does the same, but refuses some content: a key that it reserves, and text
//! that is not UTF-8. One object with either would then fail the whole page that it is on.

use serde::de::{Error as _, IgnoredAny};
use serde_json::{Deserializer, Error};

pub(super) struct Cursor<'a> {
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    /// Walks a document that is one JSON object. `read` gets each key, and must take its value.
    pub fn read_fields(
        json: &'a [u8],
        mut read: impl FnMut(&str, &mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut cursor = Self { rest: json };
        cursor.each_between("{", "}", |cursor| {
            let key: String = serde_json::from_slice(cursor.value()?)?;
            cursor.require(":")?;
            read(&key, cursor)
        })?;
        if cursor.rest.trim_ascii().is_empty() { Ok(()) } else { Err(Error::custom("text after the end")) }
    }

    /// Takes the next value, whatever it is.
    pub fn value(&mut self) -> Result<&'a [u8], Error> {
        let mut values = Deserializer::from_slice(self.rest).into_iter::<IgnoredAny>();
        values.next().ok_or_else(|| Error::custom("it ends too soon"))??;
        let (value, rest) = self.rest.split_at(values.byte_offset());
        self.rest = rest;
        Ok(value.trim_ascii_start())
    }

    /// Takes an array. Go writes an empty one as `null`.
    pub fn elements(&mut self) -> Result<Vec<&'a [u8]>, Error> {
        let mut elements = Vec::new();
        if !self.skip("null") {
            self.each_between("[", "]", |cursor| cursor.value().map(|element| elements.push(element)))?;
        }
        Ok(elements)
    }

    fn each_between(
        &mut self,
        open: &str,
        close: &str,
        mut read: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.require(open)?;
        if self.skip(close) {
            return Ok(());
        }
        read(self)?;
        while self.skip(",") {
            read(self)?;
        }
        self.require(close)
    }

    /// True if `text` came next.
    fn skip(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.trim_ascii_start().strip_prefix(text.as_bytes()) else { return false };
        self.rest = rest;
        true
    }

    fn require(&mut self, text: &str) -> Result<(), Error> {
        if self.skip(text) { Ok(()) } else { Err(Error::custom(format!("expected `{text}`"))) }
    }
}
