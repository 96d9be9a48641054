//! Reads Namespaces and releases, and sends the patches.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use watchpost_kubernetes::{Api, Connection, Meta};
use watchpost_runtime::{Edit, Failure};

use crate::{
    RELEASE_API, Settings,
    plan::{Release, ReleasePlan},
};

/// Rounds of read and patch for one release, before we leave it to a retry.
const MAX_ROUNDS: usize = 5;

/// A namespace and a name.
pub(crate) type ReleaseName = (String, String);

/// What pacing needs to know about all the selected releases of a cluster.
pub(crate) struct SelectedReleases {
    /// The installed releases that need a patch, sorted by namespace and name.
    pub waiting: Vec<ReleaseName>,
    pub patched_at: Vec<Timestamp>,
}

pub(crate) struct Cluster<'a> {
    pub connection: Connection,
    pub settings: &'a Settings,
}

impl Cluster<'_> {
    fn namespaces(&self) -> Api {
        self.connection.api("v1", "namespaces")
    }

    fn releases(&self) -> Api {
        self.connection.api(RELEASE_API, "helmreleases")
    }

    async fn selected(&self, api: &Api) -> Result<Vec<Release>, Failure> {
        let listed = api.list(self.settings.selector.as_str()).await;
        if listed.as_ref().is_err_and(|error| error.is(404)) {
            // Discovery's error explains that the kind is missing, whereas the list's only says "not found".
            self.connection.discover(RELEASE_API, "HelmRelease").await?;
        }
        Ok(listed?)
    }

    /// Returns `None` if the release is not selected, or if it or its Namespace is being deleted.
    fn plan(&self, namespace: &Meta, release: &Release) -> Option<ReleasePlan> {
        let ours = [namespace, &release.metadata].iter().all(|object| object.deletion_timestamp.is_none())
            && self.settings.selector.matches(&release.metadata.labels);
        ours.then(|| release.plan(&self.settings.values_key, &self.settings.wanted(namespace)))
    }

    /// A plan for each selected release of a namespace, or for `only` one.
    pub async fn plans(&self, namespace: &str, only: Option<&str>) -> Result<Vec<(ReleaseName, ReleasePlan)>, Failure> {
        let Some(metadata) = self.namespaces().metadata(namespace).await? else { return Ok(Vec::new()) };
        let api = self.releases().within(namespace);
        let releases: Vec<Release> = match only {
            Some(name) => Vec::from_iter(api.get(name).await?),
            None => self.selected(&api).await?,
        };
        let plan = |release: Release| Some((self.plan(&metadata, &release)?, release.metadata.name));
        Ok(releases.into_iter().filter_map(plan).map(|(plan, name)| ((namespace.into(), name), plan)).collect())
    }

    pub async fn selected_releases(&self) -> Result<SelectedReleases, Failure> {
        let namespaces = self.namespaces().list_metadata("").await?;
        let namespaces: BTreeMap<_, _> = namespaces.iter().map(|namespace| (&namespace.name, namespace)).collect();
        let releases = self.selected(&self.releases()).await?;
        let waits = |release: &Release| {
            let namespace = namespaces.get(release.metadata.namespace.as_ref()?)?;
            let plan = self.plan(namespace, release)?;
            (plan.patch.is_some() && plan.is_upgrade).then(|| (namespace.name.clone(), release.metadata.name.clone()))
        };
        let mut waiting: Vec<_> = releases.iter().filter_map(waits).collect();
        waiting.sort();
        Ok(SelectedReleases { waiting, patched_at: releases.iter().filter_map(Release::upgraded_at).collect() })
    }

    /// Takes our values out of a release.
    pub async fn withdraw(&self, namespace: &str, name: &str, dry_run: bool) -> Result<Vec<Edit>, Failure> {
        let api = self.releases().within(namespace);
        let plan = api.get::<Release>(name).await?.map(|release| release.withdrawal(&self.settings.values_key));
        let ReleasePlan { patch, edits, .. } = plan.unwrap_or_default();
        if let Some(patch) = patch.filter(|_| !dry_run) {
            api.patch::<IgnoredAny>(name, &patch).await?;
        }
        Ok(edits)
    }

    /// Patches a release until a fresh read of it and its Namespace shows nothing to do. The two
    /// kinds' events are not ordered against each other, so the Namespace may change meanwhile.
    pub async fn settle(&self, (namespace, name): &ReleaseName, edits: &mut Vec<Edit>) -> Result<(), Failure> {
        let about = |failure: Failure| failure.about(format_args!("HelmRelease/{namespace}/{name}"));
        for _ in 0..MAX_ROUNDS {
            let plan =
                self.plans(namespace, Some(name)).await.map_err(about)?.pop().map(|(_, plan)| plan).unwrap_or_default();
            let Some(patch) = plan.patch else { return plan.conflict.map_or(Ok(()), Err) };
            match self.releases().within(namespace.as_str()).patch::<IgnoredAny>(name, &patch).await {
                Ok(_) => edits.extend(plan.edits),
                Err(error) if error.is(409) || error.is(404) => {}
                Err(error) => return Err(about(error.into())),
            }
        }
        Err(about(Failure::retry("it keeps changing")))
    }
}
