//! One rule at work on one event: finds the triggers that the event concerns, and hands each to the rule's action.

mod leftovers;
mod reads;

use futures::{StreamExt, stream};
use jiff::SignedDuration;
use serde_json::{Value, json};
use watchpost_event::{Cause, Change, Event, Identity, PREVIOUS, Verbatim};
use watchpost_kubernetes::{Connection, Error, Meta};
use watchpost_runtime::{Context, Failure, Outcome};

use crate::{
    Apply, diff,
    rule::{Action, Part, Rule},
    target::{Address, Place},
};
pub(crate) use reads::Kinds;

/// How often a read and a write are tried, while others keep changing the object between the two.
pub(crate) const MAX_ROUNDS: usize = 5;
const TRIGGERS_AT_ONCE: usize = 8;
/// The forwarder's clock may be this far ahead of the API server's, so an event may come that early.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_mins(1);

pub(crate) struct Run<'a> {
    pub apply: &'a Apply,
    pub name: &'a str,
    pub rule: &'a Rule,
    pub connection: Connection,
    pub cluster: &'a str,
    pub context: &'a Context,
}

/// What a fresh read says of a trigger.
pub(crate) enum Standing {
    Selected(Value),
    /// The object's `at` is this far away.
    Early(SignedDuration),
    /// The object is on its way out, or is one that this rule passes over.
    Untouched(&'static str),
    /// The object has gone, or the rule doesn't select it.
    Left,
}

/// Why something is removed.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Removal {
    /// The trigger has left, so the removal obeys `pace`.
    Routine,
    /// A person has run `watchpost cleanup`.
    Cleanup,
}

impl Run<'_> {
    pub async fn on_trigger(&self, event: &Event) -> Result<Outcome, Failure> {
        // An object that an edit has taken out of the rule keeps what it has, so a typo removes nothing.
        let has_left = event.change == Change::Deleted && event.cause != Some(Cause::RouteEdited);
        match self.standing(&Address::from(&event.object)).await? {
            Standing::Selected(trigger) => self.act(&trigger, &self.source().await?, Part::Trigger).await,
            Standing::Left | Standing::Early(_) if has_left => self.withdraw(&event.object).await,
            Standing::Early(wait) if wait < CLOCK_TOLERANCE && !self.context.dry_run => {
                Err(Failure::of_message("by the API server's clock, its `at` is still to come"))
            }
            Standing::Left | Standing::Early(_) => Ok(Outcome::skipped("the rule doesn't select it now")),
            Standing::Untouched(reason) => Ok(Outcome::skipped(reason)),
        }
    }

    pub async fn on_target(&self, event: &Event) -> Result<Outcome, Failure> {
        let Verbatim(data) = event.decode()?;
        let triggers = self.triggers_of(&Address::from(&event.object), &[&data, &data[PREVIOUS]]).await?;
        match &triggers[..] {
            [] => Ok(Outcome::skipped("no trigger asks for it")),
            [trigger] => self.act(trigger, &self.source().await?, Part::Target).await,
            [first, second, ..] => {
                Err(Failure::reject(format!("both {} and {} ask for it", diff::title(first), diff::title(second))))
            }
        }
    }

    pub async fn on_source(&self, event: &Event) -> Result<Outcome, Failure> {
        let source = &self.source().await?;
        if source.is_null() || event.change == Change::Deleted {
            return Ok(Outcome::skipped("the source has gone, and its copies stay"));
        }
        let triggers = self.selected(None, None).await?;
        let acts = triggers.iter().map(|trigger| self.act(trigger, source, Part::Source)).collect::<Vec<_>>();
        let results: Vec<_> = stream::iter(acts).buffer_unordered(TRIGGERS_AT_ONCE).collect().await;
        let (mut edits, mut failures) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(outcome) => edits.extend(outcome.changes),
                Err(failure) => failures.push(failure),
            }
        }
        // One failure of each sort is enough to say why, and to have the event tried again.
        failures.sort_by_key(Failure::is_worth_retrying);
        failures.dedup_by_key(|failure| failure.is_worth_retrying());
        Ok(Outcome::partly(edits, &failures))
    }

    async fn act(&self, trigger: &Value, source: &Value, occasion: Part) -> Result<Outcome, Failure> {
        match &self.rule.action {
            _ if self.rule.source.is_some() && source.is_null() => {
                Ok(Outcome::waiting("the object in `from` is missing"))
            }
            Action::Create(target) => self.create(target, trigger, source, occasion).await,
            Action::Patch(target) => self.patch(target, trigger, source, occasion).await,
            Action::Delete => self.delete(trigger).await,
        }
    }

    /// Takes back what was written for a trigger that has left.
    async fn withdraw(&self, trigger: &Identity) -> Result<Outcome, Failure> {
        match &self.rule.action {
            Action::Create(target) => self.remove_all(target, &trigger.into()).await,
            Action::Patch(target) => {
                let Identity { name, namespace, uid, .. } = trigger;
                let identity = json!({"metadata": {"name": name, "namespace": namespace, "uid": uid}});
                let address = target.address(&identity).map_err(Failure::of_message)?;
                if target.place != Place::Trigger && !self.triggers_of(&address, &[]).await?.is_empty() {
                    return Ok(Outcome::skipped("another trigger asks for the same fields"));
                }
                self.give_up(target, &address, Removal::Routine).await
            }
            Action::Delete => Ok(Outcome::done(Vec::new())),
        }
    }

    fn is_patch(&self) -> bool {
        matches!(self.rule.action, Action::Patch(_))
    }

    pub fn count_removal(&self, removal: Removal) -> Result<(), Failure> {
        if self.context.dry_run || removal == Removal::Cleanup {
            return Ok(());
        }
        self.apply.limits.remove(format!("{}/{}", self.cluster, self.name), self.context.now())
    }

    /// Counts a write, unless it follows a change of the source.
    pub fn count_correction(&self, object: &Value, occasion: Part) -> Result<(), Failure> {
        if self.context.dry_run || occasion == Part::Source {
            return Ok(());
        }
        self.apply.limits.correct(format!("{}/{}", self.cluster, diff::title(object)), self.context.now())
    }
}

pub(crate) fn metadata(object: &Value) -> Meta {
    serde_json::from_value(object["metadata"].clone()).unwrap_or_default()
}

/// What becomes of an event when the server won't take a write. Its refusal fails this object alone.
pub(crate) fn after_refusal(error: Error, manifest: &Value) -> Result<Outcome, Failure> {
    let reason = diff::without_values(error.to_string(), manifest);
    if error.is(403) && reason.contains("because it is being terminated") {
        return Ok(Outcome::skipped("its Namespace is being deleted"));
    }
    // The server answers 500 to a value of the wrong type.
    let is_about_the_object = [400, 403, 404, 405, 409, 413, 422, 500].iter().any(|status| error.is(*status));
    let failure = if is_about_the_object { Failure::of_message(reason) } else { error.into() };
    Err(failure.about(diff::title(manifest)))
}
