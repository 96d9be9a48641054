use std::{
    collections::HashSet,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use google_cloud_pubsub::{
    client::Subscriber,
    subscriber::{MessageStream, ShutdownBehavior, ShutdownToken, handler::Handler},
};
use tokio::{sync::Notify, time::timeout};
use watchpost_config::PubSubSink;

use super::{address, describe};
use crate::{Delivery, Error, Receipt, Subscription};

const BATCH: usize = 10;
/// The most unsettled messages that we hold at once. The client extends their deadlines until they are settled.
const MAX_OUTSTANDING: i64 = 200;
/// A subscription with no retry policy redelivers at once, so we hold a failed message this long.
const LEAST_RETRY_DELAY: Duration = Duration::from_secs(1);

/// Streams from a pull subscription, and hands each ordering key to one receiver at a time.
pub struct PubSubSubscription {
    client: Subscriber,
    name: String,
    inbox: Arc<Inbox>,
}

#[derive(Default)]
struct Inbox {
    state: Mutex<Waiting>,
    changed: Notify,
}

#[derive(Default)]
struct Waiting {
    messages: Vec<(Delivery, Handler)>,
    busy_keys: HashSet<String>,
    /// Set while a stream is open.
    stream: Option<ShutdownToken>,
    /// Why the last stream ended. The client has already retried any transient error.
    error: Option<Error>,
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Waiting)) {
        change(&mut self.lock());
        self.changed.notify_waiters();
    }

    async fn fill(self: Arc<Self>, mut stream: MessageStream) {
        while let Some(next) = stream.next().await {
            self.update(|waiting| match next {
                Ok((message, handler)) => {
                    let mut delivery = Delivery::new(message.message_id, message.data);
                    delivery.group = Some(message.ordering_key).filter(|key| !key.is_empty());
                    delivery.redelivered = handler.delivery_attempt().is_some_and(|attempt| attempt > 1);
                    waiting.messages.push((delivery, handler));
                }
                Err(error) => waiting.error = Some(describe(error)),
            });
        }
        self.update(|waiting| waiting.stream = None);
    }
}

impl PubSubSubscription {
    /// Fails if the settings name no subscription.
    pub async fn open(settings: &PubSubSink) -> Result<Self, Error> {
        let name =
            settings.subscription.clone().ok_or_else(|| Error("it has no `subscription` to pull from".into()))?;
        let (endpoint, credentials) = address(settings)?;
        let client = Subscriber::builder()
            .with_endpoint(endpoint)
            .with_credentials(credentials)
            .build()
            .await
            .map_err(describe)?;
        Ok(Self { client, name, inbox: Arc::default() })
    }

    fn take(&self) -> Result<Vec<(Delivery, Handler)>, Error> {
        let Waiting { messages, busy_keys, stream, error } = &mut *self.inbox.lock();
        if let Some(error) = error.take() {
            return Err(error);
        }
        if stream.is_none() {
            let subscribe = self.client.subscribe(&self.name).set_max_outstanding_messages(MAX_OUTSTANDING);
            let opened = subscribe.set_shutdown_behavior(ShutdownBehavior::NackImmediately).build();
            *stream = Some(opened.shutdown_token());
            tokio::spawn(self.inbox.clone().fill(opened));
        }
        let is_free = |(delivery, _): &mut (Delivery, Handler)| {
            delivery.group.as_ref().is_none_or(|key| !busy_keys.contains(key))
        };
        let batch: Vec<_> = messages.extract_if(.., is_free).take(BATCH).collect();
        busy_keys.extend(batch.iter().filter_map(|(delivery, _)| delivery.group.clone()));
        Ok(batch)
    }
}

#[async_trait]
impl Subscription for PubSubSubscription {
    async fn receive(&self, wait: Duration) -> Result<(Vec<Delivery>, Box<dyn Receipt>), Error> {
        let arrival = async {
            loop {
                let changed = pin!(self.inbox.changed.notified());
                let batch = self.take()?;
                if !batch.is_empty() {
                    return Ok(batch);
                }
                changed.await;
            }
        };
        let batch: Vec<_> = timeout(wait, arrival).await.unwrap_or(Ok(Vec::new()))?;
        let (deliveries, held) =
            batch.into_iter().map(|(delivery, handler)| (delivery.clone(), (delivery.group, handler))).unzip();
        Ok((deliveries, Box::new(Held { inbox: self.inbox.clone(), held })))
    }

    async fn close(&self) {
        let stream = self.inbox.lock().stream.clone();
        if let Some(stream) = stream {
            timeout(Duration::from_secs(5), stream.shutdown()).await.ok();
        }
    }
}

/// A batch that is being handled. Dropping a `Handler` returns its message to Pub/Sub.
struct Held {
    inbox: Arc<Inbox>,
    held: Vec<(Option<String>, Handler)>,
}

#[async_trait]
impl Receipt for Held {
    async fn settle(self: Box<Self>, done: &[bool]) -> Result<(), Error> {
        let (acknowledged, failed): (Vec<_>, Vec<_>) = self.held.into_iter().zip(done).partition(|(_, done)| **done);
        let failed =
            Box::new(Self { inbox: self.inbox.clone(), held: failed.into_iter().map(|(held, _)| held).collect() });
        self.inbox.update(|waiting| {
            for ((key, handler), _) in acknowledged {
                handler.ack();
                if let Some(key) = key.filter(|key| failed.held.iter().all(|(other, _)| other.as_ref() != Some(key))) {
                    waiting.busy_keys.remove(&key);
                }
            }
        });
        if !failed.held.is_empty() {
            tokio::time::sleep(LEAST_RETRY_DELAY).await;
        }
        failed.release().await
    }

    async fn release(self: Box<Self>) -> Result<(), Error> {
        let Self { inbox, held } = *self;
        inbox.update(|waiting| {
            for key in held.into_iter().filter_map(|(key, _)| key) {
                // Later messages with this key must not overtake the returned one, so drop them. Pub/Sub redelivers
                // them too.
                waiting.messages.retain(|(delivery, _)| delivery.group.as_ref() != Some(&key));
                waiting.busy_keys.remove(&key);
            }
        });
        Ok(())
    }
}
