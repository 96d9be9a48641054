//! `watchpost work` and `watchpost serve`

use watchpost_runtime::program::{self, Serving};

use crate::{flags::FunctionArgs, setup::Setup};

pub async fn work(setup: &Setup, function: &FunctionArgs) -> anyhow::Result<()> {
    let (sink_name, sink) = setup.queue_of(&function.name)?;
    setup.log_warnings();
    let runner = setup.queue_runner(function).await?;
    program::work(&runner, sink_name, sink, &setup.config.tuning).await
}

pub async fn serve(setup: &Setup, function: &FunctionArgs, serving: &Serving) -> anyhow::Result<()> {
    setup.log_warnings();
    let runner = setup.queue_runner(function).await?;
    serving.run(runner, &setup.config.tuning).await
}
