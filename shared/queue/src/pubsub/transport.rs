use std::time::Duration;

use async_trait::async_trait;
use watchpost_config::PubSubSink;

use super::{Admin, PubSub, PubSubSubscription, checkup};
use crate::{Error, Grant, Sink, Subscription, Transport};
use watchpost_checkup::Checkup;

#[async_trait]
impl Transport for PubSubSink {
    async fn open(&self, timeout: Duration) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(PubSub::open(self, timeout).await?))
    }

    async fn examine(&self, name: &str, checkup: &mut Checkup) {
        checkup::topic(name, self, checkup).await;
    }

    /// Each subscription gets a copy of every message, so it is the queue. If the sink names none, the topic is used.
    fn queue(&self) -> Option<&str> {
        Some(self.subscription.as_ref().unwrap_or(&self.topic))
    }

    /// Google's client keeps a message hidden for as long as we have it.
    async fn subscribe(&self, _: Duration) -> Result<Box<dyn Subscription>, Error> {
        Ok(Box::new(PubSubSubscription::open(self).await?))
    }

    async fn dead_letters(&self, hold: Duration) -> Result<Box<dyn Subscription>, Error> {
        let admin = Admin::new(self)?;
        let found = admin.subscriptions_of(self).await?;
        let [ours] = &found[..] else {
            return Err(Error(format!("it has {} subscriptions; give ours as the sink's `subscription`", found.len())));
        };
        let Some(topic) = ours.dead_letter_topic() else {
            return Err(Error("it has nowhere to put dead letters; see `watchpost doctor`".into()));
        };
        match &admin.subscriptions(topic).await?[..] {
            [dead] => Ok(Box::new(admin.pull_from(&dead.name, hold))),
            found => Err(Error(format!("{topic} has {} subscriptions, and must have one", found.len()))),
        }
    }

    fn grant_to_send(&self) -> Option<Grant> {
        Some(Grant::Google("pubsub.topics.publish", self.topic.clone()))
    }

    fn grant_to_receive(&self) -> Option<Grant> {
        Some(Grant::Google("pubsub.subscriptions.consume", self.subscription.clone()?))
    }
}
