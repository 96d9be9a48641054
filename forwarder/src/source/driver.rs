//! Makes the requests that one watch asks for, and hands it the answers. It decides nothing: see `watcher`.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::Instant};
use tracing::{debug, error, info, warn};
use watchpost_config::NamespacedName;

use super::{
    Answer, Crd, Halt, Lookup, Request, WatchError, collection::Collection, pace::Pace, pages, pages::Pages,
    wire::Frame,
};
use crate::{
    backoff::Backoff,
    checkpoint::store,
    checks,
    ids::{RouteId, WatchId},
    object::Version,
    plan::Sighting,
    rights::crd_name,
    shared::{Shared, WatchHealth},
};

/// No watch request asks for less than a second, so one that ends sooner than this was cut off.
const SHORTEST_WATCH: Duration = Duration::from_millis(500);

/// Runs a watch in a task of its own, so that an event which changes nothing polls nothing else.
pub(crate) fn spawn(tasks: &mut JoinSet<Infallible>, shared: Arc<Shared>, watch: WatchId) {
    tasks.spawn(async move { Driver::new(&shared, watch).run().await });
}

struct Driver<'a> {
    shared: &'a Shared,
    watch: WatchId,
    /// The names of the watch's routes, for the log.
    routes: String,
    /// The watch's routes that are not held.
    running: Vec<RouteId>,
    collection: Option<Collection<'a>>,
    backoff: Backoff,
    has_warned_of_crd: bool,
    /// The server's version, if the request just before this one asked for it.
    version_before: Option<Version>,
}

impl<'a> Driver<'a> {
    fn new(shared: &'a Shared, watch: WatchId) -> Self {
        Self {
            shared,
            watch,
            routes: shared.plan.route_names(watch),
            running: shared.state().running_routes(watch),
            collection: None,
            backoff: Backoff::up_to(*shared.tuning.max_backoff),
            has_warned_of_crd: false,
            version_before: None,
        }
    }

    async fn run(mut self) -> Infallible {
        let shared = self.shared;
        let watch = self.watch;
        if self.running.is_empty() {
            shared.health().watches[watch] =
                WatchHealth { last_answer: shared.clock.now(), given_up: true, ..WatchHealth::default() };
            shared.wake();
            return pending().await;
        }
        loop {
            let request = shared.state().watchers[watch].next_request();
            let result = tokio::select! {
                biased;
                result = self.ask(request) => result,
                () = shared.interruption(watch) => continue,
            };
            let watch_error = match result {
                Ok(()) | Err(WatchError::Halted(Halt::Interrupted)) => continue,
                Err(watch_error) => watch_error,
            };
            // The step fails only if the watch was interrupted, and then its phase is set already.
            self.step(watch_error.as_answer()).ok();
            // The next request asks for JSON, so nothing is wrong with the watch.
            if matches!(watch_error, WatchError::NeedsJson(_)) {
                continue;
            }
            self.report(&watch_error);
            match watch_error {
                WatchError::Unwatchable => return pending().await,
                WatchError::Halted(Halt::Restored) => shared.interrupt_watches(),
                _ => self.backoff.wait(watch_error.retry_after()).await,
            }
        }
    }

    async fn ask(&mut self, request: Request) -> Result<(), WatchError> {
        let version_before = self.version_before.take();
        match (request, self.collection.clone()) {
            (Request::Discover, _) | (_, None) => self.discover().await?,
            (Request::List, Some(collection)) => self.list(&collection).await?,
            (Request::CurrentVersion, Some(collection)) => {
                let current = pages::current_version(&collection).await?;
                self.step(Answer::CurrentVersion(current.clone()))?;
                self.version_before = Some(current);
            }
            (Request::Watch(from), Some(collection)) => self.follow(&collection, &from, version_before).await?,
        }
        self.shared.wake();
        Ok(())
    }

    fn step(&self, answer: Answer) -> Result<bool, Halt> {
        let mut state = self.shared.state();
        let is_news = state.step(self.watch, answer, self.shared.clock.now())?;
        // Most events change no chosen field, and should cost no other task anything.
        if is_news || state.tracker.backlog() > 0 {
            self.shared.wake();
        }
        Ok(is_news)
    }

    fn report(&self, watch_error: &WatchError) {
        let route = &self.routes;
        let plan = &self.shared.plan;
        let is_optional = plan.watches[self.watch].routes.iter().all(|&route| plan.routes[route].optional);
        let is_expected = is_optional && watch_error.is_unknown_kind();
        if is_expected {
            debug!(route, "its kind is not served yet");
            self.heard();
        } else if watch_error.is(410) {
            info!(route, "the watch history has expired; listing again");
        } else if matches!(watch_error, WatchError::Halted(Halt::Restored)) {
            warn!(route, "{watch_error}; taking the cluster as it is");
        } else if matches!(watch_error, WatchError::Unwatchable) {
            error!(route, error = %watch_error, "giving up on the route; correct its `kind`");
        } else if watch_error.is(403) {
            error!(route, error = %watch_error, "access denied; the route needs `list` and `watch` on its kind");
        } else {
            error!(route, error = %watch_error, "can't watch; will retry");
        }
        let error = (!is_expected).then(|| watch_error.to_string());
        // An expired history is routine and the next list fixes it, so a 410 stays out of the report.
        self.shared.note_problem(|problems| {
            problems.note_watch(self.watch, error.as_deref().filter(|_| !watch_error.is(410)))
        });
        let watch_health = &mut self.shared.health().watches[self.watch];
        watch_health.watch_error = error;
        watch_health.is_denied = watch_error.is(403);
        watch_health.given_up = watch_error.is_permanent();
        self.shared.wake();
    }

    /// Notes that the server has accepted a watch request.
    fn opened(&self, is_protobuf: bool) {
        self.shared.note_problem(|problems| problems.note_watch(self.watch, None));
        let watch_health = &mut self.shared.health().watches[self.watch];
        watch_health.watch_error = None;
        watch_health.is_protobuf = is_protobuf;
        watch_health.last_answer = self.shared.clock.now();
    }

    fn heard(&self) {
        self.shared.health().watches[self.watch].last_answer = self.shared.clock.now();
    }

    async fn discover(&mut self) -> Result<(), WatchError> {
        match Collection::discover(self.shared, self.watch).await {
            Ok(collection) => {
                self.check_paths().await;
                let crd = self.look_up_crd(&collection.plural).await?;
                self.step(Answer::Served { plural: &collection.plural, crd })?;
                self.collection = Some(collection);
                Ok(())
            }
            Err(watch_error) if watch_error.is_unknown_kind() => {
                let Some(plural) = self.plural_of_crd() else { return Err(watch_error) };
                let crd = self.look_up_crd(&plural).await?;
                if self.step(Answer::NotServed { crd })? {
                    warn!(route = self.routes, "the kind's CRD has been removed, so its objects are reported deleted");
                }
                Err(watch_error)
            }
            Err(watch_error) => Err(watch_error),
        }
    }

    /// The kind's plural, if its CRD has been seen.
    fn plural_of_crd(&self) -> Option<String> {
        let state = self.shared.state();
        let mut plurals = self.running.iter().map(|&route| &state.tracker.routes[route].plural);
        let plural = plurals.find(|plural| !plural.is_empty())?;
        (state.watchers[self.watch].crd != Crd::Unseen).then(|| plural.clone())
    }

    /// Checks the paths of a kind that had no schema at the start. If one is wrong this never returns, since the term
    /// is about to end so that the route can be held.
    async fn check_paths(&self) {
        let senders: Vec<_> = self.running.iter().map(|&route| self.shared.plan.sender(route)).collect();
        checks::check_paths(self.shared, senders).await;
        let wrong = self.shared.to_hold();
        if self.running.iter().any(|route| wrong.contains(route)) {
            pending::<()>().await;
        }
    }

    async fn look_up_crd(&mut self, plural: &str) -> Result<Lookup, WatchError> {
        let name = crd_name(&self.shared.plan.watches[self.watch].selection.api_version, plural);
        let Some(name) = name.filter(|_| self.shared.options.checkpoint.is_some()) else { return Ok(Lookup::Unknown) };
        match self.shared.connection.api("apiextensions.k8s.io/v1", "customresourcedefinitions").metadata(&name).await {
            Ok(Some(_)) => Ok(Lookup::Found),
            Ok(None) => Ok(Lookup::NotFound),
            Err(error) if error.is(403) => {
                if !self.has_warned_of_crd {
                    warn!(route = self.routes, %error, "can't read the kind's CRD, so its removal would go unreported");
                }
                self.has_warned_of_crd = true;
                Ok(Lookup::Unknown)
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn list(&self, collection: &Collection<'_>) -> Result<(), WatchError> {
        let version = match self.stream_list(collection).await {
            // Servers refuse to stream in many ways, so fall back to pages on any error but a halt or a 429.
            Err(watch_error) if !matches!(watch_error, WatchError::Halted(_)) && !watch_error.is(429) => {
                debug!(route = self.routes, reason = %watch_error, "listing in pages");
                self.page_list(collection).await
            }
            streamed => streamed,
        }?;
        self.step(Answer::ListEnded(version))?;
        info!(route = self.routes, "listed");
        Ok(())
    }

    async fn stream_list(&self, collection: &Collection<'_>) -> Result<Version, WatchError> {
        let mut events = collection.streaming_list().await?;
        let mut pace = Pace::new(self.shared, self.watch);
        self.step(Answer::ListBegan)?;
        loop {
            match events.next().await? {
                Some(Frame::Added(object)) => self.item(object)?,
                Some(Frame::Bookmark { version, ends_list: true }) => return Ok(version),
                Some(Frame::Error(status)) => return Err(WatchError::from_status(status)),
                _ => return Err(WatchError::NoStreaming),
            }
            pace.keep().await;
        }
    }

    async fn page_list(&self, collection: &Collection<'_>) -> Result<Version, WatchError> {
        let mut pages = Pages::of(collection);
        let mut pace = Pace::new(self.shared, self.watch);
        let mut version = None;
        self.step(Answer::ListBegan)?;
        while let Some(page) = pages.next().await? {
            for object in page.items {
                self.item(object)?;
                pace.keep().await;
            }
            version.get_or_insert(page.version);
        }
        version.ok_or(WatchError::CutShort)
    }

    fn item(&self, object: &[u8]) -> Result<(), WatchError> {
        self.heard();
        let (sightings, _) = self.sight(object)?;
        self.step(Answer::Item(&sightings))?;
        Ok(())
    }

    /// Reads one watch request to its end.
    ///
    /// Events get no bookmarks, so a quiet watch on them would fall behind etcd's compaction and have to list again. But
    /// a request that ran for its whole time and brought nothing shows that nothing happened up to `version_before`,
    /// which the server had reached when the request began. That version stands in for a bookmark.
    async fn follow(
        &mut self,
        collection: &Collection<'_>,
        from: &Version,
        version_before: Option<Version>,
    ) -> Result<(), WatchError> {
        let mut implied_bookmark = version_before.filter(|_| collection.lacks_bookmarks());
        let began = Instant::now();
        let mut events = collection.watch(from).await?;
        self.opened(events.are_protobuf());
        let mut is_silent = true;
        loop {
            match events.next().await {
                Ok(Some(frame)) => self.frame(frame)?,
                Ok(None) if began.elapsed() < SHORTEST_WATCH => return Err(WatchError::CutShort),
                Ok(None) => break,
                Err(WatchError::Silent) => {
                    warn!(route = self.routes, "the watch went silent; replacing it");
                    is_silent = true;
                    implied_bookmark = None;
                    break;
                }
                Err(watch_error) => return Err(watch_error),
            }
            is_silent = false;
            self.heard();
            self.backoff.reset();
        }
        self.backoff.reset();
        if is_silent {
            if let Some(version) = implied_bookmark.filter(|_| began.elapsed() >= collection.request_time()) {
                self.step(Answer::Bookmark(version))?;
            }
            self.step(Answer::Silence)?;
        }
        Ok(())
    }

    fn frame(&self, frame: Frame) -> Result<(), WatchError> {
        let (object, is_deletion) = match frame {
            Frame::Added(object) | Frame::Modified(object) => (object, false),
            Frame::Deleted(object) => (object, true),
            Frame::Bookmark { version, .. } => return Ok(self.step(Answer::Bookmark(version)).map(drop)?),
            Frame::Error(status) => return Err(WatchError::from_status(status)),
        };
        let (sightings, version) = self.sight(object)?;
        self.step(Answer::Event { sightings: &sightings, is_deletion, version })?;
        Ok(())
    }

    /// An object as each route sees it, and its version.
    fn sight(&self, object: &[u8]) -> Result<(Vec<Sighting>, Version), WatchError> {
        let sightings = self.running.iter().map(|&route| self.shared.sight(route, object));
        let mut sightings = sightings.collect::<Result<Vec<_>, _>>()?;
        let first = sightings.first().expect("a watch has a route");
        let version = first.version();
        if self.is_our_own(first) {
            sightings.clear();
        }
        Ok((sightings, version))
    }

    /// Saving a checkpoint must not cause an event, which would cause another save.
    fn is_our_own(&self, sighting: &Sighting) -> bool {
        let object = sighting.object.identity();
        let is_lease = |lease: &NamespacedName| {
            object.kind == "Lease"
                && object.namespace.as_deref() == Some(&lease.namespace)
                && object.name == *lease.name
        };
        self.shared.options.lease.as_ref().is_some_and(is_lease)
            || self.shared.place.get().is_some_and(|place| store::holds(place, object))
    }
}
