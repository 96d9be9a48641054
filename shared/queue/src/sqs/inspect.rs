use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_sdk_sqs::types::QueueAttributeName as Name;
use watchpost_config::SqsSink;

use super::{Queue, describe};
use crate::Error;

/// How a queue is set up, and what it holds.
pub struct Attributes {
    /// The ARN, by which Lambda's event source mappings name the queue.
    pub arn: String,
    pub fifo: bool,
    /// About how many messages wait or are being handled.
    pub messages: usize,
    /// The size of the largest message that the queue accepts.
    pub max_message_bytes: usize,
    /// How long a received message stays hidden.
    pub visibility_seconds: i32,
    /// The dead-letter queue, if there is one.
    pub dead_letters: Option<SqsSink>,
}

/// Asks SQS about a queue.
pub async fn attributes(settings: &SqsSink) -> Result<Attributes, Error> {
    Queue::open(settings, Duration::from_secs(10), RetryConfig::standard()).await.attributes(settings).await
}

impl Queue {
    pub(super) async fn attributes(&self, settings: &SqsSink) -> Result<Attributes, Error> {
        let reply = self.client.get_queue_attributes().queue_url(&self.url).attribute_names(Name::All).send().await;
        let reply = reply.map_err(|error| Error(format!("{}: {}", self.url, describe(error))))?;
        let text = |name| reply.attributes().and_then(|all| all.get(&name)).map_or("", String::as_str);
        let number = |name| text(name).parse::<usize>().unwrap_or_default();

        // A dead-letter queue shares its source's account and region.
        let redrive: serde_json::Value = serde_json::from_str(text(Name::RedrivePolicy)).unwrap_or_default();
        let dead_letters = redrive["deadLetterTargetArn"].as_str().and_then(|arn| {
            let mut dead = settings.clone();
            dead.queue_url = settings.queue_url.join(arn.rsplit(':').next()?).ok()?.as_str().parse().ok()?;
            Some(dead)
        });
        Ok(Attributes {
            arn: text(Name::QueueArn).into(),
            fifo: text(Name::FifoQueue) == "true",
            messages: number(Name::ApproximateNumberOfMessages) + number(Name::ApproximateNumberOfMessagesNotVisible),
            max_message_bytes: number(Name::MaximumMessageSize),
            visibility_seconds: text(Name::VisibilityTimeout).parse().unwrap_or(30),
            dead_letters,
        })
    }
}
