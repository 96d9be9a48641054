//! Waits for a write to take effect.

use serde::Deserialize;
use serde_json::{Value, json};
use watchpost_cloud::google::Google;
use watchpost_kubernetes::Error;

use super::COMPUTE;
use crate::GceResource;

/// How many times to wait for an operation, before the event fails and is retried.
const MAX_WAITS: usize = 5;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Operation {
    name: String,
    status: String,
    http_error_status_code: Option<u16>,
    error: Option<Value>,
}

/// Waits for an operation and returns its result. `wait` may return early, and a `DONE` operation may have failed.
pub(super) async fn finish(google: &Google, resource: &GceResource, mut operation: Operation) -> Result<(), Error> {
    for _ in 0..MAX_WAITS {
        if operation.status != "DONE" {
            // A 404 here would be about the operation, and must not read as a missing resource.
            let waited = google
                .call(COMPUTE, &resource.beside(&["operations", &operation.name, "wait"]), Some(&json!({})))
                .await;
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
