//! Finds a name for the user's cluster.

use anyhow::Context;
use watchpost_config::Name;
use watchpost_kubernetes::Names;

/// The name of a context's cluster, by default the current context's. `None` if the kubeconfig has no current context.
pub fn in_kubeconfig(context: Option<&str>) -> anyhow::Result<Option<Name>> {
    let Some(Names { context, cluster }) = watchpost_kubernetes::names_in_kubeconfig(context)? else { return Ok(None) };
    // kubeadm and k3s give every cluster the same name, so people rename the context.
    let is_renamed = ["kubernetes", "default"].contains(&cluster.as_str()) && !context.contains('@');
    let entry = if is_renamed { context } else { cluster };
    name_for(&entry).map(Some).with_context(|| format!("`{entry}` in the kubeconfig is not a valid name"))
}

/// The clouds' tools add an account or a region to the name that the user gave. This takes them off again.
fn name_for(entry: &str) -> Option<Name> {
    let given = if entry.starts_with("arn:") {
        entry.rsplit('/').next()
    } else if entry.starts_with("gke_") {
        entry.rsplit('_').next()
    } else if entry.ends_with(".eksctl.io") {
        entry.split('.').next()
    } else {
        None
    };
    given.unwrap_or(entry).replace(|c| !Name::allows(c), "-").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::name_for;

    #[test]
    fn the_name_is_the_one_that_the_user_gave_the_cluster() {
        for (entry, name) in [
            ("arn:aws:eks:eu-west-1:111122223333:cluster/prod_eu", "prod_eu"),
            ("gke_acme_europe-west1_prod-eu", "prod-eu"),
            ("prod.eu-west-1.eksctl.io", "prod"),
            ("kind-dev", "kind-dev"),
            ("k8s.example.org", "k8s.example.org"),
            ("api-prod-example-org:6443", "api-prod-example-org-6443"),
        ] {
            assert_eq!(name_for(entry).as_deref(), Some(name));
        }
        assert!(name_for("прод").is_none());
    }
}
