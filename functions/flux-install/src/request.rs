//! The ConfigMap that asks for Flux.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use watchpost_config::did_you_mean;
use watchpost_kubernetes::Meta;
use watchpost_runtime::Failure;

use crate::{
    FLUX_API, NAMESPACE,
    reference::Artifact,
    yaml::{self, map_at, text},
};

const KEYS: [&str; 4] = ["instance", "artifact", "manifest", "credentialsSecret"];
/// The annotation that records the artifact's reference and the digest that it resolved to. Later runs use that digest,
/// so moving the tag changes nothing.
pub(crate) const PINNED: &str = "watchpost/pinned";

#[derive(Deserialize)]
pub(crate) struct ConfigMap {
    pub metadata: Meta,
    #[serde(default)]
    pub data: BTreeMap<String, String>,
}

pub(crate) struct Request<'a> {
    pub instance: Value,
    pub source: Manifest<'a>,
    /// The name of the user's credentials Secret. `None` unless the instance has `spec.sync`, which is all that uses
    /// it.
    pub credentials_secret: Option<&'a str>,
}

pub(crate) enum Manifest<'a> {
    Inline(&'a str),
    Artifact(Artifact),
}

impl ConfigMap {
    fn value(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(String::as_str).filter(|text| !text.trim().is_empty())
    }

    pub fn names_secret(&self, name: &str) -> bool {
        self.value("credentialsSecret").is_some_and(|ours| ours.trim() == name)
    }

    /// The digest that this reference was first resolved to.
    pub fn pinned(&self, artifact: &Artifact) -> Option<&str> {
        let (reference, digest) = self.metadata.annotations.get(PINNED)?.rsplit_once('@')?;
        (reference == artifact.to_string()).then_some(digest)
    }

    pub fn request(&self, repositories: &[Artifact]) -> Result<Request<'_>, Failure> {
        if let Some(key) = self.data.keys().find(|key| !KEYS.contains(&key.as_str())) {
            let fix = did_you_mean(key, KEYS).unwrap_or_else(|| format!("the keys are: {}", KEYS.join(", ")));
            return Err(Failure::reject(format!("unknown key `{key}`; {fix}")));
        }
        let mut instance = match &mut yaml::objects(self.value("instance").unwrap_or_default(), "`instance`")?[..] {
            [only] if only["apiVersion"] == FLUX_API && only["kind"] == "FluxInstance" => only.take(),
            _ => {
                return Err(Failure::reject(format!(
                    "`instance` must hold one FluxInstance of {FLUX_API}, with a name"
                )));
            }
        };
        map_at(&mut instance, &["metadata"])?.insert("namespace".into(), NAMESPACE.into());

        let credentials_secret =
            self.value("credentialsSecret").map(str::trim).filter(|_| instance["spec"]["sync"].is_object());
        if credentials_secret.is_some() && text(&instance, "/spec/sync/pullSecret").is_empty() {
            map_at(&mut instance, &["spec", "sync"])?.insert("pullSecret".into(), NAMESPACE.into());
        }

        let source = match (self.value("manifest"), self.value("artifact")) {
            (Some(_), Some(_)) => return Err(Failure::reject("give `artifact` or `manifest`, not both")),
            (Some(manifest), None) => Manifest::Inline(manifest),
            (None, artifact) => {
                let named =
                    Some(text(&instance, "/spec/distribution/artifact")).filter(|url| !url.is_empty()).or(artifact);
                let artifact = named.map_or_else(|| Ok(Artifact::official()), str::parse).map_err(Failure::reject)?;
                if !repositories.iter().any(|allowed| allowed.shares_repository_with(&artifact)) {
                    return Err(Failure::reject(format!(
                        "{artifact} is not in any of the `repositories` that the settings allow"
                    )));
                }
                Manifest::Artifact(artifact)
            }
        };
        Ok(Request { instance, source, credentials_secret })
    }
}
