//! `watchpost work`

use anyhow::Context;
use watchpost_runtime::host;

use crate::{
    args::FunctionArgs,
    queues,
    setup::{Setup, stop_on_signal},
};

pub async fn run(setup: &Setup, function: &FunctionArgs) -> anyhow::Result<()> {
    let (name, tuning) = (&function.name, &setup.config.tuning);
    let sink = setup.sink_of(name, setup.function(name)?)?;
    let (sink, settings) =
        sink.with_context(|| format!("{name} has the sink `local`, so it runs inside `watchpost forward`"))?;
    let queue = queues::subscription(settings, tuning).await.with_context(|| format!("sink {}", **sink))?;
    let (runner, stop) = (setup.runner(function).await?, stop_on_signal()?);
    tracing::info!(function = name, sink = **sink, "working");
    Ok(host::work(&runner, &*queue, tuning, &stop).await?)
}
