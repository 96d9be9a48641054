//! Where requests to resend wait: beside the checkpoint, under its name with `.resend` added.
//!
//! Beside Secrets it is a ConfigMap, since whoever may write a Secret there can have it filled with the forwarder's token.

use std::{
    collections::BTreeMap,
    fmt, fs, io,
    path::{Path, PathBuf},
};

use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::IgnoredAny;
use serde_json::json;
use watchpost_kubernetes::{Api, Connection};

use super::Resend;
use crate::checkpoint::store::{self, Error, Place};

/// Far fewer than fill a ConfigMap.
const MAX_WAITING: usize = 1000;
const EXTENSION: &str = "json";

pub struct Inbox(Container);

enum Container {
    /// With a key for each request.
    ConfigMap { api: Api, namespace: String, name: String },
    /// With a file for each.
    Folder(PathBuf),
}

impl Inbox {
    pub fn beside(checkpoint: &Place, connection: &Connection) -> Self {
        Self(match checkpoint {
            Place::File(path) => Container::Folder(path.with_added_extension("resend")),
            Place::Secret(head) => Container::ConfigMap {
                api: connection.api("v1", "configmaps").within(&*head.namespace),
                namespace: head.namespace.to_string(),
                name: store::inbox_name(head),
            },
        })
    }

    /// Leaves a request, and gives its id.
    pub async fn post(&self, request: &Resend) -> anyhow::Result<String> {
        let waiting = self.waiting().await?.len();
        anyhow::ensure!(waiting < MAX_WAITING, "{waiting} requests wait for a forwarder already");

        let id = uuid::Uuid::new_v4().to_string();
        let text = serde_json::to_string(request)?;
        match &self.0 {
            // An apply creates the ConfigMap too, and unlike a POST it can be allowed for one name.
            // Under a manager of its own, it leaves the other requests in place.
            Container::ConfigMap { api, name, .. } => {
                let object =
                    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {&id: text}});
                api.apply(name, &object, &format!("watchpost-{id}"), false).await?;
            }
            Container::Folder(folder) => write_file(folder, &id, &text).map_err(|error| failure(folder, error))?,
        }
        Ok(id)
    }

    /// Whether a forwarder has taken up all of these requests.
    pub async fn has_taken(&self, ids: &[String]) -> anyhow::Result<bool> {
        let waiting = self.waiting().await?;
        Ok(!ids.iter().any(|id| waiting.contains_key(id)))
    }

    /// Each request's text, by its id.
    pub(super) async fn waiting(&self) -> Result<BTreeMap<String, String>, Error> {
        match &self.0 {
            Container::ConfigMap { api, name, .. } => {
                let found: Option<ConfigMap> = api.get(name).await?;
                Ok(found.and_then(|found| found.data).unwrap_or_default())
            }
            Container::Folder(folder) if !folder.exists() => Ok(BTreeMap::new()),
            Container::Folder(folder) => read_files(folder).map_err(|error| failure(folder, error)),
        }
    }

    pub(super) async fn remove(&self, mut ids: impl Iterator<Item = &String>) -> Result<(), Error> {
        match &self.0 {
            Container::ConfigMap { api, name, .. } => {
                let removals: BTreeMap<_, _> = ids.map(|id| (id, None::<String>)).collect();
                api.patch::<IgnoredAny>(name, &json!({"data": removals})).await?;
                Ok(())
            }
            Container::Folder(folder) => {
                ids.try_for_each(|id| fs::remove_file(file(folder, id))).map_err(|error| failure(folder, error))
            }
        }
    }
}

impl fmt::Display for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Container::ConfigMap { namespace, name, .. } => write!(f, "the ConfigMap {namespace}/{name}"),
            Container::Folder(folder) => write!(f, "the folder {}", folder.display()),
        }
    }
}

fn failure(folder: &Path, error: io::Error) -> Error {
    Error::File(folder.display().to_string(), error)
}

fn file(folder: &Path, id: &str) -> PathBuf {
    folder.join(id).with_added_extension(EXTENSION)
}

/// Writes a request's file. It gets its extension last, so that nobody reads it half written.
fn write_file(folder: &Path, id: &str, text: &str) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join(id), text)?;
    fs::rename(folder.join(id), file(folder, id))
}

fn read_files(folder: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut requests = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let Some(id) = path.file_stem().filter(|_| path.extension() == Some(EXTENSION.as_ref())) else { continue };
        let bytes = match fs::read(&path) {
            // A forwarder has just handled and removed this request.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            read => read?,
        };
        requests.insert(id.to_string_lossy().into(), String::from_utf8_lossy(&bytes).into());
    }
    Ok(requests)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_stored_request_opens_and_too_many_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let inbox = Inbox(Container::Folder(folder.path().into()));
        for id in 1..MAX_WAITING {
            write_file(folder.path(), &id.to_string(), r#"{"route":"r","namespace":"shop","name":null}"#).unwrap();
        }
        let request = Resend { route: "r".into(), namespace: Some("shop".into()), name: None, letter: None };
        assert_eq!(serde_json::from_str::<Resend>(&inbox.waiting().await.unwrap()["1"]).unwrap(), request);

        let ids = [inbox.post(&request).await.unwrap()];
        assert!(inbox.post(&request).await.unwrap_err().to_string().starts_with("1000 requests wait"));
        assert!(!inbox.has_taken(&ids).await.unwrap());
        inbox.remove(ids.iter()).await.unwrap();
        assert!(inbox.has_taken(&ids).await.unwrap());
    }
}
