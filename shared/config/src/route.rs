//! A route: what to watch, which changes matter, and where they go.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use watchpost_event::{Change, FieldPath, Projection};

use crate::{FieldSelector, LOCAL_SINK, LabelSelector, List, Located, Name, Period, with_route_keys};

/// Every object that is watched is matched against each of a route's fields.
const MAX_FIELDS: usize = 1000;
/// A group's `for`, unless one is given. It is the time for a workload's other Pods to fail too.
const GROUP_WAIT: Period = Period::seconds(30);

with_route_keys! {
    /// One entry of `routes:`.
    #[schemars(inline)]
    struct WrittenRoute {
        /// Names the route in events, metrics and the checkpoint.
        name: Located<Name>,
        /// Where events go.
        sink: Located<String>,
    }
}

/// A route, with its defaults filled in. [`with_route_keys`] says what each key means.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "WrittenRoute")]
#[schemars(with = "WrittenRoute", description = "One entry of `routes:`, or a route that a function brings.")]
#[expect(clippy::struct_excessive_bools, reason = "they are independent settings")]
pub struct Route {
    pub name: Located<Name>,
    pub watch: Watch,
    pub fields: List<FieldPath>,
    pub when: Option<Located<String>>,
    pub until: Option<Located<String>>,
    pub keep_for: Option<Period>,
    pub at: Option<Located<String>>,
    pub group_by: Option<Located<String>>,
    /// The key `for`.
    pub selected_for: Option<Period>,
    pub cooldown: Option<Period>,
    pub previous: bool,
    pub changes_only: bool,
    pub events: List<Change>,
    pub order_by: OrderBy,
    pub resync: Option<Period>,
    pub follow_up: List<Period>,
    pub reveal_secrets: bool,
    pub check_paths: bool,
    pub sink: Located<String>,
    pub origin: Origin,
    /// The fields that the function's own expressions read, each with whether the expression allows it to be absent.
    pub reads: Vec<(FieldPath, bool)>,
    /// The fields that events must carry for those expressions, in addition to `fields`.
    pub carried: Carried,
    /// The value of `events` before a function's default narrowed it. Checkpoints hash this value, so that a release
    /// with a different default doesn't count as an edit of the route.
    pub written_events: Option<List<Change>>,
    /// What the route's function declares about its target.
    pub target: Target,
}

/// Who has defined a route.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// The user, under `routes:`.
    File,
    /// A function, such as node-tagger.
    Function,
    /// The user, as a hook or a script. `action` is a hash of what that hook or script does.
    Entry { action: String },
}

impl Origin {
    /// The hash of a hook's or a script's action. The route counts as edited when the hash changes.
    pub fn action_hash(&self) -> Option<&str> {
        if let Self::Entry { action } = self { Some(action) } else { None }
    }

    /// Whether the route never waits for another. Such a route has its own partition keys, and with the `local` sink
    /// its own outbox.
    pub fn is_independent(&self) -> bool {
        matches!(self, Self::Entry { .. })
    }

    /// Whether the user wrote the route. Such a route may hold a typo, and may do anything, so it is never safe to send
    /// it a made-up event.
    pub fn is_written_by_user(&self) -> bool {
        *self != Self::Function
    }
}

impl From<WrittenRoute> for Route {
    fn from(written: WrittenRoute) -> Self {
        let keys = written.complete(Self::new("unnamed", "", "", &[]));
        Self { name: written.name, sink: written.sink, origin: Origin::File, ..keys }
    }
}

/// What the forwarder must know of a function's route, and can't see in its keys.
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    /// People read the events, so the route is a report, and editing it never sends a deletion.
    pub is_chat: bool,
    /// The function skips events by a condition of its own.
    pub has_own_condition: bool,
    pub history: History,
    /// The route's first `followUp` also repeats a deletion, since the function has a grace period for those too.
    pub follows_up_deletions: bool,
}

/// What a function needs of an object's earlier states, on a route with `previous`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum History {
    /// The state before each change.
    #[default]
    Previous,
    /// The previous state, and in `data.interim` any states that the function may have been sent since.
    Interim,
    /// Only the last state that the function acted on, so that it can undo that on a deletion.
    LastDelivered,
}

/// The fields that a route's events hold because its function reads them.
#[derive(Clone, Debug, Default)]
pub struct Carried {
    /// A change to one of these fields sends an event, as if the field were in `fields`.
    pub triggers: Vec<FieldPath>,
    /// Fields that are included in events, but never cause one.
    pub extras: Vec<FieldPath>,
    /// Events hold only `extras`. The route's `fields` cause them, and stay out of them.
    pub hides_fields: bool,
}

impl Route {
    /// A function's route, with every default. The host fills in the sink.
    ///
    /// # Panics
    /// If `name` is no valid [`Name`] or a field is no valid path: both are the program's own text.
    pub fn new(name: &'static str, api_version: &str, kind: &str, fields: &[&'static str]) -> Self {
        Self {
            name: name.parse::<Name>().expect("a route's name is valid").into(),
            watch: Watch { api_version: api_version.into(), kind: kind.into(), ..Watch::default() },
            fields: fields.iter().map(|field| field.parse().expect("a route's field is valid")).collect(),
            when: None,
            until: None,
            keep_for: None,
            at: None,
            group_by: None,
            selected_for: None,
            cooldown: None,
            previous: false,
            changes_only: false,
            events: [Change::Added, Change::Changed, Change::Deleted].into_iter().collect(),
            order_by: OrderBy::default(),
            resync: None,
            follow_up: List::default(),
            reveal_secrets: false,
            // A built-in function's route must also run on an older or a minimal CRD.
            check_paths: false,
            sink: LOCAL_SINK.to_owned().into(),
            origin: Origin::Function,
            reads: Vec::new(),
            carried: Carried::default(),
            written_events: None,
            target: Target::default(),
        }
    }

    /// Leaves out `deleted` events.
    #[must_use]
    pub fn without_deletions(self) -> Self {
        Self { events: self.events.iter().copied().filter(|change| *change != Change::Deleted).collect(), ..self }
    }

    /// Sets `groupBy`, and the defaults that go with it.
    #[doc(hidden)]
    #[must_use]
    pub fn grouped_by(self, key: Located<String>) -> Self {
        let events = [Change::Added, Change::Deleted].into_iter().collect();
        Self { group_by: Some(key), selected_for: Some(GROUP_WAIT), events, ..self }
    }

    /// Whether the route is a report, which tells its target of changes. Otherwise it is a mirror, whose target holds a
    /// copy of every selected object.
    pub fn reports(&self) -> bool {
        self.changes_only || self.target.is_chat || !self.events.contains(&Change::Added)
    }

    /// Finds keys that contradict each other, or are past a limit.
    pub fn check(&self) -> Result<(), String> {
        if self.fields.len() > MAX_FIELDS {
            return Err(format!("this route has more than the limit of {MAX_FIELDS} fields"));
        }
        let excluded: BTreeSet<_> = self.watch.exclude_namespaces.iter().collect();
        if self.watch.namespaces.iter().any(|namespace| excluded.contains(namespace)) {
            return Err("a namespace is in both `namespaces` and `excludeNamespaces`; remove it from one".into());
        }
        if *self.events == [Change::Resynced] {
            return Err("`events` names no change; list `added`, `changed` or `deleted`, or leave the key out".into());
        }
        let repeats = self.resync.is_some() || !self.follow_up.is_empty();
        if repeats && self.events.iter().all(|change| *change == Change::Deleted) {
            return Err(
                "`resync` and `followUp` send live objects, and `events` asks only for deletions; remove them".into()
            );
        }
        for (key, is_given) in [("previous", self.previous), ("groupBy", self.group_by.is_some())] {
            if is_given && self.reveal_secrets {
                return Err(format!("`{key}` with `revealSecrets` would put a Secret's values in the checkpoint"));
            }
        }
        for (key, is_given) in [("until", self.until.is_some()), ("keepFor", self.keep_for.is_some())] {
            if is_given && self.when.is_none() {
                return Err(format!("`{key}` says how long an object stays after `when` turns false; add a `when`"));
            }
        }
        Ok(())
    }

    /// The projection that prunes this route's objects to its fields.
    pub fn projection(&self) -> Projection {
        let projection = Projection::new(&self.watch.api_version, &self.watch.kind, &self.fields);
        let Carried { triggers, extras, hides_fields } = &self.carried;
        let projection = projection.carrying(triggers, extras);
        let projection = if *hides_fields { projection.carrying_only(extras) } else { projection };
        if self.reveal_secrets { projection.revealing_secrets() } else { projection }
    }
}

/// A kind, and a selection of its objects.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Watch {
    /// Such as `v1` or `apps/v1`.
    #[serde(deserialize_with = "api_version")]
    pub api_version: String,
    /// Such as `Pod`.
    pub kind: String,
    /// The kind's name in RBAC rules, where that is not its plain English plural.
    pub resource: Option<Name>,
    /// Only these namespaces, with a watch for each. None means all.
    #[serde(default)]
    pub namespaces: List<Name>,
    /// All namespaces but these.
    #[serde(default)]
    pub exclude_namespaces: List<Name>,
    /// Applied by the API server.
    #[serde(default)]
    pub label_selector: LabelSelector,
    /// Applied by the API server.
    #[serde(default)]
    pub field_selector: FieldSelector,
    /// Whether a kind that the cluster doesn't serve yet is waited for quietly.
    #[serde(default)]
    pub optional: bool,
    /// Set by [`Watch::named`].
    #[serde(skip)]
    pub only_name: Option<String>,
}

impl Watch {
    /// Narrows to the objects with one name, so that the watch needs a right to those alone.
    #[doc(hidden)]
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { field_selector: self.field_selector.and_named(name), only_name: Some(name.into()), ..self }
    }

    /// Whether the watch covers a namespace. `None` stands for a kind that has no namespaces.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        let is_among = |names: &[Name]| names.iter().any(|name| Some(&**name) == namespace);
        (self.namespaces.is_empty() || is_among(&self.namespaces)) && !is_among(&self.exclude_namespaces)
    }

    /// The kind's name in RBAC rules, with no cluster to ask. The chart follows the same rules.
    pub fn plural(&self) -> String {
        let kind = self.kind.to_lowercase();
        match (&self.resource, kind.strip_suffix('y')) {
            (Some(given), _) => given.to_string(),
            _ if kind == "endpoints" => kind,
            (_, Some(stem)) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
            _ if ["s", "x", "ch", "sh"].iter().any(|end| kind.ends_with(end)) => format!("{kind}es"),
            _ => format!("{kind}s"),
        }
    }
}

fn api_version<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let text = String::deserialize(from)?;
    if text.splitn(2, '/').all(|part| part.parse::<Name>().is_ok()) {
        Ok(text)
    } else {
        Err(de::Error::custom(format!("`{text}` is no apiVersion; write it like v1 or apps/v1")))
    }
}

/// Which events are handled one at a time, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OrderBy {
    /// Those of one object and its namesakes.
    #[default]
    Object,
    /// Those of one namespace, the Namespace object's own included.
    Namespace,
    /// All of them.
    Cluster,
}
