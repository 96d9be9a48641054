//! Copies chosen labels of a PersistentVolumeClaim, and of its Namespace, onto the cloud disk behind it.
//!
//! ```text
//! claim ──spec.volumeName──▶ PersistentVolume ──its handle──▶ EBS volume or GCE disk
//!       ◀──claimRef.uid─────
//! ```
//!
//! An event identifies the object and gives its earlier labels. The current labels are read from the cluster.

mod binding;
mod handle;
mod settings;

use futures::{StreamExt, stream};
use watchpost_config::Cluster;
use watchpost_event::{Change, Event};
use watchpost_kubernetes::{Api, Connection, Meta};
use watchpost_runtime::{Context, Failure, Named, Outcome, async_trait};
use watchpost_tagging::{
    Ec2Resource, Finder, Job, Keys, Kind, Page, PastState, PastValues, Prune, Request, Resource, past_states,
};

use binding::{Claim, Volume};
pub use settings::Settings;

/// How many of a Namespace's PersistentVolumes are read at once.
const READS_AT_ONCE: usize = 16;
/// How many of a Namespace's claims are tagged before the next are read.
const CLAIMS_A_PAGE: usize = 400;
/// How many PersistentVolumes the self-check looks through for one on EBS.
const SAMPLES: u32 = 100;

struct DiskFinder;

/// What the claims of one event have in common.
struct ClaimContext<'a> {
    event: &'a Event,
    connection: Connection,
    /// The cluster's Google Cloud project, if it has one.
    project: Option<&'a str>,
    keys: &'a Keys,
    /// The Namespace's metadata. It is left empty unless the settings select some Namespace labels.
    namespace: Meta,
    /// The Namespace's earlier states, if the event is about it.
    namespace_past: Vec<PastState>,
}

#[async_trait]
impl Finder for DiskFinder {
    const FUNCTION: &str = Settings::NAME;
    const KIND: Kind = Kind::Volume;

    async fn jobs(&self, event: &Event, after: &str, keys: &Keys, context: &Context) -> Result<Page, Outcome> {
        if event.change == Change::Deleted {
            return Err(Outcome::skipped("a released volume keeps its tags"));
        }
        let object = &event.object;
        match (object.kind.as_str(), &object.namespace) {
            ("PersistentVolumeClaim", Some(namespace)) => {
                let claim_context = ClaimContext::read(event, namespace, keys, context).await?;
                let claim =
                    claims(&claim_context.connection, namespace).get(&object.name).await.map_err(Failure::from)?;
                let claim = claim.ok_or_else(|| Outcome::skipped("the claim is gone"))?;
                Ok(claim_context.job(&claim).await?.into())
            }
            ("Namespace", _) if reads_namespaces(keys) => {
                let claim_context = ClaimContext::read(event, &object.name, keys, context).await?;
                claim_context.jobs_of_a_namespace(&object.name, after).await
            }
            _ => Err(Outcome::skipped("not a PersistentVolumeClaim")),
        }
    }

    async fn sample(&self, cluster: &str, context: &Context) -> Option<Ec2Resource> {
        let connection = context.fleet.connection(cluster).await.ok()??;
        let volumes: Vec<Volume> = connection.api("v1", "persistentvolumes").first(SAMPLES).await.ok()?;
        let mut bound = volumes.iter().filter(|volume| volume.is_bound());
        bound.find_map(|volume| match handle::resource(volume, None) {
            Ok(Resource::Ec2(resource)) => Some(resource),
            _ => None,
        })
    }

    fn shares_resources(keys: &Keys) -> bool {
        reads_namespaces(keys)
    }
}

impl<'a> ClaimContext<'a> {
    async fn read(event: &'a Event, name: &str, keys: &'a Keys, context: &'a Context) -> Result<Self, Outcome> {
        let connection = context.connection(event).await?;
        let mut namespace = Meta::default();
        if reads_namespaces(keys) {
            let found = connection.api("v1", "namespaces").metadata(name).await.map_err(Failure::from)?;
            namespace = found.ok_or_else(|| Outcome::skipped("the Namespace is gone"))?;
        }
        let namespace_past = if event.object.kind == "Namespace" { past_states(event, &namespace) } else { Vec::new() };
        let project = context.fleet.settings(&event.cluster).and_then(Cluster::google_project);
        let project = project.map(|id| &**id);
        Ok(Self { event, connection, project, keys, namespace, namespace_past })
    }

    /// Returns a job for each claim of the page that begins just after the name `after`. A claim with no disk to tag is
    /// skipped, since its own event says why.
    async fn jobs_of_a_namespace(&self, namespace: &str, after: &str) -> Result<Page, Outcome> {
        let mut all: Vec<Claim> = claims(&self.connection, namespace).list("").await.map_err(Failure::from)?;
        all.retain(|claim| claim.metadata.name.as_str() > after);
        all.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        let last = (all.len() > CLAIMS_A_PAGE).then(|| all[CLAIMS_A_PAGE - 1].metadata.name.clone());
        all.truncate(CLAIMS_A_PAGE);

        let reads: Vec<_> = all.iter().map(|claim| self.job(claim)).collect();
        let mut reads = stream::iter(reads).buffered(READS_AT_ONCE);
        let mut jobs = Vec::new();
        while let Some(read) = reads.next().await {
            match read {
                Ok(job) => jobs.push(job),
                Err(outcome) if outcome.is_acknowledged() => {}
                Err(failed) => return Err(failed),
            }
        }
        Ok(Page { jobs, last })
    }

    async fn job(&self, claim: &Claim) -> Result<Job, Outcome> {
        let Self { event, connection, project, keys, namespace, .. } = self;
        let name = claim.volume_name()?;
        let volume: Option<Volume> =
            connection.api("v1", "persistentvolumes").get(name).await.map_err(Failure::from)?;
        let volume = volume.ok_or_else(|| Outcome::skipped(format_args!("the PersistentVolume {name} is gone")))?;
        volume.check_bound_to(claim)?;

        let own = keys.wanted(&claim.metadata.labels, &claim.metadata.annotations);
        let request = Request {
            wanted: own.or(keys.wanted_by_namespace(&namespace.labels)),
            past: self.past_values(claim),
            prune: Prune::Always,
            // `just_changed` rewrites every tag. A large Namespace may take several tries, and each must skip the disks
            // that are done.
            just_changed: event.change == Change::Changed && event.object.kind != "Namespace",
            created: volume.metadata.creation_timestamp,
        };
        Ok(Job { cluster: event.cluster.clone(), resource: handle::resource(&volume, *project)?, request })
    }

    /// The tag values that the event's object, a claim or its Namespace, asked for in its earlier states.
    fn past_values(&self, claim: &Claim) -> PastValues {
        let keys = self.keys;
        let claim_past = past_states(self.event, &claim.metadata);
        // A label removed before binding was never copied, so a matching tag on the disk is not ours to delete.
        let while_bound = claim_past.iter().filter(|state| state.phase() == Some("Bound"));
        let by_claim = while_bound.map(|state| keys.wanted(state.labels(), state.annotations()));
        let by_namespace = self.namespace_past.iter().map(|state| keys.wanted_by_namespace(state.labels()));
        by_claim.chain(by_namespace).collect()
    }
}

fn reads_namespaces(keys: &Keys) -> bool {
    !keys.selection.namespace_labels.is_empty()
}

fn claims(connection: &Connection, namespace: &str) -> Api {
    connection.api("v1", "persistentvolumeclaims").within(namespace)
}
