//! The objects that a test writes. Each is checked for the slips that an API server would refuse.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use watchpost_config::Source;
use watchpost_event::Verbatim;

use super::built_in;

/// An object with an `apiVersion`, a `kind` and a name.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Verbatim")]
pub struct Manifest(pub Value);

/// An object in the test itself, or all the objects in a file.
#[derive(Deserialize)]
#[serde(try_from = "Verbatim")]
pub enum Manifests {
    Written(Manifest),
    File(PathBuf),
}

/// A JSON merge patch, which names its own object.
#[derive(Deserialize)]
#[serde(try_from = "Verbatim")]
pub struct Patch {
    pub target: Reference,
    pub fields: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Reference {
    /// Needed only where two groups have a kind of one name.
    pub api_version: Option<String>,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

impl TryFrom<Verbatim> for Manifest {
    type Error = String;

    fn try_from(Verbatim(object): Verbatim) -> Result<Self, String> {
        let Reference { api_version, kind, .. } = Reference::to(&object)?;
        built_in::check_kind(&api_version.ok_or("the object needs an `apiVersion`")?, &kind)?;
        check_texts(&object)?;
        Ok(Self(object))
    }
}

impl TryFrom<Verbatim> for Manifests {
    type Error = String;

    fn try_from(Verbatim(written): Verbatim) -> Result<Self, String> {
        match written["file"].as_str().filter(|_| written.as_object().is_some_and(|keys| keys.len() == 1)) {
            Some(path) => Ok(Self::File(path.into())),
            None => Verbatim(written).try_into().map(Self::Written),
        }
    }
}

impl TryFrom<Verbatim> for Patch {
    type Error = String;

    fn try_from(Verbatim(fields): Verbatim) -> Result<Self, String> {
        check_texts(&fields)?;
        Ok(Self { target: Reference::to(&fields)?, fields })
    }
}

impl Manifests {
    /// A file's path starts at `folder`. It may hold several documents, or a List as `kubectl get` prints one.
    pub fn read(&self, folder: &Path) -> anyhow::Result<Vec<Manifest>> {
        let path = match self {
            Self::Written(manifest) => return Ok(vec![manifest.clone()]),
            Self::File(path) => folder.join(path),
        };
        let mut objects = Vec::new();
        for Verbatim(mut document) in Source::read_file(&path)?.parse_each()? {
            let is_list = document["kind"] == "List";
            match document.get_mut("items").filter(|_| is_list) {
                Some(Value::Array(items)) => objects.append(items),
                _ => objects.push(document),
            }
        }
        objects.retain(|object| !object.is_null());
        anyhow::ensure!(!objects.is_empty(), "{} holds no object", path.display());
        let manifests = objects.into_iter().map(|object| Verbatim(object).try_into());
        manifests.collect::<Result<_, _>>().map_err(|problem| anyhow::anyhow!("{}: {problem}", path.display()))
    }
}

impl Reference {
    fn to(object: &Value) -> Result<Self, String> {
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        let metadata = &object["metadata"];
        let namespace = text(&metadata["namespace"]);
        if namespace.is_none() && !metadata["namespace"].is_null() {
            return Err("the object's `metadata.namespace` must be text".into());
        }
        Ok(Self {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]).ok_or("the object needs a `kind`")?,
            name: text(&metadata["name"]).ok_or("the object needs a `metadata.name`, as text")?,
            namespace,
        })
    }
}

/// Refuses values that Kubernetes wants as text, but that YAML has read as a number or a boolean.
pub fn check_texts(object: &Value) -> Result<(), String> {
    let is_text = |value: &Value| value.is_string() || value.is_null();
    let mut maps = vec![("labels", &object["metadata"]["labels"]), ("annotations", &object["metadata"]["annotations"])];
    if object["kind"] == "ConfigMap" || object["kind"] == "Secret" {
        maps.extend([("data", &object["data"]), ("stringData", &object["stringData"])]);
    }
    for (name, map) in maps.into_iter().filter(|(_, map)| !map.is_null()) {
        let entries = map.as_object().ok_or(format!("`{name}` must be a map"))?;
        if let Some((key, _)) = entries.iter().find(|(_, value)| !is_text(value)) {
            return Err(format!("`{key}` in `{name}` must be text; put its value in quotes"));
        }
    }
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    if conditions.any(|condition| !is_text(&condition["status"])) {
        return Err(r#"a condition's `status` must be text; write it in quotes, as in "True""#.into());
    }
    Ok(())
}
