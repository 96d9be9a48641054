//! Runs ministack to emulate SQS and Lambda, behind a proxy that enforces the SQS rules that ministack lacks.

use std::sync::Arc;

use async_trait::async_trait;
use axum::response::Response;
use serde_json::{Value, json};

use crate::{Backend, Call, Fault, Lab, Process, Proxy, Reply, free_port, http_client, proxy::Upstream, tool};

pub const ACCOUNT: &str = "000000000000";
/// How many times a message can be received before it becomes a dead letter.
pub const MAX_RECEIVES: usize = 5;

pub struct Sqs {
    pub proxy: Proxy,
    pub(crate) ministack: Upstream,
    _server: Process,
}

impl Sqs {
    pub async fn start(lab: &Lab) -> Self {
        let port = free_port().to_string();
        let mut command = lab.command(tool("ministack"));
        // By default, ministack listens on every interface and removes containers through Docker.
        command.envs([("BIND_HOST", "127.0.0.1"), ("MINISTACK_HOST", "127.0.0.1"), ("GATEWAY_PORT", &port)]);
        command.envs([
            ("SFTP_ENABLED", "0"),
            ("IOT_MTLS_ENABLED", "0"),
            ("DOCKER_HOST", &format!("unix://{}", lab.path("no-docker"))),
        ]);
        // If ministack saw `AWS_ENDPOINT_URL`, it would force its own value on each function, in place of the lab's.
        command.env_remove("AWS_ENDPOINT_URL").env("TMPDIR", &lab.env()["HOME"]);
        let mut server = Process::start(lab, &mut command);
        // We give up an idle connection well before ministack would close it under a request.
        let client = http_client().pool_idle_timeout(std::time::Duration::from_secs(30)).build().unwrap();
        let ministack = Upstream { client, url: format!("http://127.0.0.1:{port}") };
        server.serves(&format!("{}/_ministack/health", ministack.url)).await;

        let proxy = Proxy::start(Strict(ministack.clone())).await;
        lab.set_env("AWS_ENDPOINT_URL_SQS", &proxy.url);
        lab.set_env("AWS_ENDPOINT_URL_LAMBDA", &ministack.url);
        Self { proxy, ministack, _server: server }
    }

    /// A request to ministack itself, which routes by the service in the signature's scope.
    pub(crate) fn request(&self, method: reqwest::Method, service: &str, path: &str) -> reqwest::RequestBuilder {
        let scope = format!(
            "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        self.ministack.client.request(method, format!("{}{path}", self.ministack.url)).header("authorization", scope)
    }

    pub(crate) async fn post(&self, service: &str, path: &str, target: &str, body: &Value) -> Value {
        let mut request = self.request(reqwest::Method::POST, service, path);
        if !target.is_empty() {
            request = request.header("x-amz-target", target).header("content-type", "application/x-amz-json-1.0");
        }
        let reply = request.body(body.to_string()).send().await.unwrap();
        assert!(reply.status().is_success(), "{}", reply.text().await.unwrap());
        reply.json().await.unwrap_or_default()
    }

    pub async fn call(&self, action: &str, body: Value) -> Value {
        self.post("sqs", "/", &format!("AmazonSQS.{action}"), &body).await
    }

    pub fn url(&self, queue: &str) -> String {
        format!("{}/{ACCOUNT}/{queue}.fifo", self.proxy.url)
    }

    pub(crate) fn arn(queue: &str) -> String {
        format!("arn:aws:sqs:us-east-1:{ACCOUNT}:{queue}.fifo")
    }

    /// Makes a FIFO queue with a dead-letter queue `NAME-dead`, and gives its entry for `sinks:`.
    pub async fn create(&self, queue: &str) -> String {
        let dead = format!("{queue}-dead");
        self.call("CreateQueue", json!({"QueueName": format!("{dead}.fifo"), "Attributes": {"FifoQueue": "true"}}))
            .await;
        let redrive = json!({"deadLetterTargetArn": Self::arn(&dead), "maxReceiveCount": MAX_RECEIVES}).to_string();
        let attributes = json!({"FifoQueue": "true", "VisibilityTimeout": "2", "RedrivePolicy": redrive});
        self.call("CreateQueue", json!({"QueueName": format!("{queue}.fifo"), "Attributes": attributes})).await;
        format!("{{sqs: {{queueUrl: '{}'}}}}", self.url(queue))
    }

    pub async fn set(&self, queue: &str, attributes: Value) {
        self.call("SetQueueAttributes", json!({"QueueUrl": self.url(queue), "Attributes": attributes})).await;
    }

    /// Sends under a new deduplication id.
    pub async fn put(&self, queue: &str, group: &str, body: &str) {
        let id = uuid::Uuid::new_v4().to_string();
        let message = json!({"QueueUrl": self.url(queue), "MessageBody": body, "MessageGroupId": group, "MessageDeduplicationId": id});
        self.call("SendMessage", message).await;
    }

    /// Receives and deletes all that is there.
    pub async fn take(&self, queue: &str) -> Vec<String> {
        let mut bodies = Vec::new();
        loop {
            let reply = self
                .call(
                    "ReceiveMessage",
                    json!({"QueueUrl": self.url(queue), "MaxNumberOfMessages": 10, "VisibilityTimeout": 60}),
                )
                .await;
            let Some(messages) = reply["Messages"].as_array().filter(|messages| !messages.is_empty()) else {
                return bodies;
            };
            for message in messages {
                bodies.push(message["Body"].as_str().unwrap().into());
                self.call(
                    "DeleteMessage",
                    json!({"QueueUrl": self.url(queue), "ReceiptHandle": message["ReceiptHandle"]}),
                )
                .await;
            }
        }
    }

    /// The number of messages that are waiting or in flight.
    pub async fn depth(&self, queue: &str) -> usize {
        let reply =
            self.call("GetQueueAttributes", json!({"QueueUrl": self.url(queue), "AttributeNames": ["All"]})).await;
        let count = |name| reply["Attributes"][name].as_str().unwrap().parse::<usize>().unwrap();
        count("ApproximateNumberOfMessages") + count("ApproximateNumberOfMessagesNotVisible")
    }

    /// Every event that the product has sent to a queue.
    pub fn published(&self, queue: &str) -> Vec<Value> {
        self.proxy.calls(publishes_to(queue)).iter().flat_map(events_in).collect()
    }
}

pub fn is_publish(call: &Call) -> bool {
    call.header("x-amz-target") == "AmazonSQS.SendMessageBatch"
}

pub fn publishes_to(queue: &str) -> impl Fn(&Call) -> bool + use<> {
    let ending = format!("/{queue}.fifo");
    move |call| is_publish(call) && call.json()["QueueUrl"].as_str().unwrap().ends_with(&ending)
}

pub fn events_in(call: &Call) -> Vec<Value> {
    let body = |entry: &Value| serde_json::from_str(entry["MessageBody"].as_str().unwrap()).unwrap();
    call.json()["Entries"].as_array().unwrap().iter().map(body).collect()
}

pub fn error(status: u16, code: &str) -> Reply {
    Reply::json(status, &json!({"__type": format!("com.amazonaws.sqs#{code}"), "message": "from the lab"}))
}

/// Answers 200, with the entries that mention `text` failed and the others sent.
pub fn fail_entries(text: &'static str, code: &'static str) -> Fault {
    Fault::Custom(Arc::new(move |call, backend| {
        Box::pin(async move { send_all_but(&*backend, call, code, |entry| entry.to_string().contains(text)).await })
    }))
}

async fn send_all_but(backend: &dyn Backend, call: Call, code: &str, fails: impl Fn(&Value) -> bool) -> Response {
    let mut request = call.json();
    let (failed, sent): (Vec<_>, Vec<_>) = request["Entries"].as_array().unwrap().iter().cloned().partition(fails);
    if failed.is_empty() {
        return backend.answer(call).await;
    }
    let mut reply = json!({});
    if !sent.is_empty() {
        request["Entries"] = sent.into();
        reply = serde_json::from_slice(
            &Reply::of(backend.answer(Call { body: request.to_string().into(), ..call }).await).await.body,
        )
        .unwrap();
    }
    let failure = |entry: &Value| json!({"Id": entry["Id"], "Code": code, "SenderFault": code != "InternalError", "Message": "from the lab"});
    reply["Failed"] = failed.iter().map(failure).collect();
    Reply::json(200, &reply).into()
}

/// Converts `MaximumConcurrency` to a number. In an event source mapping that CloudFormation made, ministack leaves it
/// as a string, which SDKs can't parse.
fn with_numbers(reply: &Reply) -> Reply {
    let mut listed: Value = serde_json::from_str(reply.text()).unwrap();
    for mapping in listed.get_mut("EventSourceMappings").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(limit) = mapping.pointer_mut("/ScalingConfig/MaximumConcurrency")
            && let Some(text) = limit.as_str()
        {
            *limit = text.parse::<u32>().unwrap().into();
        }
    }
    Reply::json(reply.status.into(), &listed)
}

struct Strict(Upstream);

#[async_trait]
impl Backend for Strict {
    async fn answer(&self, call: Call) -> Response {
        if call.path().contains("/event-source-mappings") {
            return with_numbers(&Reply::of(self.0.answer(call).await).await).into();
        }
        if !is_publish(&call) {
            return self.0.answer(call).await;
        }
        let is_bad = |id: &str| id.len() > 128 || !id.bytes().all(|byte| byte.is_ascii_graphic());
        let has_bad_id = |entry: &Value| {
            ["MessageGroupId", "MessageDeduplicationId"].iter().any(|name| entry[name].as_str().is_some_and(is_bad))
        };
        send_all_but(&self.0, call, "InvalidParameterValue", has_bad_id).await
    }
}
