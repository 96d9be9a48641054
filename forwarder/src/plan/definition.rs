//! Hashes of a route, by which a checkpoint shows that it has been edited. What goes into them never changes.

use serde::{Deserialize, Serialize};
use watchpost_event::{Change, FieldPath, Projection, Step, digest};

use super::{Route, Selection};

/// The aspects of a route whose edits differ in effect.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Aspects {
    /// A hash of `watch` and `when`.
    selection: String,
    /// A hash of `fields`, and of the version that gives them their shape.
    fields: String,
    changes_only: bool,
    /// A hash of the fields that `previous` holds only for a hook's templates.
    #[serde(skip_serializing_if = "Option::is_none")]
    extras: Option<String>,
}

/// What an edit may have touched. If neither, it was the route's `events` or its target.
#[derive(Clone, Copy)]
pub(crate) struct RouteEdit {
    pub of_selection: bool,
    pub of_fields: bool,
}

/// Event ids hold it too. It leaves out `for`, `cooldown`, `previous` and `changesOnly`, so that adding those resends nothing.
pub(super) fn definition(
    route: &watchpost_config::Route,
    selections: &[Selection],
    projection: &Projection,
    address: &str,
    edition: Option<&str>,
) -> String {
    let events = route.written_events.as_ref().unwrap_or(&route.events);
    let sent = [Change::Added, Change::Changed, Change::Deleted].into_iter().filter(|change| events.contains(change));
    let sent = sent.map(Change::as_str).collect::<Vec<_>>().join(",");
    let secrets = if route.reveal_secrets { "revealed" } else { "blank" };
    let always = [projection.fieldset(), when_of(route), &sent, secrets, address];
    digest(always.into_iter().chain(spelled(selections)).chain(edition).chain(route.own_target.as_deref()))
}

impl Aspects {
    /// `None` for a route to which all edits are alike.
    pub(super) fn of(
        route: &watchpost_config::Route,
        selections: &[Selection],
        projection: &Projection,
    ) -> Option<Self> {
        (route.selected_for.is_some() || route.previous || route.changes_only).then(|| Self {
            selection: digest(spelled(selections).chain([when_of(route)])),
            fields: digest([&route.watch.api_version, projection.fieldset()]),
            changes_only: route.changes_only,
            extras: extras_in_previous(route),
        })
    }
}

impl Route {
    /// Whether the saved `previous` may lack a field that a template reads. That is no edit, but it takes a list.
    pub fn has_new_extras(&self, saved: Option<&Aspects>) -> bool {
        let ours = self.aspects.as_ref().and_then(|ours| ours.extras.as_ref());
        ours.is_some() && ours != saved.and_then(|saved| saved.extras.as_ref())
    }

    /// Compares it with what was saved for it. `None` if it has not been edited.
    pub fn edit_since(&self, definition: &str, aspects: Option<&Aspects>) -> Option<RouteEdit> {
        if definition == self.definition {
            // Without `changesOnly`, the consumer must get the objects that were withheld.
            let has_opened = aspects.is_some_and(|saved| saved.changes_only) && !self.changes_only;
            return has_opened.then_some(RouteEdit { of_selection: false, of_fields: false });
        }
        Some(match (aspects, &self.aspects) {
            (Some(saved), Some(ours)) => {
                RouteEdit { of_selection: saved.selection != ours.selection, of_fields: saved.fields != ours.fields }
            }
            _ => RouteEdit { of_selection: true, of_fields: true },
        })
    }
}

fn extras_in_previous(route: &watchpost_config::Route) -> Option<String> {
    let has_value = |path: &&FieldPath| !path.steps().last().is_some_and(Step::is_shell);
    let spelled: Vec<_> = route.carried.extras.iter().filter(has_value).map(FieldPath::to_string).collect();
    (route.previous && !spelled.is_empty()).then(|| digest(spelled))
}

fn when_of(route: &watchpost_config::Route) -> &str {
    route.when.as_ref().map_or("", |when| when.as_str())
}

fn spelled(selections: &[Selection]) -> impl Iterator<Item = &str> {
    selections.iter().flat_map(|Selection { api_version, kind, namespace, labels, fields }| {
        [api_version, kind, namespace.as_deref().unwrap_or_default(), labels, fields]
    })
}
