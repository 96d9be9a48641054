//! For `watchpost doctor --deployed`: asks the Lambda behind a queue to run its self-check.

use std::time::Duration;

use aws_config::timeout::TimeoutConfig;
use aws_sdk_lambda::{Client, primitives::Blob};
use serde::Deserialize;
use serde_json::json;
use watchpost_config::SqsSink;

use super::{arn, describe, lambda::aws, sdk_config};
use watchpost_checkup::{Checkup, Remark};

/// A function gives its self-check 40 seconds, and may have to start first.
const TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply {
    remarks: Option<Vec<Remark>>,
    /// The error that Lambda reports if the function didn't answer.
    error_message: Option<String>,
}

pub(super) async fn ask(queue: &SqsSink, clusters: &[&str], checkup: &mut Checkup) {
    let config = aws_sdk_lambda::config::Builder::from(&sdk_config(queue).await);
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(TIMEOUT).operation_timeout(TIMEOUT);
    let lambda = Client::from_conf(config.timeout_config(timeouts.build()).build());

    let listed = lambda.list_event_source_mappings().event_source_arn(arn(queue)).send().await.map_err(describe);
    let Some(listed) = checkup.require(listed, "to find its Lambda, you need lambda:ListEventSourceMappings") else {
        return;
    };
    if listed.event_source_mappings().is_empty() {
        checkup.problem("no Lambda reads its queue", "deploy it, or correct `queueUrl`");
    }
    for function in listed.event_source_mappings().iter().filter_map(|mapping| mapping.function_arn()) {
        for cluster in clusters {
            ask_one(&lambda, function, cluster, checkup).await;
        }
    }
}

async fn ask_one(lambda: &Client, function: &str, cluster: &str, checkup: &mut Checkup) {
    let name = function.split_once(":function:").map_or(function, |(_, name)| name);
    checkup.section(format_args!("Lambda {name}, for cluster {cluster}"), "its own identity");

    // A function from before there were self-checks takes this for an empty batch.
    let question = json!({"Records": [], "selfCheck": cluster}).to_string();
    let invoked = lambda.invoke().function_name(function).payload(Blob::new(question)).send().await.map_err(describe);
    let Some(invoked) = checkup.require(invoked, "to ask it, you need lambda:InvokeFunction") else { return };
    let reply = invoked.payload.and_then(|payload| serde_json::from_slice(payload.as_ref()).ok());
    match reply.unwrap_or_default() {
        Reply { remarks: Some(remarks), .. } => remarks.into_iter().for_each(|remark| checkup.add(remark)),
        Reply { error_message: Some(error), .. } => {
            // A version or an alias shares its function's log.
            let unqualified = name.split(':').next().unwrap_or(name);
            let read_log = aws(lambda, "logs tail").value(format_args!("/aws/lambda/{unqualified}"));
            checkup.problem(format_args!("it did not run: {error}"), read_log.as_fix());
        }
        _ => checkup.problem("it gave no self-check", "deploy the zip of this version of watchpost"),
    }
}
