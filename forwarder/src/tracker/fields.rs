//! A state of an object that is kept for a route's `previous`.

use std::num::NonZeroU64;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use watchpost_event::{Identity, PREVIOUS, Projection, Verbatim};

use super::Policy;

/// An object's chosen fields. A copy is kept for every object, so the identity, which is known anyway, is left out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fields {
    /// Tells states apart even where their JSON doesn't, as with a Secret's blanked values.
    ///
    /// `None` if the route's `fields` have been edited since. The state is then good for a deletion alone.
    pub fingerprint: Option<NonZeroU64>,
    json: ArcStr,
}

impl Fields {
    pub fn new(mut object: Value, fingerprint: Option<NonZeroU64>, policy: &Policy) -> Option<Self> {
        let top = object.as_object_mut()?;
        top.retain(|key, _| !["apiVersion", "kind", PREVIOUS].contains(&key.as_str()));
        let metadata = top.get_mut("metadata")?.as_object_mut()?;
        metadata.retain(|key, _| match key.as_str() {
            // A group's id doesn't say which member this is.
            _ if policy.has_groups() => true,
            "name" | "namespace" | "uid" => false,
            "resourceVersion" => policy.keeps_version,
            _ => true,
        });
        if metadata.is_empty() {
            top.remove("metadata");
        }
        Some(Self { fingerprint, json: object.to_string().into() })
    }

    pub fn bytes(&self) -> usize {
        self.json.len()
    }

    /// Blanks whatever an earlier release kept of a Secret, and this one would not.
    pub fn blank(&mut self, projection: &Projection) {
        let Verbatim(mut object) = serde_json::from_str(&self.json).unwrap_or_default();
        projection.blank(&mut object);
        self.json = object.to_string().into();
    }

    /// The fields in the object's own shape.
    pub fn with_identity(&self, identity: &Identity) -> Option<Box<RawValue>> {
        let Verbatim(Value::Object(mut object)) = serde_json::from_str(&self.json).ok()? else { return None };
        object.insert("apiVersion".into(), identity.api_version.as_str().into());
        object.insert("kind".into(), identity.kind.as_str().into());
        let metadata = object.entry("metadata").or_insert(json!({})).as_object_mut()?;
        metadata.entry("name").or_insert(identity.name.as_str().into());
        metadata.entry("uid").or_insert(identity.uid.as_str().into());
        if let Some(namespace) = &identity.namespace {
            metadata.insert("namespace".into(), namespace.as_str().into());
        }
        serde_json::value::to_raw_value(&object).ok()
    }
}
