//! Chooses between protobuf and JSON for each request. Protobuf is used only where it gives exactly the same fields.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;
use tracing::{debug, warn};
use watchpost_protobuf::{Error, Reader};

use super::WatchError;
use crate::{
    ids::{RouteId, WatchId},
    shared::Shared,
};

/// An object's JSON depends on the server's release, which an upgrade changes while we run.
const VERSION_KEPT_FOR: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Encodings {
    /// The server's minor version if it gave one, and when we asked.
    version: tokio::sync::Mutex<Option<(Option<u32>, Instant)>>,
    /// `None` where JSON is needed.
    readers: Mutex<BTreeMap<Need, Option<Arc<Reader>>>>,
}

/// All that a reader depends on. A route's watches in several namespaces share one.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Need {
    minor: u32,
    routes: Vec<RouteId>,
    metadata_only: bool,
}

/// Reads the protobuf of one request.
pub(super) struct Decoder<'a> {
    shared: &'a Shared,
    watch: WatchId,
    need: Need,
    reader: Arc<Reader>,
}

impl Encodings {
    fn readers(&self) -> MutexGuard<'_, BTreeMap<Need, Option<Arc<Reader>>>> {
        self.readers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Decoder<'a> {
    /// `None` if the request must ask for JSON.
    pub async fn for_request(shared: &'a Shared, watch: WatchId, metadata_only: bool) -> Option<Self> {
        if !shared.tuning.protobuf {
            return None;
        }
        let routes = shared.plan.watches[watch].routes.clone();
        let need = Need { minor: minor_version(shared).await?, routes, metadata_only };
        let compile = || {
            let reader = compile(shared, watch, &need);
            reader.inspect_err(|reason| debug!(route = shared.plan.route_names(watch), %reason, "reading JSON")).ok()
        };
        let reader =
            shared.encodings.readers().entry(need.clone()).or_insert_with(|| compile().map(Arc::new)).clone()?;
        Some(Self { shared, watch, need, reader })
    }

    pub fn watch_event(&self, frame: &[u8], json: &mut Vec<u8>) -> Result<(), WatchError> {
        self.reader.watch_event(frame, json).map_err(|error| self.give_up(error))
    }

    pub fn list(&self, page: &[u8]) -> Result<Vec<u8>, WatchError> {
        let mut json = Vec::new();
        self.reader.list(page, &mut json).map_err(|error| self.give_up(error))?;
        Ok(json)
    }

    /// Has these routes read JSON from now on, or until the server is upgraded.
    fn give_up(&self, reason: Error) -> WatchError {
        warn!(route = self.shared.plan.route_names(self.watch), %reason, "can't read its protobuf; asking for JSON");
        self.shared.encodings.readers().insert(self.need.clone(), None);
        WatchError::NeedsJson(reason)
    }
}

async fn minor_version(shared: &Shared) -> Option<u32> {
    let mut known = shared.encodings.version.lock().await;
    if let Some((minor, asked)) = *known
        && asked.elapsed() < VERSION_KEPT_FOR
    {
        return minor;
    }
    let minor = shared.connection.minor_version().await.ok();
    *known = Some((minor, Instant::now()));
    minor
}

fn compile(shared: &Shared, watch: WatchId, need: &Need) -> Result<Reader, Error> {
    let selection = &shared.plan.watches[watch].selection;
    let paths: Vec<_> = need.routes.iter().flat_map(|&route| shared.plan.routes[route].paths_read()).collect();
    if need.metadata_only {
        Reader::of_metadata(need.minor, &paths)
    } else {
        Reader::new(&selection.api_version, &selection.kind, need.minor, &paths)
    }
}
