//! What a forwarder must be allowed to do in its cluster.

use watchpost_config::Watch;
use watchpost_kubernetes::Rule;

use crate::{Location, Options, checkpoint::store};

/// Kubernetes' own groups that have a dot in their name, as every CRD's group has.
pub const BUILT_IN_GROUPS: &[&str] = &[
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// The name that a kind's CRD would have, unless the kind is built in.
pub(crate) fn crd_name(api_version: &str, plural: &str) -> Option<String> {
    let (group, _) = api_version.split_once('/')?;
    let may_be_custom = group.contains('.') && !BUILT_IN_GROUPS.contains(&group);
    may_be_custom.then(|| format!("{plural}.{group}"))
}

/// The RBAC rules for these watches and options.
pub fn rules<'a>(watches: impl IntoIterator<Item = &'a Watch>, options: &Options) -> Vec<Rule> {
    let mut rules = Vec::new();
    for watch in watches {
        let rule =
            Rule { name: watch.only_name.clone(), ..Rule::new(&watch.api_version, &watch.plural(), "list watch") };
        rules.extend(rule.in_each(&watch.namespaces));
        if let Some(name) = crd_name(&watch.api_version, &watch.plural()).filter(|_| options.checkpoint.is_some()) {
            // Only the loss of its CRD proves that a kind is gone.
            rules.push(Rule::new("apiextensions.k8s.io/v1", "customresourcedefinitions", "get").named(&name));
        }
    }
    if options.checkpoint.is_some() {
        // The uid of `kube-system` tells a rebuilt cluster from the earlier one with the same name.
        rules.push(Rule::new("v1", "namespaces", "get").named("kube-system"));
    }
    if let Some(Location::Secret(head)) = &options.checkpoint {
        // The parts of a large checkpoint have new names each time.
        rules.push(Rule::new("v1", "secrets", "get list create delete").within(&head.namespace));
        rules.push(Rule::new("v1", "secrets", "update").on(head));
        rules.push(Rule::new("v1", "configmaps", "get patch").within(&head.namespace).named(&store::inbox_name(head)));
    }
    if let Some(lease) = &options.lease {
        let leases = |verbs| Rule::new("coordination.k8s.io/v1", "leases", verbs);
        rules.extend([leases("create").within(&lease.namespace), leases("get update").on(lease)]);
    }
    rules
}
