//! Where events can go.

use std::{collections::BTreeMap, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use watchpost_event::digest;

use crate::{Period, TextOr, WebUrl};

/// The built-in sink that runs a function inside the forwarder.
pub const LOCAL_SINK: &str = "local";

/// One entry of `sinks:`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub enum Sink {
    /// An Amazon SQS queue.
    Sqs(SqsSink),
    /// A Google Pub/Sub topic.
    PubSub(PubSubSink),
    /// An endpoint that takes CloudEvents.
    Http(HttpSink),
    /// Standard output, one event a line.
    Stdout {},
}

impl Sink {
    /// Where events end up. When this changes, the new consumer is sent everything.
    pub fn address(&self) -> String {
        match self {
            Self::Sqs(sqs) => sqs.queue_url.as_str().into(),
            Self::PubSub(pubsub) => pubsub.topic.clone(),
            Self::Http(HttpSink { url: TextOr::Text(url), .. }) => url.as_str().into(),
            Self::Http(HttpSink { url: TextOr::Map(secret), .. }) => secret.address(),
            Self::Stdout {} => "stdout".into(),
        }
    }

    /// How often the sink is sent a heartbeat, if at all.
    pub fn heartbeat(&self) -> Option<Period> {
        match self {
            Self::Sqs(SqsSink { heartbeat, .. })
            | Self::PubSub(PubSubSink { heartbeat, .. })
            | Self::Http(HttpSink { heartbeat, .. }) => *heartbeat,
            Self::Stdout {} => None,
        }
    }
}

/// An Amazon SQS queue.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SqsSink {
    /// Ends in `.fifo` for a queue that keeps order.
    pub queue_url: WebUrl,
    /// Allows a standard queue, in which an old state can arrive last.
    #[serde(default)]
    pub unordered: bool,
    /// The queue's `MaximumMessageSize`, where that is below SQS's own limit.
    pub max_message_bytes: Option<usize>,
    /// How often to send a heartbeat.
    pub heartbeat: Option<Period>,
}

/// A Google Pub/Sub topic.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PubSubSink {
    /// `projects/PROJECT/topics/NAME`
    #[serde(deserialize_with = "topic")]
    pub topic: String,
    /// `projects/PROJECT/subscriptions/NAME`, for `watchpost work`.
    #[serde(default, deserialize_with = "subscription")]
    pub subscription: Option<String>,
    /// A regional endpoint. Pub/Sub keeps order only among messages published in one region.
    pub endpoint: Option<WebUrl>,
    /// How often to send a heartbeat.
    pub heartbeat: Option<Period>,
}

fn topic<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    in_project(from, "topics")
}

fn subscription<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    in_project(from, "subscriptions").map(Some)
}

fn in_project<'de, D: Deserializer<'de>>(from: D, collection: &str) -> Result<String, D::Error> {
    let text = String::deserialize(from)?;
    match text.split('/').collect::<Vec<_>>()[..] {
        ["projects", project, found, name] if found == collection && !project.is_empty() && !name.is_empty() => {
            Ok(text)
        }
        _ => Err(de::Error::custom(format!("write `{text}` as projects/PROJECT/{collection}/NAME"))),
    }
}

/// An endpoint that takes CloudEvents in structured mode.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HttpSink {
    /// Where to post.
    pub url: TextOr<WebUrl, SecretUrl>,
    /// Extra headers, by name.
    #[serde(default)]
    pub headers: BTreeMap<String, TextOr<String, HeaderValue>>,
    /// PEM certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// The largest body that the endpoint takes.
    pub max_message_bytes: Option<usize>,
    /// How often to send a heartbeat.
    pub heartbeat: Option<Period>,
}

/// Where a URL is kept.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum SecretUrl {
    /// This environment variable.
    Env(String),
    /// This file, read for each request so that it can be rotated.
    File(PathBuf),
}

impl SecretUrl {
    /// An address made from where the secret is kept and not from its value, so that rotating the secret doesn't count
    /// as a new consumer. Checkpoints hold a hash of this exact form.
    fn address(&self) -> String {
        let place = match self {
            Self::Env(name) => name.as_bytes(),
            Self::File(path) => path.as_os_str().as_encoded_bytes(),
        };
        format!("https://{}.invalid/", digest([place]))
    }
}

/// Where a header's value comes from.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum HeaderValue {
    /// This text, which should be no secret.
    Value(String),
    /// This environment variable.
    Env(String),
    /// This file, read for each request so that it can be rotated.
    File(PathBuf),
}
