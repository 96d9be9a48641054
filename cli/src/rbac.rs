//! `watchpost rbac`

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use watchpost_cluster::Rule;
use watchpost_config::{Name, NamespacedName};
use watchpost_forwarder::Options;

use crate::{args::LeaseArgs, forward, output::say, setup::Setup};

const API: &str = "rbac.authorization.k8s.io";

#[derive(clap::Args)]
pub struct Args {
    /// The forwarder's service account. Roles are named after it, and so are groups: NAME:FUNCTION
    #[arg(long, default_value = "watchpost")]
    pub name: Name,

    /// The forwarder's namespace
    #[arg(short, long, default_value = "watchpost")]
    pub namespace: Name,

    #[command(flatten)]
    pub lease: LeaseArgs,
}

pub fn run(setup: &Setup, args: &Args) -> anyhow::Result<()> {
    let Args { name, namespace, .. } = args;
    let lease = args.lease.resolve(setup.config.checkpoint.as_ref(), namespace)?;
    let account = json!({"kind": "ServiceAccount", "name": **name, "namespace": **namespace});
    let mut objects = roles(name, &account, forwarder_rules(setup, lease));
    for (function, rules) in remote_rules(setup) {
        let group = json!({"apiGroup": API, "kind": "Group", "name": format!("{name}:{function}")});
        objects.extend(roles(&format!("{name}-{function}"), &group, rules));
    }
    objects.iter().try_for_each(|object| say(format_args!("---\n{}", serde_saphyr::to_string(object)?.trim_end())))
}

/// For the forwarder, and the functions that run inside it.
pub fn forwarder_rules(setup: &Setup, lease: Option<NamespacedName>) -> Vec<Rule> {
    let mut options = Options::default();
    (options.checkpoint, options.lease) = (setup.config.checkpoint.clone(), lease);
    let mut rules = watchpost_forwarder::rules(forward::routes(setup).iter().map(|route| &route.watch), &options);
    let inside = setup.config.functions.iter().filter(|(_, settings)| Setup::is_local(&**settings));
    rules.extend(inside.flat_map(|(_, settings)| settings.needs("").kubernetes));
    rules
}

/// For each function that reaches back into the file's cluster.
pub fn remote_rules(setup: &Setup) -> Vec<(&str, Vec<Rule>)> {
    let config = &setup.config;
    let is_connected = config.cluster.as_deref().and_then(|name| config.clusters.get(name)?.api.as_ref()).is_some();
    let outside = config.functions.iter().filter(|(_, settings)| !Setup::is_local(&**settings));
    outside
        .map(|(name, settings)| (name.as_str(), settings.needs("")))
        .filter(|(_, needs)| needs.connection || is_connected)
        .map(|(name, needs)| (name, needs.kubernetes))
        .collect()
}

/// A role and its binding for each namespace that the rules name, and for the whole cluster.
fn roles(name: &str, subject: &Value, rules: Vec<Rule>) -> Vec<Value> {
    let mut scopes = BTreeMap::<_, BTreeMap<_, BTreeSet<String>>>::new();
    for Rule { namespace, group, resource, name, verbs, .. } in rules {
        scopes.entry(namespace).or_default().entry((group, resource, name)).or_default().extend(verbs);
    }
    let line = |((group, resource, name), verbs): ((String, String, Option<String>), _)| {
        let mut line = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        if let Some(name) = name {
            line["resourceNames"] = json!([name]);
        }
        line
    };
    let pair = |(namespace, lines): (Option<String>, BTreeMap<_, _>)| {
        let (kind, metadata) = match namespace {
            Some(namespace) => ("Role", json!({"name": name, "namespace": namespace})),
            None => ("ClusterRole", json!({"name": name})),
        };
        let (api, rules) = (format!("{API}/v1"), lines.into_iter().map(line).collect::<Value>());
        [
            json!({"apiVersion": api, "kind": kind, "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": api, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": API, "kind": kind, "name": name}, "subjects": [subject],
            }),
        ]
    };
    scopes.into_iter().flat_map(pair).collect()
}
