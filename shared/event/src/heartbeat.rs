//! The event that a healthy forwarder sends at intervals, to show that it is running.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::{digest, envelope::SOURCE_PREFIX};

/// Tells a consumer that every watch that feeds its sink is running. A heartbeat isn't about any object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    /// Unique to each heartbeat.
    pub id: String,
    /// The name of the forwarder's cluster.
    pub cluster: String,
    /// When the heartbeat was sent.
    pub time: Timestamp,
}

impl Heartbeat {
    /// The `type` attribute.
    pub const TYPE: &str = "watchpost.heartbeat";

    pub fn new(cluster: &str, sink: &str, time: Timestamp) -> Self {
        Self { id: digest([cluster, sink, &time.to_string()]), cluster: cluster.into(), time }
    }

    /// Returns `None` if the message isn't a heartbeat.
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

    /// Heartbeats have their own partition key, so that a failing object can't delay them.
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
