//! The `watchpost` command: the one program that knows the forwarder and every function.

mod commands;
mod coverage;
mod dead_letters;
mod diff;
mod fields;
mod flags;
mod functions;
#[cfg(test)]
#[cfg(feature = "default")]
mod generated;
mod leaves;
mod lint;
mod object;
mod output;
mod rights;
mod routes;
mod setup;
mod standing;
mod survey;
mod targets;

use std::process::ExitCode;

use clap::Parser;
use watchpost_telemetry::Telemetry;

use commands::Args;

fn main() -> ExitCode {
    let args = Args::parse();
    let level = if args.command.logs() { Telemetry::SERVICE } else { "watchpost_forwarder=warn" };
    let _telemetry = Telemetry::start("watchpost", level);
    match run(args) {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The work is all waiting, and a thread for each core of a large node would only cost memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(Box::pin(commands::run(args)));
    // A write to a full pipe must not keep the process alive.
    runtime.shutdown_background();
    result
}
