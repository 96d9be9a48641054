use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use google_cloud_gax::{error::rpc::Code, retry_policy::RetryPolicyExt};
use google_cloud_pubsub::{client::BasePublisher, error::PublishError, model, retry_policy::RetryableErrors};
use watchpost_config::PubSubSink;
use watchpost_event::Heartbeat;

use super::{address, describe};
use crate::{Content, Error, Limits, Message, Sink, Verdict};

/// Pub/Sub's 10 MB, less room for the attributes.
const MAX_BYTES: usize = 9_990_000;

/// Publishes with ordering keys.
pub struct PubSub {
    client: BasePublisher,
    topic: String,
    timeout: Duration,
}

impl PubSub {
    /// Makes no request. A missing topic fails each send until it is created, like any other outage.
    pub async fn open(settings: &PubSubSink, timeout: Duration) -> Result<Self, Error> {
        let (endpoint, credentials) = address(settings)?;
        // Retries are left to the forwarder's outbox, which alone knows whether a newer state has replaced this one.
        let once = RetryableErrors.with_time_limit(timeout).with_attempt_limit(1);
        let client =
            BasePublisher::builder().with_endpoint(endpoint).with_credentials(credentials).with_retry_policy(once);
        Ok(Self { client: client.build().await.map_err(describe)?, topic: settings.topic.clone(), timeout })
    }

    async fn publish(&self, message: &Message) -> Verdict {
        // A publisher keeps a task for every key that it has seen, and pauses a key after a failure. Using a new
        // publisher for each message, on the shared connection, leaves nothing to leak or to resume.
        let publisher = self.client.publisher(&self.topic).set_message_count_threshold(1).build();
        match tokio::time::timeout(self.timeout, publisher.publish(encode(message))).await {
            Ok(Ok(_)) => Verdict::Delivered,
            Ok(Err(PublishError::Rpc(error)))
                if error.status().is_some_and(|status| status.code == Code::InvalidArgument) =>
            {
                Verdict::MessageFailed(error.to_string())
            }
            Ok(Err(error)) => Verdict::target_down(error.to_string()),
            Err(_) => Verdict::target_down("Pub/Sub gave no answer in time"),
        }
    }
}

/// Encodes in CloudEvents' structured mode. A subscription's filter sees only attributes, so the useful ones are
/// repeated there.
fn encode(message: &Message) -> model::Message {
    let mut attributes = match &message.content {
        Content::Event(event) => vec![
            ("ce-source", event.source()),
            ("ce-type", event.event_type()),
            ("ce-subject", event.subject.clone()),
            ("ce-route", event.route.clone()),
        ],
        Content::Heartbeat(beat) => vec![("ce-source", beat.source()), ("ce-type", Heartbeat::TYPE.into())],
    };
    attributes.extend([
        ("content-type", "application/cloudevents+json; charset=utf-8".into()),
        ("ce-specversion", "1.0".into()),
        ("ce-id", message.content.id().into()),
    ]);
    model::Message::new().set_data(message.body.clone()).set_attributes(attributes).set_ordering_key(message.group())
}

#[async_trait]
impl Sink for PubSub {
    /// A request carries one ordering key. The count of calls bounds the client's buffer, which has no bound of its own.
    fn limits(&self) -> Limits {
        Limits { batch: 1, calls: 64, message_bytes: MAX_BYTES }
    }

    async fn send(&self, batch: &[Message]) -> Vec<Verdict> {
        join_all(batch.iter().map(|message| self.publish(message))).await
    }
}
