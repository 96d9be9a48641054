//! Reads an object's top-level fields only until no path can select more.

use std::fmt;

use serde::{
    Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Map, Value};

use super::pick::Pick;
use crate::path::Step;

pub(super) fn skim(pick: &Pick, json: &[u8]) -> serde_json::Result<Map<String, Value>> {
    let mut finished = None;
    let read = serde_json::Deserializer::from_slice(json).deserialize_map(Skim { pick, finished: &mut finished });
    // serde_json reports an error if we stop before the object's end, so ignore its error once we have a result.
    match finished {
        Some(kept) => Ok(kept),
        None => read.map(|()| Map::new()),
    }
}

struct Skim<'a> {
    pick: &'a Pick<'a>,
    finished: &'a mut Option<Map<String, Value>>,
}

impl<'de> Visitor<'de> for Skim<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        let mut open_paths = self.pick.paths.len();
        let is_last = |key: &str| {
            let begins_here = |path: &&&[Step]| matches!(path.first(), Some(Step::Key(name)) if name == key);
            open_paths = open_paths.saturating_sub(self.pick.paths.iter().filter(begins_here).count());
            open_paths == 0
        };
        *self.finished = Some(self.pick.entries(map, is_last)?);
        Ok(())
    }
}
