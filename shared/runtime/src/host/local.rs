//! The `local` sink: a function inside the forwarder, whose outbox stands in for the queue.

use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;
use watchpost_queue::{Delivery, Limits, Message, Sink, Verdict};

use crate::{Outcome, Runner, entries::EntrySecrets};

/// Accepts an event when the function is done with it.
pub struct Local {
    runner: Runner,
    timeout: Duration,
    secrets: Option<EntrySecrets>,
}

impl Local {
    /// `timeout` is what the function has for each batch.
    pub fn new(mut runner: Runner, timeout: Duration) -> Self {
        runner.limit_each_event_to(timeout);
        // A function that limits its concurrency may make an event wait for all the others that are in flight.
        let turns = runner.concurrency().map_or(1, |events| u32::try_from(events + 1).unwrap_or(u32::MAX));
        Self { runner, timeout: timeout.saturating_mul(turns), secrets: None }
    }

    /// Sets the secrets that the sink needs, where it serves one entry of its function, such as a hook.
    #[must_use]
    pub fn needing(self, secrets: Option<EntrySecrets>) -> Self {
        Self { secrets, ..self }
    }
}

#[async_trait]
impl Sink for Local {
    fn limits(&self) -> Limits {
        // A call ends with its slowest event, so only events that share API calls travel together.
        let batch = self.runner.batch_size();
        let usual_calls = if batch > 1 { 4 } else { 16 };
        let calls = self.runner.concurrency().map_or(usual_calls, |events| events.div_ceil(batch).max(1));
        Limits { batch, calls, message_bytes: usize::MAX }
    }

    async fn send(&self, batch: &[Message]) -> Vec<Verdict> {
        let deliveries: Vec<_> =
            batch.iter().map(|message| Delivery::new(message.content.id(), message.body.as_str())).collect();
        let outcomes = self.runner.run(&deliveries, Instant::now() + self.timeout).await;
        outcomes.into_iter().map(Outcome::into_verdict).collect()
    }

    fn missing_secret(&self) -> Option<String> {
        self.secrets.as_ref()?.missing()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Failure;

    #[test]
    fn an_outage_is_no_fault_of_the_message() {
        let second = Duration::from_secs(1);
        for (failures, expected) in [
            (vec![], Verdict::Delivered),
            (vec![Failure::reject("a")], Verdict::Rejected("a".into())),
            (vec![Failure::of_message("a")], Verdict::MessageFailed("a".into())),
            (vec![Failure::retry("a")], Verdict::target_down("a")),
            (
                vec![Failure::retry("a"), Failure::of_message("b"), Failure::reject("c")],
                Verdict::target_down("a; b; c"),
            ),
            (
                vec![Failure::throttled_for(second, "a")],
                Verdict::TargetDown { reason: "a".into(), retry_after: Some(second) },
            ),
        ] {
            assert_eq!(Outcome::partly(Vec::new(), &failures).into_verdict(), expected);
        }
        assert_eq!(Outcome::skipped("a").into_verdict(), Verdict::Skipped);
    }
}
