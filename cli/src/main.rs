//! The `watchpost` command: the one program that knows the forwarder and every function.

mod args;
mod forward;
mod functions;
mod iam;
mod invoke;
mod output;
mod queues;
mod rbac;
mod releases;
mod serve;
mod setup;
mod work;

use std::process::ExitCode;

use clap::Parser;
use watchpost_telemetry::Telemetry;

use args::{Args, Command};
use forward::Placement;
use setup::Setup;

fn main() -> ExitCode {
    let args = Args::parse();
    let _telemetry = Telemetry::start("watchpost");
    // The work is all waiting, and a thread for each core of a large node would only cost memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(run(args));
        // A write to a full pipe must not keep the process alive.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        if output::is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn run(Args { config, context, command }: Args) -> anyhow::Result<ExitCode> {
    let setup = || Setup::load(config.as_deref(), context.clone());
    match command {
        Command::Forward(args) => forward::run(&setup()?, &args, Placement::AsConfigured).await?,
        Command::Run(args) => forward::run(&setup()?, &args, Placement::Local).await?,
        Command::Work(function) => work::run(&setup()?, &function).await?,
        Command::Serve(args) => serve::run(&setup()?, &args).await?,
        Command::Invoke { function, file } => invoke::run(&setup()?, &function, &file).await?,
        Command::Rbac(args) => rbac::run(&setup()?, &args)?,
        Command::Iam(args) => iam::run(&setup()?, &args)?,
        Command::Check => setup()?.check()?,
        Command::Releases(args) => return releases::run(&args, context.as_deref()).await,
    }
    Ok(ExitCode::SUCCESS)
}
