//! `workload`: what a person would say that an object belongs to. It is worked out with no read from the cluster.

use serde_json::{Value as Json, json};
use watchpost_event::FieldPath;

use super::{items, paths_under, text};

pub(super) const KEYS: [&str; 3] = ["kind", "name", "title"];

/// The characters of the hashes and random endings that Kubernetes puts in names. They have no vowel.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";

/// Names an object.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    /// `None` for a kind that has no namespaces.
    pub namespace: Option<String>,
    pub name: String,
    /// `None` where only the name is known.
    pub uid: Option<String>,
}

pub(super) fn paths() -> Vec<FieldPath> {
    let mut paths = paths_under(&["metadata.ownerReferences[*]"], "apiVersion kind name uid controller");
    paths.extend(paths_under(&["metadata"], "name namespace uid labels.pod-template-hash"));
    paths.extend(paths_under(&["involvedObject", "regarding"], "apiVersion kind namespace name uid"));
    paths
}

impl Reference {
    /// `typed` has the `apiVersion` and `kind`, and `named` has the `name` and `uid`.
    fn new(typed: &Json, named: &Json, namespace: &Json) -> Self {
        let given = |value: &Json| Some(text(value).to_owned()).filter(|text| !text.is_empty());
        let name = text(&named["name"]).to_owned();
        Self {
            // A kubelet's Events about its Node have no `apiVersion`, and repeat the name as the uid.
            api_version: given(&typed["apiVersion"]).unwrap_or_else(|| "v1".into()),
            uid: given(&named["uid"]).filter(|uid| *uid != name),
            kind: text(&typed["kind"]).into(),
            namespace: given(namespace),
            name,
        }
    }

    pub fn to(object: &Json) -> Self {
        Self::new(object, &object["metadata"], &object["metadata"]["namespace"])
    }

    /// What an Event is about. `None` for any other object.
    pub fn involved_in(event: &Json) -> Option<Self> {
        let about = event.get("involvedObject").or(event.get("regarding")).filter(|_| event["kind"] == "Event")?;
        Some(Self::new(about, about, &about["namespace"]))
    }

    /// A Pod's Deployment, or else the object's controller, or else the object.
    pub fn workload_of(object: &Json) -> Self {
        if let Some(involved) = Self::involved_in(object) {
            return involved.guess_workload();
        }
        let metadata = &object["metadata"];
        // A static Pod's controller is its Node, which is no workload.
        let is_workload = |owner: &&Json| owner["controller"] == true && owner["kind"] != "Node";
        let Some(owner) = items(&metadata["ownerReferences"]).iter().find(is_workload) else {
            return Self::to(object);
        };
        let controller = Self::new(owner, owner, &metadata["namespace"]);
        let ending = format!("-{}", text(&metadata["labels"]["pod-template-hash"]));
        match controller.name.strip_suffix(&ending) {
            Some(deployment) if controller.kind == "ReplicaSet" => {
                controller.beside("apps/v1", "Deployment", deployment)
            }
            _ => controller,
        }
    }

    /// Goes by the names that controllers give: `web-5d4f8c7b9-x2x9z`, `agent-x2x9z` and `db-0`.
    fn guess_workload(self) -> Self {
        let name = self.name.as_str();
        let without_hash = |name| without_ending(name, 6..=10);
        match (self.kind.as_str(), without_ending(name, 5..=5)) {
            ("ReplicaSet", _) if let Some(deployment) = without_hash(name) => {
                self.beside("apps/v1", "Deployment", deployment)
            }
            ("Pod", Some(owner)) => match without_hash(owner) {
                Some(deployment) => self.beside("apps/v1", "Deployment", deployment),
                // A DaemonSet and a Job name their Pods alike.
                None => self.beside("v1", "Pod", &format!("{owner}-*")),
            },
            ("Pod", None)
                if let Some((owner, ordinal)) = name.rsplit_once('-')
                    && ordinal.parse::<u16>().is_ok() =>
            {
                self.beside("apps/v1", "StatefulSet", owner)
            }
            _ => self,
        }
    }

    /// Another object in the same namespace.
    fn beside(&self, api_version: &str, kind: &str, name: &str) -> Self {
        let namespace = self.namespace.clone();
        Self { api_version: api_version.into(), kind: kind.into(), namespace, name: name.into(), uid: None }
    }

    pub(super) fn described(&self) -> Json {
        let Self { kind, name, .. } = self;
        let title = match &self.namespace {
            Some(namespace) => format!("{kind} {namespace}/{name}"),
            None => format!("{kind} {name}"),
        };
        json!({"kind": kind, "name": name, "title": title})
    }
}

/// The name without its last part, if Kubernetes may have generated that part.
fn without_ending(name: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<&str> {
    let (rest, ending) = name.rsplit_once('-')?;
    let is_generated = lengths.contains(&ending.len()) && ending.chars().all(|letter| GENERATED.contains(letter));
    is_generated.then_some(rest)
}
