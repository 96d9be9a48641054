//! What a forwarder must be allowed to do in its cluster.

use watchpost_cluster::Rule;
use watchpost_config::{Checkpoint, Watch};

use crate::Options;

/// The RBAC rules for these watches and options.
pub fn rules<'a>(watches: impl IntoIterator<Item = &'a Watch>, options: &Options) -> Vec<Rule> {
    let read = |watch: &Watch| Rule::new(&watch.api_version, &watch.plural(), "list watch").in_each(&watch.namespaces);
    let mut rules: Vec<_> = watches.into_iter().flat_map(read).collect();
    if options.checkpoint.is_some() {
        // Its uid tells a rebuilt cluster from its namesake.
        rules.push(Rule::new("v1", "namespaces", "get").named("kube-system"));
    }
    if let Some(Checkpoint::Secret(head)) = &options.checkpoint {
        // The parts of a large checkpoint have new names each time.
        rules.push(Rule::new("v1", "secrets", "get list create delete").within(&head.namespace));
        rules.push(Rule::new("v1", "secrets", "update").on(head));
    }
    if let Some(lease) = &options.lease {
        let leases = |verbs| Rule::new("coordination.k8s.io/v1", "leases", verbs);
        rules.extend([leases("create").within(&lease.namespace), leases("get update").on(lease)]);
    }
    rules
}
