//! Fills the state from a checkpoint, whose routes may have been edited since.

use std::collections::BTreeMap;

use super::{Saved, SavedRoute, WatchRecord};
use crate::{
    ids::{RouteId, WatchId},
    object::{Key, Version},
    plan::RouteEdit,
    source::{Crd, Phase, Trust},
    state::State,
    time::Time,
    tracker::{self, Departure, FirstList, Input, Via},
};

/// A running forwarder saves even when idle. A checkpoint that has missed this many saves may come from a backup.
const MISSED_SAVES: u32 = 5;
/// An object's time of creation is rounded down to a whole second.
const ROUNDING_MILLIS: i64 = 1000;

/// What the caller should warn about after a load.
pub(crate) struct Loaded {
    pub is_suspect: bool,
}

/// What a route's watches need to know of its past.
struct Past {
    /// By namespace.
    watches: BTreeMap<String, WatchRecord>,
    edit: Option<RouteEdit>,
    /// The route has just been given `previous`, and needs a list to learn each object's state.
    needs_list: bool,
}

/// Replaces all that the state knows.
pub(crate) fn load(state: &mut State, saved: Saved, now: Time) -> Loaded {
    state.start_afresh(now);
    state.is_loaded = true;

    let last_save = saved.commit.as_ref().and_then(|commit| commit.time);
    let has_crashed = saved.has_crashed();
    let mut pasts = BTreeMap::new();
    for route in saved.routes.into_values() {
        if let Some(id) = state.plan().routes.position(|ours| route.record.is_of(ours)) {
            pasts.insert(id, load_route(state, id, route, has_crashed, now));
        }
    }
    // Edits come after every route is loaded, since their messages must be numbered after all the saved ones.
    for (&route, past) in &pasts {
        if let Some(edit) = past.edit {
            take_edit(state, route, edit, now);
        }
    }

    state.tracker.match_groups_with_members(now);

    let age = last_save.map(|time| now.since(time));
    let is_suspect = has_crashed && age.is_some_and(|age| age > state.journal.idle_interval() * MISSED_SAVES);
    for watch in state.watchers.keys() {
        load_watch(state, watch, &pasts);
        load_first_lists(state, watch, &pasts, last_save);
        let watcher = &mut state.watchers[watch];
        if has_crashed {
            watcher.trust = Trust::CatchingUp { to: None };
        }
        if is_suspect {
            watcher.phase = Phase::Restored;
        }
    }
    Loaded { is_suspect }
}

fn load_route(state: &mut State, route: RouteId, saved: SavedRoute, has_crashed: bool, now: Time) -> Past {
    let SavedRoute { record, mut watches, mut entries } = saved;
    let planned = &state.config.plan.routes[route];
    if planned.projection.blanks_secrets() {
        entries.update_unsettled(|entry| entry.told.iter_mut().for_each(|told| told.blank(&planned.projection)));
    }
    // A route that has just been given `previous` must learn what its target holds.
    let lacks_previous = |entry: &tracker::Entry| entry.is_selected() && entry.owed.is_empty() && entry.told.is_none();
    let needs_list = planned.policy.keeps_previous() && entries.all().any(|(_, entry)| lacks_previous(&entry));

    let edit = planned.edit_since(&record.definition, record.aspects.as_ref());
    let has_new_evaluator = planned.has_new_evaluator(record.aspects.as_ref());
    if edit.is_some() || has_new_evaluator || planned.has_new_extras(record.aspects.as_ref()) {
        for watch in watches.values_mut() {
            if let (Some(Version::Number(position)), true) = (watch.position.take(), has_new_evaluator) {
                watch.evaluated_up_to = Some(position);
            }
        }
    }

    // A route that was shelved after a crash has that recorded in its own watches.
    let after_crash = has_crashed || watches.values().any(|watch| watch.catching_up);
    state.tracker.routes[route].plural = record.plural;
    state.tracker.routes[route].last_resync = record.last_resync.min(now);
    state.tracker.load(route, entries, after_crash, now);
    Past { watches, edit, needs_list }
}

fn take_edit(state: &mut State, route: RouteId, edit: RouteEdit, now: Time) {
    let watched: Vec<_> = state.config.plan.namespaces_of(route).collect();
    let has_groups = state.tracker.table(route).policy().has_groups();
    let entries = state.tracker.table(route).entries().all();
    let objects: Vec<_> = entries.map(|(object, _)| object).collect();
    for object in objects {
        let is_in_scope = watched.contains(&None) || watched.contains(&object.namespace());
        let has_its_name = state.plan().routes[route].only_name.as_ref().is_none_or(|name| name == object.name());
        let is_watched = is_in_scope && has_its_name && object.group_key().is_some() == has_groups;
        let key = Key { route, object };
        if !is_watched && let Some(entry) = state.tracker.table(route).entries().get(&key.object) {
            let version = entry.seen.version.clone();
            let left = Input::Left { how: Departure::Dropped, version: &version, last_state: None, via: Via::Watch };
            state.tracker.apply(&key, left, now);
        }
        state.tracker.apply(&key, Input::Edited(edit), now);
    }
}

/// A watch resumes only from a position that all its routes share.
fn load_watch(state: &mut State, watch: WatchId, pasts: &BTreeMap<RouteId, Past>) {
    let planned = &state.config.plan.watches[watch];
    let namespace = planned.selection.namespace.as_deref().unwrap_or_default();
    let running = state.running_routes(watch);
    let records: Vec<_> = running.iter().map(|route| pasts.get(route)?.watches.get(namespace)).collect();
    let positions: Vec<_> = records.iter().map(|&record| record?.position.as_ref()).collect();
    let its_pasts = || planned.routes.iter().filter_map(|route| pasts.get(route));

    let watcher = &mut state.watchers[watch];
    if let Some(&Some(first)) = positions.first()
        && positions.iter().all(|other| *other == Some(first))
    {
        let needs_list = its_pasts().any(|past| past.needs_list);
        watcher.phase = if needs_list { Phase::Expired(first.clone()) } else { Phase::Resuming(first.clone()) };
    }
    if records.iter().flatten().any(|record| record.catching_up) {
        watcher.trust = Trust::CatchingUp { to: None };
    }
    if records.iter().flatten().any(|record| record.restored) {
        watcher.phase = Phase::Restored;
    }
    // All of a route's watches share one CRD. Looking at every record keeps this through an edit of `namespaces`.
    if its_pasts().flat_map(|past| past.watches.values()).any(|record| record.has_crd) {
        watcher.crd = Crd::Seen;
    }
}

/// A route that has run before has a special first list only if one was cut short, or its selection is new.
fn load_first_lists(state: &mut State, watch: WatchId, pasts: &BTreeMap<RouteId, Past>, last_save: Option<Time>) {
    let planned = &state.config.plan.watches[watch];
    let namespace = planned.selection.namespace.as_deref().unwrap_or_default();
    let watcher = &mut state.watchers[watch];
    for (route, past) in planned.routes.iter().filter_map(|route| Some((*route, pasts.get(route)?))) {
        let record = past.watches.get(namespace);
        let is_selection_new = past.edit.is_some_and(|edit| edit.of_selection);
        let baseline = watcher.first_list(route).baseline.and_then(|start| {
            // An object that was created while we were stopped for the edit must be sent, so the baseline is the last
            // save.
            let of_edit = last_save.map_or(start, |time| time.shifted(-ROUNDING_MILLIS));
            record.and_then(|record| record.baseline).or(is_selection_new.then_some(of_edit))
        });
        let follows_edit = is_selection_new || record.is_some_and(|record| record.follows_edit);
        let evaluated_up_to = record.and_then(|record| record.evaluated_up_to);
        watcher.set_first_list(route, FirstList { baseline, follows_edit, evaluated_up_to });
    }
}
