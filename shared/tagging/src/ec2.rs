//! Tags a batch of EC2 resources in as few calls as possible. A shared call that is refused is retried for each resource.

mod api;
mod attachments;
mod clients;
mod plan;
mod progress;
mod self_check;

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;
use watchpost_runtime::Context;

use crate::{Also, Ec2Resource, Keys, report::Report};
use api::{Api, Cause, Write};
pub(crate) use clients::Clients;
use clients::Scope;
use progress::Progress;

type Task<'a> = crate::Task<'a, Ec2Resource>;

/// The most values that one EC2 filter accepts.
const MAX_IDS_A_CALL: usize = 200;

impl Clients {
    pub async fn tag(&self, tasks: Vec<Task<'_>>, keys: &Keys, also: &[Also], context: &Context) -> Vec<Report> {
        let mut scopes = BTreeMap::<Scope, Vec<_>>::new();
        for task in tasks {
            let scope = Scope { cluster: task.job.cluster.clone(), region: task.resource.region.clone() };
            scopes.entry(scope).or_default().push(task);
        }
        let batches = scopes.into_iter().map(|(scope, mut tasks)| async move {
            let api = self.api(scope, context).await;
            let (attached, mut reports) = attachments::find(&api, &tasks, also).await;
            tasks.extend(attached);
            for some in tasks.chunks(MAX_IDS_A_CALL) {
                reports.extend(tag(&api, some, keys).await);
            }
            reports
        });
        join_all(batches).await.into_iter().flatten().collect()
    }
}

async fn tag(api: &Api<'_>, tasks: &[Task<'_>], keys: &Keys) -> Vec<Report> {
    let ids: Vec<_> = tasks.iter().map(|task| task.resource.id.as_str()).collect();
    let reads = together_or_singly(&ids, async |ids| api.read(&ids).await.map(Arc::new)).await;
    let mut batch: Vec<_> =
        tasks.iter().zip(&reads).map(|(task, read)| Progress::new(task, keys, read.as_deref())).collect();

    let steps = batch.iter().map(|progress| progress.plan.writes().len()).max().unwrap_or(0);
    for step in 0..steps {
        let mut alike = BTreeMap::<Write, Vec<_>>::new();
        for progress in batch.iter_mut().filter(|progress| !progress.has_ended()) {
            if let Some(write) = progress.plan.writes().into_iter().nth(step) {
                alike.entry(write).or_default().push(progress);
            }
        }
        join_all(alike.into_iter().map(|(write, resources)| apply(api, write, resources))).await;
    }
    batch.into_iter().map(|progress| progress.report(keys)).collect()
}

async fn apply(api: &Api<'_>, write: Write, resources: Vec<&mut Progress<'_>>) {
    let ids: Vec<_> = resources.iter().map(|progress| progress.task.resource.id.as_str()).collect();
    let results = if api.context.dry_run {
        vec![Ok(()); ids.len()]
    } else {
        together_or_singly(&ids, async |ids| api.write(&ids, &write).await).await
    };
    let write = &write;
    let finishing = resources.into_iter().zip(results).map(|(progress, mut result)| async move {
        let resource = &progress.task.resource;
        // Our IAM policy requires a tag on the resource, so writing to a deleted one is denied instead of "not found".
        if let Err(error) = &mut result
            && error.cause == Cause::Denied
            && progress.current.is_empty()
            && api.is_gone(resource).await
        {
            error.cause = Cause::NotFound;
        }
        // EC2 doesn't say which tag it refused, and a policy may deny just one.
        if write.tags().len() > 1
            && result.as_ref().is_err_and(|error| matches!(error.cause, Cause::Invalid | Cause::Denied))
        {
            for single in write.tag_by_tag() {
                let result = api.write(&[&resource.id], &single).await;
                progress.record(&single, result);
            }
        } else {
            progress.record(write, result);
        }
    });
    join_all(finishing).await;
}

/// Makes one call for all the resources. If one of them may have made that fail, makes one call for each. Returns
/// a result for each resource.
async fn together_or_singly<'a, T: Clone, F: Future<Output = Result<T, api::Error>>>(
    ids: &[&'a str],
    call: impl Fn(Vec<&'a str>) -> F,
) -> Vec<Result<T, api::Error>> {
    match call(ids.into()).await {
        Err(error) if ids.len() > 1 && error.may_concern_one_resource() => {
            join_all(ids.iter().map(|&id| call(vec![id]))).await
        }
        shared => vec![shared; ids.len()],
    }
}
