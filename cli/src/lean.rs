//! `watchpost-forward`: the forwarder, without the code of any function or of any other command.
//!
//! The program stays small because the linker drops code that is never called. So nothing here may lead to
//! `Settings::start`, to a `Fleet`, or to a `dyn Transport`.

use std::process::ExitCode;

use watchpost_queue::Sink;

use crate::{
    commands::forward,
    flags::SetupArgs,
    functions::RoutesOnly,
    routes::{LocalSink, Placement},
    setup::Setup,
};

/// Watch the cluster and send its changes to the configured sinks. Unlike `watchpost forward`, it runs no function
#[derive(clap::Parser)]
#[command(name = "watchpost-forward", version)]
pub struct CommandLine {
    #[command(flatten)]
    setup: SetupArgs,

    #[command(flatten)]
    forward: forward::Args,
}

pub async fn run(CommandLine { setup, forward }: CommandLine) -> anyhow::Result<ExitCode> {
    let setup = Setup::<RoutesOnly>::read(&setup.config, setup.context)?;
    // Refuse local functions here as well as in `refuse`, because `--check` builds no sinks and so never calls that.
    for (function, settings) in setup.config.functions.iter() {
        if setup.sink_of(function, &**settings)?.is_none() {
            return Err(runs_no_function(function));
        }
    }
    forward::run_with(setup, &forward, Placement::AsConfigured, refuse).await?;
    Ok(ExitCode::SUCCESS)
}

fn refuse(_: &Setup<RoutesOnly>, sink: LocalSink, _: &mut forward::Host) -> anyhow::Result<Box<dyn Sink>> {
    Err(runs_no_function(sink.function))
}

fn runs_no_function(function: &str) -> anyhow::Error {
    anyhow::anyhow!("{function} has the sink `local`, and this program runs no function; use `watchpost forward`")
}
