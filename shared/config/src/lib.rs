//! The configuration that forwarder and functions share: one YAML file, or a folder of them.
//!
//! [`Config`] is generic over its `functions:` section, since each function owns its settings.
//!
//! ```
//! use serde::de::IgnoredAny;
//! use watchpost_config::{Config, Source};
//!
//! let error = Config::<IgnoredAny>::parse(&Source::new("watchpost.yaml", "clustr: prod")).unwrap_err();
//! assert!(error.to_string().starts_with("watchpost.yaml:1:1: unknown key `clustr`; did you mean `cluster`?"));
//! ```

// So that `with_route_keys!` can name this crate from within it too.
extern crate self as watchpost_config;

mod chart;
mod cluster;
mod files;
mod folder;
mod misread;
mod quote;
mod recover;
mod route;
mod route_keys;
mod selector;
mod sink;
mod source;
mod text_or;
mod tree;
mod tuning;
mod values;
mod yaml;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny},
};

pub use cluster::{Api, Aws, Cluster, Gke, Google, SecretRef};
pub use quote::is_ordinary_word;
pub use route::{Carried, History, Origin, Target};
pub use route::{OrderBy, Route, Watch};
pub use selector::{FieldSelector, LabelSelector};
pub use sink::{HeaderValue, HttpSink, LOCAL_SINK, PubSubSink, SecretUrl, Sink, SqsSink};
pub use source::{Diagnostic, Error, Source, did_you_mean};
pub use text_or::TextOr;
pub use tuning::Tuning;
pub use values::{List, Located, Name, NamespacedName, Period, WebUrl};

/// The keys at the top of a file.
const SECTIONS: [&str; 7] = ["cluster", "checkpoint", "sinks", "functions", "routes", "clusters", "tuning"];

/// A whole configuration file.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound = "F: Deserialize<'de> + Default")]
#[schemars(rename = "watchpost", bound = "F: JsonSchema + Default")]
pub struct Config<F> {
    /// Names the source of every event. Functions that serve a fleet need none.
    pub cluster: Option<Name>,
    /// Where the forwarder keeps its progress.
    #[serde(default, deserialize_with = "empty_as_default")]
    #[schemars(with = "Option<Checkpoint>")]
    pub checkpoint: Checkpoint,
    /// Where events can go, by name.
    #[serde(default, deserialize_with = "empty_as_default")]
    #[schemars(with = "Option<BTreeMap<String, Sink>>")]
    pub sinks: BTreeMap<String, Sink>,
    /// The functions' settings.
    #[serde(default, deserialize_with = "empty_as_default")]
    #[schemars(with = "Option<F>")]
    pub functions: F,
    /// Routes to users' own consumers.
    #[serde(default, deserialize_with = "empty_as_default")]
    #[schemars(with = "Option<Vec<Route>>")]
    pub routes: Vec<Route>,
    /// What a function outside a cluster knows of it, by name.
    #[serde(default, deserialize_with = "empty_as_default")]
    #[schemars(with = "Option<BTreeMap<String, Cluster>>")]
    pub clusters: BTreeMap<String, Cluster>,
    /// Limits and timeouts.
    #[serde(default, deserialize_with = "empty_as_default")]
    #[schemars(with = "Option<Tuning>")]
    pub tuning: Tuning,
}

/// Reads null as the default, since YAML gives null for a section whose entries are all commented out.
fn empty_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// Where the forwarder keeps its progress.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Checkpoint {
    /// With no key: in a file beside the configuration.
    #[default]
    #[serde(skip)]
    Beside,
    /// Nowhere, so that every start sends everything.
    None,
    /// In this Secret, and in more beside it when one is too small.
    Secret(NamespacedName),
    /// In this file. A relative path starts at the folder of the configuration.
    File(PathBuf),
}

impl<F: DeserializeOwned + Default> Config<F> {
    /// Reads a configuration, or the Helm chart's values, and runs the checks that need no knowledge of the functions.
    pub fn parse(source: &Source) -> Result<Self, Error> {
        Self::parse_and(source, |_| Vec::new())
    }

    /// Like [`Config::parse`], with further checks. If the file has errors, the checks still run on the part that could
    /// be read, so that all problems are reported together.
    pub fn parse_and(source: &Source, check: impl FnOnce(&Self) -> Vec<Diagnostic>) -> Result<Self, Error> {
        let text = chart::with_text_as_keys(&yaml::without_empty_documents(source.text()));
        yaml::check_limits(&text).map_err(|diagnostic| source.error(diagnostic))?;
        let (config, mut diagnostics) = chart::read_either::<Self>(&text);
        let misread = misread::find(&text);
        let Some(mut config) = config else { return Err(source.errors(source.with_causes(diagnostics, misread))) };
        if !diagnostics.is_empty() {
            // Stand in for sinks that failed to parse, so that the routes that name them aren't reported too.
            for name in declared_sinks(&text) {
                config.sinks.entry(name).or_insert(Sink::Stdout {});
            }
        }
        if config.sinks.contains_key(LOCAL_SINK) {
            diagnostics.push(Diagnostic::new(format!("the sink name `{LOCAL_SINK}` is built in; give yours another")));
        }
        let bad_names = config.sinks.keys().filter_map(|name| name.parse::<Name>().err());
        diagnostics.extend(bad_names.map(|problem| Diagnostic::new(format!("in sinks: {problem}"))));
        for (name, sink) in &config.sinks {
            if let Sink::Sqs(SqsSink { queue_url, unordered: false, .. }) = sink
                && queue_url.path().strip_suffix(".fifo").is_none()
            {
                let problem = format!(
                    "sink {name}: a standard queue keeps no order, so an old state can overwrite a new one; \
                     use a .fifo queue, or add `unordered: true` if its consumer allows for that"
                );
                diagnostics.push(source.diagnostic_at(queue_url.path(), problem));
            }
        }
        for (name, cluster) in &config.clusters {
            if matches!(&cluster.api, Some(Api::Gke(gke)) if gke.dns_endpoint && gke.private_endpoint) {
                diagnostics.push(Diagnostic::new(format!(
                    "clusters.{name}: give `dnsEndpoint` or `privateEndpoint`, not both"
                )));
            }
        }
        let mut names = BTreeSet::new();
        for route in &config.routes {
            diagnostics.extend(config.check_route(route, names.insert(&*route.name)).err());
        }
        diagnostics.extend(check(&config));
        let diagnostics = source.with_causes(diagnostics, misread);
        if diagnostics.is_empty() { Ok(config) } else { Err(source.errors(diagnostics)) }
    }
}

fn declared_sinks(text: &str) -> Vec<String> {
    #[derive(Deserialize)]
    struct Declared {
        sinks: BTreeMap<String, Option<IgnoredAny>>,
    }
    let (file, _) = chart::read_either::<Declared>(text);
    file.map(|file| file.sinks.into_keys().collect()).unwrap_or_default()
}

impl<F> Config<F> {
    /// The sink that a route or a function names.
    pub fn sink(&self, name: &Located<String>) -> Result<&Sink, Diagnostic> {
        self.sinks.get(name.as_str()).ok_or_else(|| {
            let fix = did_you_mean(name, self.sinks.keys().map(String::as_str));
            let fix = fix.unwrap_or_else(|| "declare it under `sinks:`".into());
            name.diagnostic(format!("there is no sink `{}`; {fix}", **name))
        })
    }

    fn check_route(&self, route: &Route, name_is_new: bool) -> Result<(), Diagnostic> {
        let name = &route.name;
        if !name_is_new {
            return Err(name.diagnostic(format!("two routes are named `{}`; rename one", **name)));
        }
        route.check().map_err(|problem| name.diagnostic(problem))?;
        if *route.sink == LOCAL_SINK {
            return Err(route
                .sink
                .diagnostic(format!("the sink `{LOCAL_SINK}` runs a function, and this route has none")));
        }
        self.sink(&route.sink).map(drop)
    }
}

#[cfg(test)]
mod tests;
