//! The sending end and the receiving end, whatever is between them.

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
    /// The queue has it, or the function has done its work. It is settled, and a cooldown starts.
    Delivered,
    /// The function had nothing to do for it. It is settled, and no cooldown starts.
    Skipped,
    /// The function found the object's request impossible. It is settled, and the reason is kept for people.
    Rejected(String),
    /// This message failed, and others may well succeed. It stays owed, steps aside, and is retried slowly.
    MessageFailed(String),
    /// The queue or the target can't be reached, or refuses us. The message stays owed, and keeps its place.
    TargetDown {
        /// For the log and for `status`.
        reason: String,
        /// How long the target asked to be left alone.
        retry_after: Option<Duration>,
    },
}

impl Verdict {
    /// A [`Verdict::TargetDown`] that leaves the wait to the sender.
    pub fn target_down(reason: impl Into<String>) -> Self {
        Self::TargetDown { reason: reason.into(), retry_after: None }
    }

    /// Whether nothing more is owed.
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
    /// How much it takes.
    fn limits(&self) -> Limits;

    /// Makes one attempt, within the sink's own timeout, and gives a verdict for each message.
    /// No two messages in flight share a group.
    async fn send(&self, batch: &[Message]) -> Vec<Verdict>;

    /// Names a secret that this machine lacks, and without which every send fails. It makes no call.
    fn missing_secret(&self) -> Option<String> {
        None
    }
}

/// One message as a queue hands it out.
#[derive(Clone)]
pub struct Delivery {
    /// The queue's id for it.
    pub id: String,
    /// What should be an event.
    pub body: Vec<u8>,
    /// The queue's group, where it has one.
    pub group: Option<String>,
    /// Whether it was handed out before.
    pub redelivered: bool,
}

impl Delivery {
    /// A first delivery that belongs to no group.
    pub fn new(id: impl Into<String>, body: impl Into<Vec<u8>>) -> Self {
        Self { id: id.into(), body: body.into(), group: None, redelivered: false }
    }

    /// Fills in the group and the history from an SQS message's system attributes.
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

/// The hold on one batch of deliveries.
#[async_trait]
pub trait Receipt: Send {
    /// Removes the messages that are `done`. The others come back after the queue's retry delay.
    async fn settle(self: Box<Self>, done: &[bool]) -> Result<(), Error>;

    /// Hands every message back at once.
    async fn release(self: Box<Self>) -> Result<(), Error>;
}
