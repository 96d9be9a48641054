//! The Kubernetes permissions that the forwarder and each function need.

use watchpost_config::NamespacedName;
use watchpost_forwarder::Options;
use watchpost_kubernetes::Rule;

use crate::{routes, setup::Setup};

/// The RBAC rules for the forwarder, including those of the functions that run inside it.
pub fn of_forwarder(setup: &Setup, lease: Option<NamespacedName>) -> Vec<Rule> {
    let options = Options { checkpoint: setup.checkpoint(), lease, ..Options::default() };
    let routes = routes::all(setup);
    let mut rules = watchpost_forwarder::rules(routes.iter().map(|route| &route.watch), &options);
    let inside = setup.config.functions.iter().filter(|(_, settings)| Setup::is_local(&**settings));
    rules.extend(inside.flat_map(|(_, settings)| settings.needs("").kubernetes));
    rules
}

/// The RBAC rules for each function that runs outside the forwarder and connects to the configuration's cluster.
pub fn of_remote_functions(setup: &Setup) -> Vec<(&str, Vec<Rule>)> {
    let config = &setup.config;
    let own_entry = config.cluster.as_deref().and_then(|name| config.clusters.get(name));
    let is_connected = own_entry.is_some_and(|cluster| cluster.api.is_some());
    let outside = config.functions.iter().filter(|(_, settings)| !Setup::is_local(&**settings));
    outside
        .map(|(name, settings)| (name.as_str(), settings.needs("")))
        .filter(|(_, needs)| needs.connection || is_connected)
        .map(|(name, needs)| (name, needs.kubernetes))
        .collect()
}
