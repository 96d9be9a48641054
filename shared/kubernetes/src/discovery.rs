//! Which kinds a cluster serves.

use std::collections::BTreeSet;

use bytes::Bytes;
use futures::{Stream, future::join_all};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIGroupList};
use serde::Deserialize;
use watchpost_config::did_you_mean;

use crate::{Connection, Error, connection::JSON, paths::group_path};

/// For the API versions that built-in functions need: the release that first served each.
const FIRST_SERVED_BY: [(&str, &str); 1] = [("helm.toolkit.fluxcd.io/v2", "Flux 2.3")];

/// What discovery says of a kind.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    /// Such as `apps/v1`.
    #[serde(skip)]
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// The name in paths and in RBAC rules.
    #[serde(rename = "name")]
    pub plural: String,
    /// Whether the kind's objects live in namespaces.
    pub namespaced: bool,
    #[serde(default)]
    singular_name: String,
    #[serde(default)]
    short_names: Vec<String>,
    #[serde(default)]
    categories: Vec<String>,
    verbs: Option<Vec<String>>,
}

impl Resource {
    /// Some kinds can only be created, as TokenReview, or only read, as NodeMetrics.
    pub fn can_be_watched(&self) -> bool {
        self.verbs.as_ref().is_none_or(|verbs| verbs.iter().any(|verb| verb == "watch"))
    }

    fn group_and_version(&self) -> (&str, &str) {
        self.api_version.split_once('/').unwrap_or(("", &self.api_version))
    }

    /// How well a typed name fits, where lower is better. A full name outranks a short one, and a whole group its beginning.
    fn rank(&self, typed: &str) -> Option<(u8, u8)> {
        let (name, qualifier) = typed.split_once('.').unwrap_or((typed, ""));
        let is_name = |known: &String| known.eq_ignore_ascii_case(name);
        let name_rank = if [&self.kind, &self.plural, &self.singular_name].into_iter().any(is_name) {
            0
        } else {
            self.short_names.iter().any(is_name).then_some(1)?
        };

        let (group, version) = self.group_and_version();
        let group_rank = if ["", group, &format!("{version}.{group}")].contains(&qualifier) {
            0
        } else {
            group.starts_with(qualifier).then_some(1)?
        };
        Some((name_rank, group_rank))
    }
}

/// `served` is in the server's order of preference.
fn named(served: &[Resource], typed: &str) -> Vec<Resource> {
    let mut kinds = BTreeSet::new();
    let in_category = served.iter().filter(|resource| resource.categories.iter().any(|category| category == typed));
    let members = in_category.filter(|resource| kinds.insert((resource.group_and_version().0, &resource.kind)));
    let members: Vec<_> = members.cloned().collect();
    if !members.is_empty() {
        return members;
    }
    let ranked = served.iter().filter_map(|resource| Some((resource.rank(typed)?, resource)));
    // Of equals, `min_by_key` gives the first.
    Vec::from_iter(ranked.min_by_key(|(rank, _)| *rank).map(|(_, resource)| resource.clone()))
}

impl Connection {
    async fn served(&self, api_version: &str) -> Result<Vec<Resource>, Error> {
        #[derive(Deserialize)]
        struct Served {
            resources: Vec<Resource>,
        }
        let served = match self.get::<Served>(&group_path(api_version)).await {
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
        if let Some(found) = served.iter().find(|resource| resource.kind == kind) {
            return Ok(found.clone());
        }
        let mut fix = did_you_mean(kind, served.iter().map(|resource| resource.kind.as_str()));
        if let Some(others) = self.other_versions(api_version, kind).await {
            let least = FIRST_SERVED_BY.iter().find(|(known, _)| *known == api_version);
            let advice = least.map(|(_, release)| format!(", so it needs {release} or later")).unwrap_or_default();
            fix = Some(format!("it serves that kind only in {others}{advice}"));
        }
        let fix = fix.unwrap_or_else(|| "check the apiVersion, and that its CRD is installed".into());
        Err(Error::UnknownKind(format!("the cluster serves no kind {kind} in {api_version}; {fix}")))
    }

    /// The other versions of a kind's group that serve the kind.
    async fn other_versions(&self, api_version: &str, kind: &str) -> Option<String> {
        let path = group_path(api_version);
        let (group_root, _) = path.rsplit_once('/')?;
        let group: APIGroup = self.get(group_root).await.ok()?;
        let mut others = Vec::new();
        for version in group.versions {
            let served = self.served(&version.group_version).await.ok()?;
            if served.iter().any(|resource| resource.kind == kind) {
                others.push(version.group_version);
            }
        }
        (!others.is_empty()).then(|| others.join(" and "))
    }

    /// The OpenAPI 3 document that describes a group's kinds at one version. The document can be several megabytes of JSON.
    pub async fn openapi(&self, api_version: &str) -> Result<impl Stream<Item = kube::Result<Bytes>> + use<>, Error> {
        self.stream(&format!("/openapi/v3{}", group_path(api_version)), JSON, |_| None)
            .await
            .map(http::Response::into_body)
    }

    /// Finds a kind as kubectl does: by its name, its plural or a short name, with `.GROUP` or
    /// `.VERSION.GROUP` if need be.
    ///
    /// A category such as `all` gives each of its kinds. The result is never empty.
    pub async fn resolve_all(&self, typed: &str) -> Result<Vec<Resource>, Error> {
        let listed: APIGroupList = self.get("/apis").await?;
        let mut api_versions = vec!["v1".to_owned()];
        api_versions.extend(listed.groups.into_iter().flat_map(preferred_first));
        // An aggregated API that is down hides only its own kinds.
        let answers = join_all(api_versions.iter().map(|api_version| self.served(api_version))).await;
        let served: Vec<_> = answers.into_iter().flatten().flatten().collect();
        let found = named(&served, typed);
        if found.is_empty() {
            let fix = did_you_mean(typed, served.iter().map(|resource| resource.plural.as_str()));
            let fix = fix.unwrap_or_else(|| "`kubectl api-resources` lists those that it does".into());
            return Err(Error::UnknownKind(format!("the cluster serves no kind `{typed}`; {fix}")));
        }
        Ok(found)
    }
}

/// A group's API versions.
fn preferred_first(APIGroup { mut versions, preferred_version, .. }: APIGroup) -> Vec<String> {
    versions.sort_by_key(|version| Some(version) != preferred_version.as_ref());
    versions.into_iter().map(|version| version.group_version).collect()
}
