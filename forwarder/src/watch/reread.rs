//! Fetches the payloads that the outbox doesn't hold: dropped ones, resyncs and follow-ups.

use std::convert::Infallible;

use super::{Trouble, source::Source};
use crate::{
    backoff::Backoff,
    ids::{RouteId, WatchId},
    shared::Shared,
    state::Wait,
};

/// Up to this many objects are read one by one, and more by one paged list.
const FEW: usize = 20;

/// One for each route, so that a full outbox holds up no other route's reads.
pub(crate) async fn reread(shared: &Shared, watch: WatchId, route: RouteId) -> Infallible {
    let mut backoff = Backoff::up_to(*shared.tuning.max_backoff);
    loop {
        let wanted = shared
            .until(|state, _| {
                Some(state.unread(watch, route, FEW + 1)).filter(|wanted| !wanted.is_empty()).ok_or(Wait::FOR_CHANGE)
            })
            .await;
        let result = async {
            let source = Source::discover(shared, watch).await?;
            if wanted.len() > FEW {
                return offer_all(shared, &source, route).await;
            }
            for object in &wanted {
                offer_all(shared, &source.only(object), route).await?;
            }
            Ok(())
        };
        let result = result.await;
        if let Err(error) = &result {
            tracing::warn!(route = shared.plan.routes[route].name, %error, "can't read objects again; will retry");
        }
        // An object that has moved on stays unread until the watch brings its new state.
        if result.is_err() || shared.state().unread(watch, route, FEW + 1) == wanted {
            backoff.wait(result.err().and_then(|error| error.retry_after())).await;
        } else {
            backoff.reset();
        }
    }
}

/// Keeps pace with the sink, so that one pass serves a backlog of any size.
async fn offer_all(shared: &Shared, source: &Source<'_>, route: RouteId) -> Result<(), Trouble> {
    let mut pages = source.pages();
    while let Some(page) = pages.next().await? {
        for item in page.items {
            let sighting = shared.plan.sight(route, item)?;
            shared.when(|state, now| state.offer(&sighting, now)).await;
            shared.wake();
        }
    }
    Ok(())
}
