//! What a hook's route does that the file doesn't spell out: when it keeps quiet, and what its events carry.

use watchpost_config::{Carried, History};
use watchpost_event::{Change, FieldPath, PREVIOUS, Step};
use watchpost_expression::{Expression, Needs, OBJECT};

use super::{Hook, Sends};
use crate::template::EVENT;

/// The variables that hold a state of the object.
const STATES: [&str; 2] = [OBJECT, PREVIOUS];

impl Hook {
    /// A message that was written for a live object would be false of a deleted one. So a hook with its own
    /// content gets no deletions, unless something shows that its author has thought of them.
    pub(super) fn drop_unexpected_deletions(&mut self) {
        let has_own_content = matches!(self.usual.content, Sends::Chat(_) | Sends::Json(_));
        if has_own_content && !self.expressions().any(tells_events_apart) {
            let written = self.route.events.clone();
            self.route = self.route.clone().without_deletions();
            self.route.written_events = Some(written);
        }
    }

    /// A deletion has only the object's identity. Where its request can't be made from that, the last state stands in.
    pub(super) fn keep_last_state_if_needed(&mut self) -> Result<(), String> {
        let failing = self.expressions_for(Change::Deleted).find(|expression| expression.fails_on_identity_alone());
        // An `if` that allows for a missing field would be false, and the deletion would not go where the rest went.
        let is_needed = failing.is_some() || self.test.as_ref().is_some_and(Expression::reads_beyond_identity);
        if !is_needed || !self.route.events.contains(&Change::Deleted) {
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

    /// Has the events carry all that the templates and `if` read. A copy must follow those fields, so they trigger a
    /// hook that mirrors. For one that reports, `fields` alone say what is news.
    pub(super) fn carry_what_is_read(&mut self) {
        let mut needs = Needs::default();
        let mut reads = Vec::new();
        for expression in self.expressions() {
            for state in STATES {
                expression.add_needs(state, &self.route.fields, &mut needs);
                reads.extend(expression.guarded_fields_of(state));
            }
        }

        let mut carried = Carried { triggers: Vec::new(), extras: needs.shells.into_iter().collect() };
        if self.route.reports() {
            carried.extras.extend(needs.values);
        } else {
            carried.triggers.extend(needs.values);
        }
        // A Secret's annotation is blank unless something names it exactly, even if `fields` covers it.
        if self.route.projection().blanks_secrets() {
            let values = self.expressions().flat_map(|expression| STATES.map(|state| expression.values_of(state)));
            let annotations: Vec<_> = values.flatten().filter(|path| path.annotation().is_some()).collect();
            // One that is only tested for is carried as a family, which stays blank.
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

/// Whether it reads `event.type` or `event.cause`, or all of `event`.
pub(crate) fn tells_events_apart(expression: &Expression) -> bool {
    let is_telling = |field: &FieldPath| match field.steps().first() {
        Some(Step::Key(key)) => key == "type" || key == "cause",
        _ => true,
    };
    expression.fields_of(EVENT).iter().any(is_telling)
}
