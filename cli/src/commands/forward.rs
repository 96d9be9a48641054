//! `watchpost forward` and `watchpost run`

mod check;
mod reload;

use std::net::SocketAddr;

use anyhow::Context as _;
use watchpost_cluster::{Connection, Fleet};
use watchpost_forwarder::{Forwarder, Options};
use watchpost_queue::{Sink, stdout::Stdout};
use watchpost_runtime::{Catalog, Context, Runner, host::Local};

use crate::{
    flags::LeaseArgs,
    routes::{self, Placement},
    setup::Setup,
};

#[derive(clap::Args)]
pub struct Args {
    /// List, deliver what differs from the checkpoint, save it and exit
    #[arg(long)]
    pub once: bool,

    /// With --once: deliver every object, whatever the checkpoint says
    #[arg(long, requires = "once")]
    pub all: bool,

    /// Write nothing: functions log their plans, and other events go to standard output
    #[arg(long)]
    pub dry_run: bool,

    #[command(flatten)]
    pub lease: LeaseArgs,

    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,

    /// Check these flags and the configuration as a start would, offline, and exit
    #[arg(long, value_name = "WHAT")]
    pub check: Option<check::Depth>,
}

/// Makes the sink for a function that runs in this process.
type MakeLocal<C> = fn(&Setup<C>, function: &str, &Connection, dry_run: bool) -> anyhow::Result<Box<dyn Sink>>;

pub async fn run(setup: Setup, args: &Args, placement: Placement) -> anyhow::Result<()> {
    run_with(setup, args, placement, local).await
}

pub async fn run_with<C: Catalog>(
    setup: Setup<C>,
    args: &Args,
    placement: Placement,
    local: MakeLocal<C>,
) -> anyhow::Result<()> {
    if let Some(depth) = args.check {
        return check::run(&setup, placement, depth);
    }
    reload::run(setup, args.once, async |setup| forwarder(setup, args, placement, local).await).await
}

fn local(setup: &Setup, function: &str, connection: &Connection, dry_run: bool) -> anyhow::Result<Box<dyn Sink>> {
    let fleet = Fleet::new(&setup.config.clusters).with_own(setup.cluster()?, connection.clone());
    let runner = Runner::new(function, setup.start(function, dry_run)?, Context::new(fleet, dry_run));
    Ok(Box::new(Local::new(runner, *setup.config.tuning.function_timeout)))
}

/// It does nothing until it is run.
async fn forwarder<C: Catalog>(
    setup: &Setup<C>,
    args: &Args,
    placement: Placement,
    local: MakeLocal<C>,
) -> anyhow::Result<Forwarder> {
    let config = &setup.config;
    let cluster = setup.cluster()?;
    let plan = routes::plan(setup, cluster, placement)?;
    setup.log_warnings();
    let connection = setup.connection().await?;

    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    for name in plan.sinks() {
        sinks.push(match (routes::local_function(name), config.sinks.get(name)) {
            (Some(function), _) => local(setup, function, &connection, args.dry_run)?,
            // A message in a real queue would make its consumer write.
            (_, Some(settings)) if !args.dry_run => {
                let opened = watchpost_queue::open(settings, *config.tuning.send_timeout).await;
                opened.with_context(|| format!("sink {name}"))?
            }
            _ => Box::new(Stdout),
        });
    }

    let mut options = Options::default();
    options.once = args.once;
    options.all = args.all;
    options.listen = args.listen;
    if !args.dry_run {
        options.checkpoint.clone_from(&config.checkpoint);
        options.lease = args.lease.resolve(config.checkpoint.as_ref(), connection.default_namespace())?;
        let beating = config.sinks.iter().filter_map(|(name, sink)| Some((name.clone(), *sink.heartbeat()?)));
        options.heartbeats = beating.collect();
    }
    Ok(Forwarder::new(plan, sinks, connection, config.tuning.clone(), options))
}
