//! Hands each event to its function, and notes what a target would have got.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::time::Instant;
use watchpost_cloud::Fleet;
use watchpost_event::{Change, Event, Verbatim};
use watchpost_forwarder::simulator::{Cluster as _, Write};
use watchpost_queue::{Delivery, Verdict};
use watchpost_runtime::{Context, InTests, Outcome, Runner, Settings, Status};

use super::{
    cluster::{Address, SharedCluster, api, content},
    scope::Scope,
};
use crate::leaves::{self, Leaves};

/// A message, a request, a write to the cluster or an event, or else the failure to make one.
#[derive(Clone, PartialEq, Eq)]
pub struct Sent {
    pub route: String,
    /// For a write, this and `object` are about the object that was written.
    pub change: Change,
    pub object: String,
    pub channel: Option<String>,
    /// What was sent, or the reason for a failure.
    pub text: String,
    pub has_failed: bool,
}

pub struct Targets<'a> {
    scope: &'a Scope<'a>,
    cluster: SharedCluster,
    /// The functions that have had an event since the forwarder started, by name.
    runners: BTreeMap<&'a str, Runner>,
    /// The routes whose targets are down.
    pub down: BTreeSet<String>,
    /// What was sent since the last `expect`.
    pub sent: Vec<Sent>,
    /// By route and object: why the function did nothing with the latest event.
    pub reasons: BTreeMap<(String, String), String>,
    /// The id and reason of each event that has failed, so that its retries don't count again.
    failures: BTreeSet<(String, String)>,
}

impl<'a> Targets<'a> {
    pub fn new(scope: &'a Scope<'a>, cluster: SharedCluster) -> Self {
        Self {
            scope,
            cluster,
            runners: BTreeMap::new(),
            down: BTreeSet::new(),
            sent: Vec::new(),
            reasons: BTreeMap::new(),
            failures: BTreeSet::new(),
        }
    }

    /// Drops what the functions hold in memory, as the end of their process would.
    pub fn stop_functions(&mut self) {
        self.runners.clear();
    }

    pub async fn deliver(&mut self, event: &Event) -> anyhow::Result<Verdict> {
        if self.down.contains(&event.route) {
            return Ok(Verdict::target_down("the test has taken the target down"));
        }
        let about_event = Sent {
            route: event.route.clone(),
            change: event.change,
            object: event.object.to_string(),
            channel: None,
            text: String::new(),
            has_failed: false,
        };
        let (_, function) = self.scope.routes[&event.route];
        let settings = function.and_then(|name| self.scope.setup.config.functions.get(name));
        let mode = settings.map_or(InTests::ShowEvents, Settings::in_tests);
        let Some(function) = function.filter(|_| mode != InTests::ShowEvents) else {
            self.sent.push(Sent { text: text_of_event(event)?, ..about_event });
            return Ok(Verdict::Delivered);
        };

        let version = self.cluster.lock().version();
        let outcome = self.run(function, mode == InTests::DryRun, event).await?;
        if mode == InTests::DryRun {
            self.sent.extend(request(&outcome, &about_event));
        }
        self.sent.extend(writes(self.cluster.lock().writes_since(version), &about_event));
        self.note_reason(event, &outcome, about_event);
        Ok(outcome.into_verdict())
    }

    async fn run(&mut self, function: &'a str, dry_run: bool, event: &Event) -> anyhow::Result<Outcome> {
        let setup = self.scope.setup;
        if !self.runners.contains_key(function) {
            let cluster = self.cluster.clone();
            let fleet = Fleet::default().with_own(&self.scope.cluster, api::connect(&cluster));
            let context = Context::new(fleet, dry_run).with_clock(move || cluster.lock().now.into());
            self.runners.insert(function, Runner::new(function, setup.function(function)?.start(), context));
        }
        let deadline = Instant::now() + *setup.config.tuning.function_timeout;
        Ok(self.runners[function].run(&[Delivery::new(&event.id, event.to_json())], deadline).await.remove(0))
    }

    fn note_reason(&mut self, event: &Event, Outcome { status, reason, .. }: &Outcome, about_event: Sent) {
        let key = (about_event.route.clone(), about_event.object.clone());
        match status {
            Status::Changed => _ = self.reasons.remove(&key),
            Status::Unchanged => _ = self.reasons.insert(key, "the target was already right".into()),
            Status::Skipped | Status::Waiting => _ = self.reasons.insert(key, reason.clone()),
            Status::Rejected | Status::Failed => {
                if self.failures.insert((event.id.clone(), reason.clone())) {
                    self.sent.push(Sent { text: reason.clone(), has_failed: true, ..about_event });
                }
            }
        }
    }
}

fn text_of_event(event: &Event) -> anyhow::Result<String> {
    let Verbatim(data) = event.decode()?;
    let mut fields = leaves::of(String::new(), data);
    fields.extend(event.cause.map(|cause| ("cause".into(), cause.as_str().into())));
    Ok(lines(fields))
}

/// The message or the request that a hook's dry run has planned.
fn request(outcome: &Outcome, about_event: &Sent) -> Option<Sent> {
    let (edit, details) = (outcome.changes.first()?, outcome.details.first()?);
    let text = if let Some(message) = details["message"].as_str() {
        message.trim().into()
    } else {
        let (_hook, method_and_url) = edit.key.split_once(": ")?;
        let mut parts = leaves::of(String::new(), edit.to.clone());
        parts.remove("");
        format!("{method_and_url}\n{}", lines(parts))
    };
    Some(Sent { channel: details["channel"].as_str().map(Into::into), text, ..about_event.clone() })
}

/// A function's writes, each with the fields that it changed. What went with a deleted Namespace is left out.
fn writes(writes: &[Write], about_event: &Sent) -> Vec<Sent> {
    let mut sent = Vec::new();
    let mut deleted_namespaces = BTreeSet::new();
    for Write { before, after, .. } in writes {
        let (change, address) = match (before, after) {
            (None, Some(new)) => (Change::Added, Address::of(new)),
            (Some(old), None) => (Change::Deleted, Address::of(old)),
            (Some(old), Some(_)) => (Change::Changed, Address::of(old)),
            (None, None) => continue,
        };
        if address.namespace.as_ref().is_some_and(|namespace| deleted_namespaces.contains(namespace)) {
            continue;
        }
        if change == Change::Deleted && address.kind == "Namespace" {
            deleted_namespaces.insert(address.name.clone());
        }
        let [old, new] =
            [before, after].map(|object| object.as_deref().map(|it| leaves::of(String::new(), content(it))));
        let fields = new.map(|new| differences(&old.unwrap_or_default(), new)).unwrap_or_default();
        if change != Change::Changed || !fields.is_empty() {
            sent.push(Sent { change, object: address.to_string(), text: lines(fields), ..about_event.clone() });
        }
    }
    sent
}

/// The fields that are new or have changed, and a null for each that has gone.
fn differences(old: &Leaves, mut new: Leaves) -> Leaves {
    for (path, _) in old.iter().filter(|(_, value)| !value.is_object()) {
        new.entry(path.clone()).or_default();
    }
    new.retain(|path, value| old.get(path) != Some(value) && path != "metadata");
    new
}

/// A line for each field, as in `spec.replicas: 2`. Text has no quotes.
fn lines(fields: Leaves) -> String {
    let line = |(path, value)| match value {
        Value::String(text) => format!("{path}: {text}"),
        other => format!("{path}: {other}"),
    };
    fields.into_iter().map(line).collect::<Vec<_>>().join("\n")
}
