//! The configured routes, compiled and grouped into the watches that serve them.

mod definition;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, fmt, sync::LazyLock, time::Duration};

use jiff::Timestamp;
use typed_index_collections::TiVec;
use watchpost_config::{Carried, Mistake, Name, OrderBy};
use watchpost_event::{FieldPath, Projected, Projection};
use watchpost_expression::Condition;

use crate::{
    checks::paths::Paths,
    ids::{RouteId, SinkId, WatchId},
    object::{Key, ObjectId, Version},
    time::Time,
    tracker::Policy,
};
use definition::definition;
pub(crate) use definition::{Aspects, RouteEdit};

/// What a forwarder will watch, and where each change goes. Making one needs no cluster.
pub struct Plan {
    pub(crate) cluster: String,
    pub(crate) routes: TiVec<RouteId, Route>,
    pub(crate) watches: TiVec<WatchId, Watch>,
    pub(crate) sinks: TiVec<SinkId, String>,
    /// Where each selection is in `watches`.
    watch_of: HashMap<Selection, WatchId>,
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan").field("cluster", &self.cluster).finish_non_exhaustive()
    }
}

pub(crate) struct Route {
    pub name: String,
    pub api_version: String,
    pub kind: String,
    /// A hash of all that decides what the consumer holds. When it changes, everything is owed again.
    pub definition: String,
    pub projection: Projection,
    pub optional: bool,
    pub paths: Paths,
    when: Option<Condition>,
    /// What `when` is shown, where that differs from what `projection` keeps.
    view: Option<Projection>,
    pub policy: Policy,
    order_by: OrderBy,
    pub resync: Option<Duration>,
    pub aspects: Aspects,
    /// Its name is in its partition keys, so that it waits for no other route.
    stands_apart: bool,
    pub sink: SinkId,
}

pub(crate) struct Watch {
    pub selection: Selection,
    pub routes: Vec<RouteId>,
}

/// What one request to the API server covers.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Selection {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub labels: String,
    pub fields: String,
}

/// One object as one route sees it.
pub(crate) struct Sighting {
    pub route: RouteId,
    pub object: Projected,
    /// Whether it passes the route's `when`.
    pub selected: bool,
    /// Its fields could not be read, so only its identity can be sent.
    pub unreadable: bool,
    /// Read only for a route with `changesOnly`.
    pub created: Option<Time>,
}

impl Sighting {
    pub fn key(&self) -> Key {
        Key { route: self.route, object: ObjectId::of(self.object.identity()) }
    }

    pub fn version(&self) -> Version {
        self.object.identity().resource_version.as_str().into()
    }
}

impl Plan {
    /// A plan with no routes yet.
    pub fn new(cluster: &Name) -> Self {
        Self {
            cluster: cluster.to_string(),
            routes: TiVec::new(),
            watches: TiVec::new(),
            sinks: TiVec::new(),
            watch_of: HashMap::new(),
        }
    }

    /// Adds a route that sends to the sink called `sink`, which delivers to `address`.
    pub fn add(&mut self, route: &watchpost_config::Route, sink: &str, address: &str) -> Result<(), Mistake> {
        let name = route.name.to_string();
        if self.routes.iter().any(|other| other.name == name) {
            return Err(route.name.mistake(format!("a function already has a route named `{name}`; rename this one")));
        }
        route.check().map_err(|problem| route.name.mistake(problem))?;
        let when = route
            .when
            .as_ref()
            .map(|when| Condition::compile(when).map_err(|problem| when.mistake(problem)))
            .transpose()?;

        let selections = selections(&route.watch);
        let projection = route.projection();
        let view = when.as_ref().and_then(|when| view(route, &projection, when));
        let sees_more = when.as_ref().is_some_and(|when| !when.fields_beyond(&route.fields).is_empty());
        let uses_helpers = when.as_ref().is_some_and(|when| when.uses_helpers);
        // The first release evaluated such a `when` differently, so its checkpoints must count as of an edited route.
        let edition = (sees_more || uses_helpers).then_some("when sees what it names");
        let definition = definition(route, &selections, &projection, address, edition);
        let aspects = Aspects::of(route, &selections, &projection);
        for selection in selections {
            let new_watch =
                || self.watches.push_and_get_key(Watch { selection: selection.clone(), routes: Vec::new() });
            let watch = *self.watch_of.entry(selection.clone()).or_insert_with(new_watch);
            self.watches[watch].routes.push(self.routes.next_key());
        }
        let known_sink = self.sinks.position(|known| known == sink);
        let sink = known_sink.unwrap_or_else(|| self.sinks.push_and_get_key(sink.into()));
        self.routes.push(Route {
            name,
            api_version: route.watch.api_version.clone(),
            kind: route.watch.kind.clone(),
            definition,
            policy: Policy::of(route, &projection),
            projection,
            optional: route.watch.optional,
            paths: Paths::of(route, when.as_ref()),
            when,
            view,
            order_by: route.order_by,
            resync: route.resync.as_deref().copied(),
            aspects,
            stands_apart: route.own_target.is_some(),
            sink,
        });
        Ok(())
    }

    /// The sinks that some route sends to, in the order that [`crate::Forwarder`] wants them.
    pub fn sinks(&self) -> &[String] {
        &self.sinks.raw
    }

    pub(crate) fn route_named(&self, name: &str) -> Option<RouteId> {
        self.routes.position(|route| route.name == name)
    }

    /// Evaluates a route's `when` on an object, as a forwarder would.
    #[doc(hidden)]
    pub fn when_holds(&self, route: &str, json: &[u8]) -> Result<bool, String> {
        let route = &self.routes[self.route_named(route).ok_or("there is no such route")?];
        route.selects(&route.projection.skim(json).map_err(|error| error.to_string())?, json)
    }

    /// The namespace of each of a route's watches. `None` stands for all.
    pub(crate) fn namespaces_of(&self, route: RouteId) -> impl Iterator<Item = Option<&str>> {
        let its_watches = self.watches.iter().filter(move |watch| watch.routes.contains(&route));
        its_watches.map(|watch| watch.selection.namespace.as_deref())
    }

    /// The names of the routes that a watch serves, for messages.
    pub(crate) fn route_names(&self, watch: WatchId) -> String {
        self.watches[watch].routes.iter().map(|&route| self.routes[route].name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Prunes one object for one route.
    pub(crate) fn sight(&self, route: RouteId, json: &[u8]) -> serde_json::Result<Sighting> {
        let Route { name, api_version, kind, projection, policy, .. } = &self.routes[route];
        let created = if policy.changes_only { time_of_creation(json) } else { None };
        let object = match projection.skim(json) {
            Ok(object) => object,
            // A chosen field may nest too deep to read. One such object must not block all that come after it.
            Err(error) => {
                let object = Projection::new(api_version, kind, &[FieldPath::of(["metadata", "resourceVersion"])])
                    .apply(json)?;
                tracing::warn!(route = name, object = object.identity().to_string(), %error, "can't read its fields, so only its identity is sent");
                return Ok(Sighting { route, object, selected: true, unreadable: true, created });
            }
        };
        // An event too many is harmless, and a false deletion is not.
        let selected = self.routes[route].selects(&object, json).unwrap_or_else(|error| {
            tracing::warn!(
                route = name,
                object = object.identity().to_string(),
                error,
                "`when` failed, so the object counts as selected"
            );
            true
        });
        Ok(Sighting { route, object, selected, unreadable: false, created })
    }

    /// Prunes one object for every route of a watch.
    #[cfg(test)]
    pub(crate) fn sightings(&self, watch: WatchId, json: &[u8]) -> serde_json::Result<Vec<Sighting>> {
        self.watches[watch].routes.iter().map(|&route| self.sight(route, json)).collect()
    }

    pub(crate) fn partition_key(&self, route: RouteId, object: &ObjectId) -> String {
        let cluster = &self.cluster;
        let Route { name: route_name, kind, order_by, stands_apart, .. } = &self.routes[route];
        let key = match (order_by, object.namespace(), object.name()) {
            (OrderBy::Object, None, name) => format!("{cluster}/{kind}/{name}"),
            (OrderBy::Object, Some(namespace), name) => format!("{cluster}/{kind}/{namespace}/{name}"),
            (OrderBy::Namespace, Some(namespace), _) => format!("{cluster}/Namespace/{namespace}"),
            (OrderBy::Namespace, None, name) if kind == "Namespace" => format!("{cluster}/Namespace/{name}"),
            (OrderBy::Namespace | OrderBy::Cluster, ..) => cluster.clone(),
        };
        if *stands_apart { format!("{key}/{route_name}") } else { key }
    }
}

impl Route {
    /// Evaluates `when` on an object, given both pruned and as it came.
    fn selects(&self, pruned: &Projected, json: &[u8]) -> Result<bool, String> {
        match (&self.when, &self.view) {
            (None, _) => Ok(true),
            (Some(when), None) => when.holds(pruned.object()),
            (Some(when), Some(view)) => when.holds(view.skim(json).map_err(|error| error.to_string())?.object()),
        }
    }

    /// Whether the server need send nothing but `metadata`.
    pub fn needs_only_metadata(&self) -> bool {
        self.projection.needs_only_metadata() && self.view.as_ref().is_none_or(Projection::needs_only_metadata)
    }

    /// Names the kind whatever its version, since objects keep their identity across versions.
    pub fn group_kind(&self) -> String {
        self.api_version
            .split_once('/')
            .map_or_else(|| self.kind.clone(), |(group, _)| format!("{}.{group}", self.kind))
    }

    pub fn subject(&self, plural: &str, object: &ObjectId) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = object.namespace().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        format!("/{root}/{}{scope}/{plural}/{}", self.api_version, object.name())
    }
}

/// What `when` is shown: the route's fields and those that only it names. `None` if that is just the payload.
///
/// It sees nothing that is carried for a template, so that a reworded message selects the same objects. It does see
/// a Secret's annotations, since it gives nothing of them away.
fn view(route: &watchpost_config::Route, payload: &Projection, when: &Condition) -> Option<Projection> {
    let mut fields = when.fields_beyond(&route.fields);
    let carries_more = payload.has_extras() || !route.carried.triggers.is_empty();
    if fields.is_empty() && !carries_more && !payload.blanks_secrets() {
        return None;
    }
    if route.fields.is_empty() {
        fields.push(FieldPath::from_steps(Vec::new()));
    }
    let mut wider = route.clone();
    wider.fields = route.fields.iter().cloned().chain(fields).collect();
    wider.carried = Carried::default();
    Some(wider.projection().showing_annotations())
}

fn sorted(names: &[Name]) -> Vec<String> {
    let unique: std::collections::BTreeSet<_> = names.iter().map(Name::to_string).collect();
    unique.into_iter().collect()
}

/// One for each namespace, so that a Role in each is permission enough.
fn selections(watch: &watchpost_config::Watch) -> Vec<Selection> {
    let excluded =
        sorted(&watch.exclude_namespaces).into_iter().map(|namespace| format!("metadata.namespace!={namespace}"));
    let fields: Vec<_> = [watch.field_selector.as_str().to_owned()]
        .into_iter()
        .chain(excluded)
        .filter(|term| !term.is_empty())
        .collect();
    let selection = |namespace| Selection {
        api_version: watch.api_version.clone(),
        kind: watch.kind.clone(),
        namespace,
        labels: watch.label_selector.as_str().into(),
        fields: fields.join(","),
    };
    if watch.namespaces.is_empty() {
        vec![selection(None)]
    } else {
        sorted(&watch.namespaces).into_iter().map(Some).map(selection).collect()
    }
}

fn time_of_creation(json: &[u8]) -> Option<Time> {
    static CREATION: LazyLock<Projection> =
        LazyLock::new(|| Projection::new("", "", &[FieldPath::of(["metadata", "creationTimestamp"])]));
    let object = CREATION.skim(json).ok()?;
    let created: Timestamp = object.object()["metadata"]["creationTimestamp"].as_str()?.parse().ok()?;
    created.as_millisecond().try_into().ok().map(Time)
}
