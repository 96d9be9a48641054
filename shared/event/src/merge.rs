//! Merges two events about the same object into one, and manages the earlier state in `data.previous`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::{Cause, Change, Event, envelope::Head};

/// The key in `data` for the state that the consumer had before.
pub const PREVIOUS: &str = "previous";

/// What happened to an object, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct News {
    pub change: Change,
    pub cause: Option<Cause>,
}

impl News {
    pub const ADDED: Self = Self { change: Change::Added, cause: None };
    pub const CHANGED: Self = Self { change: Change::Changed, cause: None };
    pub const DELETED: Self = Self { change: Change::Deleted, cause: None };

    pub fn resynced(cause: Cause) -> Self {
        Self { change: Change::Resynced, cause: Some(cause) }
    }

    /// Merges this change and its cause with later ones.
    #[must_use]
    pub fn then(self, later: Self) -> Self {
        match (self.change, later.change) {
            (Change::Resynced, Change::Resynced) => Self { cause: self.cause.max(later.cause), ..later },
            _ if self.change.then(later.change) == later.change => later,
            _ => self,
        }
    }
}

impl Event {
    /// On a route with `previous`: the chosen fields as the sink last accepted them, in the object's own shape.
    pub fn previous(&self) -> Option<&RawValue> {
        #[derive(Deserialize)]
        struct Data<'a> {
            #[serde(borrow)]
            previous: &'a RawValue,
        }
        let Data { previous } = serde_json::from_str(self.data.as_ref()?.get()).ok()?;
        // On another route, a custom kind may have a field of its own by that name.
        let head: Head = serde_json::from_str(previous.get()).ok()?;
        head.is_of(&self.object).then_some(previous)
    }

    /// Replaces or removes whatever `data.previous` holds.
    pub fn set_previous(&mut self, previous: Option<&RawValue>) {
        self.set_in_data(PREVIOUS, previous);
    }

    /// Replaces `data.interim`, the other states that a tagger may have acted on. Returns whether that succeeded.
    pub fn set_interim(&mut self, states: &[impl Serialize]) -> bool {
        to_raw_value(states).is_ok_and(|states| self.set_in_data("interim", Some(&states)))
    }

    pub(crate) fn set_in_data(&mut self, key: &str, value: Option<&RawValue>) -> bool {
        let Ok(mut data) = self.decode::<BTreeMap<String, Box<RawValue>>>() else { return false };
        match value {
            Some(value) => data.insert(key.into(), value.to_owned()),
            None => data.remove(key),
        };
        let Ok(data) = to_raw_value(&data) else { return false };
        self.data = Some(data);
        true
    }

    /// Merges an earlier event about the same object into this one.
    pub fn absorb(&mut self, earlier: &Self) {
        let news = |event: &Self| News { change: event.change, cause: event.cause };
        let merged = news(earlier).then(news(self));
        self.change = merged.change;
        self.cause = merged.cause;

        let earliest = earlier.previous();
        if earliest.is_some() || self.previous().is_some() {
            self.set_previous(earliest);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state(value: u8) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "uid": "1"}, "spec": value})
    }

    fn event(change: &str, cause: Option<&str>, value: u8, previous: Option<Value>) -> Event {
        let mut data = state(value);
        if let Some(previous) = previous {
            data["previous"] = previous;
        }
        let kind = format!("watchpost.object.{change}");
        let json = json!({"specversion": "1.0", "id": "1", "source": "/clusters/c", "type": kind, "cause": cause, "data": data});
        Event::parse(json.to_string().as_bytes()).unwrap()
    }

    fn merged(earlier: &Event, mut later: Event) -> Value {
        later.absorb(earlier);
        serde_json::from_str(&later.to_json()).unwrap()
    }

    #[test]
    fn a_merged_event_keeps_the_earliest_previous_or_the_lack_of_one() {
        let later = || event("changed", None, 3, Some(state(2)));
        let data = merged(&event("changed", None, 2, Some(state(1))), later())["data"].take();
        assert_eq!((&data["previous"], &data["spec"]), (&state(1), &json!(3)));
        assert_eq!(merged(&event("added", None, 2, None), later())["data"], state(3));
    }

    #[test]
    fn a_field_of_the_objects_own_is_not_taken_for_an_earlier_state() {
        let later = event("changed", None, 3, Some(json!({"release": "b"})));
        assert!(later.previous().is_none());
        let earlier = event("changed", None, 2, Some(json!({"release": "a"})));
        assert_eq!(merged(&earlier, later)["data"]["previous"], json!({"release": "b"}));
    }

    #[test]
    fn the_cause_follows_the_change_that_stands_and_a_request_outlasts_a_resync() {
        let cause = |earlier: (&str, Option<&str>), later: (&str, Option<&str>)| {
            merged(&event(earlier.0, earlier.1, 1, None), event(later.0, later.1, 1, None))["cause"].take()
        };
        assert_eq!(cause(("resynced", Some("requested")), ("resynced", Some("resync"))), "requested");
        assert_eq!(cause(("changed", None), ("resynced", Some("follow-up"))), Value::Null);
        assert_eq!(cause(("deleted", Some("unselected")), ("added", None)), Value::Null);
        assert_eq!(cause(("changed", None), ("deleted", Some("unselected"))), "unselected");
        assert_eq!(cause(("resynced", None), ("resynced", Some("from-a-later-release"))), Value::Null);
    }
}
