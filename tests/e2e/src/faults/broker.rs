//! One interface to SQS and Pub/Sub, so that each fault test runs on both.

use serde_json::Value;
use watchpost_lab::{
    Call, Lab, Proxy, Reply,
    pubsub::{self, PubSub},
    sqs::{self, Sqs},
};

pub trait Broker: Sized {
    async fn start(lab: &Lab) -> Self;
    /// Makes an ordered queue, and gives its entry for `sinks:`.
    async fn create(&self, queue: &str) -> String;
    /// The proxy that the forwarder publishes through.
    fn proxy(&self) -> &Proxy;
    /// Makes publishers that start from now on use it, where they don't already.
    fn divert(&self, _: &Lab) {}
    fn publishes_to(queue: &str, call: &Call) -> bool;
    fn events_in(call: &Call) -> Vec<Value>;
    /// The answers of a service that is down, and of one that throttles.
    fn refusals() -> [Reply; 2];
    /// Sends a message that no deduplication will drop.
    async fn put(&self, queue: &str, group: &str, body: &str);
    /// Receives and acknowledges all that is there.
    async fn take(&self, queue: &str) -> Vec<String>;
}

impl Broker for Sqs {
    async fn start(lab: &Lab) -> Self {
        Self::start(lab).await
    }

    async fn create(&self, queue: &str) -> String {
        self.create(queue).await
    }

    fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn publishes_to(queue: &str, call: &Call) -> bool {
        sqs::publishes_to(queue)(call)
    }

    fn events_in(call: &Call) -> Vec<Value> {
        sqs::events_in(call)
    }

    fn refusals() -> [Reply; 2] {
        [sqs::error(503, "ServiceUnavailable"), sqs::error(403, "RequestThrottled")]
    }

    async fn put(&self, queue: &str, group: &str, body: &str) {
        self.put(queue, group, body).await;
    }

    async fn take(&self, queue: &str) -> Vec<String> {
        self.take(queue).await
    }
}

impl Broker for PubSub {
    async fn start(lab: &Lab) -> Self {
        Self::start(lab).await
    }

    async fn create(&self, queue: &str) -> String {
        self.create(queue).await
    }

    fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn divert(&self, lab: &Lab) {
        self.divert(lab);
    }

    fn publishes_to(queue: &str, call: &Call) -> bool {
        pubsub::publishes_to(queue, call)
    }

    fn events_in(call: &Call) -> Vec<Value> {
        pubsub::events_in(call)
    }

    /// `UNAVAILABLE` and `RESOURCE_EXHAUSTED`.
    fn refusals() -> [Reply; 2] {
        [pubsub::error(14), pubsub::error(8)]
    }

    async fn put(&self, queue: &str, group: &str, body: &str) {
        self.put(queue, group, body).await;
    }

    async fn take(&self, queue: &str) -> Vec<String> {
        self.take(queue).await.iter().map(|message| crate::support::text(message, "/data").into()).collect()
    }
}
