//! A made-up cluster. It keeps objects and their history, and has no controllers, no schemas and no admission.

pub mod api;
mod fields;
mod kinds;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::{Context as _, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::Timestamp;
use serde_json::{Value, json};
use watchpost_forwarder::simulator::{self, Write};

use super::manifest::{Manifest, Patch, Reference};
pub use fields::Conflict;
use fields::Fields;
pub use kinds::Kinds;

/// The field manager of a test's own steps.
const TESTER: &str = "kubectl";
/// The version of an empty cluster.
const FIRST_VERSION: u64 = 100;
/// The parts of `metadata` that the server keeps, and no manager owns.
const KEPT_BY_SERVER: [&str; 7] =
    ["name", "namespace", "uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl Address {
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().map(String::from);
        Self {
            api_version: text(&object["apiVersion"]).unwrap_or_default(),
            kind: text(&object["kind"]).unwrap_or_default(),
            namespace: text(&object["metadata"]["namespace"]),
            name: text(&object["metadata"]["name"]).unwrap_or_default(),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [Some(&*self.kind), self.namespace.as_deref(), Some(&self.name)];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join("/"))
    }
}

/// A cluster that a test's steps and its functions both use.
#[derive(Clone)]
pub struct SharedCluster(Arc<Mutex<Cluster>>);

impl SharedCluster {
    pub fn new(kinds: Kinds, now: Timestamp) -> Self {
        Self(Arc::new(Mutex::new(Cluster { now, kinds, objects: BTreeMap::new(), history: Vec::new() })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Cluster {
    pub now: Timestamp,
    kinds: Kinds,
    objects: BTreeMap<Address, Stored>,
    history: Vec<Write>,
}

struct Stored {
    object: Arc<Value>,
    fields: Fields,
}

/// What a write would leave at an address.
pub struct Draft {
    address: Address,
    pub object: Value,
    fields: Fields,
}

impl simulator::Cluster for Cluster {
    fn version(&self) -> u64 {
        self.history.last().map_or(FIRST_VERSION, |write| write.version)
    }

    fn objects(&self) -> impl Iterator<Item = &Value> {
        self.objects.values().map(|stored| &*stored.object)
    }

    fn writes_since(&self, version: u64) -> &[Write] {
        &self.history[self.history.partition_point(|write| write.version <= version)..]
    }
}

impl Cluster {
    pub fn get(&self, address: &Address) -> Option<&Value> {
        self.objects.get(address).map(|stored| &*stored.object)
    }

    // ---- A test's steps ----

    /// Does what `kubectl apply --server-side --force-conflicts` would, and also takes a status, a uid and a time of
    /// creation.
    pub fn put(&mut self, Manifest(mut written): Manifest) {
        let mut address = Address::of(&written);
        address.namespace = self.kinds.place(&address);
        if let Some(namespace) = &address.namespace {
            written["metadata"]["namespace"] = namespace.as_str().into();
        }
        let uid = &written["metadata"]["uid"];
        if self.get(&address).is_some_and(|live| uid.is_string() && live["metadata"]["uid"] != *uid) {
            self.delete(&address);
        }
        let mut fields = self.fields_at(&address);
        fields.apply(TESTER, content(&written), self.now);
        let mut draft = self.draft(address, fields);
        for key in ["uid", "creationTimestamp", "generation"] {
            if !written["metadata"][key].is_null() {
                draft.object["metadata"][key] = written["metadata"][key].clone();
            }
        }
        self.commit(draft);
    }

    pub fn patch(&mut self, Patch { target, fields }: &Patch) -> anyhow::Result<()> {
        let draft = self.patched(self.find(target)?, TESTER, fields);
        self.commit(draft);
        Ok(())
    }

    /// The address of the one object that a step names.
    pub fn find(&self, Reference { api_version, kind, namespace, name }: &Reference) -> anyhow::Result<Address> {
        let is_named = |address: &&Address| {
            let is_in_default = namespace.is_none() && address.namespace.as_deref() == Some("default");
            (address.kind == *kind && address.name == *name)
                && (address.namespace == *namespace || is_in_default)
                && api_version.as_ref().is_none_or(|api_version| address.api_version == *api_version)
        };
        let mut named = self.objects.keys().filter(is_named);
        let place = namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
        let found = named.next().with_context(|| format!("there is no {kind} {name}{place}"))?;
        ensure!(named.next().is_none(), "several groups have a {kind} {name}; give its `apiVersion`");
        Ok(found.clone())
    }

    // ---- Writes ----

    /// A server-side apply. Unless it is forced, it takes no field from another manager.
    fn applied(&self, address: Address, manager: &str, written: &Value, is_forced: bool) -> Result<Draft, Conflict> {
        let mut fields = self.fields_at(&address);
        let written = content(written);
        if let Some(conflict) = fields.conflict(manager, &written).filter(|_| !is_forced) {
            return Err(conflict);
        }
        fields.apply(manager, written, self.now);
        Ok(self.draft(address, fields))
    }

    fn patched(&self, address: Address, manager: &str, patch: &Value) -> Draft {
        let mut patched = self.get(&address).cloned().unwrap_or_default();
        fields::merge_patch(&mut patched, patch);
        self.replaced(address, manager, &patched)
    }

    fn replaced(&self, address: Address, manager: &str, written: &Value) -> Draft {
        let mut fields = self.fields_at(&address);
        fields.replace(manager, content(written), self.now);
        self.draft(address, fields)
    }

    /// Deletes at once, whatever the object's finalizers. A Namespace takes its contents with it.
    pub fn delete(&mut self, address: &Address) {
        if let Some(Stored { object, .. }) = self.objects.remove(address) {
            self.history.push(Write { version: self.next_version(), before: Some(object), after: None });
        }
        if (&*address.api_version, &*address.kind) == ("v1", "Namespace") {
            let inside = self.objects.keys().filter(|other| other.namespace.as_ref() == Some(&address.name));
            for content in inside.cloned().collect::<Vec<_>>() {
                self.delete(&content);
            }
        }
    }

    fn next_version(&self) -> u64 {
        simulator::Cluster::version(self) + 1
    }

    fn fields_at(&self, address: &Address) -> Fields {
        self.objects.get(address).map(|stored| stored.fields.clone()).unwrap_or_default()
    }

    /// Adds what the server sets to an object's fields.
    fn draft(&self, address: Address, fields: Fields) -> Draft {
        let live = self.get(&address);
        let mut object = fields.value().clone();
        object["apiVersion"] = address.api_version.as_str().into();
        object["kind"] = address.kind.as_str().into();

        let new = json!({
            "name": address.name,
            "namespace": address.namespace,
            "uid": format!("00000000-0000-4000-8000-{:012}", self.next_version()),
            "creationTimestamp": format!("{:.0}", self.now),
        });
        let kept = live.map_or(&new, |live| &live["metadata"]);
        for key in KEPT_BY_SERVER.into_iter().filter(|key| !kept[key].is_null()) {
            object["metadata"][key] = kept[key].clone();
        }
        object["metadata"]["managedFields"] = fields.managed_fields();
        if live.map_or(&Value::Null, |live| &live["spec"]) != &object["spec"] {
            object["metadata"]["generation"] = kept["generation"].as_u64().unwrap_or(0).saturating_add(1).into();
        }
        match (&*address.api_version, &*address.kind) {
            ("v1", "Namespace") => object["metadata"]["labels"]["kubernetes.io/metadata.name"] = (*address.name).into(),
            ("v1", "Secret") if object["type"].is_null() => object["type"] = "Opaque".into(),
            _ => {}
        }
        Draft { address, object, fields }
    }

    /// Stores a draft, unless it changes nothing.
    fn commit(&mut self, Draft { address, mut object, fields }: Draft) {
        if self.get(&address) == Some(&object) {
            return;
        }
        let version = self.next_version();
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let object = Arc::new(object);
        let before = self.objects.insert(address, Stored { object: object.clone(), fields });
        self.history.push(Write { version, before: before.map(|stored| stored.object), after: Some(object) });
    }
}

/// The part of a written object that managers own, as the server would store it.
pub fn content(written: &Value) -> Value {
    let mut content = json!({});
    // A merge patch leaves out each null.
    fields::merge_patch(&mut content, written);
    let mut take = |key| content.as_object_mut().and_then(|content| content.remove(key));
    take("apiVersion");
    if take("kind").is_some_and(|kind| kind == "Secret")
        && let Some(Value::Object(texts)) = take("stringData")
    {
        for (key, text) in texts {
            content["data"][key] = STANDARD.encode(text.as_str().unwrap_or_default()).into();
        }
    }
    if let Some(Value::Object(metadata)) = content.get_mut("metadata") {
        metadata.retain(|key, _| !KEPT_BY_SERVER.contains(&key.as_str()));
    }
    content
}
