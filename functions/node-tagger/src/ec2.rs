//! Tags a batch of EC2 instances in as few calls as it can, and splits a call that one of them spoils.

mod api;
mod plan;
mod self_check;

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, PoisonError},
};

use aws_sdk_ec2::{Client, config::Region};
use futures::future::join_all;

use watchpost_runtime::{Context, Edit, Failure, Outcome};

use crate::{
    keys::{Keys, Tags},
    machine::Ec2Instance,
};
use api::{Cause, Write};
use plan::TagPlan;

type Job<'a> = crate::Job<'a, Ec2Instance>;

/// A cluster's name, and a region where the providerID gave one.
type Scope = (String, Option<String>);

/// Kept between invocations, with their connections and credentials.
#[derive(Default)]
pub(crate) struct Clients(Mutex<HashMap<Scope, Client>>);

impl Clients {
    pub async fn tag(&self, jobs: Vec<Job<'_>>, keys: &Keys, context: &Context) -> Vec<(usize, Outcome)> {
        let mut scopes = BTreeMap::<Scope, Vec<_>>::new();
        for job in jobs {
            scopes.entry((job.cluster.into(), job.instance.region.clone())).or_default().push(job);
        }
        let batches = scopes.into_iter().map(|(scope, jobs)| async move {
            tag(&self.client(scope, context).await, &jobs, keys, context.dry_run).await
        });
        join_all(batches).await.concat()
    }

    async fn client(&self, scope: Scope, context: &Context) -> Client {
        let account = context.fleet.aws(&scope.0).await;
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let client = clients.entry(scope).or_insert_with_key(|(_, region)| {
            let region = region.clone().map(Region::new).or_else(|| account.region().cloned());
            Client::from_conf(aws_sdk_ec2::config::Builder::from(account).region(region).build())
        });
        client.clone()
    }
}

/// One instance on its way through the steps.
struct Progress<'a> {
    job: &'a Job<'a>,
    current: Tags,
    plan: TagPlan,
    edits: Vec<Edit>,
    /// Set when no further call could help.
    ended: Option<Outcome>,
}

async fn tag(client: &Client, jobs: &[Job<'_>], keys: &Keys, dry_run: bool) -> Vec<(usize, Outcome)> {
    let ids: Vec<_> = jobs.iter().map(|job| job.instance.id.as_str()).collect();
    let reads = together_or_singly(&ids, async |ids| api::read(client, &ids).await).await;
    let mut batch: Vec<_> = jobs.iter().zip(reads).map(|(job, read)| Progress::new(job, keys, read)).collect();

    let steps: [fn(&TagPlan) -> Option<Write>; 3] = [
        |plan| plan.remove_first.then(|| Write::Remove(plan.remove.iter().cloned().collect())),
        |plan| Some(Write::Set(plan.set.clone())),
        |plan| (!plan.remove_first).then(|| Write::Remove(plan.remove.iter().cloned().collect())),
    ];
    for step in steps {
        let mut alike = BTreeMap::<Write, Vec<_>>::new();
        for progress in batch.iter_mut().filter(|progress| progress.ended.is_none()) {
            if let Some(write) = step(&progress.plan) {
                alike.entry(write).or_default().push(progress);
            }
        }
        join_all(alike.into_iter().map(|(write, instances)| apply(client, write, instances, dry_run))).await;
    }
    batch.into_iter().map(|progress| (progress.job.position, progress.outcome())).collect()
}

async fn apply(client: &Client, write: Write, instances: Vec<&mut Progress<'_>>, dry_run: bool) {
    let ids: Vec<_> = instances.iter().map(|progress| progress.job.instance.id.as_str()).collect();
    let results = if dry_run {
        vec![Ok(()); ids.len()]
    } else {
        together_or_singly(&ids, async |ids| api::write(client, &ids, &write).await).await
    };
    let write = &write;
    let finishing = instances.into_iter().zip(results).map(|(progress, mut result)| async move {
        // Our policy asks for a tag on the instance, so a write to one that is gone is denied.
        if let Err(error) = &mut result
            && error.cause == Cause::Denied
            && progress.current.is_empty()
            && api::is_gone(client, &progress.job.instance.id).await
        {
            error.cause = Cause::NotFound;
        }
        // EC2 doesn't say which tag it refused, and a policy may deny just one.
        if write.tags().len() > 1
            && result.as_ref().is_err_and(|error| matches!(error.cause, Cause::Invalid | Cause::Denied))
        {
            for single in write.tag_by_tag() {
                let result = api::write(client, &[&progress.job.instance.id], &single).await;
                progress.record(&single, result);
            }
        } else {
            progress.record(write, result);
        }
    });
    join_all(finishing).await;
}

/// Makes one call for all the instances, and if that fails, one for each. Gives a result for each.
async fn together_or_singly<'a, T: Clone, F: Future<Output = Result<T, api::Error>>>(
    ids: &[&'a str],
    call: impl Fn(Vec<&'a str>) -> F,
) -> Vec<Result<T, api::Error>> {
    match call(ids.into()).await {
        Err(error) if ids.len() > 1 && error.cause != Cause::Throttled => {
            join_all(ids.iter().map(|&id| call(vec![id]))).await
        }
        shared => vec![shared; ids.len()],
    }
}

fn worth_retrying(error: &api::Error) -> Failure {
    match error.cause {
        Cause::Throttled => Failure::throttled(&error.message),
        _ => Failure::retry(&error.message),
    }
}

impl<'a> Progress<'a> {
    fn new(job: &'a Job<'a>, keys: &Keys, read: Result<BTreeMap<String, Tags>, api::Error>) -> Self {
        let ended = read.as_ref().err().map(|error| worth_retrying(error).about("ec2:DescribeTags").into());
        let current = read.ok().and_then(|mut all| all.remove(&job.instance.id)).unwrap_or_default();
        Self { job, plan: plan::plan(keys, &job.request, &current), current, edits: Vec::new(), ended }
    }

    fn record(&mut self, write: &Write, result: Result<(), api::Error>) {
        let id = &self.job.instance.id;
        let tags = write.tags();
        let edits = tags.iter().filter(|(key, value)| self.current.get(*key) != *value);
        let edits: Vec<_> =
            edits.map(|(key, value)| Edit::new(id, key, self.current.get(*key).cloned(), value.cloned())).collect();
        let Err(error) = result else { return self.edits.extend(edits) };

        let failure = match (error.cause, write) {
            (Cause::NotFound, Write::Remove(_)) => return,
            // We deleted a tag that we had not seen, in case the read lagged, so EC2's refusal of its name is harmless.
            (Cause::Invalid, Write::Remove(_)) if edits.is_empty() => return,
            (Cause::NotFound, _) => return self.ended = Some(self.job.request.vm_not_found(id, &error.message)),
            (Cause::Invalid, _) => Failure::reject(error.message),
            _ => worth_retrying(&error),
        };
        let names: Vec<_> = tags.iter().map(|(key, _)| key.as_str()).collect();
        self.plan.left_out.push(failure.about(format_args!("tag {}", names.join(", "))));
    }

    fn outcome(self) -> Outcome {
        self.ended.unwrap_or_else(|| Outcome::partly(self.edits, &self.plan.left_out))
    }
}
