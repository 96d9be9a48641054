//! Finds out why each dead letter failed. A queue stores no reason, so we look for the Kubernetes Event that the
//! function recorded, or else do a dry run.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use futures::{StreamExt, stream};
use serde::Serialize;
use tokio::time::Instant;
use watchpost_event::Event;
use watchpost_kubernetes::Notice;
use watchpost_queue::{Content, Delivery};
use watchpost_runtime::{Outcome, Runner, Status};

use crate::{flags::FunctionArgs, setup::Setup};

/// Each dry run may call a cloud API, so a large dead-letter queue must not cause one for every letter.
const MAX_DRY_RUNS: usize = 100;
const DRY_RUNS_AT_ONCE: usize = 10;

#[derive(Clone, Serialize)]
#[serde(tag = "source", content = "text", rename_all = "camelCase")]
pub enum Reason {
    /// What the function recorded, or what is wrong with the message itself.
    LastFailure(String),
    /// The result of a dry run, which uses the user's credentials and not the function's.
    DryRun(String),
    Unknown(String),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LastFailure(text) => write!(f, "it failed: {text}"),
            Self::DryRun(text) => write!(f, "a dry run now {text}"),
            Self::Unknown(text) => write!(f, "unknown: {text}"),
        }
    }
}

/// Returns a reason for each letter, in order. `function` is `None` if the queue's consumer is the user's own.
pub async fn of(setup: &Setup, function: Option<&str>, letters: &[Delivery]) -> Vec<Reason> {
    let contents: Vec<_> = letters.iter().map(|letter| Content::parse(&letter.body)).collect();
    let events = contents.iter().filter_map(|content| match content {
        Ok(Content::Event(event)) => Some(event),
        _ => None,
    });
    let recorded = match function {
        Some(function) => recorded_failures(setup, function, events).await,
        None => BTreeMap::new(),
    };
    let known = contents.iter().map(|content| match content {
        Ok(content) => recorded.get(content.id()).cloned().map(Reason::LastFailure),
        Err(unreadable) => Some(Reason::LastFailure(unreadable.to_string())),
    });
    let known: Vec<_> = known.collect();

    let unexplained: Vec<_> = letters.iter().zip(&known).filter(|(_, known)| known.is_none()).collect();
    let to_try = unexplained.into_iter().map(|(letter, _)| letter).take(MAX_DRY_RUNS);
    let (tried, otherwise) = match runner(setup, function).await {
        Ok(runner) => (dry_runs(setup, &runner, to_try).await, format!("only {MAX_DRY_RUNS} letters get a dry run")),
        Err(error) => (Vec::new(), format!("{error:#}")),
    };
    let mut tried = tried.into_iter();
    let reason =
        |known: Option<_>| known.or_else(|| tried.next()).unwrap_or_else(|| Reason::Unknown(otherwise.clone()));
    known.into_iter().map(reason).collect()
}

/// The failures that `function` recorded as Kubernetes Events, by the id of the event that failed. Clusters that we
/// can't query are skipped.
async fn recorded_failures(
    setup: &Setup,
    function: &str,
    events: impl Iterator<Item = &Event>,
) -> BTreeMap<String, String> {
    let mut failures = BTreeMap::new();
    let Ok(fleet) = setup.fleet().await else { return failures };
    for cluster in events.map(|event| &event.cluster).collect::<BTreeSet<_>>() {
        if let Ok(Some(connection)) = fleet.connection(cluster).await {
            failures.extend(Notice::failures(&connection, function).await.unwrap_or_default());
        }
    }
    failures
}

async fn runner(setup: &Setup, function: Option<&str>) -> anyhow::Result<Runner> {
    let Some(name) = function else { anyhow::bail!("see the log of its consumer") };
    setup.queue_runner(&FunctionArgs { name: name.into(), dry_run: true }).await
}

/// Runs each letter in a batch of its own, so that one failure doesn't also fail the later letters of its group.
async fn dry_runs(setup: &Setup, runner: &Runner, letters: impl Iterator<Item = &Delivery>) -> Vec<Reason> {
    let run = async |letter: &Delivery| {
        let deadline = Instant::now() + *setup.config.tuning.function_timeout;
        runner.run(std::slice::from_ref(letter), deadline).await
    };
    let outcomes: Vec<_> = stream::iter(letters).map(run).buffered(DRY_RUNS_AT_ONCE).concat().await;
    outcomes.iter().map(describe).map(Reason::DryRun).collect()
}

fn describe(Outcome { status, reason, .. }: &Outcome) -> String {
    match status {
        Status::Changed => "succeeds, and would change its target".into(),
        Status::Unchanged => "succeeds, and finds nothing to change".into(),
        Status::Skipped => format!("skips it: {reason}"),
        Status::Waiting => format!("waits: {reason}"),
        Status::Rejected => format!("rejects it: {reason}"),
        Status::Failed => format!("fails: {reason}"),
    }
}
