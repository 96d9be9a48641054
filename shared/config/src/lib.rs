//! The one YAML file that forwarder and functions share.
//!
//! [`Config`] is generic over its `functions:` section, since each function owns its settings.

mod cluster;
mod route;
mod selector;
mod sink;
mod source;
mod tuning;
mod values;

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Deserializer, de::DeserializeOwned};

pub use cluster::{Api, Aws, Cluster, Gke, SecretRef};
pub use route::{OrderBy, Route, Watch};
pub use selector::{FieldSelector, LabelSelector};
pub use sink::{HeaderValue, HttpSink, LOCAL_SINK, PubSubSink, Sink, SqsSink};
pub use source::{Error, Mistake, Source, did_you_mean};
pub use tuning::Tuning;
pub use values::{List, Located, Name, NamespacedName, Period, WebUrl};

/// A whole configuration file.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, bound = "F: Deserialize<'de> + Default")]
#[non_exhaustive]
pub struct Config<F> {
    /// Names the source of every event. Functions that serve a fleet need none.
    pub cluster: Option<Name>,
    /// Where the forwarder keeps its progress.
    pub checkpoint: Option<Checkpoint>,
    /// Where events can go, by name.
    #[serde(default, deserialize_with = "empty_as_default")]
    pub sinks: BTreeMap<String, Sink>,
    /// The functions' settings.
    #[serde(default, deserialize_with = "empty_as_default")]
    pub functions: F,
    /// Routes to users' own consumers.
    #[serde(default, deserialize_with = "empty_as_default")]
    pub routes: Vec<Route>,
    /// What a function outside a cluster knows of it, by name.
    #[serde(default, deserialize_with = "empty_as_default")]
    pub clusters: BTreeMap<String, Cluster>,
    /// Limits and timeouts.
    #[serde(default, deserialize_with = "empty_as_default")]
    pub tuning: Tuning,
}

/// A section whose entries are all commented out is null to YAML.
fn empty_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Where the forwarder keeps its progress.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Checkpoint {
    /// In this Secret, and in more beside it when one is too small.
    Secret(NamespacedName),
    /// In this file.
    File(PathBuf),
}

impl<F: DeserializeOwned + Default> Config<F> {
    /// Reads the file and checks what can be checked without knowing the functions.
    pub fn parse(source: &Source) -> Result<Self, Error> {
        let config: Self = source.deserialize()?;
        if config.sinks.contains_key(LOCAL_SINK) {
            let problem = format!("the sink name `{LOCAL_SINK}` is built in; give yours another");
            return Err(source.error(Mistake::new(problem)));
        }
        for name in config.sinks.keys() {
            name.parse::<Name>().map_err(|problem| source.error(Mistake::new(format!("in sinks: {problem}"))))?;
        }
        for (position, route) in config.routes.iter().enumerate() {
            config.check_route(route, &config.routes[..position]).map_err(|mistake| source.error(mistake))?;
        }
        Ok(config)
    }
}

impl<F> Config<F> {
    /// The sink that a route or a function names.
    pub fn sink(&self, name: &Located<String>) -> Result<&Sink, Mistake> {
        self.sinks.get(name.as_str()).ok_or_else(|| {
            let fix = did_you_mean(name, self.sinks.keys().map(String::as_str));
            let fix = fix.unwrap_or_else(|| "declare it under `sinks:`".into());
            name.mistake(format!("there is no sink `{}`; {fix}", **name))
        })
    }

    fn check_route(&self, route: &Route, earlier: &[Route]) -> Result<(), Mistake> {
        let name = &route.name;
        if earlier.iter().any(|other| *other.name == **name) {
            return Err(name.mistake(format!("two routes are named `{}`; rename one", **name)));
        }
        if route.watch.namespaces.iter().any(|namespace| route.watch.exclude_namespaces.contains(namespace)) {
            return Err(name.mistake("a namespace is in both `namespaces` and `excludeNamespaces`; remove it from one"));
        }
        if *route.sink == LOCAL_SINK {
            return Err(route
                .sink
                .mistake(format!("the sink `{LOCAL_SINK}` runs a function, and this route has none")));
        }
        self.sink(&route.sink).map(drop)
    }
}

#[cfg(test)]
mod tests;
