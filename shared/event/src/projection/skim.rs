//! Reads an object's top-level fields only until no path can select more.

use std::fmt;

use serde::{
    Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Map, Value};

use super::pick::{Key, Pick};
use crate::{FieldPath, path::Step};

pub(super) fn skim(paths: &[FieldPath], json: &[u8]) -> serde_json::Result<Map<String, Value>> {
    let mut finished = None;
    let read = serde_json::Deserializer::from_slice(json).deserialize_map(Skim { paths, finished: &mut finished });
    // serde_json objects to an unread rest, so the result comes by another way.
    finished.map_or_else(|| read.map(|()| Map::new()), Ok)
}

struct Skim<'a> {
    paths: &'a [FieldPath],
    finished: &'a mut Option<Map<String, Value>>,
}

impl<'de> Visitor<'de> for Skim<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (root, mut kept, mut open_paths) = (Pick::new(self.paths), Map::new(), self.paths.len());
        while open_paths > 0
            && let Some(Key(key)) = map.next_key()?
        {
            let ends_here = |path: &&FieldPath| matches!(path.0.first(), Some(Step::Key(name)) if *name == key);
            open_paths = open_paths.saturating_sub(self.paths.iter().filter(ends_here).count());
            if let Some(value) = map.next_value_seed(root.field(&key))? {
                kept.insert(key.into_owned(), value);
            }
        }
        *self.finished = Some(kept);
        Ok(())
    }
}
