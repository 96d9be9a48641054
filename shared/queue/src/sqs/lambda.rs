//! For `watchpost doctor`: the Lambdas behind a queue.

use aws_config::SdkConfig;
use aws_sdk_lambda::types::{EventSourceMappingConfiguration, FunctionResponseType};
use watchpost_config::SqsSink;

use super::{Attributes, describe};
use watchpost_checkup::{Checkup, Shell};

/// An AWS CLI command, for the same region as the client.
pub(super) fn aws(lambda: &aws_sdk_lambda::Client, words: &'static str) -> Shell {
    Shell::new("aws").option("--region", lambda.config().region()).words(words)
}

pub(super) async fn examine(config: &SdkConfig, sink: &SqsSink, queue: &Attributes, checkup: &mut Checkup) {
    let lambda = aws_sdk_lambda::Client::new(config);
    let listed = lambda.list_event_source_mappings().event_source_arn(&queue.arn).send().await.map_err(describe);
    let Some(listed) = checkup.require(listed, "to check its Lambda, you need lambda:ListEventSourceMappings") else {
        return;
    };
    if listed.event_source_mappings().is_empty() {
        checkup.note("no Lambda reads it, so `watchpost work` or a consumer of your own must");
    }
    for found in listed.event_source_mappings() {
        mapping(&lambda, found, sink, queue, checkup).await;
    }
}

async fn mapping(
    lambda: &aws_sdk_lambda::Client,
    mapping: &EventSourceMappingConfiguration,
    sink: &SqsSink,
    queue: &Attributes,
    checkup: &mut Checkup,
) {
    let arn = mapping.function_arn().unwrap_or_default();
    let function = arn.split_once(":function:").map_or(arn, |(_, name)| name);
    let update = aws(lambda, "lambda update-event-source-mapping").option("--uuid", mapping.uuid());
    if mapping.state() == Some("Disabled") {
        checkup
            .problem(format_args!("the mapping to {function} is disabled"), update.clone().words("--enabled").as_fix());
    }
    checkup.expect(
        mapping.function_response_types().contains(&FunctionResponseType::ReportBatchItemFailures),
        &format!("the mapping to {function} reads partial failures"),
        &format!("the mapping to {function} deletes the messages that fail"),
        update.words("--function-response-types ReportBatchItemFailures").as_fix(),
    );
    let described = lambda.get_function_configuration().function_name(arn).send().await.map_err(describe);
    let Some(described) = checkup.require(described, "to check it, you need lambda:GetFunctionConfiguration") else {
        return;
    };
    let least = 6 * described.timeout.unwrap_or_default();
    let set = aws(lambda, "sqs set-queue-attributes --queue-url").value(sink.queue_url.as_str());
    checkup.expect(
        queue.visibility_seconds >= least,
        "a message stays hidden for six of its timeouts",
        "a message may come back while it is still being handled",
        set.words("--attributes").value(format_args!("VisibilityTimeout={least}")).as_fix(),
    );
}
