//! The `watchpost` command: the one program that knows the forwarder and every function.

mod args;
mod cleanup;
mod dlq;
mod doctor;
mod fields;
mod forward;
mod functions;
mod iam;
mod init;
mod invoke;
mod lint;
mod output;
mod plan;
mod queues;
mod rbac;
mod releases;
mod setup;
mod survey;
mod tail;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use watchpost_config::Config;
use watchpost_runtime::program;
use watchpost_telemetry::Telemetry;

use args::{Args, Command};
use forward::Placement;
use output::say;
use setup::Setup;

fn main() -> ExitCode {
    let args = Args::parse();
    let level = if args.command.logs() { Telemetry::SERVICE } else { "watchpost_forwarder=warn" };
    let _telemetry = Telemetry::start("watchpost", level);
    // The work is all waiting, and a thread for each core of a large node would only cost memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(Box::pin(run(args)));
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
        Command::Init => init::run(config.as_deref())?,
        Command::Check => setup()?.check()?,
        Command::Plan(args) => return plan::run(&setup()?, &args).await,
        Command::Tail(args) => tail::run(&args, config.as_deref(), context.as_deref()).await?,
        Command::Run(args) => forward::run(&setup()?, &args, Placement::Local).await?,
        Command::Forward(args) => forward::run(&setup()?, &args, Placement::AsConfigured).await?,
        Command::Work(function) => {
            let setup = setup()?;
            let (name, queue) = setup.queue_of(&function.name)?;
            program::work(&setup.queue_runner(&function).await?, name, queue, &setup.config.tuning).await?;
        }
        Command::Serve { function, serving } => {
            let setup = setup()?;
            serving.run(setup.queue_runner(&function).await?, &setup.config.tuning).await?;
        }
        Command::Invoke { function, file } => invoke::run(&setup()?, &function, &file).await?,
        Command::Doctor(args) => return doctor::run(&setup()?, &args).await,
        Command::Dlq(command) => dlq::run(&setup()?, &command).await?,
        Command::Cleanup(args) => return cleanup::run(&setup()?, &args).await,
        Command::Releases(args) => return releases::run(&args, context.as_deref()).await,
        Command::Rbac(args) => rbac::run(&setup()?, &args)?,
        Command::Iam(args) => iam::run(&setup()?, &args)?,
        Command::Schema => say(format_args!("{:#}", schemars::schema_for!(Config<functions::BuiltIn>).as_value()))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "watchpost", &mut script);
            say(String::from_utf8(script)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
