//! Text with CEL between `{{` and `}}`. A value that is inserted is never read as a template again.

use std::{borrow::Cow, marker::PhantomData, str::FromStr, sync::Arc};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::{Expression, Scope};

/// Where a template is written, which decides its variables.
pub trait Site: Clone {
    const SCOPE: Scope;
}

#[derive(Clone)]
pub struct Template<S> {
    source: String,
    pub parts: Vec<Part>,
    site: PhantomData<S>,
}

#[derive(Clone)]
pub enum Part {
    Text(String),
    Value(Arc<Expression>),
}

impl<'de, S: Site> Deserialize<'de> for Template<S> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}

impl<S> JsonSchema for Template<S> {
    fn schema_name() -> Cow<'static, str> {
        "Template".into()
    }

    // An editor reads a text such as 2024 as a number.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "number"]})
    }
}

impl<S: Site> FromStr for Template<S> {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut rest = source;
        while let Some((text, from_expression)) = rest.split_once("{{") {
            let length = length_of_expression(from_expression).ok_or("a `{{` has no `}}` to end it")?;
            let (expression, from_end) = from_expression.split_at(length);
            if expression.trim_start().starts_with('.') {
                return Err("`{{ }}` holds CEL and no Go template; write it like {{ object.metadata.name }}".into());
            }
            parts.push(Part::Text(text.into()));
            parts.push(Part::Value(Expression::compile(expression.trim(), S::SCOPE)?.into()));
            rest = &from_end["}}".len()..];
        }
        parts.push(Part::Text(rest.into()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self { source: source.into(), parts, site: PhantomData })
    }
}

/// The length of `text` up to the first `}}` that is neither in a CEL string nor the end of a CEL map.
fn length_of_expression(text: &str) -> Option<usize> {
    let mut open_maps = 0_usize;
    let mut quote = None;
    let mut characters = text.char_indices();
    while let Some((offset, character)) = characters.next() {
        match (quote, character) {
            (Some(_), '\\') => _ = characters.next(),
            (Some(open), _) if character == open => quote = None,
            (None, '"' | '\'') => quote = Some(character),
            (None, '{') => open_maps += 1,
            (None, '}') if open_maps > 0 => open_maps -= 1,
            (None, '}') if text[offset..].starts_with("}}") => return Some(offset),
            _ => {}
        }
    }
    None
}

impl<S> Template<S> {
    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.parts.iter().filter_map(|part| match part {
            Part::Text(_) => None,
            Part::Value(expression) => Some(&**expression),
        })
    }

    /// Fills in the template. `insert` gets the text so far and an expression, and returns that expression's
    /// replacement.
    pub fn fill<E>(&self, insert: impl Fn(&str, &Expression) -> Result<String, E>) -> Result<String, E> {
        let mut filled = String::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => filled.push_str(text),
                Part::Value(expression) => filled.push_str(&insert(&filled, expression)?),
            }
        }
        Ok(filled)
    }
}

/// Formats a value for a template: a string without quotes, null as the empty string, and anything else as JSON.
pub fn as_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}
