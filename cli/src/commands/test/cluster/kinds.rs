//! What discovery says in a made-up cluster: it serves each kind that a route watches or that a test has written.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use watchpost_config::Watch;

use super::Address;
use crate::commands::test::built_in;

/// By `apiVersion` and kind.
#[derive(Clone, Default)]
pub struct Kinds(BTreeMap<(String, String), Kind>);

#[derive(Clone)]
struct Kind {
    plural: String,
    has_namespace: bool,
}

impl Kinds {
    pub fn add(&mut self, watch: &Watch) {
        let has_namespace =
            !watch.kind.starts_with("Cluster") && !built_in::has_no_namespace(&watch.api_version, &watch.kind);
        let key = (watch.api_version.clone(), watch.kind.clone());
        self.0.entry(key).or_insert_with(|| Kind { plural: watch.plural(), has_namespace });
    }

    /// Takes note of an object's kind, and gives the namespace that the object goes in. As in kubectl, that is
    /// `default` if none is given. Only its objects can show whether a custom kind has namespaces.
    pub fn place(&mut self, Address { api_version, kind, namespace, .. }: &Address) -> Option<String> {
        self.add(&Watch { api_version: api_version.clone(), kind: kind.clone(), ..Watch::default() });
        let known = self.0.get_mut(&(api_version.clone(), kind.clone()))?;
        if !built_in::is_built_in(api_version) {
            known.has_namespace = namespace.is_some();
        }
        known.has_namespace.then(|| namespace.clone().unwrap_or_else(|| "default".into()))
    }

    pub fn plural(&self, api_version: &str, kind: &str) -> String {
        self.0.get(&(api_version.into(), kind.into())).map(|kind| kind.plural.clone()).unwrap_or_default()
    }

    /// The kind that has this plural, or empty text.
    pub fn kind(&self, api_version: &str, plural: &str) -> String {
        let found = self.of(api_version).find(|(_, kind)| kind.plural == plural);
        found.map(|(name, _)| name.clone()).unwrap_or_default()
    }

    /// The answer to a request for the kinds of one `apiVersion`.
    pub fn discovery(&self, api_version: &str) -> Value {
        let resource =
            |(name, kind): (_, &Kind)| json!({"kind": name, "name": kind.plural, "namespaced": kind.has_namespace});
        json!({"resources": self.of(api_version).map(resource).collect::<Vec<_>>()})
    }

    fn of(&self, api_version: &str) -> impl Iterator<Item = (&String, &Kind)> {
        self.0.iter().filter(move |((version, _), _)| version == api_version).map(|((_, name), kind)| (name, kind))
    }
}
