//! A function's permissions as data. The chart, Terraform and SAM are generated from the same file.
//!
//! `docs/extending.md` describes `facts.yaml`. The chart's `_rules.tpl` reads its rules as this module does.
//!
//! ```
//! let facts = r#"
//! connection: true
//! kubernetes:
//!   - if: [{mode: strict}]
//!     rules: [{group: apps, resource: deployments, verbs: get patch, within: "{namespaces}"}]
//! "#;
//! let settings = serde_json::json!({"mode": "strict", "namespaces": ["shop", "blog"]});
//! assert_eq!(watchpost_runtime::facts::needs(facts, &settings).kubernetes.len(), 2);
//! ```

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use watchpost_config::{Name, Watch};
use watchpost_kubernetes::Rule;

use crate::Needs;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Facts<'a> {
    connection: bool,
    kubernetes: Vec<RuleSet>,
    aws: Vec<Value>,
    #[serde(borrow)]
    google: Vec<&'a str>,
    /// The further permissions that each word in the setting `also` needs.
    #[serde(borrow)]
    also: BTreeMap<String, CloudRights<'a>>,
    secret: String,
    /// The rules that an entry needs if its expressions use a variable, by that variable's name.
    reads: BTreeMap<String, Vec<RulePattern>>,
    /// Used only to generate the deployment files.
    deployment: IgnoredAny,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CloudRights<'a> {
    aws: Vec<Value>,
    #[serde(borrow)]
    google: Vec<&'a str>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleSet {
    /// The rules apply if there are no cases, or if the settings match everything in at least one case.
    #[serde(default, rename = "if")]
    cases: Vec<BTreeMap<String, Expected>>,
    rules: Vec<RulePattern>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Expected {
    IsGiven(bool),
    Equals(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RulePattern {
    group: String,
    resource: String,
    verbs: String,
    /// Comma-separated namespaces, or empty for all. An item such as `NAMESPACE/NAME` gives its namespace.
    within: String,
    /// Limits the rule to one object. A value such as `NAMESPACE/NAME` gives its name.
    name: String,
}

/// What a function with these facts needs. `settings` holds the settings that the facts name, spelled as in the file.
///
/// # Panics
/// Unless `facts` is valid.
pub fn needs(facts: &'static str, settings: &Value) -> Needs {
    let mut facts: Facts = serde_saphyr::from_str(facts).expect("a function's own facts");
    for word in setting(settings, "also").split(',') {
        let more = facts.also.remove(word).unwrap_or_default();
        facts.aws.extend(more.aws);
        facts.google.extend(more.google);
    }
    let patterns = facts.kubernetes.iter().filter(|set| set.applies(settings)).flat_map(|set| &set.rules);
    Needs {
        connection: facts.connection,
        kubernetes: patterns.flat_map(|pattern| pattern.rules(settings)).collect(),
        aws: facts.aws.iter().map(|statement| fill_statement(statement, settings)).collect(),
        google: facts.google,
        secrets: Vec::from_iter(serde_json::from_value(settings[&facts.secret].clone()).ok()),
    }
}

/// The rules that an entry needs for the `variables` that its expressions use.
///
/// # Panics
/// Unless `facts` is valid.
#[doc(hidden)]
pub fn reads(facts: &'static str, variables: &[&str], watch: &Watch) -> Vec<Rule> {
    let facts: Facts = serde_saphyr::from_str(facts).expect("a function's own facts");
    let settings = json!({"namespaces": watch.namespaces.iter().map(Name::to_string).collect::<Vec<_>>()});
    let patterns = variables.iter().filter_map(|variable| facts.reads.get(*variable)).flatten();
    patterns.flat_map(|pattern| pattern.rules(&settings)).collect()
}

impl RuleSet {
    fn applies(&self, settings: &Value) -> bool {
        let is_met = |(path, expected): (&String, &Expected)| match expected {
            Expected::IsGiven(is_given) => *is_given != setting(settings, path).is_empty(),
            Expected::Equals(text) => *text == setting(settings, path),
        };
        self.cases.is_empty() || self.cases.iter().any(|case| case.iter().all(is_met))
    }
}

impl RulePattern {
    fn rules(&self, settings: &Value) -> Vec<Rule> {
        let mut rule = Rule::new("v1", &self.resource, &self.verbs);
        rule.group.clone_from(&self.group);
        let name = fill(&self.name, settings);
        if !name.is_empty() {
            rule = rule.named(name.split_once('/').map_or(&name, |(_, name)| name));
        }
        let within = fill(&self.within, settings);
        if within.is_empty() {
            return vec![rule];
        }
        let namespaces = within.split(',').map(|place| place.split_once('/').map_or(place, |(namespace, _)| namespace));
        namespaces.map(|namespace| rule.clone().within(namespace)).collect()
    }
}

/// The setting at a path such as `notify.service`, as text. It is empty if the setting is not given.
fn setting(settings: &Value, path: &str) -> String {
    match path.split('.').fold(settings, |parent, key| &parent[key]) {
        Value::Null | Value::Bool(false) => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// Replaces a leading `{PATH}` with that setting.
fn fill(pattern: &str, settings: &Value) -> String {
    match pattern.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
        Some((path, rest)) => setting(settings, path) + rest,
        None => pattern.into(),
    }
}

/// Replaces `{cluster}` in any key or text, and the text `{tags}` with that list.
fn fill_statement(part: &Value, settings: &Value) -> Value {
    let with_cluster = |text: &str| text.replace("{cluster}", &setting(settings, "cluster"));
    match part {
        Value::String(text) if text == "{tags}" => settings["tags"].clone(),
        Value::String(text) => with_cluster(text).into(),
        Value::Array(items) => items.iter().map(|item| fill_statement(item, settings)).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| (with_cluster(key), fill_statement(value, settings))).collect()
        }
        other => other.clone(),
    }
}
