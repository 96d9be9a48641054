//! As much of an object as a condition reads.

use serde_json::Value;

use super::{Blanking, Pick, skim};
use crate::{FieldPath, Step};

/// Prunes an object for a condition. Unlike a [`Projection`](super::Projection), a view drops nothing that a path
/// reaches: an empty map, or an element that lacks a field, stays in place. In its paths, `[*]` also matches each key
/// of a map.
#[derive(Clone, Debug)]
pub struct View {
    api_version: String,
    kind: String,
    paths: Vec<FieldPath>,
    blanking: Blanking,
}

impl View {
    /// `blanks_values` blanks a Secret's values. Its annotations stay, since a condition reveals only true or false.
    pub fn new(api_version: &str, kind: &str, mut paths: Vec<FieldPath>, blanks_values: bool) -> Self {
        paths.retain(|path| !path.starts_with(&["apiVersion"]) && !path.starts_with(&["kind"]));
        let blanking = if blanks_values { Blanking::Values } else { Blanking::Nothing };
        Self { api_version: api_version.into(), kind: kind.into(), paths, blanking }
    }

    pub fn paths(&self) -> &[FieldPath] {
        &self.paths
    }

    /// Whether the server need send nothing but `metadata`.
    pub fn needs_only_metadata(&self) -> bool {
        self.paths.iter().all(|path| matches!(path.0.first(), Some(Step::Key(key)) if key == "metadata"))
    }

    /// Reads one object, from JSON that is known to be whole.
    pub fn apply(&self, json: &[u8]) -> serde_json::Result<Value> {
        let mut object = skim::skim(&Pick::outline(&self.paths), json)?;
        // List items have no type, and metadata-only objects have the wrong one.
        object.insert("apiVersion".into(), self.api_version.as_str().into());
        object.insert("kind".into(), self.kind.as_str().into());
        let mut object = Value::Object(object);
        self.blanking.apply(&mut object);
        Ok(object)
    }
}
