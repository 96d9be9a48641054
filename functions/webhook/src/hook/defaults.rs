//! The route settings that are inferred from a hook: whether it gets deletions, and which fields its events carry.

use watchpost_config::{Carried, History, OrderBy};
use watchpost_event::{Change, FieldPath, PREVIOUS, Step};
use watchpost_expression::{Expression, Needs, OBJECT};

use super::{Destination, Hook, Sends};
use crate::{
    channel::Choice,
    variables::{EVENT, INVOLVED_OBJECT, LOGS, NAMESPACE_OBJECT, TEMPLATE, WORKLOAD_OBJECT},
};

/// The variables that hold a state of the object.
const STATES: [&str; 2] = [OBJECT, PREVIOUS];

impl Hook {
    /// Turns off deletions for a hook with its own content, since a message written for a live object would be
    /// wrong for a deleted one. They stay on if an expression reads the event's type or cause.
    pub(super) fn drop_unexpected_deletions(&mut self) {
        let has_own_content = matches!(self.usual.content, Sends::Chat(_) | Sends::Body(_));
        if has_own_content && !self.expressions().any(tells_events_apart) {
            let written = self.route.events.clone();
            self.route = self.route.clone().without_deletions();
            self.route.written_events = Some(written);
        }
    }

    /// Makes events carry the references by which related objects are found. The helper `workload` reads them all.
    pub(super) fn read_references_if_needed(&mut self) {
        let follows_reference = |expression: &Expression| {
            let is_of_event = self.route.watch.kind == "Event" && expression.uses(LOGS);
            is_of_event || expression.uses(WORKLOAD_OBJECT) || expression.uses(INVOLVED_OBJECT)
        };
        if self.expressions().any(follows_reference) {
            self.references = Expression::compile("workload", TEMPLATE).ok();
        }
    }

    /// Makes the route keep each object's last state if the request for a deletion needs it. A deletion otherwise
    /// carries only the object's identity.
    pub(super) fn keep_last_state_if_needed(&mut self) -> Result<(), String> {
        let failing = self.expressions_for(Change::Deleted).find(|expression| expression.fails_on_identity_alone());
        // An `if` that tolerates missing fields needs the state too, or it could skip the deletion of an object that
        // was delivered.
        let is_needed = failing.is_some() || self.test.as_ref().is_some_and(Expression::reads_beyond_identity);
        // A group's deletion always holds a member.
        if !is_needed || !self.route.events.contains(&Change::Deleted) || self.route.group_by.is_some() {
            return Ok(());
        }
        if self.route.reveal_secrets {
            // A hook with an `if`, or one that looks at the event, may well avoid those fields by itself.
            let may_avoid_them = self.test.is_some() || self.expressions_for(Change::Deleted).any(tells_events_apart);
            let Some(failing) = failing.filter(|_| !may_avoid_them) else { return Ok(()) };
            return Err(format!(
                "`{}` can't work for a deletion, since `revealSecrets` keeps no state; \
                 give `onDeleted` a request that reads only the identity, or leave `deleted` out of `events`",
                failing.source()
            ));
        }
        self.deletes_from_last_state = true;
        self.route.previous = true;
        if !self.asks_for_previous {
            self.route.target.history = History::LastDelivered;
        }
        Ok(())
    }

    /// Makes events carry every field that the templates and `if` read. For a mirror, a change to those fields also
    /// triggers an event, so that the copy stays current. For a report, only `fields` trigger events.
    pub(super) fn carry_what_is_read(&mut self) {
        // With no `fields`, events carry whole objects. That serves nothing if no change of theirs is sent.
        let ignores_fields =
            self.route.group_by.is_some() || (self.choice().is_some() && !self.route.events.contains(&Change::Changed));
        if self.route.fields.is_empty() && ignores_fields && !matches!(self.usual.content, Sends::Event) {
            self.route.fields = [FieldPath::of(["metadata", "name"])].into_iter().collect();
        }

        let mut needs = Needs::default();
        let mut reads = Vec::new();
        for expression in self.expressions() {
            for state in STATES {
                expression.add_needs(state, &self.route.fields, &mut needs);
                reads.extend(expression.guarded_fields_of(state));
            }
        }

        let mut carried = Carried { extras: needs.shells.into_iter().collect(), ..Carried::default() };
        if self.route.reports() {
            carried.extras.extend(needs.values);
        } else {
            carried.triggers.extend(needs.values);
        }
        // A Secret's annotation is blank unless something names it exactly, even if `fields` covers it.
        if self.route.projection().blanks_secrets() {
            let values = self.expressions().flat_map(|expression| STATES.map(|state| expression.values_of(state)));
            let annotations: Vec<_> = values.flatten().filter(|path| path.annotation().is_some()).collect();
            // An annotation that is only tested for presence is selected as `KEY*`, so that its value stays blank.
            for path in carried.triggers.iter_mut().chain(&mut carried.extras) {
                if let Some(key) = path.annotation().filter(|key| !key.is_empty() && !annotations.contains(path)) {
                    *path = FieldPath::of(["metadata", "annotations", &format!("{key}*")]);
                }
            }
            carried.extras.extend(annotations.into_iter().filter(|path| !self.route.fields.contains(path)));
        }
        self.route.carried = carried;
        self.route.reads = reads;
    }
}

/// A chat accepts about one message a second, so those for one channel are sent one at a time. A burst then waits in
/// the queue, instead of being received repeatedly and using up its delivery attempts. But no channel may wait for
/// another.
pub(super) fn order_of_messages(destination: &Destination) -> OrderBy {
    let Destination::Channel(Choice::ByEvent { to, .. }) = destination else { return OrderBy::Cluster };
    let goes_by_namespace = |expression: &Expression| {
        let mut others = TEMPLATE.variables.iter().filter(|variable| ![OBJECT, NAMESPACE_OBJECT].contains(variable));
        let namespace = FieldPath::of(["metadata", "namespace"]);
        !others.any(|variable| expression.uses(variable))
            && expression.fields_of(OBJECT).iter().all(|field| *field == namespace)
    };
    if to.expressions().all(goes_by_namespace) { OrderBy::Namespace } else { OrderBy::Object }
}

/// Whether `expression` reads `event.type`, `event.cause` or the whole of `event`.
pub(crate) fn tells_events_apart(expression: &Expression) -> bool {
    let is_telling = |field: &FieldPath| match field.steps().first() {
        Some(Step::Key(key)) => key == "type" || key == "cause",
        _ => true,
    };
    expression.fields_of(EVENT).iter().any(is_telling)
}
