//! One rule, with the routes and the rights that follow from it.

mod written;

use serde::Deserialize;
use watchpost_config::{Name, Origin, Route, Watch};
use watchpost_event::{FieldPath, digest};
use watchpost_expression::Condition;
use watchpost_runtime::{Named, entries::Permission};

use crate::{
    Settings,
    ownership::{RULE_LABEL, TRIGGER_ANNOTATION},
    target::{Place, Target},
};
pub(crate) use written::WrittenRule;

#[derive(Deserialize)]
#[serde(try_from = "WrittenRule")]
pub(crate) struct Rule {
    /// The route of the triggers. Its name is a placeholder, which [`Rule::routes`] replaces.
    pub route: Route,
    pub when: Option<Condition>,
    pub at: Option<Condition>,
    /// The one object that `from` names.
    pub source: Option<Watch>,
    pub action: Action,
    permissions: Vec<Permission>,
    /// Whether an object that `apply` has made is no trigger, since that could go on for ever.
    pub skips_made_objects: bool,
}

pub(crate) enum Action {
    Create(Target),
    Patch(Target),
    Delete,
}

/// A rule's routes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Trigger,
    Target,
    Source,
}

impl Part {
    /// Splits a route's name, without the function's, into the rule's name and the part.
    pub fn of(route: &str) -> (&str, Self) {
        match route.split_once('.') {
            Some((rule, "target")) => (rule, Self::Target),
            Some((rule, "source")) => (rule, Self::Source),
            _ => (route, Self::Trigger),
        }
    }

    pub fn route_name(self, rule: &str) -> String {
        let ending = match self {
            Self::Trigger => "",
            Self::Target => ".target",
            Self::Source => ".source",
        };
        format!("{}.{rule}{ending}", Settings::NAME)
    }
}

impl Rule {
    pub fn target(&self) -> Option<&Target> {
        match &self.action {
            Action::Create(target) | Action::Patch(target) => Some(target),
            Action::Delete => None,
        }
    }

    /// Whether a target's namespace is all that it takes to find its trigger.
    pub fn is_for_each_namespace(&self) -> bool {
        self.route.watch.kind == "Namespace" && self.target().is_some_and(|target| target.place == Place::OwnNamespace)
    }

    /// A hash of what chooses the triggers.
    pub fn selection(&self) -> String {
        let Route { watch, when, at, .. } = &self.route;
        let places = [&watch.namespaces, &watch.exclude_namespaces].map(|names| joined(names));
        let conditions = [when, at].map(|source| source.as_ref().map_or("", |source| source.as_str()));
        let selectors =
            [&watch.kind, watch.label_selector.as_str(), watch.field_selector.as_str(), &places[0], &places[1]];
        digest(selectors.into_iter().chain(conditions))[..8].into()
    }

    pub fn routes(&self, name: &str) -> Vec<Route> {
        let named = |part: Part, mut route: Route| {
            route.name = part.route_name(name).parse::<Name>().expect("a checked name stays valid").into();
            route.carried.hides_fields = true;
            route
        };
        let mut triggers = named(Part::Trigger, self.route.clone());
        // With its name in the hash, a renamed rule is sent every trigger, and so marks its objects anew.
        let manifest = self.target().map(|target| target.body.source().to_string()).unwrap_or_default();
        let source = self
            .source
            .as_ref()
            .map(|source| [&source.kind, &joined(&source.namespaces), source.field_selector.as_str()].join(" "));
        triggers.origin = Origin::Entry { action: digest([name, &manifest, &source.unwrap_or_default()]) };

        let targets = self.route_of_targets(name).map(|route| named(Part::Target, route));
        let source = self.route_of_source().map(|route| named(Part::Source, route));
        [triggers].into_iter().chain(targets).chain(source).collect()
    }

    /// Notices a target that is edited or deleted, or that a `patch` has been waiting for.
    fn route_of_targets(&self, name: &str) -> Option<Route> {
        let target = self.target().filter(|target| target.place != Place::Trigger)?;
        let mut route = Route::new("target", "", "", &[]);
        route.watch = target.watch.clone();
        if matches!(self.action, Action::Patch(_)) {
            route.fields = target.written_paths().into_iter().collect();
            return Some(route.without_deletions());
        }

        let written = target
            .body
            .entries()
            .iter()
            .map(|(key, _)| key.as_str())
            .filter(|key| !["apiVersion", "kind", "metadata"].contains(key));
        let content = written.chain(crate::wanted::CONTENT).map(|key| FieldPath::of([key]));
        route.fields = content.chain(["labels", "annotations"].map(|key| FieldPath::of(["metadata", key]))).collect();
        if route.watch.only_name.is_none() {
            route.watch.label_selector =
                format!("{RULE_LABEL}={name}").parse().expect("a rule's name is a label's value");
        }
        // A deletion has only `previous` to say which trigger the object was for.
        route.previous = !self.is_for_each_namespace();
        route.carried.extras = vec![FieldPath::of(["metadata", "annotations", TRIGGER_ANNOTATION])];
        Some(route)
    }

    /// At the first start each trigger has an event of its own, so the source needs none.
    fn route_of_source(&self) -> Option<Route> {
        let mut route = Route::new("source", "", "", &[]).without_deletions();
        route.watch = self.source.clone()?;
        route.changes_only = true;
        Some(route)
    }

    /// What the function must be allowed for this rule. The chart's `_writes.tpl` follows the same steps.
    pub fn rights(&self) -> Vec<watchpost_runtime::Rule> {
        let on = |watch: &Watch, verbs| {
            let rule = watchpost_runtime::Rule::new(&watch.api_version, &watch.plural(), verbs);
            watchpost_runtime::Rule { name: watch.only_name.clone(), ..rule }.in_each(&watch.namespaces)
        };
        let mut rights = on(&self.route.watch, "list");
        rights.extend(self.source.iter().flat_map(|source| on(source, "get")));
        match &self.action {
            Action::Create(target) => {
                rights.extend(on(&target.watch, "get create patch update"));
                if target.is_ever_removed() {
                    rights.extend(on(&target.watch, "list delete"));
                }
            }
            Action::Patch(target) => rights.extend(on(&target.watch, "get patch")),
            Action::Delete => rights.extend(on(&self.route.watch, "delete")),
        }
        rights.extend(self.permissions.iter().flat_map(Permission::rules));
        rights
    }
}

fn joined(names: &[Name]) -> String {
    names.iter().map(Name::to_string).collect::<Vec<_>>().join(",")
}
