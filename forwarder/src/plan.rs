//! The configured routes, compiled and grouped into the watches that serve them.
//!
//! A route with `groupBy` is compiled to two routes with one name. One watches objects and sends nothing. The other
//! has no watch, and sends the groups that those objects form. See [`Role`].

mod definition;
mod selector;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, LazyLock},
    time::Duration,
};

use jiff::Timestamp;
use typed_index_collections::TiVec;
use watchpost_config::{Diagnostic, LOCAL_SINK, Name, OrderBy};
use watchpost_event::{FieldPath, Projected, Projection};

use crate::{
    checks::paths::Paths,
    ids::{RouteId, SinkId, WatchId},
    object::{Key, ObjectId, Version},
    time::Time,
    tracker::{Policy, Role},
};
use definition::definitions;
pub(crate) use definition::{Aspects, RouteEdit};
use selector::Selector;
pub(crate) use selector::{Match, Placement};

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

#[derive(Clone)]
pub(crate) struct Route {
    pub name: String,
    pub api_version: String,
    pub kind: String,
    /// A hash of all that decides what the consumer holds. When it changes, everything is owed again.
    pub definition: String,
    /// The hash that earlier releases gave some routes with `when`. A checkpoint that has it counts as unedited.
    former_definition: Option<String>,
    pub projection: Projection,
    pub optional: bool,
    /// The one name that the route may read, if there is only one.
    pub only_name: Option<String>,
    pub paths: Paths,
    selector: Arc<Selector>,
    pub policy: Policy,
    order_by: OrderBy,
    pub resync: Option<Duration>,
    pub aspects: Aspects,
    /// Whether the route's name is in its partition keys, so that its events wait for no other route's.
    is_independent: bool,
    pub sink: SinkId,
    /// Whether the route's function runs in this process, so that a delivery reaches the target and not just a queue.
    pub is_local: bool,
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
    pub matches: Match,
    pub content: Content,
    /// The object's `creationTimestamp`, which is read only for a route with `changesOnly`.
    pub created: Option<Time>,
}

/// How much of an object's fields a sighting has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    Whole,
    /// The fields could not be read, so only the identity can be sent.
    Unreadable,
    /// A group has changed size, and no member's fields are at hand.
    Unread,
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
    pub fn add(&mut self, route: &watchpost_config::Route, sink: &str, address: &str) -> Result<(), Diagnostic> {
        let name = route.name.to_string();
        if self.routes.iter().any(|other| other.name == name) {
            return Err(route
                .name
                .diagnostic(format!("a function already has a route named `{name}`; rename this one")));
        }
        route.check().map_err(|problem| route.name.diagnostic(problem))?;
        let selector = Arc::new(Selector::compile(route)?);
        let selections = selections(&route.watch);
        let projection = route.projection();
        let (definition, former_definition) = definitions(route, &selections, &projection, address);
        let known_sink = self.sinks.position(|known| known == sink);
        let sink = known_sink.unwrap_or_else(|| self.sinks.push_and_get_key(sink.into()));

        let mut watching = self.routes.push_and_get_key(Route {
            name,
            api_version: route.watch.api_version.clone(),
            kind: route.watch.kind.clone(),
            definition,
            former_definition,
            aspects: Aspects::of(route, &selections, &projection),
            policy: Policy::of(route, &projection),
            projection,
            optional: route.watch.optional,
            only_name: route.watch.only_name.clone(),
            paths: Paths::of(route, selector.conditions()),
            selector,
            order_by: route.order_by,
            resync: route.resync.as_deref().copied(),
            is_independent: route.origin.is_independent(),
            sink,
            is_local: address == LOCAL_SINK,
        });
        if route.group_by.is_some() {
            watching = self.add_members(watching);
        }
        for selection in selections {
            let new_watch =
                || self.watches.push_and_get_key(Watch { selection: selection.clone(), routes: Vec::new() });
            let watch = *self.watch_of.entry(selection.clone()).or_insert_with(new_watch);
            self.watches[watch].routes.push(watching);
        }
        Ok(())
    }

    /// Makes a route send groups, and adds the route that watches their members.
    fn add_members(&mut self, groups: RouteId) -> RouteId {
        let whole = self.routes[groups].clone();
        let policy = whole.policy.for_members(groups);
        let members = self.routes.push_and_get_key(Route { policy, paths: Paths::default(), resync: None, ..whole });
        self.routes[groups].policy = self.routes[groups].policy.for_groups(members);
        members
    }

    /// The routes as users know them, which leaves out those of groups' members.
    pub(crate) fn senders(&self) -> impl Iterator<Item = (RouteId, &Route)> + Clone {
        self.routes.iter_enumerated().filter(|(_, route)| !route.has_members())
    }

    /// The route that sends what this one sees.
    pub(crate) fn sender(&self, route: RouteId) -> RouteId {
        if let Role::Members { groups } = self.routes[route].policy.role { groups } else { route }
    }

    /// The route that watches for this one.
    pub(crate) fn watcher(&self, route: RouteId) -> RouteId {
        if let Role::Groups { members } = self.routes[route].policy.role { members } else { route }
    }

    /// The sinks that some route sends to, in the order that [`crate::Forwarder`] wants them.
    pub fn sinks(&self) -> &[String] {
        &self.sinks.raw
    }

    pub(crate) fn route_named(&self, name: &str) -> Option<RouteId> {
        self.routes.position(|route| route.name == name)
    }

    /// The namespace of each of a route's watches. `None` stands for all.
    pub(crate) fn namespaces_of(&self, route: RouteId) -> impl Iterator<Item = Option<&str>> {
        let route = self.watcher(route);
        let its_watches = self.watches.iter().filter(move |watch| watch.routes.contains(&route));
        its_watches.map(|watch| watch.selection.namespace.as_deref())
    }

    /// The names of the routes that a watch serves, for messages.
    pub(crate) fn route_names(&self, watch: WatchId) -> String {
        self.watches[watch].routes.iter().map(|&route| self.routes[route].name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Prunes one object for one route, and logs a failure of its `when`.
    pub(crate) fn sight(&self, route: RouteId, json: &[u8]) -> serde_json::Result<Sighting> {
        let sighting = self.sight_quietly(route, json)?;
        if let Some(error) = sighting.matches.failure() {
            let object = sighting.object.identity().to_string();
            tracing::warn!(
                route = self.routes[route].name,
                object,
                error,
                "`when` failed, so the object stays as it was"
            );
        }
        Ok(sighting)
    }

    pub(crate) fn sight_quietly(&self, route: RouteId, json: &[u8]) -> serde_json::Result<Sighting> {
        let Route { name, api_version, kind, projection, policy, selector, .. } = &self.routes[route];
        let created = if policy.changes_only { time_of_creation(json) } else { None };
        let (object, content) = match projection.skim(json) {
            Ok(object) => (object, Content::Whole),
            // A chosen field may nest too deep to read. One such object must not block all that come after it.
            Err(error) => {
                let object = Projection::new(api_version, kind, &[FieldPath::of(["metadata", "resourceVersion"])])
                    .apply(json)?;
                tracing::warn!(route = name, object = object.identity().to_string(), %error, "can't read its fields, so only its identity is sent");
                (object, Content::Unreadable)
            }
        };
        let matches = selector.judge(object.identity(), (content == Content::Whole).then_some(&object), json);
        Ok(Sighting { route, object, matches, content, created })
    }

    /// Prunes one object for every route of a watch.
    pub(crate) fn sightings(&self, watch: WatchId, json: &[u8]) -> serde_json::Result<Vec<Sighting>> {
        self.watches[watch].routes.iter().map(|&route| self.sight_quietly(route, json)).collect()
    }

    pub(crate) fn partition_key(&self, route: RouteId, object: &ObjectId) -> String {
        let cluster = &self.cluster;
        let Route { name: route_name, kind, order_by, is_independent, .. } = &self.routes[route];
        let key = match (order_by, object.namespace(), object.name()) {
            (OrderBy::Object, None, name) => format!("{cluster}/{kind}/{name}"),
            (OrderBy::Object, Some(namespace), name) => format!("{cluster}/{kind}/{namespace}/{name}"),
            (OrderBy::Namespace, Some(namespace), _) => format!("{cluster}/Namespace/{namespace}"),
            (OrderBy::Namespace, None, name) if kind == "Namespace" => format!("{cluster}/Namespace/{name}"),
            (OrderBy::Namespace | OrderBy::Cluster, ..) => cluster.clone(),
        };
        if *is_independent { format!("{key}/{route_name}") } else { key }
    }
}

impl Route {
    /// Whether the route's entries are the members of another route's groups.
    pub fn has_members(&self) -> bool {
        matches!(self.policy.role, Role::Members { .. })
    }

    /// Every path that the route reads of an object.
    pub fn paths_read(&self) -> impl Iterator<Item = FieldPath> {
        let creation = self.policy.changes_only.then(creation_path);
        self.projection.paths().chain(self.selector.paths()).cloned().chain(creation)
    }

    /// Whether the server need send nothing but `metadata`.
    pub fn needs_only_metadata(&self) -> bool {
        self.projection.needs_only_metadata() && self.selector.needs_only_metadata()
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

fn sorted(names: &[Name]) -> Vec<String> {
    let unique: std::collections::BTreeSet<_> = names.iter().map(Name::to_string).collect();
    unique.into_iter().collect()
}

/// One selection for each namespace, so that a Role in each is permission enough.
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

fn creation_path() -> FieldPath {
    FieldPath::of(["metadata", "creationTimestamp"])
}

fn time_of_creation(json: &[u8]) -> Option<Time> {
    static CREATION: LazyLock<Projection> = LazyLock::new(|| Projection::new("", "", &[creation_path()]));
    let object = CREATION.skim(json).ok()?;
    let created: Timestamp = object.object()["metadata"]["creationTimestamp"].as_str()?.parse().ok()?;
    Some(created.into())
}
