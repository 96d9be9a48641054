//! For a function whose user writes a map of entries, such as hooks, each with a route of its own.

mod permission;
mod secret_source;
mod secrets;

use std::collections::BTreeMap;

use watchpost_config::{Name, Route};
use watchpost_event::Event;

use crate::Failure;
pub use permission::Permission;
pub use secret_source::SecretSource;
pub use secrets::EntrySecrets;

const MAX_NAME_BYTES: usize = 63;

/// What a function and its entries are called. The route of the entry `NAME` is `FUNCTION.NAME`.
pub struct Naming {
    /// Such as `webhook`.
    pub function: &'static str,
    /// Such as `hook`.
    pub entry: &'static str,
}

impl Naming {
    /// Refuses an entry whose name would make its route's name too long.
    pub fn check<T>(&self, entries: &BTreeMap<Name, T>) -> Result<(), String> {
        if entries.keys().any(|name| name.len() > MAX_NAME_BYTES) {
            return Err(format!("a {}'s name may have up to {MAX_NAME_BYTES} characters", self.entry));
        }
        Ok(())
    }

    /// An entry's route, under its full name.
    pub fn route(&self, name: &Name, route: &Route) -> Route {
        let full_name = format!("{}.{name}", self.function);
        let mut route = route.clone();
        route.name = full_name.parse::<Name>().expect("a checked name stays valid").into();
        route
    }

    /// An entry's secrets, for [`Settings::secrets`](crate::Settings::secrets).
    pub fn secrets<'a>(&self, name: &Name, sources: impl Iterator<Item = &'a SecretSource>) -> EntrySecrets {
        EntrySecrets { route: format!("{}.{name}", self.function), sources: sources.cloned().collect() }
    }

    /// The name of the entry that an event is for, which may since have been removed.
    ///
    /// An event from `watchpost tail`, or one made by hand, names no entry. It goes to the only entry for its kind.
    pub fn entry_for<'a>(
        &self,
        event: &'a Event,
        entries: impl Iterator<Item = (&'a str, &'a Route)>,
    ) -> Result<&'a str, Failure> {
        let Self { function, entry } = self;
        if let Some(name) = event.route.strip_prefix(function).and_then(|rest| rest.strip_prefix('.')) {
            return Ok(name);
        }
        let mut for_its_kind = entries.filter(|(_, route)| route.watch.kind == event.object.kind);
        match (for_its_kind.next(), for_its_kind.next()) {
            (Some((name, _)), None) => Ok(name),
            (None, _) => Err(Failure::reject(format!("no {entry} watches its kind"))),
            _ => Err(Failure::reject(format!("several {entry}s watch its kind; set its `route` to {function}.NAME"))),
        }
    }
}
