//! Splits a batch into one ordered line of jobs for each group, and merges the events about the same object.

use std::collections::{HashMap, VecDeque};

use tokio::time::Instant;
use watchpost_event::{Event, Heartbeat};
use watchpost_queue::{Content, Delivery};

use crate::{Failure, Function};

/// The jobs of one group, in queue order.
#[derive(Default)]
pub(super) struct Line {
    pub jobs: VecDeque<Job>,
    /// A job failed, so the jobs after it must go back to the queue untried.
    pub stopped: bool,
}

/// One event, and the deliveries that share its outcome.
pub(super) struct Job {
    /// An `Err` says why the message can't be given to the function.
    pub event: Result<Event, Failure>,
    pub message_id: String,
    pub positions: Vec<usize>,
    /// Whether the message was delivered before. A failing message holds back its group only the first time. After that
    /// it fails alone, or the good messages behind it would become dead letters without ever being tried.
    pub redelivered: bool,
}

/// Sorts deliveries into lines. Heartbeats are returned separately, with their positions. `admit` may refuse an event.
pub(super) fn form(
    deliveries: &[Delivery],
    function: &dyn Function,
    admit: impl Fn(Event) -> Result<Event, Failure>,
) -> (Vec<Line>, Vec<(usize, Heartbeat)>) {
    let mut lines = Vec::<Line>::new();
    let mut beats = Vec::new();
    let mut line_of_group = HashMap::new();
    for (position, delivery) in deliveries.iter().enumerate() {
        let event = match Content::parse(&delivery.body) {
            Ok(Content::Heartbeat(beat)) => {
                beats.push((position, beat));
                continue;
            }
            Ok(Content::Event(event)) => admit(event),
            Err(unreadable) => Err(unreadable.into()),
        };
        let group = match (&delivery.group, &event) {
            (Some(group), _) => group.clone(),
            (None, Ok(event)) if !event.partition_key.is_empty() => event.partition_key.clone(),
            (None, Ok(event)) => format!("{}/{}", event.cluster, event.object),
            (None, Err(_)) => format!("\0{position}"),
        };
        let line = *line_of_group.entry(group).or_insert_with(|| {
            lines.push(Line::default());
            lines.len() - 1
        });
        let message_id = delivery.id.clone();
        let job = Job { event, message_id, positions: vec![position], redelivered: delivery.redelivered };
        lines[line].push(job, function);
    }
    (lines, beats)
}

impl Line {
    /// Adds a job, which absorbs an earlier one for the same route and object. Reports stay apart, or an all-clear would
    /// swallow its alert.
    fn push(&mut self, mut job: Job, function: &dyn Function) {
        if let Ok(event) = &mut job.event
            && !event.report
        {
            let earlier =
                self.jobs.iter().rposition(|other| other.event.as_ref().is_ok_and(|other| same_object(other, event)));
            if let Some(at) = earlier
                && self.jobs[at].event.as_ref().is_ok_and(|earlier| function.merge(earlier, event))
                && let Some(Job { positions, redelivered, .. }) = self.jobs.remove(at)
            {
                job.positions.extend(positions);
                job.redelivered |= redelivered;
            }
        }
        self.jobs.push_back(job);
    }

    /// The deadline for the job just taken from this line. If the jobs behind it are redeliveries, this job may have
    /// hung last time, so half of the remaining time is kept for them.
    pub fn deadline_for_current(&self, deadline: Instant) -> Instant {
        if !self.jobs.iter().any(|job| job.redelivered) {
            return deadline;
        }
        let now = Instant::now();
        now + deadline.saturating_duration_since(now) / 2
    }
}

fn same_object(a: &Event, b: &Event) -> bool {
    let is_same = (&a.cluster, &a.route, &a.object.uid, &a.object.namespace, &a.object.name)
        == (&b.cluster, &b.route, &b.object.uid, &b.object.namespace, &b.object.name);
    // An object can move from one group to another.
    is_same && a.group().map(|group| group.key) == b.group().map(|group| group.key)
}
