//! The places where a function can run.

mod lambda;
mod local;
#[cfg(feature = "serve")]
mod serve;
mod worker;

use std::process::ExitCode;

use watchpost_telemetry::Telemetry;

pub use lambda::lambda;
#[cfg(feature = "commands")]
pub(crate) use lambda::on_lambda;
pub use local::Local;
#[cfg(feature = "serve")]
pub use serve::{Callers, serve};
pub use worker::work;

/// Starts logs and a runtime for one function's program.
pub(crate) fn run_to_end(name: &'static str, work: impl AsyncFnOnce(&Telemetry) -> anyhow::Result<()>) -> ExitCode {
    let telemetry = Telemetry::start(name, Telemetry::SERVICE);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(work(&telemetry))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(function = name, "{error:#}");
            ExitCode::FAILURE
        }
    }
}
