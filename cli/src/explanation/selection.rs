//! Explains whether a route selects an object, and shows the values of the fields that the route reads.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use watchpost_config::{FieldSelector, LabelSelector, Located, Name, Route, Watch};
use watchpost_event::{Event, FieldPath, Projection, Step};
use watchpost_forwarder::inspect::Judgement;

use super::{
    finding::{Check, Finding},
    near_miss::{is_like, like_path},
};
use crate::{fields, leaves, output::first_few};

/// The most values to show for one field path, and the most namespaces to name in one finding.
const VALUES_SHOWN: usize = 6;
const LONGEST_VALUE: usize = 100;

/// Reports a route that watches a different kind with a similar name, since that is probably an error.
pub fn like_kind(api_version: &str, kind: &str, watch: &Watch) -> Option<Finding> {
    let its_own = format!("{kind} of {api_version}");
    let text = format!("the route watches {} of {}, and this is a {its_own}", watch.kind, watch.api_version);
    is_like(&watch.kind, kind).then(|| Check::Kind.stop(text))
}

/// Checks the object against the route's namespaces, label selector and conditions. `json` is the object as the API
/// server returned it, and `was_selected` comes from the checkpoint.
pub fn of(
    own_namespace: Option<&str>,
    route: &Route,
    labels: &BTreeMap<String, String>,
    json: &[u8],
    judgement: Judgement,
    was_selected: bool,
) -> anyhow::Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(namespace(own_namespace, &route.watch));
    findings.extend(label_selector(&route.watch.label_selector, labels));
    findings.extend(conditions(route, judgement, was_selected));
    let named: BTreeSet<_> = fields::conditions(route).flat_map(|condition| condition.fields()).collect();
    findings.extend(values(Check::When, &route.watch, &Vec::from_iter(named), json)?);
    Ok(findings)
}

fn conditions(route: &Route, judgement: Judgement, was_selected: bool) -> Option<Finding> {
    let one_line = |source: &Located<String>| source.split_whitespace().collect::<Vec<_>>().join(" ");
    let check = Check::When;
    Some(match (judgement, route.when.as_ref().map(one_line), route.at.as_ref().map(one_line)) {
        (Judgement::Failed(error), ..) => {
            check.possible_cause(format!("`when` fails, so the object stays selected or not as it was: {error}"))
        }
        (Judgement::Selected, when, _) => check.pass(format!("`when` is true: {}", when?)),
        (Judgement::AsBefore, ..) if was_selected => {
            check.pass("`when` is false, and it stays selected until `until` holds")
        }
        (Judgement::NotSelected, None, at) => check.stop(format!("it lacks a field that `at` reads: {}", at?)),
        (Judgement::NotSelected, Some(when), Some(_)) => {
            check.stop(format!("it lacks a field that `at` reads, or `when` is false: {when}"))
        }
        (Judgement::AsBefore | Judgement::NotSelected, when, _) => check.stop(format!("`when` is false: {}", when?)),
    })
}

fn namespace(own: Option<&str>, watch: &Watch) -> Option<Finding> {
    if watch.namespaces.is_empty() && watch.exclude_namespaces.is_empty() {
        return None;
    }
    let watched: Vec<_> = watch.namespaces.iter().map(Name::to_string).collect();
    Some(match own {
        None if watched.is_empty() => return None,
        None => Check::Namespace.stop("the route has `namespaces`, and this kind has none"),
        Some(own) if watch.covers(Some(own)) => Check::Namespace.pass(format!("the namespace {own} is watched")),
        Some(own) if watch.exclude_namespaces.iter().any(|excluded| **excluded == *own) => {
            Check::Namespace.stop(format!("the namespace {own} is in `excludeNamespaces`"))
        }
        Some(own) => {
            Check::Namespace.stop(format!("it is in {own}, and only {} is watched", first_few(&watched, VALUES_SHOWN)))
        }
    })
}

fn label_selector(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> Vec<Finding> {
    if selector.as_str().is_empty() {
        return Vec::new();
    }
    let unmet = selector.unmet(labels).map(|(term, key)| {
        let instead = match (labels.get(key), labels.keys().find(|found| is_like(found, key))) {
            (Some(value), _) => format!("its label `{key}` is {value:?}"),
            (None, Some(like)) => format!("it has the similar label `{like}`"),
            (None, None) => format!("it has no label `{key}`"),
        };
        Check::LabelSelector.stop(format!("the label selector wants `{term}`, and {instead}"))
    });
    let unmet: Vec<_> = unmet.collect();
    if unmet.is_empty() {
        return vec![Check::LabelSelector.pass(format!("its labels match `{}`", selector.as_str()))];
    }
    unmet
}

/// Reports whether the object matches the field selector. `listed` is the result of listing the object with that
/// selector, or `None` if no list was made.
pub fn field_selector(selector: &FieldSelector, listed: Option<&anyhow::Result<Option<Event>>>) -> Option<Finding> {
    let text = selector.as_str();
    match listed? {
        Err(error) if text.is_empty() => {
            Some(Check::Kind.possible_cause(format!("you can't list it as a route would: {error:#}")))
        }
        Err(error) => {
            Some(Check::FieldSelector.possible_cause(format!("can't try the field selector `{text}`: {error:#}")))
        }
        Ok(event) => field_selector_result(selector, event.is_some()),
    }
}

pub fn field_selector_result(selector: &FieldSelector, is_a_match: bool) -> Option<Finding> {
    match selector.as_str() {
        "" => None,
        text if is_a_match => Some(Check::FieldSelector.pass(format!("it matches the field selector `{text}`"))),
        text => Some(Check::FieldSelector.stop(format!("it does not match the field selector `{text}`"))),
    }
}

/// The values of the route's `fields`.
pub fn fields(route: &Route, json: &[u8]) -> anyhow::Result<Vec<Finding>> {
    values(Check::Fields, &route.watch, &route.fields, json)
}

/// A finding for each path. A Secret's values are not shown, whatever the route reveals.
fn values(check: Check, watch: &Watch, paths: &[FieldPath], json: &[u8]) -> anyhow::Result<Vec<Finding>> {
    let prune = |path: FieldPath| Projection::new(&watch.api_version, &watch.kind, &[path]).apply(json);
    let whole = prune(FieldPath::from_steps(Vec::new()))?;
    let mut findings = Vec::new();
    for path in paths {
        let found = shown_leaves(prune(path.clone())?.object(), path);
        let like = || like_path(whole.object(), path).into_iter().find(|like| !paths.contains(like));
        findings.push(if !found.is_empty() {
            check.note(first_few(&found, VALUES_SHOWN))
        } else if let Some(like) = like() {
            check.possible_cause(format!("it has no `{path}`, but it has the similar `{like}`"))
        } else {
            check.note(format!("{path} is absent"))
        });
    }
    Ok(findings)
}

/// Formats the values under `path`, such as `spec.replicas = 2`. `pruned` also holds the object's identity, which is
/// shown only if `path` leads to it.
fn shown_leaves(pruned: &Value, path: &FieldPath) -> Vec<String> {
    let keys: Vec<_> = path.steps().iter().take_while(|step| matches!(step, Step::Key(_))).cloned().collect();
    let below = keys.iter().try_fold(pruned, |value, step| match step {
        Step::Key(key) => value.get(key),
        _ => None,
    });
    let Some(below) = below else { return Vec::new() };
    let is_whole_path = keys.len() == path.steps().len();
    let found = leaves::of(FieldPath::from_steps(keys).to_string(), below.clone());

    let is_empty = |value: &Value| value.is_null() || value.is_object() || value.is_array();
    let found = found.into_iter().filter(|(_, value)| is_whole_path || !is_empty(value));
    let show = |(leaf, value): (String, Value)| {
        let is_blanked = pruned["kind"] == "Secret" && leaf.starts_with("data");
        if is_blanked {
            return format!("{leaf} is set");
        }
        let text = value.to_string();
        let shown = &text[..text.floor_char_boundary(LONGEST_VALUE)];
        format!("{leaf} = {shown}{}", if shown.len() < text.len() { "…" } else { "" })
    };
    found.map(show).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn said(findings: &[Finding]) -> Vec<String> {
        findings.iter().map(|finding| json!(finding)["text"].as_str().unwrap().into()).collect()
    }

    #[test]
    fn an_unmet_label_selector_says_what_the_object_has_instead() {
        let labels = BTreeMap::from([("Team".into(), "a".into()), ("tier".into(), "gold".into())]);
        for (selector, expected) in [
            ("tier=gold", "its labels match `tier=gold`"),
            ("tier=free", r#"the label selector wants `tier=free`, and its label `tier` is "gold""#),
            ("team", "the label selector wants `team`, and it has the similar label `Team`"),
            ("zone", "the label selector wants `zone`, and it has no label `zone`"),
        ] {
            assert_eq!(said(&label_selector(&selector.parse().unwrap(), &labels)), [expected]);
        }
    }

    #[test]
    fn a_field_shows_its_value_or_a_near_miss_but_never_a_secret() {
        let route = Route::new("keys", "v1", "Secret", &["type", "data.key", "data.Key", "immutable"]);
        let secret = json!({"metadata": {"name": "a", "uid": "1"}, "type": "Opaque", "data": {"key": "aHVudGVyMg=="}});
        let findings = values(Check::Fields, &route.watch, &route.fields[2..], secret.to_string().as_bytes()).unwrap();
        assert_eq!(said(&findings), ["it has no `data.Key`, but it has the similar `data.key`", "immutable is absent"]);
        let findings = values(Check::Fields, &route.watch, &route.fields[..2], secret.to_string().as_bytes()).unwrap();
        assert_eq!(said(&findings), [r#"type = "Opaque""#, "data.key is set"]);
    }
}
