//! What every kind of sink can do. Each kind's module implements it on that kind's settings.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Error, Sink, Subscription};
use watchpost_checkup::Checkup;

/// The operations on one entry of `sinks:`. The default methods suit a sink that isn't a queue.
#[async_trait]
pub trait Transport: Sync {
    /// Opens the sink for sending. `timeout` applies to each call.
    async fn open(&self, timeout: Duration) -> Result<Box<dyn Sink>, Error>;

    /// Checks the sink called `name`, and whatever is behind it, for `watchpost doctor`.
    async fn examine(&self, name: &str, checkup: &mut Checkup);

    /// Asks the function behind the sink to run its self-check for each cluster, for `watchpost doctor --deployed`.
    async fn ask_function(&self, _clusters: &[&str], checkup: &mut Checkup) {
        checkup.note("only a Lambda can be asked; look for `self-check` in this function's log");
    }

    /// The queue that a consumer takes messages from. Two consumers of one queue would each get only some of them.
    fn queue(&self) -> Option<&str> {
        None
    }

    /// Opens the queue for receiving. A received message stays hidden for at least `hold`.
    async fn subscribe(&self, _hold: Duration) -> Result<Box<dyn Subscription>, Error> {
        Err(Error("it is no queue, so there is nothing to pull from".into()))
    }

    /// Opens the dead-letter queue. A received message stays hidden for `hold`, or until its receipt is used.
    async fn dead_letters(&self, _hold: Duration) -> Result<Box<dyn Subscription>, Error> {
        Err(Error("it is no queue, so it has no dead letters".into()))
    }

    /// About how many dead letters there are, where the service can say.
    async fn count_dead_letters(&self) -> Result<Option<usize>, Error> {
        Ok(None)
    }

    /// The permissions that a sender needs.
    fn grant_to_send(&self) -> Option<Grant> {
        None
    }

    /// The permissions that a consumer needs.
    fn grant_to_receive(&self) -> Option<Grant> {
        None
    }
}

/// Some permissions on one resource of a cloud.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Grant {
    /// IAM actions, and an ARN.
    Aws(&'static [&'static str], String),
    /// A permission, and a resource's full name.
    Google(&'static str, String),
}
