//! Stand-ins for the services that the recipes call. Each enforces its service's documented rules.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{Call, Proxy, Reply};

/// Slack's incoming webhooks: JSON with a `text`, and a message a second after a short burst.
pub struct Slack {
    pub proxy: Proxy,
    channel: Arc<Mutex<Channel>>,
}

struct Channel {
    messages: Vec<String>,
    /// The time at which the rate limit's burst allowance will be full again.
    busy_until: Instant,
    refused: usize,
}

impl Slack {
    /// The path is the webhook's secret.
    const PATH: &str = "/services/T0000/B0000/hunter2hunter2";
    const BURST: Duration = Duration::from_secs(3);

    pub async fn start() -> Self {
        let channel = Arc::new(Mutex::new(Channel { messages: Vec::new(), busy_until: Instant::now(), refused: 0 }));
        let shared = channel.clone();
        let proxy = Proxy::start(move |call: &Call| shared.lock().unwrap().post(call)).await;
        Self { proxy, channel }
    }

    pub fn url(&self) -> String {
        format!("{}{}", self.proxy.url, Self::PATH)
    }

    pub fn messages(&self) -> Vec<String> {
        self.channel.lock().unwrap().messages.clone()
    }

    /// How many posts were refused by the rate limit.
    pub fn refused(&self) -> usize {
        self.channel.lock().unwrap().refused
    }
}

impl Channel {
    fn post(&mut self, call: &Call) -> Reply {
        if call.method != "POST" || call.uri != Slack::PATH {
            return Reply::new(404, "no_service");
        }
        let Some(message) = json_body(call) else { return Reply::new(400, "invalid_payload") };
        let Some(text) = message["text"].as_str().filter(|text| !text.is_empty()) else {
            return Reply::new(400, "no_text");
        };
        let now = Instant::now();
        if self.busy_until >= now + Slack::BURST {
            self.refused += 1;
            return Reply::new(429, "rate_limited").with("retry-after", "1");
        }
        self.busy_until = self.busy_until.max(now) + Duration::from_secs(1);
        self.messages.push(text.into());
        Reply::new(200, "ok")
    }
}

pub(crate) fn json_body(call: &Call) -> Option<Value> {
    serde_json::from_slice(&call.body).ok().filter(|_| call.header("content-type").starts_with("application/json"))
}

/// A service's records, by their keys.
type Records = Arc<Mutex<BTreeMap<String, Value>>>;

/// PagerDuty's Events API v2.
pub struct PagerDuty {
    pub proxy: Proxy,
    alerts: Records,
}

impl PagerDuty {
    pub const KEY: &str = "hunter2hunter2hunter2hunter2hunt";

    pub async fn start() -> Self {
        let alerts = Records::default();
        let shared = alerts.clone();
        let enqueue = move |call: &Call| match enqueue(call, &mut shared.lock().unwrap()) {
            Ok(key) => Reply::json(202, &json!({"status": "success", "message": "Event processed", "dedup_key": key})),
            Err(error) => Reply::json(400, &json!({"status": "invalid event", "errors": [error]})),
        };
        Self { proxy: Proxy::start(enqueue).await, alerts }
    }

    /// The summary of each alert that is open.
    pub fn open_alerts(&self) -> Vec<String> {
        self.alerts.lock().unwrap().values().map(|payload| payload["summary"].as_str().unwrap().into()).collect()
    }
}

fn enqueue(call: &Call, alerts: &mut BTreeMap<String, Value>) -> Result<String, &'static str> {
    let require = |holds: bool, error| if holds { Ok(()) } else { Err(error) };
    let has_text =
        |value: &Value, longest: usize| value.as_str().is_some_and(|text| (1..=longest).contains(&text.len()));
    require(call.method == "POST" && call.uri == "/v2/enqueue", "there is no such call")?;
    let event = json_body(call).ok_or("the body is no JSON")?;
    require(event["routing_key"] == PagerDuty::KEY, "the routing key is invalid")?;
    let (key, payload) = (&event["dedup_key"], &event["payload"]);
    require(key.is_null() || has_text(key, 255), "dedup_key is too long")?;

    match event["event_action"].as_str() {
        Some("trigger") => {
            require(has_text(&payload["summary"], 1024), "payload.summary is missing or too long")?;
            require(has_text(&payload["source"], usize::MAX), "payload.source is missing")?;
            let severities = ["critical", "error", "warning", "info"];
            require(severities.iter().any(|severity| payload["severity"] == *severity), "payload.severity is invalid")?;
            let key = key.as_str().map_or_else(|| uuid::Uuid::new_v4().to_string(), Into::into);
            alerts.entry(key.clone()).or_insert(payload.clone());
            Ok(key)
        }
        Some("resolve") => {
            let key = key.as_str().ok_or("dedup_key is missing")?;
            alerts.remove(key);
            Ok(key.into())
        }
        _ => Err("event_action is invalid"),
    }
}

/// A plain REST service behind a bearer token.
pub struct Inventory {
    pub proxy: Proxy,
    entries: Records,
}

impl Inventory {
    pub const TOKEN: &str = "inventory-hunter2";

    pub async fn start() -> Self {
        let entries = Records::default();
        let shared = entries.clone();
        let serve = move |call: &Call| {
            if call.header("authorization") != format!("Bearer {}", Self::TOKEN) {
                return Reply::new(401, "who are you?");
            }
            let mut entries = shared.lock().unwrap();
            match (call.method.as_str(), json_body(call)) {
                ("PUT", Some(entry)) => _ = entries.insert(call.uri.clone(), entry),
                ("DELETE", _) if !call.body.is_empty() => return Reply::new(400, "a DELETE has no body"),
                ("DELETE", _) if entries.remove(&call.uri).is_none() => return Reply::new(404, ""),
                ("DELETE", _) => {}
                _ => return Reply::new(405, ""),
            }
            Reply::new(204, "")
        };
        Self { proxy: Proxy::start(serve).await, entries }
    }

    pub fn entries(&self) -> Vec<Value> {
        self.entries.lock().unwrap().values().cloned().collect()
    }
}
