//! Explains what happens after an object's event is sent: whether it became a dead letter, and what its function would
//! do with it now.

use std::collections::HashMap;

use watchpost_config::{Route, Sink};
use watchpost_event::Event;
use watchpost_kubernetes::Notice;
use watchpost_queue::{Content, transport};
use watchpost_runtime::{Outcome, Status};

use super::Explainer;
use crate::{
    dead_letters::DeadLetters,
    explanation::{Check, Finding},
    output::first_few,
};

const EDITS_SHOWN: usize = 10;

/// A dead letter's id, and its event.
type Letter = (String, Event);

pub struct Handling<'a> {
    explainer: &'a Explainer<'a>,
    /// A cache of the object's dead letters by sink name, since several routes may share a sink.
    letters: HashMap<String, anyhow::Result<Vec<Letter>>>,
}

impl<'a> Handling<'a> {
    pub fn new(explainer: &'a Explainer<'a>) -> Self {
        Self { explainer, letters: HashMap::new() }
    }

    /// Reports whether the object has a dead letter on this route. Returns no findings if the sink is not a queue.
    pub async fn dead_letters(&mut self, route: &Route, function: Option<&str>) -> Vec<Finding> {
        let Explainer { setup, survey, .. } = self.explainer;
        let config = &setup.config;
        let sink_name = match function {
            Some(function) => config.functions.get(function).and_then(|settings| settings.sink()),
            None => Some(&route.sink),
        };
        let Some((name, sink)) = sink_name.and_then(|name| config.sinks.get_key_value(name.as_str())) else {
            return Vec::new();
        };
        if transport(sink).is_ok_and(|transport| transport.queue().is_none()) {
            return Vec::new();
        }
        if !self.letters.contains_key(name) {
            let letters = self.letters_in(sink).await;
            self.letters.insert(name.clone(), letters);
        }

        let letters = match &self.letters[name] {
            Ok(letters) => letters,
            Err(error) => return vec![Check::DeadLetter.note(format!("can't read the dead letters: {error:#}"))],
        };
        let Some((id, event)) = letters.iter().rfind(|(_, event)| event.route == **route.name) else {
            return vec![Check::DeadLetter.pass("it has no dead letter")];
        };
        let mut text = format!("its `{}` became the dead letter {id}", event.change.as_str());
        if let Some(function) = function
            && let Ok(mut failures) = Notice::failures(&survey.connection, function).await
            && let Some(failure) = failures.remove(&event.id)
        {
            text = format!("{text}: {failure}");
        }
        let replay = setup.watchpost().words("dlq replay").value(function.unwrap_or(name)).value(id);
        vec![Check::DeadLetter.stop(text), Check::DeadLetter.note(format!("once the cause is mended, run: {replay}"))]
    }

    async fn letters_in(&self, sink: &Sink) -> anyhow::Result<Vec<Letter>> {
        let Explainer { survey, object, .. } = self.explainer;
        let mut letters = Vec::new();
        for letter in DeadLetters::of(transport(sink)?).await?.look().await? {
            if let Ok(Content::Event(event)) = Content::parse(&letter.body)
                && event.cluster == **survey.cluster
                && object.is(&event.object)
            {
                letters.push((letter.id, event));
            }
        }
        Ok(letters)
    }

    /// Reports what the function `name` would do with `event`, an `added` event with the object's current state.
    pub async fn dry_run(&self, route: &Route, name: &str, event: Event) -> anyhow::Result<Vec<Finding>> {
        let Explainer { setup, survey, object, .. } = self.explainer;
        let function = setup.function(name)?.start();
        let compares_with_target = function.dry_run_reaches_target();
        let runner = survey.runner(setup, name, function, true);
        let Outcome { status, reason, changes, .. } = survey.outcomes(name, &runner, &[event]).await.remove(0);

        let edits = first_few(&changes.iter().map(ToString::to_string).collect::<Vec<_>>(), EDITS_SHOWN);
        let resend = object.after(setup.watchpost().words("resend").value(&**route.name));
        let check = Check::DryRun;
        Ok(match status {
            Status::Unchanged => vec![check.pass("a dry run finds nothing to change")],
            Status::Changed if compares_with_target => vec![
                check.stop(format!("its target differs; a dry run would make these changes: {edits}")),
                check.note(format!(
                    "if nothing above is the cause, its event is on its way or someone changed the target; to send it again: {resend}"
                )),
            ],
            Status::Changed => vec![check.note(format!("its event would do this, which was not tried: {edits}"))],
            // The skip may not happen for real: a real event can carry `previous`, and a real run may start a program.
            Status::Skipped if route.previous && !compares_with_target => {
                vec![check.note(format!("a dry run, which has no `previous`, skips it: {reason}"))]
            }
            Status::Skipped if !compares_with_target => {
                vec![check.possible_cause(format!("a dry run skips it: {reason}"))]
            }
            Status::Skipped => vec![check.stop(format!("{name} skips it: {reason}"))],
            Status::Waiting => vec![check.stop(format!("{name} waits: {reason}"))],
            Status::Rejected => vec![check.stop(format!("{name} rejects it: {reason}"))],
            Status::Failed => vec![check.stop(format!("a dry run with your credentials fails: {reason}"))],
        })
    }
}
