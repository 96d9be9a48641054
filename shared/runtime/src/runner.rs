//! Runs a batch: in order within a group, groups side by side, and never past the deadline.

mod heartbeats;
mod lines;
#[cfg(test)]
mod tests;

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
};

use futures::{FutureExt, future::join_all};
use tokio::time::{Instant, timeout_at};
use tracing::{Instrument, Span, error, info, info_span, warn};
use watchpost_event::Event;
use watchpost_kubernetes::Notice;
use watchpost_queue::Delivery;

use crate::{
    Context, Failure, Function, Needs, Outcome, Status, function::DEADLINE, outcome::Fault, self_check::History,
};
use lines::{Job, Line};

/// A function and its context, ready for any host.
pub struct Runner {
    name: String,
    function: Arc<dyn Function>,
    context: Context,
    /// The routes whose events the function accepts. `None` accepts every route.
    own_routes: Option<Vec<String>>,
    needs: Needs,
    history: Mutex<History>,
}

impl Runner {
    /// `name` appears in logs and Events.
    pub fn new(name: &str, function: Box<dyn Function>, context: Context) -> Self {
        Self::sharing(name, function.into(), context)
    }

    /// Like [`Runner::new`], for a function that other runners call too.
    pub fn sharing(name: &str, function: Arc<dyn Function>, context: Context) -> Self {
        Self {
            name: name.into(),
            function,
            context,
            own_routes: None,
            needs: Needs::default(),
            history: Mutex::default(),
        }
    }

    /// Sets the needs that the self-check tests before it calls [`Function::examine`].
    #[must_use]
    pub fn needing(self, needs: Needs) -> Self {
        Self { needs, ..self }
    }

    /// Accepts only the events of these routes, for a host that reads a queue. Any other event fails, since
    /// acknowledging it would take it from its own consumer. A route called `NAME.anything` counts as `NAME`.
    #[must_use]
    pub fn only_for_routes(self, names: impl IntoIterator<Item = String>) -> Self {
        Self { own_routes: Some(names.into_iter().collect()), ..self }
    }

    /// Refuses an event of another consumer's route. An event that names no route was made by hand, and is accepted.
    fn admit(&self, event: Event) -> Result<Event, Failure> {
        let route = &event.route;
        let is_own =
            |name: &String| route.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        if route.is_empty() || self.own_routes.as_ref().is_none_or(|names| names.iter().any(is_own)) {
            return Ok(event);
        }
        Err(Failure::retry(format!(
            "the route {route:?} is not {}'s; give each consumer a queue of its own",
            self.name
        )))
    }

    pub(crate) fn limit_each_event_to(&mut self, time: std::time::Duration) {
        self.context.time_for_one_event = Some(time);
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.context.dry_run
    }

    pub(crate) fn batch_size(&self) -> usize {
        self.function.batch_size().max(1)
    }

    pub(crate) fn concurrency(&self) -> Option<usize> {
        self.function.concurrency()
    }

    /// Gives an outcome for each delivery, in order. A failure on a first delivery fails the rest of its
    /// group too.
    pub async fn run(&self, deliveries: &[Delivery], deadline: Instant) -> Vec<Outcome> {
        let (mut lines, beats) = lines::form(deliveries, &*self.function, |event| self.admit(event));
        let chunks = lines.chunks_mut(self.batch_size());
        let handling = join_all(chunks.map(|chunk| self.run_lines(chunk, deadline)));
        let hearing = join_all(beats.iter().map(|(_, beat)| self.handle_heartbeat(beat, deadline)));
        let mut outcomes = futures::join!(handling, hearing).0.concat();
        outcomes.extend(beats.iter().map(|(position, _)| (*position, Outcome::skipped("a heartbeat"))));
        outcomes.sort_by_key(|(position, _)| *position);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }

    /// Takes one job from each line at a time, so that the function can share calls between them.
    async fn run_lines(&self, lines: &mut [Line], deadline: Instant) -> Vec<(usize, Outcome)> {
        let mut outcomes = Vec::new();
        let mut failed_again = Vec::new();
        let mut settle =
            |job: &Job, outcome: &Outcome| outcomes.extend(job.positions.iter().map(|&at| (at, outcome.clone())));
        loop {
            let mut round = Vec::new();
            for line in lines.iter_mut() {
                while let Some(job) = line.jobs.pop_front() {
                    let failure = match &job.event {
                        Ok(_) if line.stopped => Failure::retry("an earlier message of its group failed"),
                        Ok(_) => {
                            round.push((line, job));
                            break;
                        }
                        Err(failure) => failure.clone(),
                    };
                    line.stopped |= !job.redelivered;
                    error!(function = self.name, message_id = job.message_id, outcome = %Status::Failed, reason = %failure, "failed");
                    settle(&job, &failure.into());
                }
            }
            if round.is_empty() {
                break;
            }
            let events: Vec<_> = round.iter().flat_map(|(_, job)| &job.event).collect();
            let soonest = round.iter().map(|(line, _)| line.deadline_for_current(deadline)).min();
            let results = self.handle(&events, soonest.unwrap_or(deadline)).await;
            for ((line, job), outcome) in round.into_iter().zip(results) {
                line.stopped = !outcome.is_acknowledged() && !job.redelivered;
                settle(&job, &outcome);
                if let Ok(event) = job.event
                    && job.redelivered
                    && matches!(outcome.fault, Some(Fault::Message | Fault::Target))
                {
                    failed_again.push((event, outcome.reason));
                }
            }
        }
        // A queue keeps no reason with a dead letter, so record it in a Warning Event for `watchpost dlq list` to find.
        let warnings = failed_again.iter().map(|(event, reason)| {
            self.warn_on_object(event, Notice::failure(&event.object, &event.id, reason), deadline)
        });
        join_all(warnings).await;
        outcomes
    }

    async fn handle(&self, events: &[&Event], deadline: Instant) -> Vec<Outcome> {
        let spans: Vec<_> = events.iter().map(|event| self.span(event)).collect();
        let outcomes = match self.call(events, deadline).await {
            Some(outcomes) => outcomes,
            // Run each event again by itself, so that the one that panics fails no other.
            None if events.len() > 1 => {
                let singles = join_all(events.chunks(1).map(|single| self.call(single, deadline))).await;
                singles.into_iter().flat_map(|single| single.unwrap_or_else(panicked)).collect()
            }
            None => panicked(),
        };
        let reports = events.iter().zip(&outcomes).zip(spans);
        join_all(reports.map(|((event, outcome), span)| self.report(event, outcome, deadline).instrument(span))).await;
        outcomes
    }

    /// Calls the function. Returns `None` if it panicked, or gave the wrong number of outcomes.
    async fn call(&self, events: &[&Event], deadline: Instant) -> Option<Vec<Outcome>> {
        let work = DEADLINE.scope(deadline, self.function.handle_batch(events, &self.context));
        let work = AssertUnwindSafe(work).catch_unwind();
        if Instant::now() < deadline
            && let Ok(finished) = timeout_at(deadline, work).await
        {
            return finished.ok().filter(|outcomes| outcomes.len() == events.len());
        }
        Some(vec![Failure::retry("stopped at the deadline").into(); events.len()])
    }

    fn span(&self, event: &Event) -> Span {
        let span = info_span!("handle", function = self.name, id = event.id, object = %event.object);
        if let Some(traceparent) = &event.traceparent {
            watchpost_telemetry::continue_trace(&span, traceparent);
        }
        span
    }

    async fn report(&self, event: &Event, outcome: &Outcome, deadline: Instant) {
        let changes: Vec<_> = outcome.changes.iter().map(ToString::to_string).collect();
        macro_rules! log {
            ($level:ident, $message:literal) => {
                $level!(
                    function = self.name,
                    id = event.id,
                    cluster = event.cluster,
                    object = event.object.to_string(),
                    change = event.change.as_str(),
                    outcome = %outcome.status,
                    reason = Some(&outcome.reason).filter(|reason| !reason.is_empty()),
                    changes = (!changes.is_empty()).then(|| changes.join(", ")),
                    dry_run = self.is_dry_run().then_some(true),
                    $message,
                )
            };
        }
        match outcome.status {
            Status::Failed => log!(error, "failed"),
            Status::Rejected => log!(warn, "rejected"),
            _ => log!(info, "handled"),
        }
        if outcome.status == Status::Rejected {
            self.warn_on_object(event, Notice::rejection(&event.object, &outcome.reason), deadline).await;
        }
    }

    async fn warn_on_object(&self, event: &Event, notice: Notice, deadline: Instant) {
        if self.is_dry_run() || !self.function.records_rejections() {
            return;
        }
        let record = async {
            match self.context.fleet.connection(&event.cluster).await? {
                Some(connection) => notice.record(&connection, &self.name).await,
                None => Ok(()),
            }
        };
        if let Ok(Err(error)) = timeout_at(deadline, record).await {
            warn!(function = self.name, id = event.id, %error, "could not record a Warning Event");
        }
    }
}

fn panicked() -> Vec<Outcome> {
    vec![Failure::of_message("the function panicked").into()]
}
