//! The programs `watchpost` and `watchpost-forward`, which alone know both the forwarder and every function.
//!
//! This is a library only so that those two can share it, and it is for no other program.

mod commands;
mod coverage;
mod dead_letters;
mod diff;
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

/// The whole of `watchpost`.
pub fn main() -> ExitCode {
    let args = commands::Args::parse();
    let level = if args.command.logs() { Telemetry::SERVICE } else { "watchpost_forwarder=warn" };
    run_to_end(level, commands::run(args))
}

/// The whole of `watchpost-forward`.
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
    // The work is all waiting, and a thread for each core of a large node would only cost memory.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(Box::pin(work));
    // A script that is being stopped gets a second, but a write to a full pipe must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_millis(1500));
    result
}
