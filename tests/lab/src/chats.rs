//! Stand-ins for the webhooks of Teams, Discord and Google Chat. Each enforces its service's documented rules.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{Call, Proxy, Reply, endpoints::json_body};

#[derive(Clone, Copy)]
pub enum Service {
    Teams,
    Discord,
    GoogleChat,
}

pub struct Chat {
    pub proxy: Proxy,
    service: Service,
    room: Arc<Mutex<Room>>,
}

#[derive(Default)]
struct Room {
    messages: Vec<(Instant, String)>,
    /// How many of the messages would have notified someone by name.
    mentions: usize,
}

/// A message's text, and whether it mentions someone.
type Posted = Result<(String, bool), Reply>;

impl Chat {
    pub async fn start(service: Service) -> Self {
        let room = Arc::<Mutex<Room>>::default();
        let shared = room.clone();
        let proxy = Proxy::start(move |call: &Call| shared.lock().unwrap().post(service, call)).await;
        Self { proxy, service, room }
    }

    pub fn url(&self) -> String {
        format!("{}{}", self.proxy.url, self.service.address())
    }

    pub fn messages(&self) -> Vec<String> {
        self.room.lock().unwrap().messages.iter().map(|(_, text)| text.clone()).collect()
    }

    pub fn mentions(&self) -> usize {
        self.room.lock().unwrap().mentions
    }
}

impl Service {
    fn address(self) -> &'static str {
        match self {
            Self::Teams => "/workflows/1/triggers/manual/paths/invoke?api-version=1&sig=hunter2hunter2",
            Self::Discord => "/api/webhooks/1/hunter2hunter2",
            Self::GoogleChat => "/v1/spaces/A/messages?key=k&token=hunter2hunter2",
        }
    }

    /// How many messages are taken within how long.
    fn rate(self) -> (usize, Duration) {
        match self {
            Self::Teams => (4, Duration::from_secs(1)),
            Self::Discord => (5, Duration::from_secs(2)),
            Self::GoogleChat => (1, Duration::from_secs(1)),
        }
    }
}

impl Room {
    fn post(&mut self, service: Service, call: &Call) -> Reply {
        if call.method != "POST" || !call.uri.starts_with(service.address()) {
            return Reply::new(404, "");
        }
        let (most, within) = service.rate();
        let oldest_that_counts = self.messages.iter().rev().nth(most - 1);
        if let Some(wait) = oldest_that_counts.and_then(|(sent, _)| within.checked_sub(sent.elapsed())) {
            return match service {
                // At a URL with no API version, Discord counts in milliseconds.
                Service::Discord => Reply::new(429, "").with("retry-after", &(wait.as_millis() + 1).to_string()),
                Service::Teams | Service::GoogleChat => Reply::new(429, ""),
            };
        }
        let Some(body) = json_body(call) else { return Reply::new(400, "the body is no JSON") };
        let (posted, status) = match service {
            Service::Teams => (teams(&body), 202),
            Service::Discord => (discord(&body), if call.param("wait") == "true" { 200 } else { 204 }),
            Service::GoogleChat => (google_chat(&body), 200),
        };
        match posted {
            Ok((text, mentions_someone)) => {
                self.messages.push((Instant::now(), text));
                self.mentions += usize::from(mentions_someone);
                Reply::new(status, "")
            }
            Err(refusal) => refusal,
        }
    }
}

fn text_within(value: &Value, longest: usize) -> Result<&str, Reply> {
    let text = value.as_str().filter(|text| (1..=longest).contains(&text.chars().count()));
    text.ok_or_else(|| Reply::json(400, &json!({"message": "the text is empty or too long"})))
}

fn discord(body: &Value) -> Posted {
    let text = text_within(&body["content"], 2000)?;
    let allowed = &body["allowed_mentions"];
    let has = |list: &str, item: &str| allowed[list].as_array().is_some_and(|items| items.contains(&item.into()));
    let is_parsed = |kind| allowed.is_null() || has("parse", kind);
    let mut ids = text.split("<@").skip(1).filter_map(|rest| Some(rest.split_once('>')?.0.trim_start_matches('&')));
    let mentions_one = ids.any(|id| is_parsed("users") || is_parsed("roles") || has("users", id) || has("roles", id));
    let mentions_all = (text.contains("@everyone") || text.contains("@here")) && is_parsed("everyone");
    Ok((text.into(), mentions_one || mentions_all))
}

fn google_chat(body: &Value) -> Posted {
    let text = text_within(&body["text"], 4096)?;
    Ok((text.into(), text.contains("<users/")))
}

fn teams(body: &Value) -> Posted {
    if body.to_string().encode_utf16().count() * 2 > 28_000 {
        return Err(Reply::new(413, "RequestEntityTooLarge"));
    }
    let attachment = &body["attachments"][0];
    let card = &attachment["content"];
    let is_card =
        attachment["contentType"] == "application/vnd.microsoft.card.adaptive" && card["type"] == "AdaptiveCard";
    let blocks =
        card["body"].as_array().filter(|_| body["type"] == "message" && is_card && card["version"].is_string());
    let line =
        |block: &Value| block["inlines"].as_array()?.iter().map(|run| run["text"].as_str()).collect::<Option<String>>();
    let lines: Option<Vec<_>> = blocks.and_then(|blocks| blocks.iter().map(line).collect());
    let lines = lines.ok_or_else(|| Reply::new(400, "the body is no message with an Adaptive Card"))?;
    Ok((lines.join("\n"), card["msteams"]["entities"].is_array()))
}
