//! `watchpost iam`

mod aws;
mod google;

use std::collections::BTreeMap;

use anyhow::Context;
use watchpost_config::{Api, Cluster, SecretRef};
use watchpost_queue::{Grant, transport};
use watchpost_runtime::Settings;

use crate::{lint, output::say, routes, setup::Setup};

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

/// A function, with the identity that it runs as and the clusters that it serves.
struct FunctionDeployment<'a> {
    settings: &'a dyn Settings,
    /// The function's name, or `forwarder` if it runs inside the forwarder.
    identity: &'a str,
    /// The permission that the function needs to receive from its queue.
    queue_grant: Option<Grant>,
    clusters: BTreeMap<String, Cluster>,
}

impl FunctionDeployment<'_> {
    fn secrets(&self) -> Vec<SecretRef> {
        let kubeconfigs = self.clusters.values().filter_map(|cluster| match &cluster.api {
            Some(Api::Kubeconfig(secret)) => Some(secret.clone()),
            _ => None,
        });
        self.settings.needs("").secrets.into_iter().chain(kubeconfigs).collect()
    }
}

pub fn run(setup: &Setup, args: &Args) -> anyhow::Result<()> {
    routes::require_some(setup)?;
    let config = &setup.config;
    let functions = place(setup)?;
    let to_send = grants_to_send(setup)?;

    let is_on_google = to_send.iter().any(|grant| matches!(grant, Grant::Google(..)))
        || config.clusters.values().any(|cluster| cluster.google_project().is_some());
    let likely_cloud = if is_on_google { Cloud::Google } else { Cloud::Aws };
    let policies = match args.cloud.unwrap_or(likely_cloud) {
        Cloud::Aws => aws::policies(&to_send, &functions),
        Cloud::Google => google::permissions(&to_send, &functions),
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

fn grants_to_send(Setup { config, .. }: &Setup) -> anyhow::Result<Vec<Grant>> {
    let mut grants = Vec::new();
    for sink in lint::sink_names(config).filter_map(|name| config.sinks.get(name.as_str())) {
        grants.extend(transport(sink)?.grant_to_send());
    }
    Ok(grants)
}

fn place(setup: &Setup) -> anyhow::Result<Vec<FunctionDeployment<'_>>> {
    let config = &setup.config;
    let mut fleet = config.clusters.clone();
    if let Some(own) = &config.cluster {
        fleet.entry(own.to_string()).or_default();
    }
    anyhow::ensure!(!fleet.is_empty(), "permissions are limited by cluster, so give `cluster` or `clusters`");

    let mut placed = Vec::new();
    for (name, settings) in config.functions.iter() {
        let settings = &**settings;
        let mut clusters = fleet.clone();
        if Setup::is_local(settings) {
            // A local function serves only the forwarder's cluster, and uses the forwarder's connection.
            clusters.retain(|name, _| Some(name.as_str()) == config.cluster.as_deref());
            for cluster in clusters.values_mut() {
                cluster.aws.cluster_name = cluster.name_in_aws().cloned();
                cluster.api = None;
            }
            placed.push(FunctionDeployment { settings, identity: FORWARDER, queue_grant: None, clusters });
        } else {
            let (_, sink) = setup.queue_of(name)?;
            placed.push(FunctionDeployment {
                settings,
                identity: name,
                queue_grant: transport(sink)?.grant_to_receive(),
                clusters,
            });
        }
    }
    Ok(placed)
}
