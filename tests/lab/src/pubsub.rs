//! Google's Pub/Sub emulator. Tests use its REST API, and watchpost uses its gRPC API.

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{Call, Lab, Process, Proxy, Reply, free_port, http_client, proxy::Upstream, tool};

pub struct PubSub {
    /// Only publishers can use the proxy, since it can't carry a streaming pull.
    pub proxy: Proxy,
    client: reqwest::Client,
    url: String,
    _server: Process,
}

impl PubSub {
    pub async fn start(lab: &Lab) -> Self {
        let port = free_port();
        let mut command = lab.command(tool("java"));
        command
            .args(["-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true", "-jar"])
            .arg(tool("pubsub-emulator"));
        let mut server = Process::start(lab, command.args(["--host=127.0.0.1", &format!("--port={port}")]));
        let url = format!("http://127.0.0.1:{port}");
        server.serves(&format!("{url}/v1/projects/lab/topics")).await;
        lab.set_env("PUBSUB_EMULATOR_HOST", &format!("127.0.0.1:{port}"));

        let proxy =
            Proxy::start(Upstream { client: http_client().http2_prior_knowledge().build().unwrap(), url: url.clone() })
                .await;
        Self { proxy, client: http_client().build().unwrap(), url, _server: server }
    }

    /// Programs that start from now on go through the proxy.
    pub fn divert(&self, lab: &Lab) {
        lab.set_env("PUBSUB_EMULATOR_HOST", self.proxy.url.trim_start_matches("http://"));
    }

    pub async fn call(&self, method: Method, path: &str, body: Value) -> Value {
        let reply = self
            .client
            .request(method, format!("{}/v1/projects/lab/{path}", self.url))
            .json(&body)
            .send()
            .await
            .unwrap();
        assert!(reply.status().is_success(), "{}", reply.text().await.unwrap());
        reply.json().await.unwrap()
    }

    /// Makes a topic and an ordered pull subscription of one name, and gives their entry for `sinks:`.
    pub async fn create(&self, name: &str) -> String {
        self.call(Method::PUT, &format!("topics/{name}"), json!({})).await;
        self.subscribe(name, name, None).await;
        format!("{{pubsub: {{topic: projects/lab/topics/{name}, subscription: projects/lab/subscriptions/{name}}}}}")
    }

    /// Like [`PubSub::create`], with a dead-letter topic and subscription `NAME-dead`. The entry names only the topic.
    pub async fn create_with_dead_letters(&self, name: &str) -> String {
        self.create(&format!("{name}-dead")).await;
        let topic = self.call(Method::PUT, &format!("topics/{name}"), json!({})).await["name"].take();
        let policy = json!({"deadLetterTopic": format!("projects/lab/topics/{name}-dead")});
        let subscription = json!({"topic": topic, "enableMessageOrdering": true, "deadLetterPolicy": policy});
        self.call(Method::PUT, &format!("subscriptions/{name}"), subscription).await;
        json!({"pubsub": {"topic": topic}}).to_string()
    }

    pub async fn subscribe(&self, name: &str, topic: &str, push_to: Option<&str>) {
        let subscription = json!({
            "topic": format!("projects/lab/topics/{topic}"),
            "enableMessageOrdering": true,
            "ackDeadlineSeconds": 60,
            "pushConfig": push_to.map(|url| json!({"pushEndpoint": url})),
        });
        self.call(Method::PUT, &format!("subscriptions/{name}"), subscription).await;
    }

    pub async fn put(&self, topic: &str, key: &str, body: &str) {
        let messages = json!({"messages": [{"data": BASE64_STANDARD.encode(body), "orderingKey": key}]});
        self.call(Method::POST, &format!("topics/{topic}:publish"), messages).await;
    }

    /// Pulls and acknowledges all that is there. Each message's `data` is decoded.
    pub async fn take(&self, subscription: &str) -> Vec<Value> {
        let mut messages = Vec::new();
        loop {
            let reply = self
                .call(
                    Method::POST,
                    &format!("subscriptions/{subscription}:pull"),
                    json!({"maxMessages": 100, "returnImmediately": true}),
                )
                .await;
            let Some(received) = reply["receivedMessages"].as_array() else { return messages };
            for mut message in received.iter().map(|one| one["message"].clone()) {
                message["data"] = String::from_utf8(BASE64_STANDARD.decode(message["data"].as_str().unwrap()).unwrap())
                    .unwrap()
                    .into();
                messages.push(message);
            }
            let ids: Value = received.iter().map(|one| one["ackId"].clone()).collect();
            self.call(Method::POST, &format!("subscriptions/{subscription}:acknowledge"), json!({"ackIds": ids})).await;
        }
    }
}

pub fn publishes_to(topic: &str, call: &Call) -> bool {
    call.path() == "/google.pubsub.v1.Publisher/Publish" && call.mentions(&format!("projects/lab/topics/{topic}"))
}

/// Protobuf keeps a message's data as it is, so the events can be read straight out of the request.
pub fn events_in(call: &Call) -> Vec<Value> {
    let starts = (0..call.body.len()).filter(|at| call.body[*at..].starts_with(br#"{"specversion""#));
    starts
        .map(|at| serde_json::Deserializer::from_slice(&call.body[at..]).into_iter().next().unwrap().unwrap())
        .collect()
}

/// A gRPC failure, by its code's number.
pub fn error(code: u8) -> Reply {
    Reply::new(200, "")
        .with("content-type", "application/grpc")
        .with("grpc-status", &code.to_string())
        .with("grpc-message", "lab")
}
