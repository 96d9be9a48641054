//! What an event of a route with `groupBy` says of its group.

use serde::{Deserialize, Serialize};

use crate::Event;

/// The key in `data` for the group.
pub const GROUP: &str = "group";

/// The objects of one namespace for which `groupBy` has one value.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// That value as text, such as `Deployment/web`.
    pub key: String,
    /// How many objects there are. It is 0 in a `deleted` event.
    pub size: usize,
    /// The names of the first few.
    pub names: Vec<String>,
}

impl Event {
    /// On a route with `groupBy`: the group, of which the event's object is or was a member.
    pub fn group(&self) -> Option<Group> {
        #[derive(Deserialize)]
        struct Data {
            group: Group,
        }
        self.decode::<Data>().ok().map(|data| data.group)
    }

    /// Replaces `data.group`.
    #[doc(hidden)]
    pub fn set_group(&mut self, group: &Group) {
        self.set_in_data(GROUP, serde_json::value::to_raw_value(group).ok().as_deref());
    }
}
