//! A rule as it is written in the configuration, and the checks that turn it into a [`Rule`].

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Deserialize;
use watchpost_config::{Name, Period, Route, Watch, with_route_keys};
use watchpost_event::{FieldPath, Step};
use watchpost_expression::{Condition, Expression, OBJECT, RouteKey};
use watchpost_runtime::entries::Permission;

use super::{Action, Rule};
use crate::target::{Body, Place, SOURCE, Target, is_secret};

/// A rule's `resync`, unless one is given. It mends what a conflict or a fight has left.
const RESYNC: Period = Period::seconds(3600);

with_route_keys! {
    /// A route, and what to write for each object that it selects.
    #[schemars(rename = "Rule")]
    pub(crate) struct WrittenRule {
        /// An object to keep as this manifest says. Each text in it is a template.
        #[schemars(with = "Option<serde_json::Value>")]
        create: Option<Body>,
        /// Fields to keep on an existing object, which is the trigger unless they name another.
        #[schemars(with = "Option<serde_json::Value>")]
        patch: Option<Body>,
        /// Whether to delete the trigger.
        #[serde(default)]
        delete: bool,
        /// An object that templates see as `source`.
        from: Option<From>,
        /// The name of the written kind in RBAC rules, where that is not its plain English plural.
        resource: Option<Name>,
        /// Further rights, such as `bind` for a rule that creates a RoleBinding.
        #[serde(default)]
        permissions: Vec<Permission>,
    }
}

/// One object.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(inline)]
struct From {
    api_version: String,
    kind: String,
    /// Its kind's name in RBAC rules, where that is not its plain English plural.
    resource: Option<Name>,
    /// Left out for a kind that has no namespaces.
    namespace: Option<Name>,
    name: Name,
}

impl TryFrom<WrittenRule> for Rule {
    type Error = String;

    fn try_from(written: WrittenRule) -> Result<Self, String> {
        Self::assemble(written).map_err(|problem| format!("in this rule, {problem}"))
    }
}

impl Rule {
    fn assemble(written: WrittenRule) -> Result<Self, String> {
        written.check_keys()?;
        written.permissions.iter().try_for_each(Permission::check)?;
        let mut route = written.complete(Route::new("rule", "", "", &[]));
        route.resync.get_or_insert(RESYNC);
        route.check()?;

        let watch = &route.watch;
        let action = match (written.create, written.patch, written.delete) {
            (Some(body), None, false) => Action::Create(Target::named_in(body, watch, written.resource)?),
            (None, Some(body), false) if body.get("kind").or(body.get("apiVersion")).is_none() => {
                Action::Patch(Target::trigger_itself(body, watch)?)
            }
            (None, Some(body), false) => {
                let target = Target::named_in(body, watch, written.resource)?;
                target.check_name_for_patch()?;
                Action::Patch(target)
            }
            (None, None, true)
                if [watch.label_selector.as_str(), watch.field_selector.as_str()] == ["", ""]
                    && route.when.is_none() =>
            {
                return Err("`delete` needs a `labelSelector`, a `fieldSelector` or a `when`".into());
            }
            (None, None, true) => Action::Delete,
            _ => return Err("give one of `create`, `patch` and `delete: true`".into()),
        };
        let source = written.from.map(|From { api_version, kind, resource, namespace, name }| {
            Watch { api_version, kind, resource, namespaces: namespace.into_iter().collect(), ..Watch::default() }
                .named(&name)
        });
        let compile = |key: RouteKey| key.of(&route).map(|source| Condition::compile(key, source)).transpose();
        let (when, at) = (compile(RouteKey::When)?, compile(RouteKey::At)?);

        let mut rule =
            Self { route, when, at, source, action, permissions: written.permissions, skips_made_objects: false };
        rule.check_source()?;
        rule.check_secrets()?;
        rule.watch_what_is_read();
        Ok(rule)
    }

    fn expressions(&self) -> impl Iterator<Item = &Expression> {
        self.target().into_iter().flat_map(|target| target.body.expressions())
    }

    fn check_source(&self) -> Result<(), &'static str> {
        match (self.source.is_some(), self.expressions().any(|expression| expression.uses(SOURCE))) {
            (false, true) => Err("`source` needs `from`, which says what it is"),
            (true, false) => Err("no template reads `source`, so `from` would never be used"),
            // A change of the source is applied to every selected trigger, pending or not.
            (true, _) if self.route.selected_for.is_some() => Err("`for` can't go with `from`; use `at`"),
            _ => Ok(()),
        }
    }

    /// A Secret's values, and its annotations which may copy them, go nowhere but into a Secret's data.
    fn check_secrets(&self) -> Result<(), String> {
        let Some(target) = self.target() else { return Ok(()) };
        let variables = [(OBJECT, Some(&self.route.watch)), (SOURCE, self.source.as_ref())];
        let secrets: Vec<_> = variables.into_iter().filter(|(_, watch)| watch.is_some_and(is_secret)).collect();
        let is_harmless = |field: &FieldPath| match field.steps() {
            [Step::Key(top), ..] if ["apiVersion", "kind", "type"].contains(&top.as_str()) => true,
            [Step::Key(top), Step::Key(key), ..] => top == "metadata" && key != "annotations",
            _ => false,
        };
        let reads_values = |expression: &&Expression| {
            secrets.iter().any(|(variable, _)| !expression.values_of(variable).iter().all(is_harmless))
        };
        let may_hold_values = |key: &str| target.is_secret() && ["data", "stringData"].contains(&key);
        let others = target.body.entries().iter().filter(|(key, _)| !may_hold_values(key));
        match others.flat_map(|(_, body)| body.expressions()).find(reads_values) {
            Some(leak) => {
                Err(format!("`{}` reads a Secret's values, which may go only into a Secret's `data`", leak.source()))
            }
            None => Ok(()),
        }
    }

    /// What the rule's templates and conditions read of a trigger.
    pub(crate) fn read_paths(&self) -> Vec<FieldPath> {
        let in_conditions = self.when.iter().chain(&self.at).flat_map(Condition::paths);
        let labels = self.route.watch.label_selector.keys().map(|key| FieldPath::of(["metadata", "labels", key]));
        self.paths_in_templates().chain(in_conditions).chain(labels).collect()
    }

    fn paths_in_templates(&self) -> impl Iterator<Item = FieldPath> {
        self.expressions().flat_map(|expression| expression.fields_of(OBJECT))
    }

    /// Makes a change to anything that a template reads, or that a `patch` keeps on the trigger, cause an event.
    fn watch_what_is_read(&mut self) {
        let mut fields: BTreeSet<_> = self.paths_in_templates().collect();
        fields.extend(
            self.target().filter(|target| target.place == Place::Trigger).into_iter().flat_map(Target::written_paths),
        );
        // The version changes with every write, the rule's own included.
        fields.remove(&FieldPath::of(["metadata", "resourceVersion"]));
        self.route.reads = self.expressions().flat_map(|expression| expression.guarded_fields_of(OBJECT)).collect();
        self.route.carried.triggers = fields.into_iter().collect();
        // With no `fields`, every change of the trigger would cause an event.
        self.route.fields = self.route.fields.iter().cloned().chain([FieldPath::of(["metadata", "name"])]).collect();
        if matches!(self.action, Action::Delete) {
            self.route = self.route.clone().without_deletions();
        }
    }
}

impl WrittenRule {
    /// Refuses the keys of a route that the function, which reads its trigger afresh, could not honour.
    fn check_keys(&self) -> Result<(), String> {
        let keys = [
            ("until", self.until.is_some()),
            ("keepFor", self.keep_for.is_some()),
            ("groupBy", self.group_by.is_some()),
            ("events", self.events.is_some()),
            ("changesOnly", self.changes_only.is_some()),
            ("previous", self.previous),
            ("revealSecrets", self.reveal_secrets),
        ];
        match keys.iter().find(|(_, is_given)| *is_given) {
            Some((key, _)) => Err(format!("there can be no `{key}`, since a rule acts on what the cluster holds now")),
            None => Ok(()),
        }
    }
}
