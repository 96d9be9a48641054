//! For `watchpost doctor`: the Lambdas behind a queue.

use aws_config::SdkConfig;
use aws_sdk_lambda::types::{EventSourceMappingConfiguration, FunctionResponseType};

use super::{Attributes, describe};
use crate::Checkup;

pub(super) async fn examine(config: &SdkConfig, queue: &Attributes, checkup: &mut Checkup) {
    let lambda = aws_sdk_lambda::Client::new(config);
    let listed = lambda.list_event_source_mappings().event_source_arn(&queue.arn).send().await.map_err(describe);
    let Some(listed) = checkup.require(listed, "to check its Lambda, you need lambda:ListEventSourceMappings") else {
        return;
    };
    if listed.event_source_mappings().is_empty() {
        checkup.note("no Lambda reads it, so `watchpost work` or a consumer of your own must");
    }
    for found in listed.event_source_mappings() {
        mapping(&lambda, found, queue, checkup).await;
    }
}

async fn mapping(
    lambda: &aws_sdk_lambda::Client,
    mapping: &EventSourceMappingConfiguration,
    queue: &Attributes,
    checkup: &mut Checkup,
) {
    let arn = mapping.function_arn().unwrap_or_default();
    let function = arn.split_once(":function:").map_or(arn, |(_, name)| name);
    let update = format!("aws lambda update-event-source-mapping --uuid {}", mapping.uuid().unwrap_or_default());
    if mapping.state() == Some("Disabled") {
        checkup.problem(format_args!("the mapping to {function} is disabled"), format_args!("{update} --enabled"));
    }
    checkup.expect(
        mapping.function_response_types().contains(&FunctionResponseType::ReportBatchItemFailures),
        &format!("the mapping to {function} reads partial failures"),
        &format!("the mapping to {function} deletes the messages that fail"),
        format_args!("{update} --function-response-types ReportBatchItemFailures"),
    );
    let described = lambda.get_function_configuration().function_name(arn).send().await.map_err(describe);
    let Some(described) = checkup.require(described, "to check it, you need lambda:GetFunctionConfiguration") else {
        return;
    };
    let least = 6 * described.timeout.unwrap_or_default();
    checkup.expect(
        queue.visibility_seconds >= least,
        "a message stays hidden for six of its timeouts",
        "a message may come back while it is still being handled",
        format_args!("raise the queue's VisibilityTimeout to {least}"),
    );
}
