//! From one outbox to its sink.

use std::convert::Infallible;

use futures::{StreamExt, stream::FuturesUnordered};
use tracing::{debug, error, info_span, warn};
use watchpost_queue::{Message, Sink, Verdict};

use crate::{
    ids::SinkId,
    shared::Shared,
    state::{Outgoing, State},
};

pub(crate) async fn deliver(shared: &Shared, sink_id: SinkId, sink: &dyn Sink) -> Infallible {
    let mut calls = FuturesUnordered::new();
    let take = |state: &mut State, now| {
        // A retry that has come due may need its payload read again, which another task does.
        let unread = state.unread_count(sink_id);
        let batch = state.take(sink_id, now);
        if state.unread_count(sink_id) > unread {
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
    let mut keys = Vec::new();
    let mut messages = Vec::new();
    let mut spans = Vec::new();
    for Outgoing { key, mut event, send_id } in batch {
        let span = info_span!(parent: None, "publish", sink = name, route = event.route, id = event.id, object = %event.object);
        event.traceparent = watchpost_telemetry::traceparent(&span);
        keys.push(key);
        messages.push(Message::new(event, send_id, max_bytes));
        spans.push(span);
    }

    let mut verdicts = if shared.is_leader() { sink.send(&messages).await } else { Vec::new() };
    verdicts.resize(messages.len(), Verdict::retry("this process is no longer the leader"));
    log(name, &messages, &verdicts);

    for (key, verdict) in keys.iter().zip(&verdicts) {
        shared.note_trouble(|troubles| troubles.note_verdict(key, verdict));
    }
    shared.update(|state, now| {
        let verdicts: Vec<_> = keys.into_iter().zip(verdicts).collect();
        for ((key, verdict), message) in verdicts.iter().zip(&messages) {
            state.counts(key.route).truncated +=
                u64::from(message.event().is_some_and(|event| event.truncated) && *verdict == Verdict::Accepted);
        }
        state.settle(sink_id, &verdicts, now);
    });
}

fn log(sink: &str, messages: &[Message], verdicts: &[Verdict]) {
    let mut retries = Vec::new();
    for (event, verdict) in messages.iter().filter_map(Message::event).zip(verdicts) {
        let id = &event.id;
        let route = &event.route;
        let object = event.object.to_string();
        match verdict {
            Verdict::Retry { reason, .. } => retries.push((object, reason)),
            Verdict::Refused(reason) => error!(sink, route, id, object, reason, "refused; it stays owed"),
            _ if event.truncated => warn!(sink, route, id, object, "sent without its fields"),
            _ => debug!(sink, route, id, object, change = event.change.as_str(), "sent"),
        }
    }
    // An outage gets a line for each call, not for each message.
    if let Some((object, reason)) = retries.first() {
        warn!(sink, object, reason, messages = retries.len(), "not sent; will try again");
    }
}
