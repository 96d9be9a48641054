//! Pub/Sub's REST API, for looking at a set-up and at its dead letters.

use std::time::Duration;

use async_trait::async_trait;
use base64::{Engine, prelude::BASE64_STANDARD};
use google_cloud_auth::credentials::{CacheableResource, Credentials};
use reqwest::Client;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use watchpost_config::PubSubSink;

use super::{address, emulator};
use crate::{Delivery, Error, Receipt, Subscription};

/// A pull from an empty subscription ends well before this.
const CALL_TIMEOUT: Duration = Duration::from_secs(100);

/// How a subscription is set up.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attributes {
    /// `projects/PROJECT/subscriptions/NAME`
    pub name: String,
    /// Whether the subscription delivers each key's messages in order.
    #[serde(default)]
    pub enable_message_ordering: bool,
    #[serde(default)]
    dead_letter_policy: Value,
}

impl Attributes {
    pub fn dead_letter_topic(&self) -> Option<&str> {
        self.dead_letter_policy["deadLetterTopic"].as_str()
    }
}

/// A client with Application Default Credentials.
#[derive(Clone)]
pub struct Admin {
    http: Client,
    endpoint: String,
    credentials: Credentials,
}

impl Admin {
    /// Builds the client without making any request.
    pub fn new(settings: &PubSubSink) -> Result<Self, Error> {
        let (endpoint, credentials) = address(settings)?;
        let http = watchpost_http::tls::client().timeout(CALL_TIMEOUT).build();
        Ok(Self { http: http.map_err(super::describe)?, endpoint, credentials })
    }

    /// The subscriptions of a topic.
    pub async fn subscriptions(&self, topic: &str) -> Result<Vec<Attributes>, Error> {
        // The emulator lists nothing for a topic that is missing.
        self.call::<Value>(topic, None).await?;
        let listed: Value = self.call(&format!("{topic}/subscriptions?pageSize=1000"), None).await?;
        let mut all = Vec::new();
        for name in listed["subscriptions"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            all.push(self.call(name, None).await?);
        }
        Ok(all)
    }

    /// The subscription that a sink names, or if it names none, all of its topic's.
    pub(super) async fn subscriptions_of(&self, sink: &PubSubSink) -> Result<Vec<Attributes>, Error> {
        let mut found = self.subscriptions(&sink.topic).await?;
        if let Some(ours) = &sink.subscription {
            found.retain(|subscription| subscription.name == *ours);
        }
        Ok(found)
    }

    /// Pulls from a subscription a batch at a time. What is received stays hidden for `hold`.
    pub fn pull_from(&self, subscription: &str, hold: Duration) -> impl Subscription + use<> {
        Puller { admin: self.clone(), name: subscription.into(), hold }
    }

    /// Sends a GET, or a POST if there is a body.
    async fn call<T: DeserializeOwned>(&self, path: &str, body: Option<Value>) -> Result<T, Error> {
        let call = async {
            let url = format!("{}/v1/{path}", self.endpoint);
            let mut request = body.map_or_else(|| self.http.get(&url), |body| self.http.post(&url).json(&body));
            if let CacheableResource::New { data, .. } = self.credentials.headers(http::Extensions::new()).await? {
                request = request.headers(data);
            }
            let reply = request.send().await?;
            if reply.status().is_success() {
                return Ok(reply.json().await?);
            }
            let status = reply.status();
            let said = reply.json::<Value>().await.unwrap_or_default();
            anyhow::bail!("{} (HTTP {})", said["error"]["message"].as_str().unwrap_or_default(), status.as_u16())
        };
        call.await.map_err(|error: anyhow::Error| Error(format!("{path}: {error:#}")))
    }
}

#[derive(Clone)]
struct Puller {
    admin: Admin,
    name: String,
    hold: Duration,
}

impl Puller {
    async fn post(&self, verb: &str, body: Value) -> Result<Value, Error> {
        if body["ackIds"] == json!([]) {
            return Ok(Value::Null);
        }
        self.admin.call(&format!("{}:{verb}", self.name), Some(body)).await
    }

    /// A pull may return nothing while messages wait, so the subscription counts as empty only after several tries.
    async fn pull(&self) -> Result<Vec<Value>, Error> {
        const EMPTY_PULLS: usize = 3;
        // Only for the emulator: with `returnImmediately`, the real Pub/Sub misses waiting messages far more often.
        let request = json!({"maxMessages": 100, "returnImmediately": emulator().is_some()});
        for _ in 0..EMPTY_PULLS {
            if let Value::Array(messages) = self.post("pull", request.clone()).await?["receivedMessages"].take()
                && !messages.is_empty()
            {
                return Ok(messages);
            }
        }
        Ok(Vec::new())
    }

    async fn hide(&self, ids: impl serde::Serialize, time: Duration) -> Result<(), Error> {
        self.post("modifyAckDeadline", json!({"ackIds": ids, "ackDeadlineSeconds": time.as_secs()})).await.map(drop)
    }
}

#[async_trait]
impl Subscription for Puller {
    async fn receive(&self, _: Duration) -> Result<(Vec<Delivery>, Box<dyn Receipt>), Error> {
        let unpack = |received: &Value| {
            let text = |pointer| received.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let body = BASE64_STANDARD.decode(text("/message/data")).unwrap_or_default();
            (Delivery::new(text("/message/messageId"), body), text("/ackId").to_owned())
        };
        let (deliveries, ids) = self.pull().await?.iter().map(unpack).unzip();
        self.hide(&ids, self.hold).await?;
        Ok((deliveries, Box::new(Held { puller: self.clone(), ids })))
    }
}

struct Held {
    puller: Puller,
    ids: Vec<String>,
}

#[async_trait]
impl Receipt for Held {
    async fn settle(self: Box<Self>, done: &[bool]) -> Result<(), Error> {
        let those = |wanted| self.ids.iter().zip(done).filter(move |(_, done)| **done == wanted).map(|(id, _)| id);
        self.puller.post("acknowledge", json!({"ackIds": those(true).collect::<Vec<_>>()})).await?;
        self.puller.hide(those(false).collect::<Vec<_>>(), Duration::ZERO).await
    }

    async fn release(self: Box<Self>) -> Result<(), Error> {
        self.puller.hide(&self.ids, Duration::ZERO).await
    }
}
