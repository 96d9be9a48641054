//! The permissions of each Google identity, by resource.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use watchpost_config::{Api, SecretRef};
use watchpost_queue::Grant;

use super::{FORWARDER, FunctionDeployment};

/// A placeholder for the cluster's project, used when the configuration doesn't name it.
const SOME_PROJECT: &str = "projects/-";

pub(super) fn permissions(to_send: &[Grant], functions: &[FunctionDeployment]) -> BTreeMap<String, Value> {
    let mut all = BTreeMap::<String, BTreeMap<String, BTreeSet<&str>>>::new();
    let mut add = |identity: &str, resource: &str, permission| {
        all.entry(identity.into()).or_default().entry(resource.into()).or_default().insert(permission);
    };
    for grant in to_send {
        if let Grant::Google(permission, resource) = grant {
            add(FORWARDER, resource, *permission);
        }
    }
    for function @ FunctionDeployment { settings, identity, queue_grant, clusters } in functions {
        if let Some(Grant::Google(permission, resource)) = queue_grant {
            add(identity, resource, *permission);
        }
        for secret in function.secrets() {
            if let SecretRef::GcpSecret(name) = secret {
                add(identity, name.split("/versions/").next().unwrap_or(&name), "secretmanager.versions.access");
            }
        }
        for (name, cluster) in clusters {
            let project = cluster.google_project().map_or(SOME_PROJECT.into(), |id| format!("projects/{id}"));
            let mut there = settings.needs(name).google;
            if let Some(Api::Gke(gke)) = &cluster.api {
                there.push("container.clusters.get");
                if gke.dns_endpoint {
                    there.push("container.clusters.connect");
                }
            }
            for permission in there {
                add(identity, &project, permission);
            }
        }
    }
    all.into_iter().map(|(identity, resources)| (identity, json!(resources))).collect()
}
