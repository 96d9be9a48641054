//! The least that each mode must be allowed.

use watchpost_cluster::Notice;
use watchpost_runtime::{Needs, Rule};

use crate::{
    Settings,
    operator::{API, RELAY_NAME},
    settings::{Credentials, Direct, Place, Source},
};

pub(crate) fn of(Settings { source, direct, namespaces, .. }: &Settings) -> Needs {
    let mut rules = vec![Notice::rule("create")];
    match source {
        Source::ConfigMaps => rules.push(Rule::new("v1", "configmaps", "list")),
        Source::Operator => rules.extend([
            Rule::new(API, "jenkins", "list"),
            Rule::new(API, "jenkinssharedlibraries", "list patch"),
            Rule::new(API, "jenkinssharedlibraries/status", "patch"),
            // In a Role, this covers that one Namespace.
            Rule::new("v1", "namespaces", "get"),
        ]),
    }
    match direct {
        None => rules.extend([
            Rule::new("v1", "configmaps", "create"),
            Rule::new("v1", "configmaps", "get patch").named(RELAY_NAME),
            Rule::new(API, "jenkinsscripts", "create"),
            Rule::new(API, "jenkinsscripts", "get delete").named(RELAY_NAME),
        ]),
        Some(Direct { url, credentials, .. }) => {
            let front_doors = [("networking.k8s.io/v1", "ingresses"), ("route.openshift.io/v1", "routes")];
            rules.extend(
                front_doors.iter().filter(|_| url.is_none()).map(|(api, plural)| Rule::new(api, plural, "get")),
            );
            rules.extend(credentials.is_none().then(|| Rule::new("v1", "secrets", "get")));
        }
    }
    let mut needs = Needs::connection(rules.into_iter().flat_map(|rule| rule.in_each(namespaces)));
    match direct.as_ref().and_then(|direct| direct.credentials.as_ref()).map(Credentials::place) {
        Some(Place::Outside(stored)) => needs.secrets.push(stored),
        Some(Place::Cluster(secret)) => needs.kubernetes.push(Rule::new("v1", "secrets", "get").on(secret)),
        None => {}
    }
    needs
}
