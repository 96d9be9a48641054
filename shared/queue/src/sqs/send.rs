use std::{slice, time::Duration};

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_sdk_sqs::{
    error::ProvideErrorMetadata, operation::send_message_batch::SendMessageBatchOutput,
    types::SendMessageBatchRequestEntry,
};
use futures::future::join_all;
use watchpost_config::SqsSink;

use super::{MAX_BATCH, Queue, describe};
use crate::{Limits, Message, Sink, Verdict};

/// SQS's limit on one message, and on a whole batch.
const MAX_BYTES: usize = 1 << 20;

/// Sends to a FIFO or standard queue.
pub struct Sqs {
    queue: Queue,
    fifo: bool,
    message_bytes: usize,
}

impl Sqs {
    /// Makes no request. A missing queue fails each send until it is created, like any other outage.
    pub async fn open(settings: &SqsSink, timeout: Duration) -> Self {
        // Retries are left to the forwarder's outbox, which alone knows whether a newer state has replaced this one.
        let queue = Queue::open(settings, timeout, RetryConfig::disabled()).await;
        let fifo = queue.url.strip_suffix(".fifo").is_some();
        Self { queue, fifo, message_bytes: settings.max_message_bytes.unwrap_or(MAX_BYTES).min(MAX_BYTES) }
    }

    /// Sends one batch. An `Err` means that SQS refused the whole call because of some message in it.
    async fn call(&self, batch: &[Message]) -> Result<Vec<Verdict>, String> {
        let entries = batch.iter().enumerate().map(|(position, message)| {
            SendMessageBatchRequestEntry::builder()
                .id(position.to_string())
                .message_body(&message.body)
                .set_message_group_id(self.fifo.then(|| message.group()))
                .set_message_deduplication_id(self.fifo.then(|| message.send_id.clone()))
                .build()
                .expect("the id and the body are set")
        });
        let request = self.queue.client.send_message_batch().queue_url(&self.queue.url);
        match request.set_entries(Some(entries.collect())).send().await {
            Ok(reply) => Ok((0..batch.len()).map(|position| verdict(&reply, &position.to_string())).collect()),
            Err(error) if error.code().is_some_and(blames_the_message) => Err(describe(error)),
            Err(error) => Ok(vec![Verdict::target_down(describe(error)); batch.len()]),
        }
    }

    async fn call_or_split(&self, batch: &[Message]) -> Vec<Verdict> {
        if batch.len() > 1
            && let Ok(verdicts) = self.call(batch).await
        {
            return verdicts;
        }
        let singles = join_all(batch.iter().map(|message| self.call(slice::from_ref(message)))).await;
        singles
            .into_iter()
            .flat_map(|single| single.unwrap_or_else(|reason| vec![Verdict::MessageFailed(reason)]))
            .collect()
    }
}

#[async_trait]
impl Sink for Sqs {
    fn limits(&self) -> Limits {
        Limits { batch: MAX_BATCH, calls: 16, message_bytes: self.message_bytes }
    }

    async fn send(&self, batch: &[Message]) -> Vec<Verdict> {
        let mut bytes = 0;
        let calls: Vec<_> = batch
            .chunk_by(|previous, next| {
                bytes += previous.body.len();
                let fits = bytes + next.body.len() <= MAX_BYTES;
                if !fits {
                    bytes = 0;
                }
                fits
            })
            .collect();
        join_all(calls.into_iter().map(|call| self.call_or_split(call))).await.concat()
    }
}

/// SQS answers 200 with failures inside, so only a listed success counts as one.
fn verdict(reply: &SendMessageBatchOutput, id: &str) -> Verdict {
    if reply.successful.iter().any(|entry| entry.id == id) {
        return Verdict::Delivered;
    }
    let Some(failure) = reply.failed.iter().find(|entry| entry.id == id) else {
        return Verdict::target_down("SQS's reply left the message out");
    };
    let reason = format!("{}: {}", failure.code, failure.message().unwrap_or_default());
    if blames_the_message(&failure.code) { Verdict::MessageFailed(reason) } else { Verdict::target_down(reason) }
}

fn blames_the_message(code: &str) -> bool {
    ["InvalidMessageContents", "InvalidParameterValue", "BatchRequestTooLong"].iter().any(|known| code.ends_with(known))
}
