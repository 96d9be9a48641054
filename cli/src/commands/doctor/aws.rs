//! An SQS queue, its dead letters, and the Lambdas behind it.

use std::collections::BTreeMap;

use aws_sdk_lambda::types::{EventSourceMappingConfiguration, FunctionResponseType};
use aws_sdk_sts::config::Region;
use watchpost_cluster::{
    Fleet,
    aws::{SdkConfig, describe},
};
use watchpost_config::SqsSink;
use watchpost_queue::sqs::{self, Attributes};

use super::Report;
use crate::output::count;

pub async fn whoami(config: &SdkConfig) -> Result<String, String> {
    let reply = aws_sdk_sts::Client::new(config).get_caller_identity().send().await;
    Ok(reply.map_err(describe)?.arn.unwrap_or_default())
}

pub async fn queue(name: &str, settings: &SqsSink, report: &mut Report) {
    let ours = Fleet::new(&BTreeMap::new()).aws("").await.clone();
    let region = sqs::region(settings).map(Region::new).or_else(|| ours.region().cloned());
    let config = ours.into_builder().region(region).build();
    let caller = whoami(&config).await;
    report.section(
        format_args!("Sink {name}"),
        format_args!("your AWS credentials {}", caller.as_deref().unwrap_or_default()),
    );
    if report.require(caller, "sign in, so that `aws sts get-caller-identity` works").is_none() {
        return;
    }
    let fix = "correct `queueUrl` or create the queue; to check it, you need sqs:GetQueueAttributes";
    let Some(queue) = report.require(sqs::attributes(settings).await, fix) else { return };
    report.fine(format_args!("the queue exists, with a backlog of {}", queue.messages));
    report.expect(queue.fifo, "it keeps order", "it keeps no order, so an old state can win", "use a FIFO queue");
    if queue.max_message_bytes < settings.max_message_bytes.unwrap_or(1 << 20) {
        let fix = format!("give the sink `maxMessageBytes: {}`, or raise the queue's limit", queue.max_message_bytes);
        report.problem("it takes smaller messages than the sink may send", fix);
    }
    dead_letters(name, &queue, report).await;

    let lambda = aws_sdk_lambda::Client::new(&config);
    let listed = lambda.list_event_source_mappings().event_source_arn(&queue.arn).send().await.map_err(describe);
    let Some(listed) = report.require(listed, "to check its Lambda, you need lambda:ListEventSourceMappings") else {
        return;
    };
    if listed.event_source_mappings().is_empty() {
        report.note("no Lambda reads it, so `watchpost work` or a consumer of your own must");
    }
    for found in listed.event_source_mappings() {
        mapping(&lambda, found, &queue, report).await;
    }
}

async fn dead_letters(sink: &str, queue: &Attributes, report: &mut Report) {
    let fix = "give it a RedrivePolicy, with a FIFO queue and a maxReceiveCount of 5";
    let Some(dead) = report.require(queue.dead_letters.as_ref().ok_or("it has no dead-letter queue"), fix) else {
        return;
    };
    let Some(Attributes { messages, .. }) = report.require(sqs::attributes(dead).await, fix) else { return };
    let (fault, fix) = (format!("it has {}", count(messages, "dead letter")), format!("watchpost dlq list {sink}"));
    report.expect(messages == 0, "its dead-letter queue is empty", &fault, fix);
}

async fn mapping(
    lambda: &aws_sdk_lambda::Client,
    mapping: &EventSourceMappingConfiguration,
    queue: &Attributes,
    report: &mut Report,
) {
    let arn = mapping.function_arn().unwrap_or_default();
    let function = arn.split_once(":function:").map_or(arn, |(_, name)| name);
    let update = format!("aws lambda update-event-source-mapping --uuid {}", mapping.uuid().unwrap_or_default());
    if mapping.state() == Some("Disabled") {
        report.problem(format_args!("the mapping to {function} is disabled"), format_args!("{update} --enabled"));
    }
    report.expect(
        mapping.function_response_types().contains(&FunctionResponseType::ReportBatchItemFailures),
        &format!("the mapping to {function} reads partial failures"),
        &format!("the mapping to {function} deletes the messages that fail"),
        format_args!("{update} --function-response-types ReportBatchItemFailures"),
    );
    let described = lambda.get_function_configuration().function_name(arn).send().await.map_err(describe);
    let Some(described) = report.require(described, "to check it, you need lambda:GetFunctionConfiguration") else {
        return;
    };
    let least = 6 * described.timeout.unwrap_or_default();
    report.expect(
        queue.visibility_seconds >= least,
        "a message stays hidden for six of its timeouts",
        "a message may come back while it is still being handled",
        format_args!("raise the queue's VisibilityTimeout to {least}"),
    );
}
