use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_sdk_sqs::types::{
    BatchResultErrorEntry, ChangeMessageVisibilityBatchRequestEntry, DeleteMessageBatchRequestEntry,
    MessageSystemAttributeName,
};
use watchpost_config::SqsSink;

use super::{MAX_BATCH, Queue, describe};
use crate::{Delivery, Error, Receipt, Subscription};

const LONGEST_POLL: Duration = Duration::from_secs(20);
const LONGEST_HOLD: Duration = Duration::from_hours(12);

/// Long-polls a queue.
pub struct SqsSubscription {
    queue: Queue,
    hold: Duration,
    /// The queue's own visibility timeout, which spaces a failed message's retries, as on Lambda.
    retry_seconds: i32,
}

impl SqsSubscription {
    /// `hold` is how long a received message stays hidden: longer than the work can take.
    pub async fn open(settings: &SqsSink, hold: Duration) -> Result<Self, Error> {
        let queue = Queue::open(settings, LONGEST_POLL + Duration::from_secs(10), RetryConfig::standard()).await;
        Ok(Self { retry_seconds: queue.attributes(settings).await?.visibility_seconds, queue, hold })
    }

    /// For a dead-letter queue: a message that is not done shows again at once.
    #[must_use]
    pub fn without_retry_delay(self) -> Self {
        Self { retry_seconds: 0, ..self }
    }
}

fn seconds(duration: Duration, at_most: Duration) -> i32 {
    i32::try_from(duration.min(at_most).as_secs()).unwrap_or(i32::MAX)
}

#[async_trait]
impl Subscription for SqsSubscription {
    async fn receive(&self, wait: Duration) -> Result<(Vec<Delivery>, Box<dyn Receipt>), Error> {
        let reply = (self.queue.client.receive_message().queue_url(&self.queue.url))
            .set_max_number_of_messages(MAX_BATCH.try_into().ok())
            .wait_time_seconds(seconds(wait, LONGEST_POLL))
            .visibility_timeout(seconds(self.hold, LONGEST_HOLD))
            .message_system_attribute_names(MessageSystemAttributeName::All)
            .send()
            .await
            .map_err(|error| Error(describe(error)))?;
        let (deliveries, handles) = (reply.messages().iter())
            .map(|message| {
                let delivery =
                    Delivery::new(message.message_id().unwrap_or_default(), message.body().unwrap_or_default())
                        .with_sqs_attributes(|name| message.attributes()?.get(&name.into()));
                (delivery, message.receipt_handle().unwrap_or_default().to_owned())
            })
            .unzip();
        Ok((deliveries, Box::new(Held { queue: self.queue.clone(), handles, retry_seconds: self.retry_seconds })))
    }
}

struct Held {
    queue: Queue,
    handles: Vec<String>,
    retry_seconds: i32,
}

impl Held {
    fn handles(&self, wanted: impl Fn(usize) -> bool) -> impl Iterator<Item = (String, &String)> {
        let all = self.handles.iter().enumerate();
        all.filter(move |(position, _)| wanted(*position)).map(|(position, handle)| (position.to_string(), handle))
    }

    async fn delete(&self, wanted: impl Fn(usize) -> bool) -> Result<(), Error> {
        let entries: Vec<_> = (self.handles(wanted))
            .flat_map(|(id, handle)| DeleteMessageBatchRequestEntry::builder().id(id).receipt_handle(handle).build())
            .collect();
        if entries.is_empty() {
            return Ok(());
        }
        let request = self.queue.client.delete_message_batch().queue_url(&self.queue.url).set_entries(Some(entries));
        none_failed(request.send().await.map_err(|error| Error(describe(error)))?.failed())
    }

    async fn show_after(&self, seconds: i32, wanted: impl Fn(usize) -> bool) -> Result<(), Error> {
        let entry = ChangeMessageVisibilityBatchRequestEntry::builder().visibility_timeout(seconds);
        let entries: Vec<_> =
            self.handles(wanted).flat_map(|(id, handle)| entry.clone().id(id).receipt_handle(handle).build()).collect();
        if entries.is_empty() {
            return Ok(());
        }
        let request = self.queue.client.change_message_visibility_batch().queue_url(&self.queue.url);
        none_failed(request.set_entries(Some(entries)).send().await.map_err(|error| Error(describe(error)))?.failed())
    }
}

fn none_failed(failures: &[BatchResultErrorEntry]) -> Result<(), Error> {
    failures
        .first()
        .map_or(Ok(()), |failure| Err(Error(format!("{}: {}", failure.code, failure.message().unwrap_or_default()))))
}

#[async_trait]
impl Receipt for Held {
    async fn settle(self: Box<Self>, done: &[bool]) -> Result<(), Error> {
        let deleted = self.delete(|position| done[position]).await;
        deleted.and(self.show_after(self.retry_seconds, |position| !done[position]).await)
    }

    async fn release(self: Box<Self>) -> Result<(), Error> {
        self.show_after(0, |_| true).await
    }
}
