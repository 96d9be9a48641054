//! The command line.

use std::{net::SocketAddr, path::PathBuf};

use clap::{Parser, Subcommand, ValueEnum};
use watchpost_config::{Checkpoint, Name, NamespacedName, Period};

/// React to a Kubernetes cluster with one small forwarder and cloud functions
#[derive(Parser)]
#[command(name = "watchpost", version)]
pub struct Args {
    /// The configuration [default: $WATCHPOST_CONFIG, $WATCHPOST_CONFIG_YAML or ./watchpost.yaml]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Watch the cluster and send its changes to the configured sinks
    #[command(after_help = "Example:\n  watchpost forward --leader-elect --listen 127.0.0.1:8080")]
    Forward(ForwardArgs),

    /// Watch the cluster and run every function in this process, with no queue
    #[command(after_help = "Example:\n  watchpost run --dry-run")]
    Run(ForwardArgs),

    /// Run one function on the messages in its queue
    #[command(after_help = "Example:\n  watchpost work node-tagger")]
    Work(FunctionArgs),

    /// Run one function on the events posted to it: Pub/Sub pushes, or CloudEvents
    #[command(after_help = "Example:\n  PORT=8080 watchpost serve node-tagger --auth platform")]
    Serve(ServeArgs),

    /// Hand events to one function, and print an outcome for each
    #[command(after_help = "Example:\n  watchpost invoke node-tagger events.jsonl --dry-run")]
    Invoke {
        #[command(flatten)]
        function: FunctionArgs,
        /// Events as JSON, one after another; `-` is standard input
        file: PathBuf,
    },

    /// Compare HelmReleases with what Helm has stored. It needs no configuration file
    #[command(after_help = "Example:\n  watchpost releases -A --exit-code")]
    Releases(ReleasesArgs),

    /// Print the Kubernetes roles that this configuration needs
    #[command(after_help = "Example:\n  watchpost rbac --leader-elect | kubectl apply -f -")]
    Rbac(RbacArgs),

    /// Print the cloud permissions that this configuration needs, by identity
    #[command(after_help = "Example:\n  watchpost iam node-tagger > policy.json")]
    Iam(IamArgs),

    /// Validate the configuration, offline
    #[command(after_help = "Example:\n  watchpost check -c watchpost.yaml")]
    Check,
}

#[derive(clap::Args)]
pub struct ForwardArgs {
    /// List, deliver what differs from the checkpoint, save it and exit
    #[arg(long)]
    pub once: bool,

    /// Write nothing: functions log their plans, and other events go to standard output
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub lease: LeaseArgs,

    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
}

#[derive(clap::Args)]
pub struct LeaseArgs {
    /// Send only while holding a Lease, so that a second replica can stand by
    #[arg(long)]
    leader_elect: bool,

    /// The Lease [default: named like the checkpoint's Secret, or `watchpost` in the current namespace]
    #[arg(long, value_name = "NAMESPACE/NAME", requires = "leader_elect")]
    lease: Option<NamespacedName>,
}

impl LeaseArgs {
    /// Forwarders that share a checkpoint must share a Lease, so one is named after the other.
    pub fn resolve(&self, checkpoint: Option<&Checkpoint>, namespace: &str) -> anyhow::Result<Option<NamespacedName>> {
        match (&self.lease, checkpoint) {
            _ if !self.leader_elect => Ok(None),
            (Some(name), _) | (None, Some(Checkpoint::Secret(name))) => Ok(Some(name.clone())),
            _ => format!("{namespace}/watchpost").parse().map(Some).map_err(anyhow::Error::msg),
        }
    }
}

#[derive(clap::Args)]
pub struct RbacArgs {
    /// The forwarder's service account. Roles are named after it, and so are groups: NAME:FUNCTION
    #[arg(long, default_value = "watchpost")]
    pub name: Name,

    /// The forwarder's namespace
    #[arg(short, long, default_value = "watchpost")]
    pub namespace: Name,

    #[command(flatten)]
    pub lease: LeaseArgs,
}

#[derive(clap::Args)]
pub struct IamArgs {
    /// Only this one: `forwarder`, a function, or FUNCTION@CLUSTER for the role that it assumes there
    pub identity: Option<String>,

    /// The cloud [default: google where the file names Pub/Sub or GKE, else aws]
    #[arg(long)]
    pub cloud: Option<Cloud>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Cloud {
    Aws,
    Google,
}

#[derive(clap::Args)]
pub struct FunctionArgs {
    /// The function, such as node-tagger
    pub name: String,

    /// Report what would change, write nothing and consume no message
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(clap::Args)]
pub struct ServeArgs {
    #[command(flatten)]
    pub function: FunctionArgs,

    /// How callers are checked
    #[arg(long, value_name = "HOW")]
    pub auth: Auth,

    /// With --auth google: the token's audience, by default the push endpoint's URL in Pub/Sub
    #[arg(long)]
    pub audience: Option<String>,

    /// With --auth google: the service accounts that may call
    #[arg(long, value_delimiter = ',')]
    pub email: Vec<String>,

    /// With --auth google: where the signing keys are [default: Google's]
    #[arg(long, value_name = "URL")]
    pub keys_url: Option<String>,

    /// Where to listen [default: every interface, at $PORT]
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Auth {
    /// An OIDC token that Google signed, as Pub/Sub push sends
    Google,
    /// The bearer token in $WATCHPOST_TOKEN
    Token,
    /// Not at all: the platform's own IAM guards this service
    Platform,
}

#[derive(clap::Args)]
pub struct ReleasesArgs {
    /// One release, to show with its history, tests and findings
    #[arg(conflicts_with = "all_namespaces")]
    pub name: Option<String>,

    /// The namespace [default: the kubeconfig context's]
    #[arg(short, long)]
    pub namespace: Option<String>,

    /// The whole cluster
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,

    /// The format [default: a table on a terminal, JSON elsewhere]
    #[arg(short, long)]
    pub output: Option<Output>,

    /// Exit with 2 if there is any finding
    #[arg(long)]
    pub exit_code: bool,

    /// How long a disagreement must have lasted to be a finding
    #[arg(long, default_value = "2m")]
    pub grace: Period,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Output {
    Table,
    Json,
}
