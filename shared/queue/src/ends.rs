//! The traits and types for sending to a queue and receiving from one, whatever its kind.

use std::time::Duration;

use async_trait::async_trait;

use crate::Message;

/// A queue that can't be opened or read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// What came of one message, and so what happens next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The queue has the message, or the function has done its work. The message is settled, and a cooldown starts.
    Delivered,
    /// The function had nothing to do. The message is settled, and no cooldown starts.
    Skipped,
    /// The object asks for something impossible. The message is settled, and the reason is kept for people to read.
    Rejected(String),
    /// This message failed, but others may succeed. It is retried slowly, and other messages go ahead of it.
    MessageFailed(String),
    /// The queue or the target can't be reached, or refuses us. The message keeps its place, and is retried.
    TargetDown {
        /// For the log and for `status`.
        reason: String,
        /// How long the target asked us to wait.
        retry_after: Option<Duration>,
    },
}

impl Verdict {
    /// A [`Verdict::TargetDown`] that leaves the wait to the sender.
    pub fn target_down(reason: impl Into<String>) -> Self {
        Self::TargetDown { reason: reason.into(), retry_after: None }
    }

    /// Whether the message is finished with, and needs no retry.
    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Delivered | Self::Skipped | Self::Rejected(_))
    }
}

/// How much a sink takes.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Messages in one call.
    pub batch: usize,
    /// Calls at once.
    pub calls: usize,
    /// Bytes in one message.
    pub message_bytes: usize,
}

/// Somewhere to send events.
#[async_trait]
pub trait Sink: Send + Sync {
    fn limits(&self) -> Limits;

    /// Makes one attempt, within the sink's own timeout, and gives a verdict for each message.
    /// No two messages in flight share a group.
    async fn send(&self, batch: &[Message]) -> Vec<Verdict>;

    /// Names a secret that this machine lacks, and without which every send fails. No request is made.
    fn missing_secret(&self) -> Option<String> {
        None
    }
}

/// One message as a queue hands it out.
#[derive(Clone)]
pub struct Delivery {
    /// The queue's id for the message.
    pub id: String,
    /// The message's body, not yet parsed.
    pub body: Vec<u8>,
    /// The queue's group, where it has one.
    pub group: Option<String>,
    /// Whether the queue has delivered this message before.
    pub redelivered: bool,
}

impl Delivery {
    /// A first delivery that belongs to no group.
    pub fn new(id: impl Into<String>, body: impl Into<Vec<u8>>) -> Self {
        Self { id: id.into(), body: body.into(), group: None, redelivered: false }
    }

    /// Fills in `group` and `redelivered` from an SQS message's system attributes.
    #[must_use]
    pub fn with_sqs_attributes<'a>(self, attribute: impl Fn(&str) -> Option<&'a String>) -> Self {
        let redelivered = attribute("ApproximateReceiveCount").is_some_and(|count| count != "1");
        Self { group: attribute("MessageGroupId").cloned(), redelivered, ..self }
    }
}

/// Somewhere to take events from.
#[async_trait]
pub trait Subscription: Send + Sync {
    /// Waits up to `wait` for messages, which nobody else gets until the receipt is used.
    async fn receive(&self, wait: Duration) -> Result<(Vec<Delivery>, Box<dyn Receipt>), Error>;

    /// Sends any acknowledgements that are still on their way, before the process ends.
    async fn close(&self) {}
}

/// A handle for acknowledging or returning one batch of deliveries.
#[async_trait]
pub trait Receipt: Send {
    /// Removes the messages that are `done`. The others come back after the queue's retry delay.
    async fn settle(self: Box<Self>, done: &[bool]) -> Result<(), Error>;

    /// Hands every message back at once.
    async fn release(self: Box<Self>) -> Result<(), Error>;
}
