//! For `watchpost doctor`: a queue and its dead letters.

use watchpost_cloud::aws;
use watchpost_config::SqsSink;

use super::{Attributes, attributes, sdk_config};
use watchpost_checkup::Checkup;

pub(super) async fn queue(name: &str, settings: &SqsSink, checkup: &mut Checkup) {
    let config = sdk_config(settings).await;
    let caller = aws::caller(&config).await;
    checkup.section(
        format_args!("Sink {name}"),
        format_args!("your AWS credentials {}", caller.as_deref().unwrap_or_default()),
    );
    if checkup.require(caller, "sign in, so that `aws sts get-caller-identity` works").is_none() {
        return;
    }
    let fix = "correct `queueUrl` or create the queue; to check it, you need sqs:GetQueueAttributes";
    let Some(queue) = checkup.require(attributes(settings).await, fix) else { return };
    checkup.fine(format_args!("the queue exists, with a backlog of {}", queue.messages));
    if !settings.unordered {
        checkup.expect(queue.fifo, "it keeps order", "it keeps no order, so an old state can win", "use a FIFO queue");
    }
    if queue.max_message_bytes < settings.max_message_bytes.unwrap_or(1 << 20) {
        let fix = format!("give the sink `maxMessageBytes: {}`, or raise the queue's limit", queue.max_message_bytes);
        checkup.problem("it takes smaller messages than the sink may send", fix);
    }
    dead_letters(name, &queue, checkup).await;
    #[cfg(feature = "lambda")]
    super::lambda::examine(&config, settings, &queue, checkup).await;
}

async fn dead_letters(sink: &str, queue: &Attributes, checkup: &mut Checkup) {
    let fix = "give it a RedrivePolicy, with a FIFO queue and a maxReceiveCount of 5";
    let Some(dead) = checkup.require(queue.dead_letters.as_ref().ok_or("it has no dead-letter queue"), fix) else {
        return;
    };
    let Some(Attributes { messages, .. }) = checkup.require(attributes(dead).await, fix) else { return };
    let fault = format!("it has {messages} dead letter{}", if messages == 1 { "" } else { "s" });
    let fix = checkup.watchpost.clone().words("dlq list").value(sink).as_fix();
    checkup.expect(messages == 0, "its dead-letter queue is empty", &fault, fix);
}
