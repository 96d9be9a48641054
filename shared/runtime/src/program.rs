//! A whole program around one function. The `watchpost` command hosts the built-in functions with the same parts.

mod serving;

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

use anyhow::Context as _;
use clap::{Parser, Subcommand};
use serde::de::IgnoredAny;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use watchpost_cloud::Fleet;
use watchpost_config::{Config, Route, Sink, Source, Tuning};
use watchpost_kubernetes::Connection;
use watchpost_queue::transport;

use crate::{Context, Function, Runner, host};
pub use serving::Serving;

/// A watchpost function. With no command, it runs on AWS Lambda
#[derive(Parser)]
struct Args {
    /// The configuration [default: $WATCHPOST_CONFIG, $WATCHPOST_CONFIG_YAML or ./watchpost.yaml]
    #[arg(short, long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Show what would change, and write nothing. A queue's messages stay in it
    #[arg(long, global = true, env = "WATCHPOST_DRY_RUN")]
    dry_run: bool,

    #[command(subcommand)]
    host: Option<Host>,
}

#[derive(Subcommand)]
enum Host {
    /// Run on the messages in its route's queue
    Work,
    /// Run on the events posted to it: Pub/Sub pushes, or CloudEvents
    Serve(Serving),
}

/// The whole `main` of a function of your own: it runs on Lambda, and has the commands `work` and `serve`.
///
/// The program reads the forwarder's configuration, if there is one. `clusters:` gives it connections, and `work` pulls
/// from the sink of the route called `name`. If there is such a route, the function takes only the events of the routes
/// that the file sends to that sink.
///
/// ```no_run
/// # use watchpost_runtime::{Context, Event, Failure, Function, Outcome, async_trait};
/// # struct Audit;
/// # #[async_trait]
/// # impl Function for Audit {
/// #     async fn handle(&self, _: &Event, _: &Context) -> Result<Outcome, Failure> { Ok(Outcome::done(vec![])) }
/// # }
/// fn main() -> std::process::ExitCode {
///     watchpost_runtime::program::main("audit", Audit)
/// }
/// ```
pub fn main(name: &'static str, function: impl Function + 'static) -> ExitCode {
    let Args { config, dry_run, host } = Args::parse();
    host::run_to_end(name, async |telemetry| {
        let source = Source::find_if_any(config.as_deref())?.unwrap_or_else(|| Source::new("the defaults", "{}"));
        let config = Config::<IgnoredAny>::parse(&source)?;
        let fleet = if host.is_some() { fleet(&config, None).await? } else { Fleet::new(&config.clusters) };
        let mut runner = Runner::new(name, Box::new(function), Context::new(fleet, dry_run));
        let route = config.routes.iter().find(|route| **route.name == *name);
        if let Some(own) = route {
            let address_of = |route: &Route| config.sink(&route.sink).ok().map(Sink::address);
            let on_its_queue = config.routes.iter().filter(|route| address_of(route) == address_of(own));
            runner = runner.only_for_routes(on_its_queue.map(|route| route.name.to_string()));
        }
        match host {
            None => host::on_lambda(&runner, telemetry).await,
            Some(Host::Serve(serving)) => serving.run(runner, &config.tuning).await,
            Some(Host::Work) => {
                let sink = &route.with_context(|| format!("the configuration has no route named `{name}`"))?.sink;
                work(&runner, sink, config.sink(sink).map_err(|diagnostic| source.error(diagnostic))?, &config.tuning)
                    .await
            }
        }
    })
}

/// Builds the fleet for a configuration. The file's own `cluster` is reached through the kubeconfig or the Pod's
/// service account, unless `clusters:` gives it an `api`.
pub async fn fleet<F>(config: &Config<F>, kube_context: Option<&str>) -> anyhow::Result<Fleet> {
    let fleet = Fleet::new(&config.clusters);
    if let Some(cluster) = config.cluster.as_deref()
        && config.clusters.get(cluster).is_none_or(|entry| entry.api.is_none())
        && let Some(connection) = Connection::from_environment(kube_context).await?
    {
        return Ok(fleet.with_own(cluster, connection));
    }
    Ok(fleet)
}

/// Pulls from the sink called `name` until a signal comes.
pub async fn work(runner: &Runner, name: &str, sink: &Sink, tuning: &Tuning) -> anyhow::Result<()> {
    // Long enough to finish a batch and acknowledge it.
    let hold = *tuning.function_timeout + Duration::from_secs(10);
    let subscribe = async { transport(sink)?.subscribe(hold).await };
    let queue = subscribe.await.with_context(|| format!("sink {name}"))?;
    let stop = stop_on_signal()?;
    tracing::info!(function = runner.name(), sink = name, "working");
    Ok(host::work(runner, &*queue, tuning, &stop).await?)
}

/// A token that SIGTERM or Ctrl-C cancels, and so does the closing of the terminal that shows the log.
pub fn stop_on_signal() -> io::Result<CancellationToken> {
    stop_or_reload_on_signal(|| tracing::warn!("SIGHUP changes nothing; restart to take up a new configuration"))
}

/// Like [`stop_on_signal`], and any other SIGHUP calls `reload`.
#[doc(hidden)]
pub fn stop_or_reload_on_signal(reload: impl Fn() + Send + 'static) -> io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    // After a terminal is closed, `is_terminal` is false. That tells its SIGHUP from a request to reload.
    let had_terminal = io::stderr().is_terminal();
    let has_lost_terminal = move || had_terminal && !io::stderr().is_terminal();
    let stop = CancellationToken::new();
    let cancel = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                _ = hangup.recv() => if has_lost_terminal() { break },
            }
            reload();
        }
        tracing::info!("stopping");
        cancel.cancel();
    });
    Ok(stop)
}
