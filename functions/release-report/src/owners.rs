//! Finds the HelmReleases that keep their storage in a Helm Secret.
//!
//! A Helm Secret does not name its HelmRelease, and many have none. Usually the HelmRelease has the Helm release's name
//! and namespace, so that is tried first. Otherwise we use an index, built from a list of HelmReleases and cached.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use jiff::{SignedDuration, Timestamp};
use watchpost_config::Name;
use watchpost_kubernetes::{Api, Connection, Error};

use crate::release::{API, Release};

/// How long an index is reused. A HelmRelease that it misses is still checked, through its own events and follow-ups.
const INDEX_LASTS: SignedDuration = SignedDuration::from_mins(1);

/// A namespace and a name.
type Address = (String, String);

/// Maps the namespace and name under which Helm stores a release to the HelmReleases that use it.
#[derive(Default)]
struct Index {
    owners: HashMap<Address, Vec<Address>>,
    /// When the index expires. This is wall-clock time, since a monotonic clock may stop while Lambda is frozen.
    good_until: Timestamp,
}

pub(crate) struct Owners {
    /// The namespaces to search for HelmReleases. Empty means all of them.
    namespaces: Vec<Name>,
    /// An index for each cluster. Each has its own lock, so that a burst of events shares one list call.
    indexes: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Index>>>>,
}

impl Owners {
    pub fn within(namespaces: &[Name]) -> Self {
        Self { namespaces: namespaces.into(), indexes: Mutex::default() }
    }

    /// Returns the HelmReleases that use `storage`. Each is read from the API server, even if the index found it.
    pub async fn of(&self, cluster: &str, connection: &Connection, storage: &Address) -> Result<Vec<Release>, Error> {
        let api = connection.api(API, "helmreleases");
        if let Some(namesake) = owner_at(&api, storage, storage).await? {
            return Ok(vec![namesake]);
        }
        let mut owners = Vec::new();
        for place in self.look_up(cluster, &api, storage).await? {
            owners.extend(owner_at(&api, &place, storage).await?);
        }
        Ok(owners)
    }

    async fn look_up(&self, cluster: &str, api: &Api, storage: &Address) -> Result<Vec<Address>, Error> {
        let index =
            self.indexes.lock().unwrap_or_else(PoisonError::into_inner).entry(cluster.into()).or_default().clone();
        let mut index = index.lock().await;
        if Timestamp::now() >= index.good_until {
            let releases = self.list(api).await?;
            *index = Index { owners: HashMap::new(), good_until: Timestamp::now() + INDEX_LASTS };
            for release in releases {
                let place = (release.namespace().into(), release.metadata.name.clone());
                index.owners.entry(storage_of(&release)).or_default().push(place);
            }
        }
        Ok(index.owners.get(storage).cloned().unwrap_or_default())
    }

    async fn list(&self, api: &Api) -> Result<Vec<Release>, Error> {
        if self.namespaces.is_empty() {
            return api.list("").await;
        }
        let mut releases = Vec::new();
        for namespace in &self.namespaces {
            releases.extend(api.clone().within(&**namespace).list("").await?);
        }
        Ok(releases)
    }
}

/// Returns the HelmRelease with this namespace and name, if it exists and uses `storage` in this cluster.
async fn owner_at(api: &Api, (namespace, name): &Address, storage: &Address) -> Result<Option<Release>, Error> {
    let release: Option<Release> = api.clone().within(namespace.as_str()).get(name).await?;
    Ok(release.filter(|release| release.spec.kube_config.is_none() && storage_of(release) == *storage))
}

fn storage_of(release: &Release) -> Address {
    let (namespace, name) = release.storage();
    (namespace.into(), name)
}
