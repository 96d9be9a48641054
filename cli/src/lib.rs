//! The programs `watchpost` and `watchpost-forward`. This is the only crate that knows both the forwarder and every
//! function.
//!
//! The crate is a library only so that the two programs can share code. It is not meant for other programs.

mod commands;
mod coverage;
mod dead_letters;
mod diff;
mod explanation;
mod fields;
mod flags;
mod forwarder_status;
pub mod functions;
mod lean;
mod leaves;
mod lint;
mod object;
mod output;
mod requests;
mod rights;
mod routes;
mod setup;
mod survey;
mod targets;

use std::{process::ExitCode, time::Duration};

use clap::Parser;
use watchpost_telemetry::Telemetry;

/// The entry point of `watchpost`.
pub fn main() -> ExitCode {
    let args = commands::Args::parse();
    let level = if args.command.logs() { Telemetry::SERVICE } else { "watchpost_forwarder=warn" };
    run_to_end(level, commands::run(args))
}

/// The entry point of `watchpost-forward`.
pub fn lean_main() -> ExitCode {
    run_to_end(Telemetry::SERVICE, lean::run(lean::CommandLine::parse()))
}

fn run_to_end(log_level: &str, work: impl Future<Output = anyhow::Result<ExitCode>>) -> ExitCode {
    let _telemetry = Telemetry::start("watchpost", log_level);
    match block_on(work) {
        Ok(code) => code,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn block_on(work: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    // One thread is enough, since the work is mostly I/O. A thread for each core of a large node would only cost
    // memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(Box::pin(work));
    // Allow the second that a script gets to stop, but don't let a write to a full pipe keep the process alive.
    runtime.shutdown_timeout(Duration::from_millis(1500));
    result
}
