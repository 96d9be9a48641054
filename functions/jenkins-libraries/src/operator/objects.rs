//! The operator's objects, as far as we read them.

use serde::Deserialize;
use serde_json::{Value, json};
use watchpost_kubernetes::Meta;

use super::API;
use crate::library::Library;

#[derive(Deserialize)]
pub(crate) struct Jenkins {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: JenkinsSpec,
    #[serde(default)]
    pub status: JenkinsStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct JenkinsSpec {
    #[serde(rename = "restAPIUrl")]
    pub rest_api_url: String,
    pub shared_libraries: Option<Vec<Library>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct JenkinsStatus {
    pub status: String,
    pub admin_secret_name: String,
}

impl Jenkins {
    pub fn as_owner(&self) -> Value {
        json!({"apiVersion": API, "kind": "Jenkins", "name": self.metadata.name, "uid": self.metadata.uid, "controller": true})
    }
}

#[derive(Deserialize)]
pub(super) struct SharedLibrary {
    pub metadata: Meta,
    #[serde(default)]
    pub spec: SharedLibrarySpec,
    #[serde(default)]
    pub status: Value,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SharedLibrarySpec {
    #[serde(flatten)]
    pub library: Library,
    owner_name: Option<String>,
}

impl SharedLibrary {
    /// The name of the Jenkins that this library is for: from an owner reference, or else from `spec.ownerName`.
    pub fn owner(&self) -> Option<&str> {
        owning_jenkins(&self.metadata).or(self.spec.owner_name.as_deref()).filter(|name| !name.is_empty())
    }

    pub fn is_leaving(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}

pub(super) fn owning_jenkins(object: &Meta) -> Option<&str> {
    object.owner_references.iter().find(|owner| owner["kind"] == "Jenkins")?["name"].as_str()
}
