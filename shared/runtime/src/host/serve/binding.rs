//! The ways in which an event comes over HTTP: structured or binary, bare or inside a Pub/Sub push.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use base64::{Engine, prelude::BASE64_STANDARD};
use percent_encoding::percent_decode;
use serde::Deserialize;
use serde_json::{Map, Value};
use watchpost_queue::{Content, Delivery};

type Attributes = BTreeMap<String, String>;

#[derive(Deserialize)]
struct Push {
    message: Pushed,
}

#[derive(Deserialize)]
struct Pushed {
    data: String,
    #[serde(default)]
    attributes: Attributes,
}

/// An `Err` says why the request holds no event, and quotes none of it.
pub(super) fn delivery(headers: &HeaderMap, body: &[u8]) -> Result<Delivery, String> {
    let attributes: Attributes = (headers.iter())
        .filter(|(name, _)| *name == "content-type" || name.as_str().starts_with("ce-"))
        .map(|(name, value)| (name.to_string(), percent_decode(value.as_bytes()).decode_utf8_lossy().into_owned()))
        .collect();
    let event = if is_structured(&attributes) || attributes.contains_key("ce-specversion") {
        structured(&attributes, body)?
    } else {
        let Push { message } =
            serde_json::from_slice(body).map_err(|_| "neither a CloudEvent nor a Pub/Sub push with message.data")?;
        structured(
            &message.attributes,
            &BASE64_STANDARD.decode(message.data).map_err(|_| "message.data is not base64")?,
        )?
    };
    Ok(Delivery::new(Content::parse(&event).map_err(|error| error.to_string())?.id(), event))
}

fn is_structured(attributes: &Attributes) -> bool {
    attributes.get("content-type").is_some_and(|kind| kind.to_lowercase().starts_with("application/cloudevents"))
}

/// Converts an event to structured mode. In binary mode the content is only `data`, and the attributes come beside it.
fn structured(attributes: &Attributes, content: &[u8]) -> Result<Vec<u8>, String> {
    if is_structured(attributes) || !attributes.contains_key("ce-specversion") {
        return Ok(content.into());
    }
    let attribute = |(name, value): (&String, &String)| match name.strip_prefix("ce-")? {
        name @ ("truncated" | "gone" | "report" | "delivered") => Some((name.into(), (value != "false").into())),
        name => Some((name.into(), value.as_str().into())),
    };
    let mut event: Map<String, Value> = attributes.iter().filter_map(attribute).collect();
    event.insert(
        "data".into(),
        serde_json::from_slice(content).map_err(|error| format!("the data is not JSON: {error}"))?,
    );
    Ok(Value::Object(event).to_string().into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_binding_gives_the_same_event() {
        let data = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}});
        let whole = json!({"specversion": "1.0", "id": "é 1", "source": "/clusters/c", "type": "watchpost.object.added", "truncated": true, "report": true, "delivered": true, "data": data});
        let binary = |id| {
            [
                ("ce-specversion", "1.0"),
                ("ce-id", id),
                ("ce-source", "/clusters/c"),
                ("ce-type", "watchpost.object.added"),
                ("ce-truncated", "true"),
                ("ce-report", "true"),
                ("ce-delivered", "true"),
            ]
        };
        // A real push has both spellings of the id.
        let push = |content: &Value, attributes: &[(&str, &str)]| {
            let attributes: BTreeMap<_, _> = attributes.iter().copied().collect();
            json!({"message": {"data": BASE64_STANDARD.encode(content.to_string()), "attributes": attributes, "messageId": "1", "message_id": "1"}})
        };
        let structured = ("content-type", "application/cloudevents+json; charset=utf-8");

        for (headers, body) in [
            (&[structured][..], whole.clone()),
            (&binary("%C3%A9%201"), data.clone()),
            (&[], push(&whole, &[structured, ("ce-specversion", "1.0")])),
            (&[], push(&whole, &[])),
            (&[], push(&data, &binary("é 1"))),
        ] {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            let delivered = delivery(&headers, body.to_string().as_bytes()).unwrap();
            assert_eq!(serde_json::from_slice::<Value>(&delivered.body).unwrap(), whole, "{body}");
        }
    }
}
