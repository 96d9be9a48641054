//! The list and watch requests, read as raw bytes and in bounded memory.

use std::{io, pin::Pin, time::Duration};

use futures::TryStreamExt;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt},
    time::timeout,
};
use tokio_util::io::StreamReader;
use url::form_urlencoded;
use watchpost_kubernetes::{Api, Error};

use super::{WatchError, page_budget::MAX_BYTES, wire::Frame};
use crate::{
    ids::WatchId,
    object::{ObjectId, Version},
    shared::Shared,
};

/// A line buffer that grew past this for one large object is given back.
const KEPT_BUFFER_BYTES: usize = 256 << 10;

const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub(super) type Body = Pin<Box<dyn AsyncBufRead + Send>>;

/// One watch's objects on the API server.
#[derive(Clone)]
pub(super) struct Collection<'a> {
    pub shared: &'a Shared,
    pub plural: String,
    api: Api,
    labels: &'a str,
    fields: String,
    metadata_only: bool,
}

impl<'a> Collection<'a> {
    pub async fn discover(shared: &'a Shared, watch: WatchId) -> Result<Self, WatchError> {
        let planned = &shared.plan.watches[watch];
        let selection = &planned.selection;
        let resource = shared.connection.discover(&selection.api_version, &selection.kind).await?;
        if !resource.can_be_watched() {
            return Err(WatchError::Unwatchable);
        }
        if selection.namespace.is_some() && !resource.namespaced {
            return Err(WatchError::NotNamespaced);
        }
        Ok(Self {
            shared,
            api: shared.connection.api(&selection.api_version, &resource.plural).within(selection.namespace.as_deref()),
            plural: resource.plural,
            labels: &selection.labels,
            fields: selection.fields.clone(),
            metadata_only: planned.routes.iter().all(|&route| shared.plan.routes[route].needs_only_metadata()),
        })
    }

    /// Narrows to one object. A list by name needs no `get` permission, and the server reads one key.
    pub fn only(&self, object: &ObjectId) -> Self {
        let name = object.name().replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let fields = format!("metadata.name={name},{}", self.fields).trim_end_matches(',').to_owned();
        Self { api: self.api.clone().within(object.namespace()), fields, ..self.clone() }
    }

    /// How long to wait for data. A live server ends each watch request on time, so a longer silence means a dead one.
    pub fn read_timeout(&self) -> Duration {
        let request = self.request_time();
        request + (request / 12).max(Duration::from_secs(1))
    }

    /// How long the server is asked to keep a watch request open.
    pub fn request_time(&self) -> Duration {
        Duration::from_secs(self.shared.tuning.watch_timeout.as_secs().max(1))
    }

    /// Bookmarks come from the API server's watch cache, which Events don't have.
    pub fn lacks_bookmarks(&self) -> bool {
        ["/api/v1/", "/apis/events.k8s.io/"].iter().any(|group| self.api.path().starts_with(group))
            && self.plural == "events"
    }

    async fn open(&self, query: &[(&str, &str)], metadata_only: &str) -> Result<Body, Error> {
        let selectors = [("labelSelector", self.labels), ("fieldSelector", &self.fields)];
        let given = selectors.iter().chain(query).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let url = format!("{}?{query}", self.api.path());
        let chunks = self.shared.connection.stream(&url, if self.metadata_only { metadata_only } else { JSON }).await?;
        Ok(Box::pin(StreamReader::new(chunks.map_err(io::Error::other))))
    }

    async fn lines(&self, query: &[(&str, &str)]) -> Result<Lines, Error> {
        let body =
            self.open(&[&[("watch", "true"), ("allowWatchBookmarks", "true")], query].concat(), METADATA).await?;
        Ok(Lines { body, line: Vec::new(), read_timeout: self.read_timeout() })
    }

    pub async fn watch(&self, from: &Version) -> Result<Lines, Error> {
        let seconds = self.request_time().as_secs().to_string();
        self.lines(&[("resourceVersion", &from.to_string()), ("timeoutSeconds", &seconds)]).await
    }

    /// Streams every object as an `ADDED` event, then a bookmark. The request has no time limit, since a list may be
    /// long.
    pub async fn streaming_list(&self) -> Result<Lines, Error> {
        self.lines(&[("sendInitialEvents", "true"), ("resourceVersionMatch", "NotOlderThan")]).await
    }

    pub async fn page(&self, size: u32, token: &str) -> Result<Body, Error> {
        self.open(&[("limit", &size.to_string()), ("continue", token)], METADATA_LIST).await
    }

    /// The metadata of all objects of the kind, whatever the route selects.
    pub fn unfiltered(&self) -> Self {
        Self { fields: String::new(), ..self.cheapest() }
    }

    /// The same kind, asked for in the way that costs the server least.
    pub fn cheapest(&self) -> Self {
        Self { labels: "", metadata_only: true, ..self.clone() }
    }
}

pub(super) struct Lines {
    body: Body,
    line: Vec<u8>,
    read_timeout: Duration,
}

impl Lines {
    /// The next event, or `None` when the server ends the request.
    pub async fn next(&mut self) -> Result<Option<Frame<'_>>, WatchError> {
        self.line.clear();
        self.line.shrink_to(KEPT_BUFFER_BYTES);
        let mut body = (&mut self.body).take(MAX_BYTES as u64 + 1);
        let read = timeout(self.read_timeout, body.read_until(b'\n', &mut self.line)).await;
        match read.map_err(|_| WatchError::Silent)?.map_err(Error::unreachable)? {
            0 => Ok(None),
            length if length > MAX_BYTES => Err(WatchError::TooLong),
            _ if !self.line.ends_with(b"\n") => Err(WatchError::CutShort),
            _ => Ok(Some(Frame::parse(&self.line)?)),
        }
    }
}
