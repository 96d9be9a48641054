//! Refuses a hook whose expressions use a variable that it won't have, or whose body would not be sent as it is meant.

use watchpost_config::Watch;
use watchpost_event::{Cause, Change, GROUP, PREVIOUS, Step};
use watchpost_expression::Expression;
use watchpost_runtime::{Rule, entries::Permission, facts};

use super::{Action, Hook, Sends};
use crate::{
    FACTS,
    answer::{RESPONSE, RESPONSE_KEYS},
    channel::Choice,
    format::Format,
    template::{Body, Template},
    variables::{EVENT, EVENT_KEYS, GROUP_KEYS, INVOLVED_OBJECT, LOGS, RELATED, SECRETS, WORKLOAD_OBJECT},
};

impl Hook {
    pub(super) fn check_variables(&self) -> Result<(), String> {
        for expression in self.expressions().chain(&self.expect) {
            self.check_keys(expression)?;
            check_comparisons(expression)?;
            let needs = [
                (PREVIOUS, self.route.previous, "`previous: true`"),
                (GROUP, self.route.group_by.is_some(), "`groupBy`"),
                (INVOLVED_OBJECT, self.route.watch.kind == "Event", "a hook that watches Events"),
                (LOGS, matches!(self.route.watch.kind.as_str(), "Pod" | "Event"), "a hook that watches Pods or Events"),
            ];
            if let Some((variable, _, need)) = needs.iter().find(|(variable, has, _)| !has && expression.uses(variable))
            {
                return Err(format!("`{}` reads `{variable}`, which needs {need}", expression.source()));
            }
        }
        let mut in_to = self.choice().and_then(Choice::template).into_iter().flat_map(Template::expressions);
        if in_to.any(|expression| expression.uses(SECRETS) || expression.uses(LOGS)) {
            return Err("`to` can't read `secrets` or `logs`".into());
        }
        Ok(())
    }

    /// Refuses JSON that is written as one text, which would be sent as a JSON string.
    pub(super) fn check_bodies(&self) -> Result<(), &'static str> {
        let is_json_as_text = |action: &Action| match &action.content {
            Sends::Body(Body::Text(text)) => {
                text.source().trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"'))
            }
            _ => false,
        };
        if self.format == Format::Json && (is_json_as_text(&self.usual) || is_json_as_text(&self.on_deleted)) {
            return Err("`body` is one text, so it would be sent as a JSON string; take away the quotes around it");
        }
        Ok(())
    }

    fn check_keys(&self, expression: &Expression) -> Result<(), String> {
        let keys_of = |variable| {
            let first_key = |steps: &[Step]| if let [Step::Key(key), ..] = steps { Some(key.clone()) } else { None };
            expression.fields_of(variable).into_iter().filter_map(move |field| first_key(field.steps()))
        };
        for (variable, known) in [(EVENT, &EVENT_KEYS[..]), (GROUP, &GROUP_KEYS), (RESPONSE, &RESPONSE_KEYS)] {
            if let Some(key) = keys_of(variable).find(|key| !known.contains(&key.as_str())) {
                return Err(format!("there is no `{variable}.{key}`; it has {}", known.join(", ")));
            }
        }
        if let Some(key) = keys_of(SECRETS).find(|key| !self.secrets.contains_key(key)) {
            return Err(format!("there is no `secrets.{key}`; add it under `secrets`, as in {key}: {{env: NAME}}"));
        }
        Ok(())
    }

    /// The rules for the related objects that the hook names. It is an error if they can't be enough.
    pub(super) fn rules_for_related(&self, permissions: &[Permission]) -> Result<Vec<Rule>, String> {
        let uses = |variable: &&str| self.expressions().any(|expression| expression.uses(variable));
        permissions.iter().try_for_each(Permission::check)?;
        let mut rules: Vec<_> = permissions.iter().flat_map(Permission::rules).collect();
        let is_too_wide =
            |rule: &Rule| rule.group == "*" || rule.resource.contains(['*', '/']) || rule.verbs != ["get"];
        if rules.iter().any(|rule| is_too_wide(rule) || rule.resource == "secrets") {
            return Err("`permissions` take only the verb `get`, on kinds that are named and are not Secrets".into());
        }

        let used: Vec<_> = RELATED.into_iter().filter(uses).collect();
        let reads_any_kind = used.contains(&WORKLOAD_OBJECT) || used.contains(&INVOLVED_OBJECT);
        if !reads_any_kind && !rules.is_empty() {
            return Err("`permissions` serve only `workloadObject` and `involvedObject`, and neither is read".into());
        }
        if !used.is_empty() {
            rules.extend(facts::reads(FACTS, &used, &self.route.watch));
        }
        match related_kind(&self.route.watch).filter(|_| reads_any_kind) {
            Some(Watch { kind, .. }) if kind == "Secret" => Err("a related object is never a Secret".into()),
            Some(related) if rules.iter().all(|rule| rule.resource != related.plural()) => Err(format!(
                "the related object is a {}, which it may not read; add `permissions` with `get` on {}",
                related.kind,
                related.plural()
            )),
            _ => Ok(rules),
        }
    }
}

/// A kind that the hook is sure to read: the one that its Events are about, or else the one that it watches.
fn related_kind(watch: &Watch) -> Option<Watch> {
    if watch.kind != "Event" {
        return Some(watch.clone());
    }
    let mut terms = watch.field_selector.as_str().split(',').filter_map(|term| term.split_once('='));
    let (_, kind) = terms.find(|(field, _)| matches!(*field, "involvedObject.kind" | "regarding.kind"))?;
    Some(Watch { kind: kind.trim_start_matches('=').into(), ..Watch::default() })
}

/// Refuses a comparison with a type or a cause that no event has.
fn check_comparisons(expression: &Expression) -> Result<(), String> {
    let types = [Change::Added, Change::Changed, Change::Deleted, Change::Resynced].map(Change::as_str);
    let causes: Vec<_> = Cause::ALL.map(Cause::as_str).into_iter().chain([""]).collect();
    for (key, known) in [("type", &types[..]), ("cause", &causes)] {
        if let Some(text) = expression.texts_compared_with(EVENT, key).find(|text| !known.contains(text)) {
            let known = known.join(", ");
            return Err(format!("`event.{key}` is never {text:?}; it is one of {}", known.trim_end_matches(", ")));
        }
    }
    Ok(())
}
