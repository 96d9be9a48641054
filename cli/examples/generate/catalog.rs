//! Builds the catalog that Terraform, SAM and the chart read: every function's `facts.yaml` in one document, with the
//! Kubernetes permissions that the forwarder needs for each.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use watchpost_config::{Config, Source};
use watchpost_forwarder::{BUILT_IN_GROUPS, Location, Options};
use watchpost_kubernetes::Rule;
use watchpost_runtime::Functions;

use super::keys;
use watchpost::functions::{BuiltIn, NAMES};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    generated_by: &'static str,
    pub functions: BTreeMap<&'static str, Facts>,
    /// The permissions that the forwarder needs regardless of its routes, in the format of `Facts::kubernetes`.
    forwarder: Vec<Value>,
    built_in_groups: &'static [&'static str],
    route_keys: Vec<String>,
    typed_keys: BTreeSet<String>,
}

/// A function's `facts.yaml`, with defaults filled in so that the catalog has every key.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Facts {
    connection: bool,
    kubernetes: Vec<Value>,
    pub aws: Vec<Value>,
    google: Vec<String>,
    pub also: BTreeMap<String, CloudRights>,
    secret: String,
    reads: BTreeMap<String, Vec<Value>>,
    pub deployment: Deployment,
    /// The permissions that the forwarder needs to watch this function's routes, in the format of `kubernetes`.
    #[serde(skip_deserializing)]
    watches: Vec<Value>,
    /// The keys that the function's settings may have.
    #[serde(skip_deserializing)]
    keys: Vec<String>,
    /// The keys that each entry of the setting named by `deployment.routesFrom` may have.
    #[serde(skip_deserializing)]
    route_keys: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CloudRights {
    pub aws: Vec<Value>,
    google: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Deployment {
    needs_one_of: Vec<String>,
    pub tags_from: Vec<String>,
    watches_within: String,
    routes_from: String,
    runs_users_code: bool,
    writes_objects: bool,
    examples: Vec<Example>,
    pub sam: Sam,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Sam {
    enabled: bool,
    pub secret_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Example {
    #[serde(default, rename = "if")]
    cases: Vec<Value>,
    settings: String,
}

impl Catalog {
    /// `read` takes a function's name and returns the text of its `facts.yaml`.
    pub fn gather(read: impl Fn(&str) -> String) -> Self {
        let mut functions = BTreeMap::new();
        for (name, _) in NAMES {
            let mut facts: Facts = serde_saphyr::from_str(&read(name)).unwrap();
            let Deployment { examples, watches_within, routes_from, .. } = &facts.deployment;
            assert!(!examples.is_empty(), "{name} has no example");
            if routes_from.is_empty() {
                facts.watches = examples.iter().map(|example| watches(name, example, watches_within)).collect();
            } else {
                facts.route_keys = keys::of_routes_in(name, routes_from);
            }
            facts.keys = keys::of_function(name);
            functions.insert(*name, facts);
        }
        Self {
            generated_by: "infra/generate",
            functions,
            forwarder: forwarder(),
            built_in_groups: BUILT_IN_GROUPS,
            route_keys: keys::of_route(),
            typed_keys: keys::typed(),
        }
    }
}

/// Works out the RBAC rules for the routes that an example's settings produce. In a namespaced rule, the namespace is
/// replaced by `within`, which names the setting that lists the namespaces.
fn watches(name: &str, example: &Example, within: &str) -> Value {
    let source = Source::new("an example", format!("functions: {{{name}: {{{}}}}}", example.settings));
    let config = Config::<Functions<BuiltIn>>::parse(&source).unwrap();
    let routes = config.functions.get(name).unwrap().routes();

    // The chart always has a checkpoint.
    let options = Options { checkpoint: Some(Location::Beside("watchpost.yaml".into())), ..Options::default() };
    let for_any_routes = watchpost_forwarder::rules([], &options);
    let mut rules = watchpost_forwarder::rules(routes.iter().map(|route| &route.watch), &options);
    rules.retain(|rule| !for_any_routes.contains(rule));

    let mut patterns = Vec::new();
    for mut rule in rules {
        if rule.namespace.is_some() {
            assert!(!within.is_empty(), "{name} needs `watchesWithin`");
            rule.namespace = Some(within.into());
        }
        patterns.push(pattern(&rule));
    }
    json!({"if": example.cases, "rules": patterns})
}

/// Works out the forwarder's own RBAC rules with a sample checkpoint and Lease, and then replaces the sample names with
/// placeholders.
fn forwarder() -> Vec<Value> {
    let checkpoint = Some(Location::Secret("checkpoint/checkpoint".parse().unwrap()));
    let options = Options { checkpoint, lease: Some("lease/lease".parse().unwrap()), ..Options::default() };

    let mut sets = Vec::new();
    for mut rule in watchpost_forwarder::rules([], &options) {
        let setting = match rule.namespace.as_deref() {
            Some("checkpoint") => "checkpoint.secret",
            Some("lease") => "lease",
            _ => {
                sets.push(json!({"rules": [pattern(&rule)]}));
                continue;
            }
        };
        let placeholder = format!("{{{setting}}}");
        let example = rule.namespace.take().unwrap_or_default();
        rule.name = rule.name.map(|name| name.replacen(&example, &placeholder, 1));
        rule.namespace = Some(placeholder);
        sets.push(json!({"if": [{setting: true}], "rules": [pattern(&rule)]}));
    }
    sets
}

fn pattern(rule: &Rule) -> Value {
    let mut pattern = json!({"group": rule.group, "resource": rule.resource, "verbs": rule.verbs.join(" ")});
    if let Some(namespace) = &rule.namespace {
        pattern["within"] = namespace.as_str().into();
    }
    if let Some(name) = &rule.name {
        pattern["name"] = name.as_str().into();
    }
    pattern
}
