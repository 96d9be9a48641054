//! Prunes an object to a route's fields, which decide both what counts as a change and what an event carries.

mod blanking;
mod pick;
mod skim;
#[cfg(test)]
mod tests;
mod view;

use std::{collections::BTreeSet, num::NonZeroU64};

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer};
use serde_json::{
    Map, Value,
    value::{RawValue, to_raw_value},
};
use xxhash_rust::xxh3::xxh3_64;

use crate::{FieldPath, Identity, Verbatim, digest, path::Step};
use blanking::Blanking;
use pick::Pick;
pub use view::View;

/// The annotation that counts as a field of every route, so that setting it sends an object again.
pub const REQUESTED_AT: &str = "watchpost/requested-at";

/// Prunes the objects of one kind to a route's fields. As a [`DeserializeSeed`] it reads an object
/// in one pass, and allocates only for what it keeps.
///
/// ```
/// use watchpost_event::Projection;
///
/// let projection = Projection::new("v1", "Node", &["spec.providerID".parse()?]);
/// let before = projection.apply(br#"{"metadata": {"name": "a"}, "status": {"phase": "Pending"}}"#)?;
/// let after = projection.apply(br#"{"metadata": {"name": "a"}, "status": {"phase": "Running"}}"#)?;
/// assert_eq!(before.fingerprint(), after.fingerprint());
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Projection {
    api_version: String,
    kind: String,
    /// The route's fields, and those that every event has.
    paths: Vec<FieldPath>,
    /// `paths` plus the extra fields, which are sent but never cause an event. `None` if there are no extras.
    payload_paths: Option<Vec<FieldPath>>,
    fieldset: String,
    every_version_counts: bool,
    blanking: Blanking,
}

impl Projection {
    /// With no `fields`, keeps the whole object.
    pub fn new(api_version: &str, kind: &str, fields: &[FieldPath]) -> Self {
        let mut paths = if fields.is_empty() { vec![FieldPath(Vec::new())] } else { fields.to_vec() };
        paths.extend(in_every_event());
        let is_secret = (api_version, kind) == ("v1", "Secret");
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            blanking: if is_secret { Blanking::of_secret(&paths) } else { Blanking::Nothing },
            paths,
            payload_paths: None,
            fieldset: digest(spelled(fields))[..16].into(),
            every_version_counts: fields.iter().any(|path| path.starts_with(&["metadata", "resourceVersion"])),
        }
    }

    /// Leaves a Secret's values in the payload.
    #[must_use]
    pub fn revealing_secrets(self) -> Self {
        Self { blanking: Blanking::Nothing, ..self }
    }

    /// Adds the fields that a function itself reads. A change to `triggers` causes an event; one to `extras` doesn't.
    #[must_use]
    pub fn carrying(mut self, triggers: &[FieldPath], extras: &[FieldPath]) -> Self {
        if !triggers.is_empty() {
            self.paths.extend_from_slice(triggers);
            self.fieldset = digest([self.fieldset].into_iter().chain(spelled(triggers)))[..16].into();
        }
        if !extras.is_empty() {
            self.payload_paths = Some([&self.paths, extras].concat());
        }
        self.blanking.spare(triggers);
        self.blanking.spare(extras);
        self
    }

    /// Leaves the route's fields out of the payload, which then has only the identity and `extras`. A change to the
    /// fields still causes an event.
    #[must_use]
    pub fn carrying_only(mut self, extras: &[FieldPath]) -> Self {
        self.payload_paths = Some(in_every_event().chain(extras.iter().cloned()).collect());
        self
    }

    /// Whether the payload holds extra fields, which never cause an event.
    pub fn has_extras(&self) -> bool {
        self.payload_paths.is_some()
    }

    /// Whether this is a projection of Secrets that blanks their values.
    pub fn blanks_secrets(&self) -> bool {
        !matches!(self.blanking, Blanking::Nothing)
    }

    /// Blanks a Secret's values and annotations by this projection's rules, in an object that was pruned earlier.
    pub fn blank(&self, object: &mut Value) {
        self.blanking.apply(object);
    }

    /// A hash of the fields, whatever their order or spelling.
    pub fn fieldset(&self) -> &str {
        &self.fieldset
    }

    /// Whether `metadata.resourceVersion` is one of the fields.
    pub fn counts_every_version(&self) -> bool {
        self.every_version_counts
    }

    /// Every path that the projection reads.
    pub fn paths(&self) -> impl Iterator<Item = &FieldPath> {
        self.paths.iter().chain(self.payload_paths.iter().flatten())
    }

    /// Whether the server need send nothing but `metadata`.
    pub fn needs_only_metadata(&self) -> bool {
        self.paths().all(|path| matches!(path.0.first(), Some(Step::Key(key)) if key == "metadata"))
    }

    /// Prunes one object, given as JSON.
    pub fn apply(&self, json: &[u8]) -> serde_json::Result<Projected> {
        let mut reader = serde_json::Deserializer::from_slice(json);
        let projected = self.deserialize(&mut reader)?;
        reader.end().map(|()| projected)
    }

    /// Like [`Projection::apply`], for JSON that is known to be complete. Parsing stops after the last field that is
    /// needed, so a bulky `status` may never be read.
    pub fn skim(&self, json: &[u8]) -> serde_json::Result<Projected> {
        self.project(|paths| skim::skim(&Pick::new(paths), json))
    }

    /// The fingerprint must not cover the extra fields, so a payload with extras takes a second pass.
    fn project(
        &self,
        pick: impl Fn(&[FieldPath]) -> serde_json::Result<Map<String, Value>>,
    ) -> serde_json::Result<Projected> {
        let pruned = |paths| self.complete(pick(paths)?).ok_or_else(nameless::<serde_json::Error>);
        let trigger = pruned(&self.paths)?;
        match &self.payload_paths {
            Some(paths) => Ok(Projected { fingerprint: trigger.fingerprint, ..pruned(paths)? }),
            None => Ok(trigger),
        }
    }

    fn complete(&self, mut object: Map<String, Value>) -> Option<Projected> {
        // List items have no type, and metadata-only objects have the wrong one.
        object.insert("apiVersion".into(), self.api_version.as_str().into());
        object.insert("kind".into(), self.kind.as_str().into());

        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        // No consumer could read an event whose identity holds anything but text.
        metadata.retain(|key, value| value.is_string() || !["namespace", "uid"].contains(&key.as_str()));
        let text = |key| metadata.get(key).and_then(Value::as_str).map(str::to_owned);
        let identity = Identity {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            namespace: text("namespace").filter(|namespace| !namespace.is_empty()),
            name: text("name")?,
            uid: text("uid").unwrap_or_default(),
            resource_version: text("resourceVersion").unwrap_or_default(),
        };
        if !self.every_version_counts {
            metadata.remove("resourceVersion");
        }

        let mut object = Value::Object(object);
        let fingerprint = fingerprint(&object);
        self.blank(&mut object);
        Some(Projected { identity, fingerprint, object })
    }
}

impl<'de> DeserializeSeed<'de> for &Projection {
    type Value = Projected;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Projected, D::Error> {
        if self.has_extras() {
            let Verbatim(whole) = Verbatim::deserialize(json)?;
            return self.skim(whole.to_string().as_bytes()).map_err(de::Error::custom);
        }
        match Pick::new(&self.paths).deserialize(json)? {
            Some(Value::Object(object)) => self.complete(object),
            _ => None,
        }
        .ok_or_else(nameless)
    }
}

fn in_every_event() -> impl Iterator<Item = FieldPath> {
    let identity = ["name", "namespace", "uid", "resourceVersion"].map(|key| FieldPath::of(["metadata", key]));
    identity.into_iter().chain([FieldPath::of(["metadata", "annotations", REQUESTED_AT])])
}

fn nameless<E: de::Error>() -> E {
    E::custom("the object has no metadata.name")
}

/// An object pruned to a route's fields.
#[derive(Clone)]
pub struct Projected {
    identity: Identity,
    fingerprint: NonZeroU64,
    object: Value,
}

impl Projected {
    /// A state that is no object's own, such as a group's.
    pub fn new(identity: Identity, fingerprint: NonZeroU64, object: Value) -> Self {
        Self { identity, fingerprint, object }
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// A hash that changes when a chosen field does. Checkpoints store it, so the way it is computed must never change.
    pub fn fingerprint(&self) -> NonZeroU64 {
        self.fingerprint
    }

    /// The pruned object, without its `resourceVersion` unless that is a chosen field.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// An event's `data`, stamped with a version at which the chosen fields had these values, unless it has one.
    ///
    /// Returns `None` if the fields can't be serialized, which only the key that serde_json reserves can cause.
    pub fn to_data(&self, resource_version: &str) -> Option<Box<RawValue>> {
        let mut object = self.object.clone();
        object["metadata"].as_object_mut()?.entry("resourceVersion").or_insert(resource_version.into());
        to_raw_value(&object).ok()
    }
}

/// serde_json keeps a map's keys sorted, so their order in the input plays no part.
fn fingerprint(object: &Value) -> NonZeroU64 {
    // Most pruned objects fit in this, so the buffer seldom grows.
    let mut json = Vec::with_capacity(1000);
    serde_json::to_writer(&mut json, object).expect("a JSON value serializes");
    NonZeroU64::new(xxh3_64(&json)).unwrap_or(NonZeroU64::MIN)
}

/// The paths as text, whatever their order or spelling.
fn spelled(fields: &[FieldPath]) -> BTreeSet<String> {
    fields.iter().map(FieldPath::to_string).collect()
}
