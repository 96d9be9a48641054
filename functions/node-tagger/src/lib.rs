//! Copies chosen labels and annotations of a Node onto the cloud VM behind it.

#![cfg_attr(not(all(feature = "aws", feature = "google")), allow(dead_code, reason = "each cloud uses its own part"))]

#[cfg(feature = "aws")]
mod ec2;
#[cfg(feature = "google")]
mod gce;
mod keys;
mod machine;
mod protected;
mod settings;

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use watchpost_cluster::Meta;
use watchpost_event::{Change, Event};
use watchpost_runtime::{Checkup, Context, Failure, Function, Outcome, async_trait};

use keys::{Keys, Wanted};
use machine::{Ec2Instance, GceInstance, Machine};
pub use settings::Settings;

#[derive(Deserialize)]
struct Node {
    metadata: Meta,
    #[serde(default)]
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
struct NodeSpec {
    #[serde(default, rename = "providerID")]
    provider_id: String,
}

/// What one Node asks of its VM.
struct Request {
    wanted: Wanted,
    /// Whether a managed tag that isn't wanted may be deleted.
    prune: bool,
    /// Whether the Node has just changed, so that an earlier write may not show yet.
    just_changed: bool,
    created: Option<Timestamp>,
}

impl Request {
    /// "Not found" means too new or gone, and only the Node's age tells which.
    fn vm_not_found(&self, vm: &str, error: &str) -> Outcome {
        const TOO_NEW: SignedDuration = SignedDuration::from_mins(5);
        if self.created.is_some_and(|created| Timestamp::now().duration_since(created) < TOO_NEW) {
            Failure::retry(error).into()
        } else {
            Outcome::skipped(format!("the instance {vm} is gone"))
        }
    }
}

/// A request, with the VM that it is for.
struct Job<'a, Vm> {
    /// Of its event in the batch.
    position: usize,
    cluster: &'a str,
    instance: Vm,
    request: Request,
}

/// An `Err` is the outcome of an event that needs no cloud call.
type Read = Result<(Machine, Request), Outcome>;

struct NodeTagger {
    keys: Keys,
    prune: bool,
    /// That of our own route.
    fieldset: String,
    #[cfg(feature = "aws")]
    ec2: ec2::Clients,
}

impl NodeTagger {
    async fn read(&self, event: &Event, context: &Context) -> Read {
        if event.object.kind != "Node" {
            return Err(Outcome::skipped("not a Node"));
        }
        if event.change == Change::Deleted {
            return Err(Outcome::skipped("the VM of a deleted Node keeps its tags"));
        }
        let node = current_node(event, context).await?.ok_or_else(|| Outcome::skipped("the Node is gone"))?;
        if node.spec.provider_id.is_empty() {
            return Err(Outcome::waiting("the Node has no providerID yet"));
        }
        let request = Request {
            wanted: self.keys.wanted(&node.metadata.labels, &node.metadata.annotations),
            prune: self.prune && event.fieldset == self.fieldset,
            just_changed: event.change == Change::Changed,
            created: node.metadata.creation_timestamp,
        };
        Ok((node.spec.provider_id.parse().map_err(Outcome::skipped)?, request))
    }
}

/// The live Node where there is a connection, since the event may be late.
async fn current_node(event: &Event, context: &Context) -> Result<Option<Node>, Failure> {
    match context.fleet.connection(&event.cluster).await? {
        Some(connection) => Ok(connection.api("v1", "nodes").get(&event.object.name).await?),
        None if event.gone => Ok(None),
        None if event.truncated => Err(Failure::reject("the event was too large to carry the Node's keys")),
        None => Ok(Some(event.decode()?)),
    }
}

#[async_trait]
impl Function for NodeTagger {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        Ok(self.handle_batch(&[event], context).await.remove(0))
    }

    fn batch_size(&self) -> usize {
        10
    }

    async fn handle_batch(&self, events: &[&Event], context: &Context) -> Vec<Outcome> {
        let reads = join_all(events.iter().map(|event| self.read(event, context))).await;
        self.write(events, reads, context).await
    }

    /// Its permissions on Google Cloud are declared, so the runtime checks those.
    async fn examine(&self, cluster: &str, context: &Context, checkup: &mut Checkup) {
        let settings = context.fleet.settings(cluster);
        if !settings.is_some_and(|settings| settings.is_in_aws() || settings.google_project().is_some()) {
            checkup
                .note(format_args!("its cloud is unknown; set clusters.{cluster}.aws.clusterName or .google.project"));
        }
        #[cfg(feature = "aws")]
        self.ec2.examine(cluster, &self.keys, self.prune, context, checkup).await;
    }

    async fn clean_up(&self, event: &Event, context: &Context, purge: bool) -> Result<Outcome, Failure> {
        if !purge {
            return Ok(Outcome::done(Vec::new()));
        }
        if !self.prune {
            return Err(Failure::reject("with `prune: false` no tag is deleted, since others may set the same keys"));
        }
        let wanting_none = |(machine, request)| (machine, Request { wanted: Wanted::default(), ..request });
        Ok(self.write(&[event], vec![self.read(event, context).await.map(wanting_none)], context).await.remove(0))
    }
}

impl NodeTagger {
    async fn write(&self, events: &[&Event], reads: Vec<Read>, context: &Context) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        let mut on_ec2 = Vec::new();
        let mut on_gce = Vec::new();
        for (position, read) in reads.into_iter().enumerate() {
            let cluster = &events[position].cluster;
            match read {
                Ok((Machine::Ec2(instance), request)) => on_ec2.push(Job { position, cluster, instance, request }),
                Ok((Machine::Gce(instance), request)) => on_gce.push(Job { position, cluster, instance, request }),
                Err(outcome) => outcomes.push((position, outcome)),
            }
        }
        let (tagged, labelled) = futures::join!(self.tag_on_ec2(on_ec2, context), self.label_on_gce(on_gce, context));
        outcomes.extend(tagged);
        outcomes.extend(labelled);
        outcomes.sort_by_key(|(position, _)| *position);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    #[cfg(feature = "aws")]
    async fn tag_on_ec2(&self, jobs: Vec<Job<'_, Ec2Instance>>, context: &Context) -> Vec<(usize, Outcome)> {
        self.ec2.tag(jobs, &self.keys, context).await
    }

    #[cfg(not(feature = "aws"))]
    async fn tag_on_ec2(&self, jobs: Vec<Job<'_, Ec2Instance>>, _: &Context) -> Vec<(usize, Outcome)> {
        built_without("aws", jobs).await
    }

    #[cfg(feature = "google")]
    async fn label_on_gce(&self, jobs: Vec<Job<'_, GceInstance>>, context: &Context) -> Vec<(usize, Outcome)> {
        let labelling = jobs.iter().map(|job| async {
            let outcome = gce::label(&job.instance, &job.request, &self.keys, context).await;
            (job.position, outcome)
        });
        join_all(labelling).await
    }

    #[cfg(not(feature = "google"))]
    async fn label_on_gce(&self, jobs: Vec<Job<'_, GceInstance>>, _: &Context) -> Vec<(usize, Outcome)> {
        built_without("google", jobs).await
    }
}

#[cfg(not(all(feature = "aws", feature = "google")))]
fn built_without<Vm>(feature: &str, jobs: Vec<Job<'_, Vm>>) -> std::future::Ready<Vec<(usize, Outcome)>> {
    let reason = format!("this program was built without the feature `{feature}`");
    std::future::ready(jobs.into_iter().map(|job| (job.position, Failure::reject(&reason).into())).collect())
}
