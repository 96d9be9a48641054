//! What goes into a queue.

use watchpost_event::{Event, Heartbeat, Unreadable, digest};

/// What a message says.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are events")]
pub enum Content {
    /// Something happened to an object.
    Event(Event),
    /// The forwarder is healthy.
    Heartbeat(Heartbeat),
}

impl Content {
    /// Reads a message's body.
    pub fn parse(json: &[u8]) -> Result<Self, Unreadable> {
        Event::parse(json).map(Self::Event).or_else(|error| Heartbeat::parse(json).map(Self::Heartbeat).ok_or(error))
    }

    /// The `id` attribute.
    pub fn id(&self) -> &str {
        match self {
            Self::Event(event) => &event.id,
            Self::Heartbeat(beat) => &beat.id,
        }
    }
}

/// One event on its way to a sink.
pub struct Message {
    pub content: Content,
    /// `content`, encoded as JSON.
    pub body: String,
    /// New for each send, and the same for that send's retries.
    pub send_id: String,
}

impl Message {
    /// Encodes an event. If it exceeds `max_bytes`, its `previous` is dropped, and if need be all but the object's
    /// identity.
    pub fn new(mut event: Event, send_id: String, max_bytes: usize) -> Self {
        let mut body = event.to_json();
        if body.len() > max_bytes && event.previous().is_some() {
            event.set_previous(None);
            body = event.to_json();
        }
        if body.len() > max_bytes && event.data.take().is_some() {
            event.truncated = true;
            body = event.to_json();
        }
        Self { content: Content::Event(event), body, send_id }
    }

    /// The event, unless this is a heartbeat.
    pub fn event(&self) -> Option<&Event> {
        match &self.content {
            Content::Event(event) => Some(event),
            Content::Heartbeat(_) => None,
        }
    }

    /// The partition key, or its hash where a queue would refuse it.
    pub fn group(&self) -> String {
        let key = match &self.content {
            Content::Event(event) => event.partition_key.clone(),
            Content::Heartbeat(beat) => beat.partition_key(),
        };
        let fits = (1..=128).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic());
        if fits { key } else { digest([key]) }
    }
}

impl From<Heartbeat> for Message {
    fn from(beat: Heartbeat) -> Self {
        Self { body: beat.to_json(), send_id: beat.id.clone(), content: Content::Heartbeat(beat) }
    }
}

#[cfg(test)]
mod tests {
    use watchpost_event::{Change, Identity};

    use super::*;

    #[test]
    fn past_a_sinks_limit_previous_is_dropped_before_the_fields() {
        let state = |spec: &str| format!(r#""apiVersion":"v1","kind":"Pod","metadata":{{"name":"a"}},"spec":"{spec}""#);
        let data = format!(r#"{{{},"previous":{{{}}}}}"#, state(&"new".repeat(100)), state(&"old".repeat(100)));
        let head = r#""specversion":"1.0","id":"1","source":"/clusters/c","type":"watchpost.object.changed""#;
        let event = Event::parse(format!(r#"{{{head},"data":{data}}}"#).as_bytes()).unwrap();
        let sent = [1000, 700, 300].map(|limit| {
            let body = Message::new(event.clone(), "s".into(), limit).body;
            ["new", "old", "truncated"].map(|word| body.contains(word))
        });
        assert_eq!(sent, [[true, true, false], [true, false, false], [false, false, true]]);
    }

    #[test]
    fn a_key_that_a_queue_would_refuse_is_hashed() {
        let group = |key: &str| {
            let mut event = Event::new("1".into(), "c".into(), Change::Added, Identity::default());
            event.partition_key = key.into();
            Message::new(event, "s".into(), usize::MAX).group()
        };
        let longest = "a".repeat(128);
        assert_eq!(group(&longest), longest);
        for key in [&format!("{longest}a"), "c/Role/a b", "c/Role/é"] {
            assert_eq!(group(key), digest([key]));
        }
    }
}
