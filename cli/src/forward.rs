//! `watchpost forward` and `watchpost run`

use std::net::SocketAddr;

use anyhow::Context as _;
use watchpost_cluster::Fleet;
use watchpost_config::{LOCAL_SINK, Mistake, Name, Route};
use watchpost_forwarder::{Forwarder, Options, Plan};
use watchpost_queue::{
    Sink,
    stdout::{self, Stdout},
};
use watchpost_runtime::{Context, Runner, host::Local, program::stop_on_signal};

use crate::{args::LeaseArgs, queues, setup::Setup};

#[derive(clap::Args)]
pub struct Args {
    /// List, deliver what differs from the checkpoint, save it and exit
    #[arg(long)]
    pub once: bool,

    /// Write nothing: functions log their plans, and other events go to standard output
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub lease: LeaseArgs,

    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
}

/// Where functions run.
#[derive(Clone, Copy)]
pub enum Placement {
    AsConfigured,
    Local,
}

pub async fn run(setup: &Setup, args: &Args, placement: Placement) -> anyhow::Result<()> {
    let (config, stop, cluster) = (&setup.config, stop_on_signal()?, setup.cluster()?);
    let plan = plan(setup, cluster, placement)?;
    setup.log_warnings();
    let connection = setup.connection().await?;

    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    for name in plan.sinks() {
        sinks.push(match (name.split_once('/'), config.sinks.get(name)) {
            (Some((LOCAL_SINK, function)), _) => {
                let fleet = Fleet::new(&config.clusters).with_own(cluster, connection.clone());
                let runner =
                    Runner::new(function, setup.function(function)?.start(), Context::new(fleet, args.dry_run));
                Box::new(Local::new(runner, *config.tuning.function_timeout))
            }
            // A message in a real queue would make its consumer write.
            (_, Some(settings)) if !args.dry_run => {
                queues::sink(settings, &config.tuning).await.with_context(|| format!("sink {name}"))?
            }
            _ => Box::new(Stdout),
        });
    }

    let mut options = Options::default();
    (options.once, options.listen) = (args.once, args.listen);
    if !args.dry_run {
        options.checkpoint.clone_from(&config.checkpoint);
        options.lease = args.lease.resolve(config.checkpoint.as_ref(), connection.default_namespace())?;
        let beating = config.sinks.iter().filter_map(|(name, sink)| Some((name.clone(), *sink.heartbeat()?)));
        options.heartbeats = beating.collect();
    }
    while_read(Forwarder::new(plan, sinks, connection, config.tuning.clone(), options).run(&stop)).await
}

/// Ends the work once nobody reads standard output. What was not written stays owed, as after a crash.
pub async fn while_read(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::select! {
        biased;
        () = stdout::closed() => Ok(()),
        ended = work => ended,
    }
}

pub fn plan(setup: &Setup, cluster: &Name, placement: Placement) -> anyhow::Result<Plan> {
    let (mut plan, located) = (Plan::new(cluster), |mistake| setup.source.error(mistake));
    for (name, settings) in setup.config.functions.iter() {
        let sink = match placement {
            Placement::AsConfigured => setup.sink_of(name, &**settings)?,
            Placement::Local => None,
        };
        // Each local function is a sink of its own, so that none waits for another.
        let local = format!("{LOCAL_SINK}/{name}");
        let (sink, address) = sink.map_or((&local, LOCAL_SINK), |(name, sink)| (name, sink.address()));
        for route in settings.routes() {
            plan.add(&route, sink, address).map_err(located)?;
        }
    }
    for route in &setup.config.routes {
        plan.add(route, &route.sink, setup.config.sink(&route.sink).map_err(located)?.address()).map_err(located)?;
    }
    if plan.sinks().is_empty() {
        return Err(located(Mistake::new("there is nothing to watch; add a function or a route")).into());
    }
    Ok(plan)
}

/// The functions' routes, and then the user's.
pub fn routes(Setup { config, .. }: &Setup) -> Vec<Route> {
    config.functions.iter().flat_map(|(_, settings)| settings.routes()).chain(config.routes.iter().cloned()).collect()
}
