//! `watchpost rbac`

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use watchpost_config::Name;
use watchpost_kubernetes::Rule;

use crate::{flags::LeaseArgs, output::say, rights, routes, setup::Setup};

const API: &str = "rbac.authorization.k8s.io";

#[derive(clap::Args)]
pub struct Args {
    /// The forwarder's service account. Roles are named after it, and so are groups: NAME:FUNCTION
    #[arg(long, default_value = "watchpost")]
    pub name: Name,

    /// The forwarder's namespace
    #[arg(short, long, default_value = "watchpost")]
    pub namespace: Name,

    /// Print only the forwarder's roles, bound to this user and not to a service account. They are named NAME:USER
    #[arg(long)]
    pub user: Option<String>,

    #[command(flatten)]
    pub lease: LeaseArgs,
}

pub fn run(setup: &Setup, args: &Args) -> anyhow::Result<()> {
    routes::require_some(setup)?;
    let Args { name, namespace, .. } = args;
    let lease = args.lease.resolve(&setup.config.checkpoint, namespace)?;
    let rules = rights::of_forwarder(setup, lease);
    if let Some(user) = &args.user {
        // `/` and `%` are the only characters that a role's name can't contain.
        let role = format!("{name}:{}", user.replace(['/', '%'], "-"));
        return print(&roles(&role, &json!({"apiGroup": API, "kind": "User", "name": user}), rules));
    }

    let account = json!({"kind": "ServiceAccount", "name": **name, "namespace": **namespace});
    let mut objects = roles(name, &account, rules);
    for (function, rules) in rights::of_remote_functions(setup) {
        let group = json!({"apiGroup": API, "kind": "Group", "name": format!("{name}:{function}")});
        objects.extend(roles(&format!("{name}-{function}"), &group, rules));
    }
    print(&objects)
}

fn print(objects: &[Value]) -> anyhow::Result<()> {
    objects.iter().try_for_each(|object| say(format_args!("---\n{}", serde_saphyr::to_string(object)?.trim_end())))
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
        let api = format!("{API}/v1");
        let rules = lines.into_iter().map(line).collect::<Value>();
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
