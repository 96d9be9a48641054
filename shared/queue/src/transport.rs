//! What every kind of sink can do. Each kind's module implements it on that kind's settings.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Error, Sink, Subscription};
use watchpost_checkup::Checkup;

/// Everything about one entry of `sinks:`. The defaults are for a sink that is no queue.
#[async_trait]
pub trait Transport: Sync {
    /// Opens it for sending. Each call then has `timeout`.
    async fn open(&self, timeout: Duration) -> Result<Box<dyn Sink>, Error>;

    /// Tries each link behind the sink called `name`, for `watchpost doctor`.
    async fn examine(&self, name: &str, checkup: &mut Checkup);

    /// Has the function behind it check itself for each cluster, for `watchpost doctor --deployed`.
    async fn ask_function(&self, _clusters: &[&str], checkup: &mut Checkup) {
        checkup.note("only a Lambda can be asked; look for `self-check` in this function's log");
    }

    /// What a consumer takes messages from. Two consumers of the same one would each get only some.
    fn queue(&self) -> Option<&str> {
        None
    }

    /// Opens it for receiving. A message stays hidden for at least `hold`.
    async fn subscribe(&self, _hold: Duration) -> Result<Box<dyn Subscription>, Error> {
        Err(Error("it is no queue, so there is nothing to pull from".into()))
    }

    /// Opens its dead letters. One that is received stays hidden for `hold`, or until its receipt is used.
    async fn dead_letters(&self, _hold: Duration) -> Result<Box<dyn Subscription>, Error> {
        Err(Error("it is no queue, so it has no dead letters".into()))
    }

    /// About how many dead letters there are, where the service can say.
    async fn count_dead_letters(&self) -> Result<Option<usize>, Error> {
        Ok(None)
    }

    /// What a sender must be allowed.
    fn grant_to_send(&self) -> Option<Grant> {
        None
    }

    /// What a consumer must be allowed.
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
