//! Makes the reads that entries ask for: payloads, confirmations, and whether an object that has left still exists.

use std::{collections::BTreeSet, convert::Infallible, sync::LazyLock, time::Duration};

use futures::future::try_join_all;
use tokio::time::{Instant, timeout_at};
use watchpost_event::{FieldPath, Projection};

use super::{WatchError, collection::Collection, pages::Pages};
use crate::{
    backoff::Backoff,
    ids::{RouteId, WatchId},
    object::{Key, ObjectId},
    plan::Sighting,
    shared::Shared,
    state::State,
    time::Wait,
    tracker::{Input, Read},
};

/// Up to this many objects are read by name, and more by one list, unless that would be a long one.
const FEW: usize = 20;
/// A read by name costs the server about as much as this many objects of a list.
const COST_OF_A_READ: usize = 10;
/// The same limit for departed objects. It is higher, since their list has no selectors and may be of any length.
const FEW_DEPARTURES: usize = 500;
const READS_AT_ONCE: usize = 4;
/// How long a page is kept in hand for a sink that has no room. Other lists may be waiting for its memory.
const PAGE_TIMEOUT: Duration = Duration::from_millis(750);

/// Serves one kind of read for one route of a watch. Each has its own task, so that a full outbox holds up no other.
pub(crate) async fn reread(shared: &Shared, watch: WatchId, route: RouteId, read: Read) -> Infallible {
    let mut reader = Reader { shared, watch, route, read, collection: None, listed: 0 };
    let mut backoff = Backoff::up_to(*shared.tuning.max_backoff);
    loop {
        let has_work = |state: &mut State, _| {
            if state.to_read(watch, route, read, 1).is_empty() { Err(Wait::FOR_CHANGE) } else { Ok(()) }
        };
        shared.until_for_reader(has_work).await;
        let few = reader.few();
        let wanted = reader.wanted(few + 1);
        // Boxed, since most readers never have work, and would each hold this large future.
        let result = Box::pin(reader.serve(&wanted, few)).await;
        if let Err(error) = &result {
            tracing::warn!(route = shared.plan.routes[route].name, %error, "can't read objects again; will retry");
            reader.collection = None;
        }
        // An object that has changed again stays wanted until the watch brings its new state, so back off.
        if result.is_err() || reader.wanted(few + 1) == wanted {
            backoff.wait(result.err().and_then(|error| error.retry_after())).await;
        } else {
            backoff.reset();
        }
    }
}

struct Reader<'a> {
    shared: &'a Shared,
    watch: WatchId,
    route: RouteId,
    read: Read,
    /// Cached between rounds, since finding the collection takes a discovery request.
    collection: Option<Collection<'a>>,
    /// How many objects this reader's last list had.
    listed: usize,
}

impl<'a> Reader<'a> {
    fn wanted(&self, at_most: usize) -> Vec<ObjectId> {
        self.shared.state().to_read(self.watch, self.route, self.read, at_most)
    }

    /// The most objects that are cheaper to read by name than by a list.
    fn few(&self) -> usize {
        let size = self.listed.max(self.shared.state().watchers[self.watch].listed);
        let least = if self.read == Read::Existence { FEW_DEPARTURES } else { FEW };
        least.max(size / COST_OF_A_READ)
    }

    async fn collection(&mut self) -> Result<Collection<'a>, WatchError> {
        let collection = match self.collection.take() {
            Some(known) => known,
            None => Collection::discover(self.shared, self.watch).await?,
        };
        Ok(self.collection.insert(collection).clone())
    }

    async fn serve(&mut self, wanted: &[ObjectId], few: usize) -> Result<(), WatchError> {
        if self.read == Read::Existence {
            return match self.verify_all(wanted, few).await {
                // The kind has been removed, and its objects with it.
                Err(watch_error) if watch_error.is_unknown_kind() || watch_error.is(404) => {
                    self.report_existence(wanted, &BTreeSet::new());
                    Ok(())
                }
                verified => verified,
            };
        }
        let collection = self.collection().await?;
        if wanted.len() > few {
            self.listed = self.offer_all(&collection).await?;
            return Ok(());
        }
        for some in wanted.chunks(READS_AT_ONCE) {
            let by_name: Vec<_> = some.iter().map(|object| collection.only(object)).collect();
            try_join_all(by_name.iter().map(|only| self.offer_all(only))).await?;
        }
        Ok(())
    }

    /// Offers every listed object to the tracker, and returns how many there were. It keeps pace with the sink, so that
    /// one pass serves a backlog of any size.
    async fn offer_all(&self, collection: &Collection<'_>) -> Result<usize, WatchError> {
        let mut pages = Pages::of(collection);
        let mut objects = 0;
        while let Some(page) = pages.next().await? {
            let size = page.items.len();
            let Some(refused) = self.offer_page(&page.items).await? else {
                objects += size;
                continue;
            };
            pages.put_back();
            self.offer(&refused).await;
            let sender = self.shared.plan.sender(self.route);
            self.shared.when(|state, _| state.tracker.room(sender).is_worth_a_read()).await;
        }
        Ok(objects)
    }

    /// Offers a page's objects to the tracker. Returns the first for which there was no room in time.
    async fn offer_page(&self, items: &[&[u8]]) -> Result<Option<Sighting>, WatchError> {
        let deadline = Instant::now() + PAGE_TIMEOUT;
        for item in items {
            let sighting = self.shared.sight(self.route, item)?;
            if timeout_at(deadline, self.offer(&sighting)).await.is_err() {
                return Ok(Some(sighting));
            }
        }
        Ok(None)
    }

    async fn offer(&self, sighting: &Sighting) {
        self.shared.when(|state, now| state.tracker.offer(sighting, now) || self.read != Read::Payload).await;
        self.shared.wake();
    }

    /// Looks for departed objects outside the route's selectors.
    async fn verify_all(&mut self, wanted: &[ObjectId], few: usize) -> Result<(), WatchError> {
        let everything = self.collection().await?.unfiltered();
        if wanted.len() > few {
            return self.verify(&everything, &self.wanted(usize::MAX)).await;
        }
        for some in wanted.chunks(READS_AT_ONCE) {
            let by_name: Vec<_> = some.iter().map(|object| everything.only(object)).collect();
            try_join_all(by_name.iter().zip(some.chunks(1)).map(|(only, object)| self.verify(only, object))).await?;
        }
        Ok(())
    }

    async fn verify(&self, collection: &Collection<'_>, departed: &[ObjectId]) -> Result<(), WatchError> {
        static IDENTITY: LazyLock<Projection> =
            LazyLock::new(|| Projection::new("", "", &[FieldPath::of(["metadata", "uid"])]));
        let mut alive = BTreeSet::new();
        let mut pages = Pages::of(collection);
        while let Some(page) = pages.next().await? {
            for item in page.items {
                let object = ObjectId::of(IDENTITY.skim(item)?.identity());
                if departed.binary_search(&object).is_ok() {
                    alive.insert(object);
                }
            }
        }
        self.report_existence(departed, &alive);
        Ok(())
    }

    fn report_existence(&self, departed: &[ObjectId], alive: &BTreeSet<ObjectId>) {
        self.shared.update(|state, now| {
            for object in departed {
                let key = Key { route: self.route, object: object.clone() };
                state.tracker.apply(&key, Input::Exists(alive.contains(object)), now);
            }
        });
    }
}
