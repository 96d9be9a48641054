//! Which kinds a cluster serves.

use futures::future::join_all;
use http::Method;
use serde::Deserialize;
use serde_json::Value;
use watchpost_config::did_you_mean;

use crate::{
    Connection, Error,
    connection::{JSON, group_path},
};

/// What discovery says of a kind.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Resource {
    /// Such as `apps/v1`.
    #[serde(skip)]
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// The name in paths and in RBAC rules.
    #[serde(rename = "name")]
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    #[serde(default)]
    short_names: Vec<String>,
}

impl Resource {
    fn answers_to(&self, typed: &str) -> bool {
        let group = self.api_version.split_once('/').map(|(group, _)| group);
        let (name, typed_group) = typed.split_once('.').map_or((typed, None), |(name, group)| (name, Some(group)));
        let mut names = [&self.kind, &self.plural].into_iter().chain(&self.short_names);
        names.any(|known| known.eq_ignore_ascii_case(name)) && (typed_group.is_none() || typed_group == group)
    }
}

impl Connection {
    async fn served(&self, api_version: &str) -> Result<Vec<Resource>, Error> {
        #[derive(Deserialize)]
        struct Served {
            resources: Vec<Resource>,
        }
        let served = match self.call::<Served>(Method::GET, &group_path(api_version), JSON, None).await {
            Err(error) if error.is(404) => Vec::new(),
            reply => reply?.resources,
        };
        // A subresource repeats its parent's kind.
        let kinds = served.into_iter().filter(|resource| !resource.plural.contains('/'));
        Ok(kinds.map(|resource| Resource { api_version: api_version.into(), ..resource }).collect())
    }

    /// Asks the server how it serves a kind.
    pub async fn discover(&self, api_version: &str, kind: &str) -> Result<Resource, Error> {
        let served = self.served(api_version).await?;
        served.iter().find(|resource| resource.kind == kind).cloned().ok_or_else(|| {
            let fix = did_you_mean(kind, served.iter().map(|resource| resource.kind.as_str()));
            let fix = fix.unwrap_or_else(|| "check the apiVersion, and that its CRD is installed".into());
            Error::UnknownKind(format!("the cluster serves no kind {kind} in {api_version}; {fix}"))
        })
    }

    /// Finds a kind as kubectl does: by its name, its plural or a short name, with `.GROUP` if need be.
    pub async fn resolve(&self, typed: &str) -> Result<Resource, Error> {
        let listed: Value = self.call(Method::GET, "/apis", JSON, None).await?;
        let versions = |group: &'_ Value| -> Vec<String> {
            let all = [&group["preferredVersion"]].into_iter().chain(
                group["versions"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|version| **version != group["preferredVersion"]),
            );
            all.filter_map(|version| version["groupVersion"].as_str().map(Into::into)).collect()
        };
        let groups = listed["groups"].as_array().into_iter().flatten().flat_map(versions);
        let api_versions: Vec<_> = ["v1".to_owned()].into_iter().chain(groups).collect();
        // An aggregated API that is down hides only its own kinds.
        let answers = join_all(api_versions.iter().map(|api_version| self.served(api_version))).await;
        let served: Vec<_> = answers.into_iter().flatten().flatten().collect();
        served.iter().find(|resource| resource.answers_to(typed)).cloned().ok_or_else(|| {
            let fix = did_you_mean(typed, served.iter().map(|resource| resource.plural.as_str()));
            let fix = fix.unwrap_or_else(|| "`kubectl api-resources` lists those that it does".into());
            Error::UnknownKind(format!("the cluster serves no kind `{typed}`; {fix}"))
        })
    }
}
