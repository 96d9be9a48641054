//! The command line. A command's own flags are in its module, and no command uses another.

mod check;
mod cleanup;
mod dlq;
mod doctor;
mod explain;
pub mod forward;
mod host;
mod iam;
mod init;
mod invoke;
mod merge;
#[cfg(feature = "webhook")]
mod notify;
mod plan;
mod rbac;
#[cfg(feature = "release-report")]
mod releases;
mod resend;
mod status;
mod tail;
mod test;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};
use futures::TryFutureExt;
use watchpost_config::Config;
use watchpost_runtime::program::{Serving, stop_on_signal};

use crate::{
    flags::{FunctionArgs, SetupArgs},
    functions::BuiltIn,
    output::say,
    routes::Placement,
    setup::Setup,
};

const EXIT_CODES: &str =
    "Exit codes:\n  0  success\n  1  an error or a problem\n  2  a bad command line, or a difference under --exit-code";

/// Send alerts, write objects, tag VMs or run scripts when Kubernetes objects change
#[derive(Parser)]
#[command(name = "watchpost", version, after_help = EXIT_CODES)]
pub struct Args {
    #[command(flatten)]
    pub setup: SetupArgs,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the recipes, or write some of them to watchpost.yaml or to the file that --config names
    #[command(after_help = "Example:\n  watchpost init\n  watchpost init crashes rollouts -c prod.yaml")]
    Init(init::Args),

    /// Validate the configuration, offline
    #[command(after_help = "Example:\n  watchpost check -c watchpost.yaml")]
    Check,

    /// Try the rules on made-up objects and a made-up clock, offline
    #[command(after_help = "Example:\n  watchpost test -c rules/")]
    Test {
        /// Files or folders of tests [default: each *.test.yaml beside the configuration]
        files: Vec<PathBuf>,
    },

    /// Print a folder's files as one, for the chart or for Terraform
    #[command(after_help = "Example:\n  watchpost merge -c rules/ > watchpost.yaml")]
    Merge,

    /// Show what the functions would change now, and write nothing
    #[command(after_help = "Example:\n  watchpost plan node-tagger --exit-code")]
    Plan(plan::Args),

    /// Send a test message to a channel
    #[command(after_help = "Example:\n  watchpost notify alerts")]
    #[cfg(feature = "webhook")]
    Notify(notify::Args),
    /// Show live what a route would send. It needs no configuration file
    #[command(
        after_help = "Example:\n  watchpost tail deploy -A --fields spec.replicas\n  watchpost tail --route images"
    )]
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

    /// Check each connection and permission, and say how to fix any problem. It changes nothing
    #[command(after_help = "Example:\n  watchpost doctor --as system:serviceaccount:watchpost:watchpost")]
    Doctor(doctor::Args),

    /// Show which replica is the leader, each route's backlog, and what is stuck
    #[command(after_help = "Example:\n  watchpost status")]
    Status(status::Args),

    /// Say why an object was or was not handled, route by route. It changes nothing
    #[command(after_help = "Example:\n  watchpost explain node/worker-1")]
    Explain(explain::Args),

    /// Have the running forwarder send objects again, without touching them
    #[command(after_help = "Example:\n  watchpost resend node-tagger node/worker-1")]
    Resend(resend::Args),

    /// List, show, replay or drop dead letters
    #[command(subcommand, after_help = "Example:\n  watchpost dlq list node-tagger")]
    Dlq(dlq::Command),

    /// Remove a stopped function's finalizers and, if asked, what it wrote
    #[command(after_help = "Example:\n  watchpost cleanup jenkins-libraries --purge --dry-run")]
    Cleanup(cleanup::Args),

    /// Compare HelmReleases with what Helm has stored. It needs no configuration file
    #[command(after_help = "Example:\n  watchpost releases -A --exit-code")]
    #[cfg(feature = "release-report")]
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
    /// Whether the command's log is its main output. The other commands print a report, and log only the forwarder's
    /// warnings and errors.
    pub fn logs(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Forward(_) | Self::Work(_) | Self::Serve { .. } | Self::Invoke { .. })
    }
}

pub async fn run(Args { setup: SetupArgs { config, context }, command }: Args) -> anyhow::Result<ExitCode> {
    let setup = || Setup::load(&config, context.clone());
    match command {
        Command::Init(args) => init::run(&config, context.as_deref(), args)?,
        Command::Check => check::run(&setup()?)?,
        Command::Test { files } => return Box::pin(test::run(&setup()?, &files)).await,
        Command::Merge => merge::run(&setup()?)?,
        Command::Plan(args) => return until_interrupted(Box::pin(plan::run(&setup()?, &args))).await,
        #[cfg(feature = "webhook")]
        Command::Notify(args) => return Box::pin(notify::run(&setup()?, &args)).await,
        Command::Tail(args) => tail::run(&args, &config, context.as_deref()).await?,
        Command::Run(args) => forward::run(setup()?, &args, Placement::Local).await?,
        Command::Forward(args) => forward::run(setup()?, &args, Placement::AsConfigured).await?,
        Command::Work(function) => host::work(&setup()?, &function).await?,
        Command::Serve { function, serving } => host::serve(&setup()?, &function, &serving).await?,
        Command::Invoke { function, file } => return until_interrupted(invoke::run(&setup()?, &function, &file)).await,
        Command::Doctor(args) => return until_interrupted(Box::pin(doctor::run(&setup()?, &args))).await,
        Command::Status(args) => return status::run(&setup()?, &args).await,
        Command::Explain(args) => return until_interrupted(Box::pin(explain::run(&setup()?, &args))).await,
        Command::Resend(args) => resend::run(&setup()?, &args).await?,
        Command::Dlq(command) if command.runs_functions() => {
            let setup = setup()?;
            return until_interrupted(Box::pin(dlq::run(&setup, &command)).map_ok(|()| ExitCode::SUCCESS)).await;
        }
        Command::Dlq(command) => dlq::run(&setup()?, &command).await?,
        Command::Cleanup(args) => return cleanup::run(&setup()?, &args).await,
        #[cfg(feature = "release-report")]
        Command::Releases(args) => return releases::run(&args, context.as_deref()).await,
        Command::Rbac(args) => rbac::run(&setup()?, &args)?,
        Command::Iam(args) => iam::run(&setup()?, &args)?,
        Command::Schema => print_schema()?,
        Command::Completions { shell } => print_completions(shell)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Runs a command until it ends or a signal arrives. A script runs in its own process group, which Ctrl-C doesn't
/// reach, so on a signal we drop the command's future and that stops the script.
async fn until_interrupted(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    // The exit code that a shell reports for a program killed by Ctrl-C.
    const INTERRUPTED: u8 = 130;
    stop_on_signal()?.run_until_cancelled(command).await.unwrap_or(Ok(INTERRUPTED.into()))
}

fn print_schema() -> anyhow::Result<()> {
    let schema = schemars::schema_for!(Config<BuiltIn>);
    say(format_args!("{:#}", schema.as_value()))
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "watchpost", &mut script);
    say(String::from_utf8(script)?)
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
