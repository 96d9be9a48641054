//! A route: what to watch, which changes matter, and where they go.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use watchpost_event::{Change, FieldPath, Projection};

use crate::{FieldSelector, LOCAL_SINK, LabelSelector, List, Located, Name, Period};

/// Every object that is watched is matched against each of a route's fields.
const MAX_FIELDS: usize = 1000;

/// One entry of `routes:`, or a route that a function brings.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
#[expect(clippy::struct_excessive_bools, reason = "they are independent settings")]
pub struct Route {
    /// Names the route in events, metrics and the checkpoint.
    pub name: Located<Name>,
    /// Which objects.
    pub watch: Watch,
    /// The trigger and the payload. None means the whole object.
    #[serde(default)]
    #[schemars(with = "List<String>")]
    pub fields: List<FieldPath>,
    /// A CEL condition on the projected object, which narrows the selection.
    pub when: Option<Located<String>>,
    /// How long an object must stay selected before it counts.
    #[serde(rename = "for")]
    pub selected_for: Option<Period>,
    /// The least time between two events for one object.
    pub cooldown: Option<Period>,
    /// Whether events carry the fields as they were last sent.
    #[serde(default)]
    pub previous: bool,
    /// Whether the objects that exist at first are left unsent.
    #[serde(default)]
    pub changes_only: bool,
    /// Which changes are sent. `resynced` is too, unless this names only `deleted`.
    #[serde(default = "every_change")]
    pub events: List<Change>,
    /// Which events form one line.
    #[serde(default)]
    pub order_by: OrderBy,
    /// How often everything is sent again.
    pub resync: Option<Period>,
    /// How long after its last change an object is sent again.
    #[serde(default)]
    pub follow_up: List<Period>,
    /// Whether a Secret's values stay in the payload.
    #[serde(default)]
    pub reveal_secrets: bool,
    /// Whether the route is held while it reads a path that its kind's schema lacks.
    #[serde(default = "on_by_default")]
    pub check_paths: bool,
    /// Where events go.
    pub sink: Located<String>,
    /// For a function whose routes each have a target of their own, such as a hook: a hash of what it does there.
    /// Such a route waits for none of the others, and counts as edited when the hash changes.
    #[doc(hidden)]
    #[serde(skip)]
    pub own_target: Option<String>,
    /// What a function's own expressions read of an object, each with whether it allows the field to be absent.
    #[doc(hidden)]
    #[serde(skip)]
    pub reads: Vec<(FieldPath, bool)>,
    /// What its events must hold for those expressions, beyond `fields`.
    #[doc(hidden)]
    #[serde(skip)]
    pub carried: Carried,
    /// `events` as the file has them, where a function's default has narrowed them. Checkpoints hold a hash of
    /// these, so that a release with another default doesn't count as an edit.
    #[doc(hidden)]
    #[serde(skip)]
    pub written_events: Option<List<Change>>,
    /// What its function says of its target.
    #[doc(hidden)]
    #[serde(skip)]
    pub target: Target,
}

/// What the forwarder must know of a function's route, and can't see in its keys.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Target {
    /// People read its events, so the route reports, and an edit never sends a deletion.
    pub is_chat: bool,
    /// The function skips events by a condition of its own.
    pub has_own_condition: bool,
    pub history: History,
}

/// What a function needs of an object's earlier states, on a route with `previous`.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum History {
    /// The state before each change.
    #[default]
    Previous,
    /// That, and in `data.interim` the states that it may have been sent since.
    Interim,
    /// Only the last state that it acted on, so that a deletion can undo that.
    LastDelivered,
}

/// The fields that a route's events hold because its function reads them.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct Carried {
    /// A change to one of these is a change, as if it were in `fields`.
    pub triggers: Vec<FieldPath>,
    /// These only ride along.
    pub extras: Vec<FieldPath>,
}

#[doc(hidden)]
pub fn every_change() -> List<Change> {
    [Change::Added, Change::Changed, Change::Deleted].into_iter().collect()
}

#[doc(hidden)]
pub fn on_by_default() -> bool {
    true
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
            selected_for: None,
            cooldown: None,
            previous: false,
            changes_only: false,
            events: every_change(),
            order_by: OrderBy::default(),
            resync: None,
            follow_up: List::default(),
            reveal_secrets: false,
            // A built-in function's route must also run on an older or a minimal CRD.
            check_paths: false,
            sink: LOCAL_SINK.to_owned().into(),
            own_target: None,
            reads: Vec::new(),
            carried: Carried::default(),
            written_events: None,
            target: Target::default(),
        }
    }

    /// Leaves out `deleted` events.
    #[must_use]
    pub fn without_deletions(self) -> Self {
        Self { events: [Change::Added, Change::Changed].into_iter().collect(), ..self }
    }

    /// Whether its target is told news. Otherwise it mirrors: its target holds a copy of every selected object.
    pub fn reports(&self) -> bool {
        self.changes_only || self.target.is_chat || !self.events.contains(&Change::Added)
    }

    /// Finds keys that contradict each other, or are past a limit.
    #[doc(hidden)]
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
        if self.previous && self.reveal_secrets {
            return Err("`previous` with `revealSecrets` would put a Secret's values in the checkpoint".into());
        }
        Ok(())
    }

    /// What prunes this route's objects.
    pub fn projection(&self) -> Projection {
        let projection = Projection::new(&self.watch.api_version, &self.watch.kind, &self.fields);
        let projection = projection.carrying(&self.carried.triggers, &self.carried.extras);
        if self.reveal_secrets { projection.revealing_secrets() } else { projection }
    }
}

/// A kind, and a selection of its objects.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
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
}

impl Watch {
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
