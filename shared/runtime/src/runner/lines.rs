//! Sorts a batch into one line for each group, merging as the outbox does.

use std::collections::{HashMap, VecDeque};

use watchpost_event::{Event, Heartbeat, Unreadable};
use watchpost_queue::{Content, Delivery};

/// The jobs of one group, in queue order.
#[derive(Default)]
pub(super) struct Line {
    pub jobs: VecDeque<Job>,
    /// Something failed, so what follows must go back to the queue untried.
    pub stopped: bool,
}

/// One event, and the deliveries that share its outcome.
pub(super) struct Job {
    pub event: Result<Event, Unreadable>,
    pub message_id: String,
    pub positions: Vec<usize>,
    /// An unreadable message holds back its group once, as any failure does. When it comes again it
    /// fails alone, or good messages would use up their receives behind it and die untried.
    pub stops_its_line: bool,
}

/// Heartbeats stand in no line. They come apart, with their positions.
pub(super) fn form(deliveries: &[Delivery]) -> (Vec<Line>, Vec<(usize, Heartbeat)>) {
    let (mut lines, mut beats) = (Vec::<Line>::new(), Vec::new());
    let mut line_of_group = HashMap::new();
    for (position, delivery) in deliveries.iter().enumerate() {
        let event = match Content::parse(&delivery.body) {
            Ok(Content::Heartbeat(beat)) => {
                beats.push((position, beat));
                continue;
            }
            Ok(Content::Event(event)) => Ok(event),
            Err(unreadable) => Err(unreadable),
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
        let stops_its_line = event.is_err() && !delivery.redelivered;
        lines[line].push(Job { event, message_id: delivery.id.clone(), positions: vec![position], stops_its_line });
    }
    (lines, beats)
}

impl Line {
    /// Adds a job, which absorbs an earlier one for the same route and object.
    fn push(&mut self, mut job: Job) {
        if let Ok(event) = &mut job.event {
            let earlier =
                self.jobs.iter().rposition(|other| other.event.as_ref().is_ok_and(|other| same_object(other, event)));
            if let Some(Job { event: Ok(earlier), positions, .. }) = earlier.and_then(|at| self.jobs.remove(at)) {
                event.change = earlier.change.then(event.change);
                job.positions.extend(positions);
            }
        }
        self.jobs.push_back(job);
    }
}

fn same_object(a: &Event, b: &Event) -> bool {
    (&a.cluster, &a.route, &a.object.uid, &a.object.namespace, &a.object.name)
        == (&b.cluster, &b.route, &b.object.uid, &b.object.namespace, &b.object.name)
}
