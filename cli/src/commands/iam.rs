//! `watchpost iam`

mod aws;
mod google;

use std::collections::BTreeMap;

use anyhow::Context;
use watchpost_config::{Api, Cluster, SecretRef, Sink};
use watchpost_runtime::Settings;

use crate::{output::say, setup::Setup};

const FORWARDER: &str = "forwarder";

#[derive(clap::Args)]
pub struct Args {
    /// Only this one: `forwarder`, a function, or FUNCTION@CLUSTER for the role that it assumes there
    pub identity: Option<String>,

    /// The cloud [default: google where the file names Pub/Sub or GKE, else aws]
    #[arg(long)]
    pub cloud: Option<Cloud>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Cloud {
    Aws,
    Google,
}

/// One function, and what it works on.
struct Placed<'a> {
    settings: &'a dyn Settings,
    /// Its own name, or the forwarder's if it runs there.
    identity: &'a str,
    queue: Option<&'a Sink>,
    clusters: BTreeMap<String, Cluster>,
}

impl Placed<'_> {
    fn secrets(&self) -> Vec<SecretRef> {
        let kubeconfigs = self.clusters.values().filter_map(|cluster| match &cluster.api {
            Some(Api::Kubeconfig(secret)) => Some(secret.clone()),
            _ => None,
        });
        self.settings.needs("").secrets.into_iter().chain(kubeconfigs).collect()
    }
}

pub fn run(setup: &Setup, args: &Args) -> anyhow::Result<()> {
    let (config, functions) = (&setup.config, place(setup)?);
    let mut sinks: Vec<_> = functions.iter().filter_map(|function| function.queue).collect();
    sinks.extend(config.routes.iter().filter_map(|route| config.sinks.get(route.sink.as_str())));

    let is_on_google = sinks.iter().any(|sink| matches!(sink, Sink::PubSub(_)))
        || config.clusters.values().any(|cluster| matches!(cluster.api, Some(Api::Gke(_))));
    let policies = match args.cloud.unwrap_or(if is_on_google { Cloud::Google } else { Cloud::Aws }) {
        Cloud::Aws => aws::policies(&sinks, &functions),
        Cloud::Google => google::permissions(&sinks, &functions),
    };
    let chosen = match &args.identity {
        None => serde_json::to_value(policies)?,
        Some(identity) => policies.get(identity).cloned().with_context(|| {
            let known: Vec<_> = policies.keys().map(String::as_str).collect();
            format!("`{identity}` needs no permissions here; those that do: {}", known.join(", "))
        })?,
    };
    say(format_args!("{chosen:#}"))
}

fn place(setup: &Setup) -> anyhow::Result<Vec<Placed<'_>>> {
    let config = &setup.config;
    let mut fleet = config.clusters.clone();
    if let Some(own) = &config.cluster {
        fleet.entry(own.to_string()).or_default();
    }
    anyhow::ensure!(!fleet.is_empty(), "permissions are limited by cluster, so give `cluster` or `clusters`");

    let mut placed = Vec::new();
    for (name, settings) in config.functions.iter() {
        let (settings, mut clusters) = (&**settings, fleet.clone());
        placed.push(if Setup::is_local(settings) {
            // It sees one cluster, on the forwarder's connection.
            clusters.retain(|name, _| Some(name.as_str()) == config.cluster.as_deref());
            for cluster in clusters.values_mut() {
                cluster.aws.cluster_name = cluster.name_in_aws().cloned();
                cluster.api = None;
            }
            Placed { settings, identity: FORWARDER, queue: None, clusters }
        } else {
            Placed { settings, identity: name, queue: setup.sink_of(name, settings)?.map(|(_, sink)| sink), clusters }
        });
    }
    Ok(placed)
}
