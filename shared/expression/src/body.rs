//! A structure whose texts are templates. Values are put into the structure, never into JSON text.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;
use watchpost_event::Verbatim;

use crate::{
    Expression,
    template::{Part, Site, Template, as_text},
};

#[derive(Clone)]
pub enum Body<S> {
    Fixed(Value),
    Text(Template<S>),
    List(Vec<Self>),
    Map(Vec<(String, Self)>),
}

impl<'de, S: Site> Deserialize<'de> for Body<S> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Verbatim(written) = Verbatim::deserialize(from)?;
        Self::compile(written).map_err(de::Error::custom)
    }
}

impl<S: Site> Body<S> {
    fn compile(written: Value) -> Result<Self, String> {
        let entry = |(key, value): (String, Value)| {
            if key.contains("{{") {
                return Err(format!("a key can't be a template, as `{key}` is"));
            }
            Ok((key, Self::compile(value)?))
        };
        Ok(match written {
            Value::String(text) => Self::Text(text.parse()?),
            Value::Array(items) => Self::List(items.into_iter().map(Self::compile).collect::<Result<_, _>>()?),
            Value::Object(entries) => Self::Map(entries.into_iter().map(entry).collect::<Result<_, _>>()?),
            fixed => Self::Fixed(fixed),
        })
    }

    /// The body as it was written in the configuration, with its templates unfilled.
    pub fn source(&self) -> Value {
        match self {
            Self::Fixed(value) => value.clone(),
            Self::Text(template) => template.source().into(),
            Self::List(items) => items.iter().map(Self::source).collect(),
            Self::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), value.source())).collect(),
        }
    }

    /// The value under a key, if this is a map that has it.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    /// Empty unless this is a map.
    pub fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.templates().into_iter().flat_map(Template::expressions)
    }

    pub fn templates(&self) -> Vec<&Template<S>> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Text(template) => vec![template],
            Self::List(items) => items.iter().flat_map(Self::templates).collect(),
            Self::Map(entries) => entries.iter().flat_map(|(_, value)| value.templates()).collect(),
        }
    }

    /// Fills in the templates. A string that consists of a single expression keeps the type of that expression's value.
    pub fn fill<E>(&self, value_of: &impl Fn(&Expression) -> Result<Value, E>) -> Result<Value, E> {
        match self {
            Self::Fixed(value) => Ok(value.clone()),
            Self::Text(template) => match &template.parts[..] {
                [Part::Value(only)] => value_of(only),
                _ => template.fill(|_, expression| value_of(expression).map(as_text)).map(Value::String),
            },
            Self::List(items) => items.iter().map(|item| item.fill(value_of)).collect(),
            Self::Map(entries) => entries.iter().map(|(key, value)| Ok((key.clone(), value.fill(value_of)?))).collect(),
        }
    }
}
