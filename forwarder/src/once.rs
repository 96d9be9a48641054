//! `--once`: when it is over, and whether it went well.

use std::cmp::Reverse;

use tokio::time::timeout;

use crate::{
    checks,
    inspect::resend::RequestHandler,
    shared::Shared,
    state::State,
    time::Wait,
    tracker::{Read, Tracked},
};

#[derive(PartialEq, PartialOrd)]
enum OnceProgress {
    Listing { objects: usize },
    Sending { backlog: Reverse<usize> },
}

/// Waits until all is listed and delivered, or until there has been no progress for too long.
pub(crate) async fn finished(shared: &Shared) {
    if let Some(mut handler) = RequestHandler::new(shared) {
        timeout(shared.tuning.once_timeout(), handler.empty_inbox()).await.ok();
    }
    checks::find_missing_namespaces(shared).await;
    let mut best = (OnceProgress::Listing { objects: 0 }, shared.clock.now());
    let finished = |state: &mut State, now| {
        let health = shared.health();
        let listed = health
            .watches
            .iter_enumerated()
            .all(|(watch, watch_health)| watch_health.given_up || state.watchers[watch].position().is_some());
        // A route that lacks a secret can't send, so don't wait for its backlog.
        let stuck: usize =
            health.problems.missing_secrets.keys().map(|&route| state.tracker.table(route).tally().backlog).sum();
        let backlog = state.tracker.backlog() - stuck;
        let progress = if listed {
            OnceProgress::Sending { backlog: Reverse(backlog) }
        } else {
            OnceProgress::Listing {
                objects: state.tracker.routes.iter().map(|route| route.table.tally().objects).sum(),
            }
        };
        if progress > best.0 {
            best = (progress, now);
        }
        let deadline = best.1 + shared.tuning.once_timeout();
        let is_confirming = shared
            .plan
            .senders()
            .any(|(id, _)| state.tracker.to_read(shared.plan.watcher(id), Read::State, None).next().is_some());
        let is_done = listed && backlog == 0 && !is_confirming;
        if is_done || now >= deadline { Ok(()) } else { Err(Wait(Some(deadline))) }
    };
    shared.until(finished).await;
}

/// An error that names whatever was not listed, is held, is still owed, or was rejected or let go.
pub(crate) fn verdict(shared: &Shared) -> anyhow::Result<()> {
    let state = shared.state();
    let mut problems = shared.watch_problems(|watch| state.watchers[watch].position().is_none());
    problems.extend(shared.holds());
    for (id, route) in shared.plan.senders() {
        let Tracked { table, counts, .. } = &state.tracker.routes[id];
        let counts =
            [(table.tally().backlog as u64, "still owed"), (counts.rejected, "rejected"), (counts.let_go, "let go")];
        problems.extend(
            counts
                .into_iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("route {}: {count} {what}", route.name)),
        );
    }
    anyhow::ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}
