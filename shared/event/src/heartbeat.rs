//! The event that a healthy forwarder sends when it has nothing else to say.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::{digest, envelope::SOURCE_PREFIX};

/// Says that every watch behind a sink is running. It is about no object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    /// New for each beat.
    pub id: String,
    /// The name of the forwarder's cluster.
    pub cluster: String,
    /// When it was sent.
    pub time: Timestamp,
}

impl Heartbeat {
    /// The `type` attribute.
    pub const TYPE: &str = "watchpost.heartbeat";

    /// One beat for one sink.
    pub fn new(cluster: &str, sink: &str, time: Timestamp) -> Self {
        Self { id: digest([cluster, sink, &time.to_string()]), cluster: cluster.into(), time }
    }

    /// `None` if the message is anything else.
    pub fn parse(json: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Wire {
            id: String,
            source: String,
            r#type: String,
            time: Timestamp,
        }
        let wire = serde_json::from_slice::<Wire>(json).ok().filter(|wire| wire.r#type == Self::TYPE)?;
        Some(Self { id: wire.id, cluster: wire.source.strip_prefix(SOURCE_PREFIX)?.into(), time: wire.time })
    }

    /// The `source` attribute.
    pub fn source(&self) -> String {
        format!("{SOURCE_PREFIX}{}", self.cluster)
    }

    /// A group of its own, so that no failing object holds it up.
    pub fn partition_key(&self) -> String {
        format!("{}/heartbeat", self.cluster)
    }

    /// The event as one line of JSON.
    pub fn to_json(&self) -> String {
        let event = json!({
            "specversion": "1.0", "id": self.id, "source": self.source(), "type": Self::TYPE, "time": self.time,
            "datacontenttype": "application/json", "partitionkey": self.partition_key(), "data": {},
        });
        event.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_heartbeat_opens_whole_and_no_other_event_passes_for_one() {
        let stored = include_str!("../fixtures/heartbeat-v1.json");
        let beat = Heartbeat::parse(stored.as_bytes()).unwrap();
        assert_eq!((beat.cluster.as_str(), beat.to_json().as_str()), ("prod-eu", stored.trim_end()));
        assert_eq!(Heartbeat::parse(include_bytes!("../fixtures/event-v1.json")), None);
    }
}
