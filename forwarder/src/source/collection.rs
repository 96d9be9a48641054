//! The list and watch requests, read as raw bytes and in bounded memory.

use std::{io, pin::Pin, time::Duration};

use futures::TryStreamExt;
use tokio::io::AsyncBufRead;
use tokio_util::io::StreamReader;
use url::form_urlencoded;
use watchpost_kubernetes::{Api, Error};
use watchpost_protobuf::MEDIA_TYPE as PROTOBUF;

use super::{WatchError, encoding::Decoder, events::Events};
use crate::{
    ids::WatchId,
    object::{ObjectId, Version},
    shared::Shared,
};

const JSON: &str = "application/json";
const METADATA: &str = ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

pub(super) type Body = Pin<Box<dyn AsyncBufRead + Send>>;

pub(super) struct Reply<'a> {
    pub body: Body,
    /// `None` if the body is JSON.
    pub decoder: Option<Decoder<'a>>,
}

/// One watch's objects on the API server.
#[derive(Clone)]
pub(super) struct Collection<'a> {
    pub shared: &'a Shared,
    watch: WatchId,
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
            watch,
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

    /// `as_metadata` is the media type's parameters that ask for metadata alone.
    async fn open(&self, query: &[(&str, &str)], as_metadata: &str) -> Result<Reply<'a>, Error> {
        let selectors = [("labelSelector", self.labels), ("fieldSelector", &self.fields)];
        let given = selectors.iter().chain(query).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let url = format!("{}?{query}", self.api.path());

        let decoder = Decoder::for_request(self.shared, self.watch, self.metadata_only).await;
        let parameters = if self.metadata_only { as_metadata } else { "" };
        let mut accept = Vec::from_iter(decoder.is_some().then(|| format!("{PROTOBUF}{parameters}")));
        accept.extend(self.metadata_only.then(|| format!("{JSON}{parameters}")));
        accept.push(JSON.into());

        let reply = self.shared.connection.stream(&url, &accept.join(","), watchpost_protobuf::status_as_json).await?;
        let content_type = reply.headers().get("content-type").map_or(&[][..], |value| value.as_bytes());
        let decoder = decoder.filter(|_| content_type.starts_with(PROTOBUF.as_bytes()));
        Ok(Reply { body: Box::pin(StreamReader::new(reply.into_body().map_err(io::Error::other))), decoder })
    }

    async fn events(&self, query: &[(&str, &str)]) -> Result<Events<'a>, Error> {
        let query = [&[("watch", "true"), ("allowWatchBookmarks", "true")], query].concat();
        Ok(Events::of(self.open(&query, METADATA).await?, self.read_timeout()))
    }

    pub async fn watch(&self, from: &Version) -> Result<Events<'a>, Error> {
        let seconds = self.request_time().as_secs().to_string();
        self.events(&[("resourceVersion", &from.to_string()), ("timeoutSeconds", &seconds)]).await
    }

    /// Streams every object as an `ADDED` event, then a bookmark. The request has no time limit, since a list may be
    /// long.
    pub async fn streaming_list(&self) -> Result<Events<'a>, Error> {
        self.events(&[("sendInitialEvents", "true"), ("resourceVersionMatch", "NotOlderThan")]).await
    }

    pub async fn page(&self, size: u32, token: &str) -> Result<Reply<'a>, Error> {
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
