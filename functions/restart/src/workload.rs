//! A Deployment, a StatefulSet or a DaemonSet: which sources it uses, and which it asks to follow.

use std::collections::BTreeMap;

use regex::bytes::RegexBuilder;
use serde::Deserialize;
use serde_json::Value;
use watchpost_kubernetes::Meta;

use crate::source::{Kind, Source, is_true};

const RESTART: &str = "watchpost/restart";
const RELOADER: &str = "reloader.stakater.com";
/// The limit on a compiled pattern, since whoever can edit a workload can write one.
const MAX_PATTERN_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
pub(crate) struct Workload {
    pub metadata: Meta,
    pub spec: Spec,
}

#[derive(Deserialize)]
pub(crate) struct Spec {
    pub template: PodTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PodTemplate {
    pub metadata: Meta,
    spec: Value,
}

impl Workload {
    /// Whether the workload asks to be restarted when this source changes.
    pub fn follows(&self, source: &Source) -> bool {
        let kind = source.kind.word();
        let annotations = self.requests();
        let is_set = |key: &str| is_true(annotations.get(key));
        let listed = |key: String| annotations.get(&key).into_iter().flat_map(|list| list.split(',').map(str::trim));

        let has_opted_out = annotations.contains_key(RESTART) && !is_set(RESTART);
        let is_excluded =
            has_opted_out || listed(format!("{kind}s.exclude.{RELOADER}/reload")).any(|name| name == source.name);
        let is_named = listed(format!("{kind}.{RELOADER}/reload")).any(|pattern| matches(pattern, &source.name));
        let follows_all =
            is_set(RESTART) || is_set(&format!("{RELOADER}/auto")) || is_set(&format!("{kind}.{RELOADER}/auto"));
        let follows_a_match = is_set(&format!("{RELOADER}/search")) && source.is_a_match;

        let is_asked_for = is_named || ((follows_all || follows_a_match) && self.uses(source));
        is_asked_for && !is_excluded && !source.is_ignored && self.metadata.deletion_timestamp.is_none()
    }

    /// The workload's annotations or, if none of them asks for anything, those of its Pod template.
    fn requests(&self) -> &BTreeMap<String, String> {
        let is_request =
            |key: &String| key == RESTART || key.split_once('/').is_some_and(|(prefix, _)| prefix.ends_with(RELOADER));
        let own = &self.metadata.annotations;
        if own.keys().any(is_request) { own } else { &self.spec.template.metadata.annotations }
    }

    fn uses(&self, source: &Source) -> bool {
        let [in_volume, in_projection, in_env_from, in_env] = match source.kind {
            Kind::ConfigMap => {
                ["/configMap/name", "/configMap/name", "/configMapRef/name", "/valueFrom/configMapKeyRef/name"]
            }
            Kind::Secret => ["/secret/secretName", "/secret/name", "/secretRef/name", "/valueFrom/secretKeyRef/name"],
        };
        let names_it = |list: &Value, pointer| {
            items(list).any(|item| item.pointer(pointer).is_some_and(|name| *name == *source.name))
        };
        let pod = &self.spec.template.spec;
        let mut containers = items(&pod["initContainers"]).chain(items(&pod["containers"]));
        names_it(&pod["volumes"], in_volume)
            || items(&pod["volumes"]).any(|volume| names_it(&volume["projected"]["sources"], in_projection))
            || containers
                .any(|container| names_it(&container["envFrom"], in_env_from) || names_it(&container["env"], in_env))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// As in Reloader, each item of a list of names is a regular expression for the whole name.
fn matches(pattern: &str, name: &str) -> bool {
    let compiled =
        || RegexBuilder::new(&format!("^(?:{pattern})$")).unicode(false).size_limit(MAX_PATTERN_BYTES).build();
    pattern == name || compiled().is_ok_and(|regex| regex.is_match(name.as_bytes()))
}
