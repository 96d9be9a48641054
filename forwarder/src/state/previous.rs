//! A route's `previous`: each object's fields as the sink last accepted them.
//!
//! While nothing is owed for an object, that is its present state. So a state that the route withholds counts as accepted.

use std::{collections::BTreeMap, num::NonZeroU64};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::to_raw_value};
use watchpost_event::{Event, Identity, PREVIOUS, Projection, Verbatim};

use super::{Key, ObjectId, State};
use crate::{ids::RouteId, plan::Sighting};

/// One state of an object. It is kept for every object, so it leaves out the identity, which is known anyway.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fields {
    /// Tells states apart even where their JSON doesn't, as with a Secret's blanked values.
    fingerprint: NonZeroU64,
    json: Box<str>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Previous {
    pub accepted: BTreeMap<ObjectId, Fields>,
    /// What each send that awaits its verdict carries.
    in_flight: BTreeMap<ObjectId, Fields>,
}

impl Fields {
    fn new(mut object: Value, fingerprint: NonZeroU64, keeps_version: bool) -> Option<Self> {
        let top = object.as_object_mut()?;
        top.retain(|key, _| !["apiVersion", "kind", PREVIOUS].contains(&key.as_str()));
        let metadata = top.get_mut("metadata")?.as_object_mut()?;
        metadata.retain(|key, _| match key.as_str() {
            "name" | "namespace" | "uid" => false,
            "resourceVersion" => keeps_version,
            _ => true,
        });
        if metadata.is_empty() {
            top.remove("metadata");
        }
        Some(Self { fingerprint, json: object.to_string().into() })
    }

    /// Blanks whatever an earlier release kept of a Secret, and this one would not.
    fn blank(&mut self, projection: &Projection) {
        let Verbatim(mut object) = serde_json::from_str(&self.json).unwrap_or_default();
        projection.blank(&mut object);
        self.json = object.to_string().into();
    }

    /// In the object's own shape.
    fn with_identity(&self, identity: &Identity) -> Option<Map<String, Value>> {
        let Verbatim(Value::Object(mut object)) = serde_json::from_str(&self.json).ok()? else { return None };
        object.insert("apiVersion".into(), identity.api_version.as_str().into());
        object.insert("kind".into(), identity.kind.as_str().into());
        let metadata = object.entry("metadata").or_insert(json!({})).as_object_mut()?;
        metadata.insert("name".into(), identity.name.as_str().into());
        metadata.insert("uid".into(), identity.uid.as_str().into());
        if let Some(namespace) = &identity.namespace {
            metadata.insert("namespace".into(), namespace.as_str().into());
        }
        Some(object)
    }
}

impl State {
    /// Takes over what a checkpoint holds for a route.
    pub(super) fn load_previous(&mut self, route: RouteId, mut accepted: BTreeMap<ObjectId, Fields>) {
        let planned = &self.plan.routes[route];
        if !planned.keeps_previous {
            return;
        }
        if planned.projection.blanks_secrets() {
            for fields in accepted.values_mut() {
                fields.blank(&planned.projection);
            }
        }
        self.routes[route].previous.accepted = accepted;
    }

    /// Gives an event its `data.previous`, and keeps what it carries until the verdict.
    pub(super) fn attach_previous(&mut self, key: &Key, is_gone: bool, event: &mut Event) {
        let carried = if is_gone { None } else { self.fields_carried(key, event) };
        let previous = &mut self.routes[key.route].previous;
        match carried {
            Some(fields) => previous.in_flight.insert(key.object.clone(), fields),
            None => previous.in_flight.remove(&key.object),
        };
        if event.truncated {
            return;
        }
        let earlier = previous.accepted.get(&key.object).and_then(|fields| fields.with_identity(&event.object));
        // With no earlier state, this removes any `previous` of the object's own, which would pass for one.
        event.set_previous(earlier.and_then(|object| to_raw_value(&object).ok()).as_deref());
    }

    fn fields_carried(&self, key: &Key, event: &Event) -> Option<Fields> {
        let Verbatim(object) = serde_json::from_str(event.data.as_ref()?.get()).ok()?;
        self.fields_in_ledger(key, object)
    }

    /// `object` must be in the state that the ledger has.
    fn fields_in_ledger(&self, key: &Key, object: Value) -> Option<Fields> {
        let keeps_version = self.plan.routes[key.route].projection.counts_every_version();
        Fields::new(object, self.fingerprint_in_ledger(key)?, keeps_version)
    }

    fn fingerprint_in_ledger(&self, key: &Key) -> Option<NonZeroU64> {
        self.routes[key.route].ledger.0.get(&key.object)?.fingerprint
    }

    /// Follows the outbox's own settling of the same send.
    pub(super) fn settle_previous(&mut self, key: &Key, is_accepted: bool) {
        let previous = &mut self.routes[key.route].previous;
        let carried = previous.in_flight.remove(&key.object);
        if !is_accepted {
            return;
        }
        match carried {
            Some(fields) => previous.accepted.insert(key.object.clone(), fields),
            None => previous.accepted.remove(&key.object),
        };
        self.review_previous(key, None);
    }

    /// Follows any change to an object's place in the ledger or the outbox. `present` shows the ledger's state.
    pub(super) fn review_previous(&mut self, key: &Key, present: Option<&Sighting>) {
        if !self.plan.routes[key.route].keeps_previous {
            return;
        }
        let route = &self.routes[key.route];
        let counts_as_selected = route.ledger.0.contains_key(&key.object) && !route.pending.has(&key.object);
        let accepted = route.previous.accepted.get(&key.object).map(|fields| fields.fingerprint);
        let is_as_accepted = counts_as_selected && accepted.is_some() && accepted == self.fingerprint_in_ledger(key);

        if is_as_accepted {
            self.outbox_mut(key.route).lapse(key);
            if let Some(sighting) = present {
                self.refresh_extras(key, sighting);
            }
            return;
        }
        if self.outbox(key.route).debts().contains_key(key) {
            return;
        }
        let withheld = match present {
            _ if !counts_as_selected => None,
            Some(sighting) if sighting.unreadable => None,
            Some(sighting) => self.fields_in_ledger(key, sighting.object.object().clone()),
            None => return,
        };
        if withheld.is_some() || accepted.is_some() {
            self.journal.note(key);
        }
        let accepted = &mut self.routes[key.route].previous.accepted;
        match withheld {
            Some(fields) => accepted.insert(key.object.clone(), fields),
            None => accepted.remove(&key.object),
        };
    }

    /// Gives an unchanged object's `previous` the fields that a hook's templates have begun to read.
    ///
    /// Only a list does this. Following every watch event would write a busy field to the checkpoint all day.
    fn refresh_extras(&mut self, key: &Key, present: &Sighting) {
        let has_extras = self.plan.routes[key.route].projection.has_extras();
        if !has_extras || present.unreadable || !self.watchers.iter().any(|watcher| watcher.is_mid_list) {
            return;
        }
        let Some(fresh) = self.fields_in_ledger(key, present.object.object().clone()) else { return };
        if let Some(kept) = self.routes[key.route].previous.accepted.get_mut(&key.object)
            && *kept != fresh
        {
            *kept = fresh;
            self.journal.note(key);
        }
    }

    /// Whether it takes a list to learn what the consumer holds, as when `previous` has just been turned on.
    pub(super) fn lacks_previous(&self, route: RouteId) -> bool {
        let state = &self.routes[route];
        let is_lacking = |object: &ObjectId| {
            let is_owed = self.outbox(route).debts().contains_key(&Key { route, object: object.clone() });
            !is_owed && !state.pending.has(object) && !state.previous.accepted.contains_key(object)
        };
        self.plan.routes[route].keeps_previous && state.ledger.0.keys().any(is_lacking)
    }
}
