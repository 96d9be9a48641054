//! Small value types that check themselves as they are read.

use std::{borrow::Cow, fmt, marker::PhantomData, ops::Deref, str::FromStr, time::Duration};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;
use url::Url;

use crate::{Diagnostic, source::offset_of};

/// Deserializes a type through its `FromStr`, so that an error points at the offending text.
#[macro_export]
macro_rules! deserialize_from_str {
    ($($type:ty),+) => {$(
        impl<'de> ::serde::Deserialize<'de> for $type {
            fn deserialize<D: ::serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                <String as ::serde::Deserialize>::deserialize(from)?.parse().map_err(::serde::de::Error::custom)
            }
        }

        impl ::schemars::JsonSchema for $type {
            fn schema_name() -> ::std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            // An editor reads a name such as 2024 as a number.
            fn json_schema(_: &mut ::schemars::SchemaGenerator) -> ::schemars::Schema {
                ::schemars::json_schema!({"type": ["string", "number"]})
            }
        }
    )+};
}

deserialize_from_str!(Name, NamespacedName, Period, WebUrl);

/// A value with its position in the file, for errors that are found after parsing.
#[derive(Clone, Debug)]
pub struct Located<T> {
    value: T,
    pub(crate) offset: Option<usize>,
}

impl<T> Located<T> {
    /// Another value, at the same position.
    pub fn converted<U>(&self, convert: impl FnOnce(&T) -> U) -> Located<U> {
        Located { value: convert(&self.value), offset: self.offset }
    }

    /// A diagnostic that points at this value.
    pub fn diagnostic(&self, problem: impl fmt::Display) -> Diagnostic {
        Diagnostic { offset: self.offset, ..Diagnostic::new(problem) }
    }
}

impl<T> From<T> for Located<T> {
    fn from(value: T) -> Self {
        Self { value, offset: None }
    }
}

impl<T> Deref for Located<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, .. } = Spanned::deserialize(from)?;
        Ok(Self { value, offset: offset_of(referenced) })
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

/// A YAML list, or the same items as comma-separated text.
#[derive(Clone, Debug, PartialEq)]
pub struct List<T>(Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().collect())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = List<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a list such as [a, b], or comma-separated text")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<List<T>, E> {
                let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
                items.map(|item| T::deserialize(item.into_deserializer())).collect()
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<List<T>, A::Error> {
                std::iter::from_fn(|| items.next_element().transpose()).collect()
            }

            fn visit_unit<E>(self) -> Result<List<T>, E> {
                Ok(List::from_iter([]))
            }
        }

        from.deserialize_any(Items(PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        <Vec<T>>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["array", "string", "null"], "items": generator.subschema_for::<T>()})
    }
}

/// The name of a cluster, route or object: safe in a path, a key and a label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl Name {
    /// Whether a name may hold this character, after its first.
    pub fn allows(c: char) -> bool {
        c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let starts_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
        if starts_well && name.len() <= 253 && name.chars().all(Self::allows) {
            Ok(Self(name.into()))
        } else {
            Err(format!(
                "`{name}` is not a valid name: use up to 253 letters, digits, `-`, `_` and `.`, starting with a letter or digit"
            ))
        }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}

/// An object in a namespace, written `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamespacedName {
    pub namespace: Name,
    pub name: Name,
}

impl FromStr for NamespacedName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, name) = text.split_once('/').ok_or_else(|| format!("write `{text}` as NAMESPACE/NAME"))?;
        Ok(Self { namespace: namespace.parse()?, name: name.parse()? })
    }
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A length of time, such as `90s` or `1h30m`, from a millisecond to a year.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(Duration);

impl Period {
    /// Builds a default value, without the range check that parsing does.
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }

    /// A slightly longer period, for a follow-up that must come after this period has ended by another machine's clock.
    #[must_use]
    pub fn with_margin(self) -> Self {
        Self(self.0 + (self.0 / 12).max(Duration::from_secs(1)))
    }
}

impl From<Duration> for Period {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(text) {
            Ok(period) if (Duration::from_millis(1)..=Duration::from_hours(366 * 24)).contains(&period) => {
                Ok(Self(period))
            }
            Ok(_) => Err(format!("`{text}` is not between 1ms and a year")),
            Err(_) => Err(format!("`{text}` is no length of time; write it like 90s, 5m or 1h30m")),
        }
    }
}

impl Deref for Period {
    type Target = Duration;

    fn deref(&self) -> &Duration {
        &self.0
    }
}

/// An `http` or `https` address that holds no credential.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebUrl(Url);

impl FromStr for WebUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected a URL that starts with https:// or http://")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a URL may not hold a user name or password".into());
        }
        Ok(Self(url))
    }
}

impl Deref for WebUrl {
    type Target = Url;

    fn deref(&self) -> &Url {
        &self.0
    }
}
