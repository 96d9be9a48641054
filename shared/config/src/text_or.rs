//! A setting that is either written out or says where it is kept, as in `url: https://…` and `url: {env: URL}`.

use std::{borrow::Cow, fmt, marker::PhantomData};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, IntoDeserializer, MapAccess, Visitor, value::MapAccessDeserializer},
};

/// Either text or a map. Unlike serde's `untagged`, this type keeps the error of whichever form was written.
#[derive(Clone, Debug)]
pub enum TextOr<T, M> {
    /// The value itself.
    Text(T),
    /// A map with one key, which says where the value is kept.
    Map(M),
}

impl<T, M> TextOr<T, M> {
    pub fn text(&self) -> Option<&T> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn map(&self) -> Option<&M> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }
}

impl<'de, T: Deserialize<'de>, M: Deserialize<'de>> Deserialize<'de> for TextOr<T, M> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Either(PhantomData))
    }
}

struct Either<T, M>(PhantomData<(T, M)>);

/// Refuses numbers and booleans. serde's own error would quote the value, which may be a secret.
macro_rules! refuse_unquoted {
    ($($visit:ident($scalar:ty)),*) => {$(
        fn $visit<E: de::Error>(self, _: $scalar) -> Result<Self::Value, E> {
            Err(E::custom("YAML reads this as a number, or as true or false, and text is needed; put it in quotes"))
        }
    )*};
}

impl<'de, T: Deserialize<'de>, M: Deserialize<'de>> Visitor<'de> for Either<T, M> {
    type Value = TextOr<T, M>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("text, in quotes if it looks like a number, or a place such as {env: NAME}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        T::deserialize(text.into_deserializer()).map(TextOr::Text)
    }

    refuse_unquoted!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let place = M::deserialize(MapAccessDeserializer::new(&mut map))?;
        if map.next_key::<IgnoredAny>()?.is_some() {
            return Err(de::Error::custom("only one of these may be given"));
        }
        Ok(TextOr::Map(place))
    }
}

impl<T, M: JsonSchema> JsonSchema for TextOr<T, M> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("TextOr{}", M::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "string"}, generator.subschema_for::<M>()]})
    }
}
