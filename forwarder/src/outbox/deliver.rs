//! From one outbox to its sink.

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::SignedDuration;
use tokio::time::sleep;
use tracing::{debug, error, info_span, warn};
use watchpost_event::Event;
use watchpost_queue::{Message, Sink, Verdict};

use crate::{ids::SinkId, object::Key, shared::Shared, state::State, tracker::Outgoing};

const BETWEEN_LINES: Duration = Duration::from_secs(10);

pub(crate) async fn deliver(shared: &Shared, sink_id: SinkId, sink: &dyn Sink) -> Infallible {
    let mut calls = FuturesUnordered::new();
    let take = |state: &mut State, now| {
        // A message whose turn has come may need its payload read again, which another task does.
        let reads = state.tracker.wanted_reads();
        let batch = state.take(sink_id, now);
        if state.tracker.wanted_reads() > reads {
            shared.wake();
        }
        batch
    };
    loop {
        tokio::select! {
            batch = shared.until_for_sink(sink_id, take) => calls.push(send(shared, sink_id, sink, batch)),
            Some(()) = calls.next() => {}
        }
    }
}

async fn send(shared: &Shared, sink_id: SinkId, sink: &dyn Sink, batch: Vec<Outgoing>) {
    let name = &shared.plan.sinks[sink_id];
    let max_bytes = sink.limits().message_bytes;
    let lag = SignedDuration::from_millis(shared.lag());
    let mut keys = Vec::new();
    let mut messages = Vec::new();
    let mut spans = Vec::new();
    for Outgoing { key, mut event, send_id } in batch {
        let span = info_span!(parent: None, "publish", sink = name, route = event.route, id = event.id, object = %event.object);
        event.traceparent = watchpost_telemetry::traceparent(&span);
        event.time = event.time.map(|time| time.saturating_add(lag).unwrap_or(time));
        keys.push(key);
        messages.push(Message::new(event, send_id, max_bytes));
        spans.push(span);
    }

    let mut verdicts = if shared.is_leader() { sink.send(&messages).await } else { Vec::new() };
    verdicts.resize(messages.len(), Verdict::target_down("this process is no longer the leader"));
    log(name, &messages, &verdicts);

    let verdicts: Vec<_> = keys.into_iter().zip(verdicts).collect();
    for ((key, verdict), event) in verdicts.iter().zip(messages.iter().filter_map(Message::event)) {
        shared.note_problem(|problems| problems.note_verdict(key, event.change, verdict, shared.clock.now()));
        if event.truncated {
            count_truncated(shared, key, event, verdict);
        }
    }
    shared.update(|state, now| state.tracker.settle(sink_id, &verdicts, now));
}

fn count_truncated(shared: &Shared, key: &Key, event: &Event, verdict: &Verdict) {
    let route = &mut shared.state().tracker.routes[key.route];
    match verdict {
        Verdict::Delivered => route.counts.truncated += 1,
        // The object was deleted before its fields could be read, and the function could do nothing without them.
        Verdict::Skipped if event.gone => route.note_let_go(&key.object),
        _ => {}
    }
}

fn log(sink: &str, messages: &[Message], verdicts: &[Verdict]) {
    let mut retries = Vec::new();
    for (event, verdict) in messages.iter().filter_map(Message::event).zip(verdicts) {
        let id = &event.id;
        let route = &event.route;
        let object = || event.object.to_string();
        match verdict {
            Verdict::TargetDown { reason, .. } => retries.push((object(), reason)),
            Verdict::MessageFailed(reason) => {
                error!(
                    sink,
                    route,
                    id,
                    object = object(),
                    reason,
                    "the event failed; it stays owed, and will be tried again"
                );
            }
            Verdict::Delivered if event.truncated => {
                warn!(sink, route, id, object = object(), "sent without its fields");
            }
            Verdict::Delivered => debug!(sink, route, id, object = object(), change = event.change.as_str(), "sent"),
            // The function has logged these itself.
            Verdict::Skipped | Verdict::Rejected(_) => {}
        }
    }
    // An outage gets a line for each call, not for each message.
    if let Some((object, reason)) = retries.first() {
        warn!(sink, object, reason, messages = retries.len(), "not sent; will try again");
    }
}

/// Logs the events that were dropped unsent. An outage can drop many a second, so the lines are rate-limited.
pub(crate) async fn log_what_is_let_go(shared: &Shared) -> Infallible {
    loop {
        shared.when(|state, _| state.tracker.routes.iter().any(|route| route.last_let_go.is_some())).await;
        log_let_go(shared);
        sleep(BETWEEN_LINES).await;
    }
}

pub(crate) fn log_let_go(shared: &Shared) {
    for (tracked, planned) in shared.state().tracker.routes.iter_mut().zip(&shared.plan.routes) {
        if let Some(latest) = tracked.last_let_go.take() {
            let route = &planned.name;
            let total = tracked.counts.let_go;
            warn!(route, latest = latest.as_str(), total, "events were let go unsent: too many wait for their target");
        }
    }
}
