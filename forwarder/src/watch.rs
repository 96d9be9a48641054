//! Keeps one watch alive: discover, list if need be, follow, and after any trouble start again.

mod pace;
mod pages;
mod reread;
mod source;
mod wire;

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::Instant};
use tracing::{debug, error, info, warn};
use watchpost_cluster::Error;

use crate::{
    backoff::Backoff,
    ids::WatchId,
    plan::Sighting,
    shared::Shared,
    state::{Stale, Version},
    store,
};
use pace::Pace;
pub(crate) use pages::PageBudget;
pub(crate) use reread::reread;
use source::Source;
use wire::Frame;

/// After this many stale answers in a row, it is the cluster that went back in time, not a cache.
const STALE_ANSWERS: u8 = 3;

/// Why a list or a watch ended early. None is ever read as "no objects".
#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Cluster(#[from] Error),
    #[error("this kind has no namespaces; remove `namespaces` from the route")]
    NotNamespaced,
    #[error("this kind can't be watched: the API server offers no `watch` on it")]
    Unwatchable,
    #[error("the API server went silent")]
    Silent,
    #[error("the API server's answer was cut short")]
    CutShort,
    #[error("the API server sent an object past the limit of {} MiB", source::MAX_BYTES >> 20)]
    TooLong,
    #[error("the API server sent something unreadable: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error("the API server's answer is older than what it sent before")]
    Stale,
    #[error("the API server does not stream lists")]
    NoStreaming,
}

impl From<Stale> for Trouble {
    fn from(Stale: Stale) -> Self {
        Self::Stale
    }
}

impl Trouble {
    fn is(&self, status: u16) -> bool {
        matches!(self, Self::Cluster(error) if error.is(status))
    }

    /// Whether someone must act before a retry can succeed.
    fn is_lasting(&self) -> bool {
        matches!(self, Self::NotNamespaced | Self::Unwatchable | Self::Cluster(Error::UnknownKind(_)))
            || [400, 401, 403].into_iter().any(|status| self.is(status))
    }

    fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Cluster(error) => error.retry_after(),
            _ => None,
        }
    }
}

/// A task of its own, so that an event which changes nothing polls nothing else.
pub(crate) fn spawn(tasks: &mut JoinSet<Infallible>, shared: Arc<Shared>, watch: WatchId) {
    tasks.spawn(async move { Watcher::new(&shared, watch).run().await });
}

struct Watcher<'a> {
    shared: &'a Shared,
    watch: WatchId,
    /// The names of the routes that it serves, for messages.
    routes: String,
    backoff: Backoff,
    stale_answers: u8,
}

impl<'a> Watcher<'a> {
    fn new(shared: &'a Shared, watch: WatchId) -> Self {
        Self {
            shared,
            watch,
            routes: shared.plan.route_names(watch),
            backoff: Backoff::up_to(*shared.tuning.max_backoff),
            stale_answers: 0,
        }
    }

    async fn run(mut self) -> Infallible {
        loop {
            let Err(trouble) = self.connect().await;
            self.recover_from(&trouble);
            if matches!(trouble, Trouble::Unwatchable) {
                return pending().await;
            }
            self.backoff.wait(trouble.retry_after()).await;
        }
    }

    async fn connect(&mut self) -> Result<Infallible, Trouble> {
        let source = Source::discover(self.shared, self.watch).await?;
        if self.position().is_some() {
            // A watch from a version that the server has yet to reach would just hang.
            let current = source.current_version().await?;
            self.shared.state().server_is_at(self.watch, &current)?;
        } else {
            self.list(&source).await?;
        }
        self.stale_answers = 0;
        self.shared.wake();
        loop {
            match self.follow(&source).await {
                Err(Trouble::Silent) => warn!(route = self.routes, "the watch went silent; replacing it"),
                ended => ended?,
            }
        }
    }

    fn recover_from(&mut self, trouble: &Trouble) {
        let (route, watch) = (&self.routes, self.watch);
        let plan = &self.shared.plan;
        let is_expected = matches!(trouble, Trouble::Cluster(Error::UnknownKind(_)))
            && plan.watches[watch].routes.iter().all(|&route| plan.routes[route].optional);
        if is_expected {
            debug!(route, "its kind is not served yet");
            self.heard();
        } else if trouble.is(410) {
            info!(route, "the watch history has expired; listing again");
        } else if matches!(trouble, Trouble::Unwatchable) {
            error!(route, error = %trouble, "giving up on the route; correct its `kind`");
        } else if trouble.is(403) {
            error!(route, error = %trouble, "access denied; the route needs `list` and `watch` on its kind");
        } else {
            error!(route, error = %trouble, "can't watch; will retry");
        }
        match trouble {
            Trouble::Stale if self.stale_answers + 1 >= STALE_ANSWERS => {
                warn!(route, "versions have gone backwards, as after a restore; taking the cluster as it is");
                self.shared.state().forget_versions(watch);
            }
            Trouble::Stale => self.stale_answers += 1,
            // Resuming would meet the same line again.
            Trouble::TooLong | Trouble::Unreadable(_) => self.shared.state().expire(watch),
            _ if trouble.is(410) => self.shared.state().expire(watch),
            _ => {}
        }
        let pulse = &mut self.shared.vitals().watches[watch];
        pulse.trouble = (!is_expected).then(|| trouble.to_string());
        pulse.given_up = trouble.is_lasting();
        self.shared.wake();
    }

    fn position(&self) -> Option<Version> {
        self.shared.state().position(self.watch).cloned()
    }

    fn heard(&self) {
        self.shared.vitals().watches[self.watch].spoke = self.shared.clock.now();
    }

    async fn list(&self, source: &Source<'_>) -> Result<(), Trouble> {
        let version = match self.stream_list(source).await {
            // Servers refuse to stream in many ways, so anything that pages might mend gets them.
            Err(trouble) if !matches!(trouble, Trouble::Stale) && !trouble.is(429) => {
                debug!(route = self.routes, reason = %trouble, "listing in pages");
                self.page_list(source).await
            }
            streamed => streamed,
        }?;
        self.shared.update(|state, now| state.end_list(self.watch, version, now))?;
        info!(route = self.routes, "listed");
        Ok(())
    }

    async fn stream_list(&self, source: &Source<'_>) -> Result<Version, Trouble> {
        let (mut lines, mut pace) = (source.streaming_list().await?, Pace::new(self.shared, self.watch));
        self.shared.state().begin_list(self.watch);
        loop {
            match lines.next().await? {
                Some(Frame::Added(object)) => self.listed(object)?,
                Some(Frame::Bookmark { version, ends_list: true }) => return Ok(version),
                Some(Frame::Error(status)) => return Err(Error::from_status(status, 500, None).into()),
                _ => return Err(Trouble::NoStreaming),
            }
            pace.keep().await;
        }
    }

    async fn page_list(&self, source: &Source<'_>) -> Result<Version, Trouble> {
        self.shared.state().begin_list(self.watch);
        let (mut pages, mut pace, mut version) = (source.pages(), Pace::new(self.shared, self.watch), None);
        while let Some(page) = pages.next().await? {
            for object in page.items {
                self.listed(object)?;
                pace.keep().await;
            }
            version.get_or_insert(page.version);
        }
        version.ok_or(Trouble::CutShort)
    }

    fn listed(&self, object: &[u8]) -> Result<(), Trouble> {
        self.heard();
        let sightings = self.shared.plan.sightings(self.watch, object)?;
        let mut foreign = sightings.iter().filter(|sighting| !self.is_our_own(sighting));
        Ok(self.shared.update(|state, now| foreign.try_for_each(|sighting| state.listed(self.watch, sighting, now)))?)
    }

    /// Reads one watch request to its end.
    async fn follow(&mut self, source: &Source<'_>) -> Result<(), Trouble> {
        let began = Instant::now();
        let mut lines = source.watch(&self.position().ok_or(Trouble::Stale)?).await?;
        self.shared.vitals().watches[self.watch].trouble = None;
        self.heard();
        while let Some(frame) = lines.next().await? {
            match frame {
                Frame::Added(object) | Frame::Modified(object) => self.observe(object, false)?,
                Frame::Deleted(object) => self.observe(object, true)?,
                Frame::Bookmark { version, .. } => self.shared.update(|state, _| state.advance(self.watch, version)),
                Frame::Error(status) => return Err(Error::from_status(status, 500, None).into()),
            }
            self.heard();
            self.backoff.reset();
        }
        // No request asks for less than a second, so this one was cut off.
        if began.elapsed() < Duration::from_millis(500) {
            return Err(Trouble::CutShort);
        }
        self.backoff.reset();
        Ok(())
    }

    fn observe(&self, object: &[u8], deleted: bool) -> Result<(), Trouble> {
        let sightings = self.shared.plan.sightings(self.watch, object)?;
        let (mut state, now) = (self.shared.state(), self.shared.clock.now());
        let (unsaved, mut news) = (state.unsaved, false);
        for sighting in sightings.iter().filter(|sighting| !self.is_our_own(sighting)) {
            news |= state.observe(self.watch, sighting, deleted, now);
        }
        if let Some(sighting) = sightings.first() {
            state.advance(self.watch, sighting.object.identity().resource_version.as_str().into());
        }
        // Most events change no chosen field, and should cost no other task anything.
        if news || state.unsaved != unsaved || state.backlog() > 0 {
            self.shared.wake();
        }
        Ok(())
    }

    /// Saving a checkpoint must not cause an event, which would cause another save.
    fn is_our_own(&self, sighting: &Sighting) -> bool {
        let object = sighting.object.identity();
        let is_lease = |lease: &watchpost_config::NamespacedName| {
            object.kind == "Lease"
                && object.namespace.as_deref() == Some(&lease.namespace)
                && object.name == *lease.name
        };
        let options = &self.shared.options;
        options.lease.as_ref().is_some_and(is_lease)
            || options.checkpoint.as_ref().is_some_and(|place| store::holds(place, object))
    }
}
