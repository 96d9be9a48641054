//! What came of an event.

use std::{
    fmt::{self, Display},
    time::Duration,
};

use serde::Serialize;
use serde_json::Value;
use watchpost_event::Unreadable;
use watchpost_queue::Verdict;

/// How long to wait when a target throttles us and doesn't say for how long.
const THROTTLED_PAUSE: Duration = Duration::from_secs(1);

/// The kind of an [`Outcome`]. Only `Failed` has the message delivered again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The function changed the target.
    Changed,
    /// The target was already correct.
    Unchanged,
    /// The function has nothing to do for this object.
    Skipped,
    /// The function is blocked on something that a route watches.
    Waiting,
    /// The object asks for the impossible, so a retry can't help.
    Rejected,
    /// Throttled, down, denied or unreadable: retried, and in the end a dead letter.
    Failed,
}

impl Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One difference between a target and what it should be. It is logged, so it holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Edit {
    /// What was edited, such as an instance's id.
    pub target: String,
    /// Which part of the target was edited, such as a tag's name.
    pub key: String,
    /// The old value, or `null` for an addition.
    pub from: Value,
    /// The new value, or `null` for a removal.
    pub to: Value,
}

impl Edit {
    /// Creates an edit. A `None` for `from` or `to` becomes `null`.
    pub fn new(target: impl Display, key: impl Display, from: impl Into<Value>, to: impl Into<Value>) -> Self {
        Self { target: target.to_string(), key: key.to_string(), from: from.into(), to: to.into() }
    }
}

impl Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { target, key, from: Value::Null, to } => write!(f, "{target} +{key}={to}"),
            Self { target, key, from, to: Value::Null } => write!(f, "{target} -{key} (was {from})"),
            Self { target, key, from, to } => write!(f, "{target} ~{key}={to} (was {from})"),
        }
    }
}

/// What came of an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Decides whether the message is acknowledged.
    #[serde(rename = "outcome")]
    pub status: Status,
    /// An explanation of the status, for people to read.
    pub reason: String,
    /// What was written, or in a dry run would be.
    pub changes: Vec<Edit>,
    /// What else the function has found, for a command that knows the function.
    #[doc(hidden)]
    #[serde(skip)]
    pub details: Vec<Value>,
    /// Set when the status is `Rejected` or `Failed`.
    #[serde(skip)]
    pub(crate) fault: Option<Fault>,
}

impl Outcome {
    fn new(status: Status, reason: impl Display) -> Self {
        Self { status, reason: reason.to_string(), changes: Vec::new(), details: Vec::new(), fault: None }
    }

    /// The target is now correct. The status is `Changed`, or `Unchanged` if `changes` is empty.
    pub fn done(changes: Vec<Edit>) -> Self {
        Self::new(if changes.is_empty() { Status::Unchanged } else { Status::Changed }, "").with_changes(changes)
    }

    /// See [`Status::Skipped`].
    pub fn skipped(reason: impl Display) -> Self {
        Self::new(Status::Skipped, reason)
    }

    /// See [`Status::Waiting`].
    pub fn waiting(reason: impl Display) -> Self {
        Self::new(Status::Waiting, reason)
    }

    /// The outcome of work that partly failed. If any of the failures is worth a retry, the whole event fails.
    pub fn partly(changes: Vec<Edit>, failures: &[Failure]) -> Self {
        let Some(fault) = failures.iter().map(|failure| failure.fault).max() else { return Self::done(changes) };
        let reasons: Vec<_> = failures.iter().map(|failure| failure.reason.as_str()).collect();
        Self::from(Failure { fault, reason: reasons.join("; ") }).with_changes(changes)
    }

    /// Records the edits made on the way to this outcome.
    #[must_use]
    pub fn with_changes(self, changes: Vec<Edit>) -> Self {
        Self { changes, ..self }
    }

    /// Whether the message may leave its queue.
    pub fn is_acknowledged(&self) -> bool {
        self.status != Status::Failed
    }

    /// What a forwarder makes of the outcome, if the function runs inside it.
    #[doc(hidden)]
    pub fn into_verdict(self) -> Verdict {
        let Self { status, fault, reason, .. } = self;
        match fault {
            None if status == Status::Skipped => Verdict::Skipped,
            None => Verdict::Delivered,
            Some(Fault::Object) => Verdict::Rejected(reason),
            Some(Fault::Message) => Verdict::MessageFailed(reason),
            Some(Fault::Target) => Verdict::TargetDown { reason, retry_after: None },
            Some(Fault::Throttled(pause)) => Verdict::TargetDown { reason, retry_after: Some(pause) },
        }
    }
}

/// Where the cause of a failure lies. Among several faults, the one that is listed last here decides what happens next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    /// The object asks for the impossible.
    Object,
    /// This message failed, and others may well succeed.
    Message,
    /// The target is down, or can't be reached with what we have.
    Target,
    /// The target asks us to wait this long.
    Throttled(Duration),
}

/// An error that says whether to retry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    fault: Fault,
    reason: String,
}

impl Failure {
    fn new(fault: Fault, reason: impl Display) -> Self {
        Self { fault, reason: reason.to_string() }
    }

    /// The target is down, which gives [`Status::Failed`]. With the `local` sink, the event keeps its place in the
    /// queue.
    pub fn retry(reason: impl Display) -> Self {
        Self::new(Fault::Target, reason)
    }

    /// Like [`Failure::retry`], where this one message is at fault. With the `local` sink, other events go ahead of it.
    pub fn of_message(reason: impl Display) -> Self {
        Self::new(Fault::Message, reason)
    }

    /// Like [`Failure::retry`], where the target wants fewer calls. Under the `local` sink, all events then wait.
    pub fn throttled(reason: impl Display) -> Self {
        Self::throttled_for(THROTTLED_PAUSE, reason)
    }

    /// Like [`Failure::throttled`], where the target has said how long to wait.
    pub fn throttled_for(pause: Duration, reason: impl Display) -> Self {
        Self::new(Fault::Throttled(pause), reason)
    }

    /// The object asks for something impossible, which gives [`Status::Rejected`]. The event isn't retried.
    pub fn reject(reason: impl Display) -> Self {
        Self::new(Fault::Object, reason)
    }

    /// Whether another try could succeed.
    pub fn is_worth_retrying(&self) -> bool {
        self.fault != Fault::Object
    }

    /// Prefixes the reason with what the failure is about.
    #[must_use]
    pub fn about(self, subject: impl Display) -> Self {
        Self { reason: format!("{subject}: {}", self.reason), ..self }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Failure {}

impl From<Failure> for Outcome {
    fn from(Failure { fault, reason }: Failure) -> Self {
        let status = if fault == Fault::Object { Status::Rejected } else { Status::Failed };
        Self { fault: Some(fault), ..Self::new(status, reason) }
    }
}

impl From<watchpost_kubernetes::Error> for Failure {
    fn from(error: watchpost_kubernetes::Error) -> Self {
        if error.is(429) {
            Self::throttled_for(error.retry_after().unwrap_or(THROTTLED_PAUSE), error)
        } else if error.is(413) || error.is(422) {
            // The server will never take this object.
            Self::reject(error)
        } else {
            Self::retry(error)
        }
    }
}

impl From<watchpost_kubernetes::kube::Error> for Failure {
    fn from(error: watchpost_kubernetes::kube::Error) -> Self {
        watchpost_kubernetes::Error::from(error).into()
    }
}

impl From<Unreadable> for Failure {
    fn from(error: Unreadable) -> Self {
        Self::of_message(error)
    }
}
