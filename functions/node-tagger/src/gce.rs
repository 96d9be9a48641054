//! Labels one Compute Engine VM: read, merge, and write the whole map back.

mod plan;

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use watchpost_cluster::{
    Error,
    google::{Google, Service},
};
use watchpost_runtime::{Context, Edit, Failure, Outcome};

use crate::{
    Request,
    keys::{Keys, Tags},
    machine::GceInstance,
};
pub(crate) use plan::warnings;

const COMPUTE: Service = Service { name: "COMPUTE", url: "https://compute.googleapis.com/compute/v1/" };
/// Of races lost to another writer, and of waits for one operation, before we leave it to a retry.
const MAX_TRIES: usize = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    #[serde(default)]
    labels: Tags,
    label_fingerprint: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Operation {
    name: String,
    status: String,
    http_error_status_code: Option<u16>,
    error: Option<Value>,
}

pub(crate) async fn label(vm: &GceInstance, request: &Request, keys: &Keys, context: &Context) -> Outcome {
    for _ in 0..MAX_TRIES {
        match try_to_label(vm, request, keys, context).await {
            Ok(outcome) => return outcome,
            // Someone else wrote since we read, so our map must be merged again, never resent.
            Err(error) if error.is(412) => {}
            Err(error) if error.is(404) => return request.vm_not_found(&vm.name, &error.to_string()),
            Err(error) if error.is(400) => return Failure::reject(error).into(),
            Err(error) if is_throttling(&error) => return Failure::throttled(error).into(),
            Err(error) => return Failure::retry(error).into(),
        }
    }
    Failure::retry("the VM's labels keep changing").into()
}

/// Compute Engine answers a spent rate quota with 403, as it does a denial.
fn is_throttling(error: &Error) -> bool {
    let message = error.to_string().to_lowercase();
    let names_a_limit = message.contains("rate limit exceeded") || message.contains("quota exceeded");
    error.is(429) || (error.is(403) && names_a_limit)
}

async fn try_to_label(vm: &GceInstance, request: &Request, keys: &Keys, context: &Context) -> Result<Outcome, Error> {
    let google = context.fleet.google().await?;
    let Instance { labels: current, label_fingerprint } =
        google.call(COMPUTE, &vm.path(&["instances", &vm.name]), None).await?;
    let plan::LabelPlan { labels, left_out } = plan::plan(keys, request, &current);
    if labels != current && !context.dry_run {
        let body = json!({"labels": labels, "labelFingerprint": label_fingerprint});
        finish(google, vm, google.call(COMPUTE, &vm.path(&["instances", &vm.name, "setLabels"]), Some(&body)).await?)
            .await?;
    }
    let changed = current.keys().chain(labels.keys()).filter(|key| current.get(*key) != labels.get(*key));
    let edit = |key| Edit::new(&vm.name, key, current.get(key).cloned(), labels.get(key).cloned());
    Ok(Outcome::partly(changed.collect::<BTreeSet<_>>().into_iter().map(edit).collect(), &left_out))
}

/// A wait may return early, and `DONE` is not success.
async fn finish(google: &Google, vm: &GceInstance, mut operation: Operation) -> Result<(), Error> {
    for _ in 0..MAX_TRIES {
        if operation.status != "DONE" {
            // A 404 here would be about the operation, and must not read as a missing VM.
            let waited =
                google.call(COMPUTE, &vm.path(&["operations", &operation.name, "wait"]), Some(&json!({}))).await;
            operation = waited.map_err(|error| Error::Unreachable(format!("can't wait for the operation: {error}")))?;
        }
    }
    match operation {
        Operation { status, name, .. } if status != "DONE" => {
            Err(Error::Unreachable(format!("the operation {name} is still {status}")))
        }
        Operation { error: Some(error), http_error_status_code, .. } => {
            let said = ["code", "message"].map(|part| error["errors"][0][part].as_str().unwrap_or_default());
            Err(Error::Refused {
                code: http_error_status_code.unwrap_or(500),
                message: said.join(": "),
                retry_after: None,
            })
        }
        _ => Ok(()),
    }
}
