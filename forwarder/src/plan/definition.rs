//! Hashes of a route, by which a checkpoint shows that it has been edited. What goes into them never changes.

use serde::{Deserialize, Serialize};
use watchpost_config::OrderBy;
use watchpost_event::{Change, FieldPath, Projection, Step, digest};

use super::{Route, Selection};

/// Goes up with each release in which some `when` selects other objects.
const EVALUATOR: u8 = 1;
/// Earlier releases hashed this into the definition of some routes with `when`.
const FORMER_MARK: &str = "when sees what it names";

/// The aspects of a route whose edits differ in effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Aspects {
    /// A hash of `watch`, `when`, `until`, `at` and `groupBy`.
    selection: String,
    /// A hash of `fields`, and of the version that gives them their shape.
    fields: String,
    changes_only: bool,
    /// A hash of the fields that are carried only for a hook's templates.
    #[serde(skip_serializing_if = "Option::is_none")]
    extras: Option<String>,
    /// A hash of the keys that say when events are sent. An edit of those resends nothing, but `status` must notice it.
    #[serde(skip_serializing_if = "Option::is_none")]
    timing: Option<String>,
    /// On a route with `when`: the [`EVALUATOR`] that chose its objects.
    #[serde(skip_serializing_if = "Option::is_none")]
    evaluator: Option<u8>,
}

/// What an edit may have touched. If neither, it was the route's `events` or its target.
#[derive(Clone, Copy)]
pub(crate) struct RouteEdit {
    pub of_selection: bool,
    pub of_fields: bool,
}

/// A route's definition, and the one that an earlier release may have saved for it.
///
/// The definition is part of event ids too. It leaves out `for`, `cooldown`, `previous` and `changesOnly`, so that
/// adding those resends nothing.
pub(super) fn definitions(
    route: &watchpost_config::Route,
    selections: &[Selection],
    projection: &Projection,
    address: &str,
) -> (String, Option<String>) {
    let events = route.written_events.as_ref().unwrap_or(&route.events);
    let sent = [Change::Added, Change::Changed, Change::Deleted].into_iter().filter(|change| events.contains(change));
    let sent = sent.map(Change::as_str).collect::<Vec<_>>().join(",");
    let secrets = if route.reveal_secrets { "revealed" } else { "blank" };
    let always = [projection.fieldset(), when_of(route), &sent, secrets, address];
    let marked = |mark: Option<&str>| {
        let rest = mark.into_iter().chain(route.origin.action_hash()).chain(beside_when(route));
        digest(always.into_iter().chain(spelled(selections)).chain(rest))
    };
    (marked(None), route.when.is_some().then(|| marked(Some(FORMER_MARK))))
}

impl Aspects {
    pub(super) fn of(route: &watchpost_config::Route, selections: &[Selection], projection: &Projection) -> Self {
        Self {
            selection: digest(spelled(selections).chain([when_of(route)]).chain(beside_when(route))),
            fields: digest([&route.watch.api_version, projection.fieldset()]),
            changes_only: route.changes_only,
            extras: extras(route),
            timing: Some(timing(route)),
            evaluator: route.when.is_some().then_some(EVALUATOR),
        }
    }
}

impl Route {
    pub fn has_definition(&self, saved: &str) -> bool {
        saved == self.definition || Some(saved) == self.former_definition.as_deref()
    }

    /// Whether the route was saved by a release that evaluated `when` differently. Only a list shows which objects that
    /// affects.
    pub fn has_new_evaluator(&self, saved: Option<&Aspects>) -> bool {
        self.aspects.evaluator.is_some() && self.aspects.evaluator != saved.and_then(|saved| saved.evaluator)
    }

    /// Whether a saved `previous` or report may lack a field that a template reads. That is no edit, but it takes a list.
    pub fn has_new_extras(&self, saved: Option<&Aspects>) -> bool {
        let ours = self.aspects.extras.as_ref();
        ours.is_some() && ours != saved.and_then(|saved| saved.extras.as_ref())
    }

    /// Whether the forwarder that saved this definition and these aspects runs the route just as we have it.
    pub fn is_as_saved(&self, definition: &str, aspects: Option<&Aspects>) -> bool {
        // An earlier release saved no timing.
        let timing = aspects.and_then(|saved| saved.timing.as_ref());
        self.has_definition(definition) && timing.is_none_or(|timing| Some(timing) == self.aspects.timing.as_ref())
    }

    /// Compares the route with what was saved for it. `None` if it has not been edited.
    pub fn edit_since(&self, definition: &str, aspects: Option<&Aspects>) -> Option<RouteEdit> {
        if self.has_definition(definition) {
            // Without `changesOnly`, the consumer must get the objects that were withheld.
            let has_opened = aspects.is_some_and(|saved| saved.changes_only) && !self.policy.changes_only;
            return has_opened.then_some(RouteEdit { of_selection: false, of_fields: false });
        }
        Some(RouteEdit {
            of_selection: aspects.is_none_or(|saved| saved.selection != self.aspects.selection),
            of_fields: aspects.is_none_or(|saved| saved.fields != self.aspects.fields),
        })
    }
}

fn extras(route: &watchpost_config::Route) -> Option<String> {
    let has_value = |path: &&FieldPath| !path.steps().last().is_some_and(Step::is_shell);
    let spelled: Vec<_> = route.carried.extras.iter().filter(has_value).map(FieldPath::to_string).collect();
    (!spelled.is_empty()).then(|| digest(spelled))
}

fn timing(route: &watchpost_config::Route) -> String {
    let periods = [route.selected_for, route.cooldown, route.resync].into_iter();
    let periods = periods.chain(route.follow_up.iter().copied().map(Some));
    let lengths = periods.map(|period| period.map_or(0, |period| period.as_millis()).to_string());
    let order = match route.order_by {
        OrderBy::Object => "object",
        OrderBy::Namespace => "namespace",
        OrderBy::Cluster => "cluster",
    };
    let keep_for = route.keep_for.map(|period| period.as_millis().to_string());
    digest(lengths.chain([route.previous.to_string(), route.changes_only.to_string(), order.into()]).chain(keep_for))
}

fn when_of(route: &watchpost_config::Route) -> &str {
    route.when.as_ref().map_or("", |when| when.as_str())
}

/// The other keys that select objects, each with its name. A route without them hashes as if they didn't exist.
fn beside_when(route: &watchpost_config::Route) -> impl Iterator<Item = &str> {
    let keys = [("until", &route.until), ("at", &route.at), ("groupBy", &route.group_by)];
    keys.into_iter().filter_map(|(key, source)| Some([key, source.as_ref()?.as_str()])).flatten()
}

fn spelled(selections: &[Selection]) -> impl Iterator<Item = &str> {
    selections.iter().flat_map(|Selection { api_version, kind, namespace, labels, fields }| {
        [api_version, kind, namespace.as_deref().unwrap_or_default(), labels, fields]
    })
}
