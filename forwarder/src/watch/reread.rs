//! Fetches the payloads that the outbox doesn't hold: dropped ones, resyncs and follow-ups.

use std::{convert::Infallible, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{Trouble, collection::Collection, pages::Pages};
use crate::{
    backoff::Backoff,
    ids::{RouteId, WatchId},
    plan::Sighting,
    shared::Shared,
    state::Wait,
};

/// Up to this many objects are read one by one, and more by one paged list.
const FEW: usize = 20;
/// How long a page is kept in hand for a sink that has no room. Other lists may be waiting for its memory.
const PAGE_PATIENCE: Duration = Duration::from_millis(750);

/// One for each route, so that a full outbox holds up no other route's reads.
pub(crate) async fn reread(shared: &Shared, watch: WatchId, route: RouteId) -> Infallible {
    let mut backoff = Backoff::up_to(*shared.tuning.max_backoff);
    loop {
        let wanted = shared
            .until_for_reader(|state, _| {
                Some(state.unread(watch, route, FEW + 1)).filter(|wanted| !wanted.is_empty()).ok_or(Wait::FOR_CHANGE)
            })
            .await;
        let result = async {
            let collection = Collection::discover(shared, watch).await?;
            if wanted.len() > FEW {
                return offer_all(shared, &collection, route).await;
            }
            for object in &wanted {
                offer_all(shared, &collection.only(object), route).await?;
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
async fn offer_all(shared: &Shared, collection: &Collection<'_>, route: RouteId) -> Result<(), Trouble> {
    let mut pages = Pages::of(collection);
    while let Some(page) = pages.next().await? {
        if let Some(refused) = offer_page(shared, route, &page.items).await? {
            pages.put_back();
            offer(shared, &refused).await;
            shared.when(|state, _| state.has_room(route)).await;
        }
    }
    Ok(())
}

/// Gives the first object that found no room in time.
async fn offer_page(shared: &Shared, route: RouteId, items: &[&[u8]]) -> Result<Option<Sighting>, Trouble> {
    let deadline = Instant::now() + PAGE_PATIENCE;
    for item in items {
        let sighting = shared.plan.sight(route, item)?;
        if timeout_at(deadline, offer(shared, &sighting)).await.is_err() {
            return Ok(Some(sighting));
        }
    }
    Ok(None)
}

async fn offer(shared: &Shared, sighting: &Sighting) {
    shared.when(|state, now| state.offer(sighting, now)).await;
    shared.wake();
}
