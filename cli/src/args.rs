//! The command line. A command's own flags are in its module.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use watchpost_config::{Checkpoint, NamespacedName};
use watchpost_runtime::program::Serving;

use crate::{cleanup, dlq, doctor, forward, iam, plan, rbac, releases, tail};

const EXIT_CODES: &str =
    "Exit codes:\n  0  success\n  1  an error or a problem\n  2  a bad command line, or a difference under --exit-code";

/// React to a Kubernetes cluster with one small forwarder and cloud functions
#[derive(Parser)]
#[command(name = "watchpost", version, after_help = EXIT_CODES)]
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
    /// Write a commented starting file
    #[command(after_help = "Example:\n  watchpost init -c prod.yaml")]
    Init,

    /// Validate the configuration, offline
    #[command(after_help = "Example:\n  watchpost check -c watchpost.yaml")]
    Check,

    /// Show what the functions would change now, and write nothing
    #[command(after_help = "Example:\n  watchpost plan node-tagger --exit-code")]
    Plan(plan::Args),

    /// Show live what a route would send. It needs no configuration file
    #[command(after_help = "Example:\n  watchpost tail deploy -A --fields spec.replicas")]
    Tail(tail::Args),

    /// Watch the cluster and run every function in this process, with no queue
    #[command(after_help = "Example:\n  watchpost run --dry-run")]
    Run(forward::Args),

    /// Watch the cluster and send its changes to the configured sinks
    #[command(after_help = "Example:\n  watchpost forward --leader-elect --listen 127.0.0.1:8080")]
    Forward(forward::Args),

    /// Run one function on the messages in its queue
    #[command(after_help = "Example:\n  watchpost work node-tagger")]
    Work(FunctionArgs),

    /// Run one function on the events posted to it: Pub/Sub pushes, or CloudEvents
    #[command(after_help = "Example:\n  PORT=8080 watchpost serve node-tagger --auth platform")]
    Serve {
        #[command(flatten)]
        function: FunctionArgs,
        #[command(flatten)]
        serving: Serving,
    },

    /// Hand events to one function, and print an outcome for each
    #[command(after_help = "Example:\n  watchpost invoke node-tagger events.jsonl --dry-run")]
    Invoke {
        #[command(flatten)]
        function: FunctionArgs,
        /// Events as JSON, one after another; `-` is standard input
        file: PathBuf,
    },

    /// Try each link, and say how to mend the broken ones. It changes nothing
    #[command(after_help = "Example:\n  watchpost doctor --as system:serviceaccount:watchpost:watchpost")]
    Doctor(doctor::Args),

    /// List, show, replay or drop dead letters
    #[command(subcommand, after_help = "Example:\n  watchpost dlq list node-tagger")]
    Dlq(dlq::Command),

    /// Remove a stopped function's finalizers and, if asked, what it wrote
    #[command(after_help = "Example:\n  watchpost cleanup jenkins-libraries --purge --dry-run")]
    Cleanup(cleanup::Args),

    /// Compare HelmReleases with what Helm has stored. It needs no configuration file
    #[command(after_help = "Example:\n  watchpost releases -A --exit-code")]
    Releases(releases::Args),

    /// Print the Kubernetes roles that this configuration needs
    #[command(after_help = "Example:\n  watchpost rbac --leader-elect | kubectl apply -f -")]
    Rbac(rbac::Args),

    /// Print the cloud permissions that this configuration needs, by identity
    #[command(after_help = "Example:\n  watchpost iam node-tagger > policy.json")]
    Iam(iam::Args),

    /// Print the configuration's JSON Schema, for editors
    #[command(after_help = "Example:\n  watchpost schema > watchpost.schema.json")]
    Schema,

    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(watchpost completions bash)")]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// Whether its log is its output. The others report, and log only a watch's trouble.
    pub fn logs(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Forward(_) | Self::Work(_) | Self::Serve { .. } | Self::Invoke { .. })
    }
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

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_has_an_example_of_itself() {
        let root = super::Args::command();
        let nested = root.get_subcommands().flat_map(clap::Command::get_subcommands);
        for command in root.get_subcommands().chain(nested) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.starts_with("Example:") && help.contains(command.get_name()), "{}", command.get_name());
        }
        root.debug_assert();
    }
}
