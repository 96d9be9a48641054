//! `watchpost work` and `watchpost serve`

use watchpost_runtime::{
    Runner,
    program::{self, Serving},
};

use crate::{flags::FunctionArgs, setup::Setup};

pub async fn work(setup: &Setup, function: &FunctionArgs) -> anyhow::Result<()> {
    let (sink_name, sink) = setup.queue_of(&function.name)?;
    let runner = queue_runner(setup, function).await?;
    program::work(&runner, sink_name, sink, &setup.config.tuning).await
}

pub async fn serve(setup: &Setup, function: &FunctionArgs, serving: &Serving) -> anyhow::Result<()> {
    let runner = queue_runner(setup, function).await?;
    serving.run(runner, &setup.config.tuning).await
}

/// Behind a queue, a function takes only its own events.
async fn queue_runner(setup: &Setup, function: &FunctionArgs) -> anyhow::Result<Runner> {
    setup.log_warnings();
    let routes = setup.function(&function.name)?.routes();
    let route_names = routes.iter().map(|route| route.name.to_string());
    let runner = setup.runner(function).await?;
    Ok(runner.only_for_routes(route_names.chain([function.name.clone()])))
}
