use std::time::Duration;

use async_trait::async_trait;
use watchpost_config::SqsSink;

use super::{Sqs, SqsSubscription, arn, attributes, checkup};
use crate::{Error, Grant, Sink, Subscription, Transport};
use watchpost_checkup::Checkup;

#[async_trait]
impl Transport for SqsSink {
    async fn open(&self, timeout: Duration) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(Sqs::open(self, timeout).await))
    }

    async fn examine(&self, name: &str, checkup: &mut Checkup) {
        checkup::queue(name, self, checkup).await;
    }

    #[cfg(feature = "lambda")]
    async fn ask_function(&self, clusters: &[&str], checkup: &mut Checkup) {
        super::self_check::ask(self, clusters, checkup).await;
    }

    fn queue(&self) -> Option<&str> {
        Some(self.queue_url.as_str())
    }

    async fn subscribe(&self, hold: Duration) -> Result<Box<dyn Subscription>, Error> {
        Ok(Box::new(SqsSubscription::open(self, hold).await?))
    }

    async fn dead_letters(&self, hold: Duration) -> Result<Box<dyn Subscription>, Error> {
        let dead = dead_letter_queue(self).await?;
        Ok(Box::new(SqsSubscription::open(&dead, hold).await?.without_retry_delay()))
    }

    async fn count_dead_letters(&self) -> Result<Option<usize>, Error> {
        let dead = dead_letter_queue(self).await?;
        Ok(Some(attributes(&dead).await?.messages))
    }

    fn grant_to_send(&self) -> Option<Grant> {
        Some(Grant::Aws(&["sqs:SendMessage"], arn(self)))
    }

    fn grant_to_receive(&self) -> Option<Grant> {
        let actions =
            &["sqs:ChangeMessageVisibility", "sqs:DeleteMessage", "sqs:GetQueueAttributes", "sqs:ReceiveMessage"];
        Some(Grant::Aws(actions, arn(self)))
    }
}

async fn dead_letter_queue(queue: &SqsSink) -> Result<SqsSink, Error> {
    let none = || Error("it has nowhere to put dead letters; see `watchpost doctor`".into());
    attributes(queue).await?.dead_letters.ok_or_else(none)
}
