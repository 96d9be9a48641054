//! Walks JSON as it is parsed, keeping what the paths select and skipping the rest.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use crate::{FieldPath, Verbatim, path::Step};

pub(super) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Tracks the way to `managedFields` and kubectl's last-applied annotation. Both are bulky, so a path selects them only
/// by their exact names.
#[derive(Clone, Copy, PartialEq)]
enum Landmark {
    Root,
    Metadata,
    Annotations,
    Elsewhere,
}

/// Yields the selected part of one value, or `None` if nothing in it is selected.
pub(super) struct Pick<'p> {
    /// What is left of each path that leads here. An empty one selects the whole value.
    pub paths: Vec<&'p [Step]>,
    landmark: Landmark,
    /// Whether to keep every value that a path passes through, even if the rest of the path finds nothing.
    keeps_outline: bool,
}

impl<'p> Pick<'p> {
    pub(super) fn new(paths: &'p [FieldPath]) -> Self {
        let paths = paths.iter().map(|path| path.0.as_slice()).collect();
        Self { paths, landmark: Landmark::Root, keeps_outline: false }
    }

    /// Picks what a condition reads. The bulky fields get no special treatment.
    pub(super) fn outline(paths: &'p [FieldPath]) -> Self {
        Self { landmark: Landmark::Elsewhere, keeps_outline: true, ..Self::new(paths) }
    }

    fn scalar(&self, value: impl Into<Value>) -> Option<Value> {
        self.keeps_outline.then(|| value.into())
    }

    /// Reads a map's entries until it ends, or until `is_last` says so of a key.
    pub(super) fn entries<'de, A: MapAccess<'de>>(
        &self,
        mut map: A,
        mut is_last: impl FnMut(&str) -> bool,
    ) -> Result<Map<String, Value>, A::Error> {
        let mut kept = Map::new();
        while let Some(FieldName(key)) = map.next_key()? {
            let stops_here = is_last(&key);
            if let Some(value) = map.next_value_seed(self.field(&key))? {
                kept.insert(key.into_owned(), value);
            }
            if stops_here {
                break;
            }
        }
        Ok(kept)
    }

    fn field(&self, key: &str) -> Self {
        let (landmark, bulky) = match (self.landmark, key) {
            (Landmark::Root, "metadata") => (Landmark::Metadata, false),
            (Landmark::Metadata, "annotations") => (Landmark::Annotations, false),
            (Landmark::Metadata, "managedFields") | (Landmark::Annotations, LAST_APPLIED) => {
                (Landmark::Elsewhere, true)
            }
            _ => (Landmark::Elsewhere, false),
        };
        let paths = self.paths.iter().filter_map(|&path| match path {
            [Step::Key(name), rest @ ..] if name == key => Some(rest),
            [Step::Family(prefix), rest @ ..] if !bulky && key.starts_with(prefix) => Some(rest),
            [Step::Each, rest @ ..] if self.keeps_outline => Some(rest),
            [] if !bulky => Some(path),
            _ => None,
        });
        Self { paths: paths.collect(), landmark, ..*self }
    }

    /// The picker for one list element. `element` is needed only if a path tests the element's content.
    fn element(&self, position: usize, element: Option<&Value>) -> Self {
        let paths = self.paths.iter().filter_map(|&path| match path {
            [Step::Each, rest @ ..] => Some(rest),
            [Step::Index(index), rest @ ..] if *index == position => Some(rest),
            [Step::Where { key, value }, rest @ ..] if element.is_some_and(|e| has(e, key, value)) => Some(rest),
            _ => None,
        });
        Self { paths: paths.collect(), landmark: Landmark::Elsewhere, ..*self }
    }

    fn tests(&self) -> impl Iterator<Item = (&'p String, &'p String)> {
        self.paths.iter().filter_map(|path| match path.first() {
            Some(Step::Where { key, value }) => Some((key, value)),
            _ => None,
        })
    }

    /// Picks from an element that was parsed whole for a test such as `[type=Ready]`. The tested key is kept, so that a
    /// consumer can tell the elements apart.
    fn tested_element(&self, position: usize, element: &Value) -> serde_json::Result<Option<Value>> {
        let mut picked = self.element(position, Some(element)).deserialize(element)?;
        if let Some(Value::Object(picked)) = &mut picked {
            for (key, _) in self.tests().filter(|(key, value)| has(element, key, value)) {
                picked.insert(key.clone(), element[key].clone());
            }
        }
        Ok(picked)
    }
}

fn has(element: &Value, key: &str, wanted: &str) -> bool {
    match element.get(key) {
        Some(Value::String(text)) => text == wanted,
        Some(Value::Number(number)) => number.to_string() == wanted,
        Some(Value::Bool(flag)) => wanted.parse() == Ok(*flag),
        _ => false,
    }
}

impl<'de> DeserializeSeed<'de> for Pick<'_> {
    type Value = Option<Value>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        if self.paths.is_empty() {
            IgnoredAny::deserialize(json).map(|_| None)
        } else if self.landmark == Landmark::Elsewhere && self.paths.iter().any(|path| path.is_empty()) {
            Verbatim::deserialize(json).map(|Verbatim(whole)| Some(whole))
        } else {
            json.deserialize_any(self)
        }
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct FieldName<'a>(#[serde(borrow)] Cow<'a, str>);

/// Handles a scalar where a path expects a map or a list.
macro_rules! visit_scalars {
    ($($visit:ident($scalar:ty)),*) => {$(
        fn $visit<E>(self, value: $scalar) -> Result<Self::Value, E> {
            Ok(self.scalar(value))
        }
    )*};
}

impl<'de> Visitor<'de> for Pick<'_> {
    type Value = Option<Value>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let kept = self.entries(map, |_| false)?;
        let stays_when_empty = self.paths.iter().any(|path| matches!(path, [step] if step.is_shell()));
        Ok((self.keeps_outline || stays_when_empty || !kept.is_empty()).then_some(Value::Object(kept)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let tested = self.tests().next().is_some();
        let mut kept = Vec::new();
        for position in 0.. {
            let picked = if tested {
                let element = list.next_element()?.map(|Verbatim(element)| element);
                element.map(|element| self.tested_element(position, &element)).transpose().map_err(de::Error::custom)?
            } else {
                list.next_element_seed(self.element(position, None))?
            };
            let Some(picked) = picked else { break };
            kept.extend(picked);
        }
        let stays_when_empty = self.paths.iter().any(|path| matches!(path, [Step::Each, step] if step.is_shell()));
        Ok((self.keeps_outline || stays_when_empty || !kept.is_empty()).then_some(Value::Array(kept)))
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(self.scalar(()))
    }

    visit_scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
}
