//! What the replay server writes, in the encoding that a request asks for.

use axum::http::HeaderMap;
use serde_json::json;

use crate::{
    objects::{Kind, Template, Values},
    protobuf::{ProtobufTemplate, field, frame, varint, wrapped},
};

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const ENDS_LIST: &str = "k8s.io/initial-events-end";
const GONE: u64 = 410;

#[derive(Clone, Copy)]
pub enum Encoding {
    Json,
    Protobuf,
}

impl Encoding {
    pub fn asked_for(headers: &HeaderMap) -> Self {
        let accept = headers.get("accept").map_or(&[][..], |accept| accept.as_bytes());
        if accept.starts_with(PROTOBUF.as_bytes()) { Self::Protobuf } else { Self::Json }
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => JSON,
            Self::Protobuf => PROTOBUF,
        }
    }
}

/// Writes the objects of one kind.
pub struct Encoder {
    kind: Kind,
    json: Template,
    protobuf: ProtobufTemplate,
}

impl Encoder {
    pub fn of(kind: Kind) -> Self {
        Self { kind, json: Template::of(kind), protobuf: ProtobufTemplate::of(kind) }
    }

    pub fn event(&self, encoding: Encoding, event_type: &str, object: &Values) -> Vec<u8> {
        match encoding {
            Encoding::Json => line(event_type, &self.json.fill(object)),
            Encoding::Protobuf => frame(event_type, &wrapped(self.kind.name(), &self.protobuf.fill(object))),
        }
    }

    /// The bookmark that ends a streamed list.
    pub fn end_of_list(&self, encoding: Encoding, version: u64) -> Vec<u8> {
        let version = version.to_string();
        match encoding {
            Encoding::Json => {
                let metadata = json!({"resourceVersion": version, "annotations": {ENDS_LIST: "true"}});
                line("BOOKMARK", &json!({"metadata": metadata}).to_string())
            }
            Encoding::Protobuf => {
                let annotation = [field(1, ENDS_LIST), field(2, "true")].concat();
                let metadata = [field(6, version), field(12, annotation)].concat();
                frame("BOOKMARK", &wrapped(self.kind.name(), &field(1, metadata)))
            }
        }
    }

    /// The error that makes a client list again.
    pub fn expired(encoding: Encoding) -> Vec<u8> {
        match encoding {
            Encoding::Json => line("ERROR", &json!({"code": GONE, "message": "too old"}).to_string()),
            Encoding::Protobuf => {
                let status = [field(3, "too old"), varint(6 << 3), varint(GONE)].concat();
                frame("ERROR", &wrapped("Status", &status))
            }
        }
    }

    /// One page of a list. `next` is its `continue` token.
    pub fn page(&self, encoding: Encoding, version: u64, next: &str, objects: &[Values]) -> Vec<u8> {
        let version = version.to_string();
        match encoding {
            Encoding::Json => {
                let items: Vec<_> = objects.iter().map(|object| self.json.fill(object)).collect();
                let metadata = json!({"resourceVersion": version, "continue": next});
                format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(",")).into()
            }
            Encoding::Protobuf => {
                let mut list = field(1, [field(2, version), field(3, next)].concat());
                for object in objects {
                    list.append(&mut field(2, self.protobuf.fill(object)));
                }
                wrapped(&format!("{}List", self.kind.name()), &list)
            }
        }
    }
}

fn line(event_type: &str, object: &str) -> Vec<u8> {
    [r#"{"type":""#, event_type, r#"","object":"#, object, "}\n"].concat().into()
}
