//! `--once`: when it is over, and whether it went well.

use std::cmp::Reverse;

use tokio::time::timeout;

use crate::{
    checks,
    resend::Clerk,
    shared::Shared,
    state::{State, Wait},
};

#[derive(PartialEq, PartialOrd)]
enum Headway {
    Listing { objects: usize },
    Sending { backlog: Reverse<usize> },
}

/// Waits until all is listed and delivered, or until there has been no headway for too long.
pub(crate) async fn finished(shared: &Shared) {
    if let Some(mut clerk) = Clerk::new(shared) {
        timeout(*shared.tuning.once_timeout, clerk.empty_inbox()).await.ok();
    }
    checks::find_missing_namespaces(shared).await;
    let mut best = (Headway::Listing { objects: 0 }, shared.clock.now());
    let finished = |state: &mut State, now| {
        let vitals = shared.vitals();
        let listed =
            vitals.watches.iter_enumerated().all(|(watch, pulse)| pulse.given_up || state.position(watch).is_some());
        // Waiting won't bring a missing secret.
        let stuck: usize = vitals.troubles.missing_secrets.keys().map(|&route| state.owed_since(route).count()).sum();
        let backlog = state.backlog() - stuck;
        let headway = if listed {
            Headway::Sending { backlog: Reverse(backlog) }
        } else {
            Headway::Listing { objects: shared.plan.routes.keys().map(|route| state.tracked(route)).sum() }
        };
        if headway > best.0 {
            best = (headway, now);
        }
        let deadline = best.1 + *shared.tuning.once_timeout;
        let is_done = listed && backlog == 0 && !state.has_pending_due();
        if is_done || now >= deadline { Ok(()) } else { Err(Wait(Some(deadline))) }
    };
    shared.until(finished).await;
}

/// An error that names whatever was not listed, is held, is still owed or was rejected.
pub(crate) fn verdict(shared: &Shared) -> anyhow::Result<()> {
    let mut state = shared.state();
    let mut problems = shared.ailing_watches(|watch| state.position(watch).is_none());
    problems.extend(shared.holds());
    for (id, route) in shared.plan.routes.iter_enumerated() {
        let counts = [(state.owed_since(id).count() as u64, "still owed"), (state.counts(id).rejected, "rejected")];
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
