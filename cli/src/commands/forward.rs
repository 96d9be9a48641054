//! `watchpost forward` and `watchpost run`

mod check;
mod reload;

use std::{cell::Cell, collections::BTreeMap, net::SocketAddr, sync::Arc};

use anyhow::Context as _;
use watchpost_cloud::Fleet;
use watchpost_config::{Checkpoint, Diagnostic};
use watchpost_forwarder::{Forwarder, Location, Options};
use watchpost_kubernetes::Connection;
use watchpost_queue::{Sink, stdout::Stdout};
use watchpost_runtime::{Catalog, Context, Function, Runner, host::Local};

use crate::{
    flags::LeaseArgs,
    routes::{self, LocalSink, Placement},
    setup::Setup,
};

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent flags")]
pub struct Args {
    /// List, deliver what differs from the checkpoint, save it and exit
    #[arg(long)]
    pub once: bool,

    /// With --once: deliver every object, whatever the checkpoint says. This is the default if the configuration has no `checkpoint` key
    #[arg(long, requires = "once")]
    pub all: bool,

    /// Write nothing: functions log their plans, and other events go to standard output
    #[arg(long)]
    pub dry_run: bool,

    /// Start without the saved checkpoint, even if it belongs to another cluster or forwarder. The old one is set aside, not deleted
    #[arg(long, conflicts_with = "dry_run")]
    pub reset_checkpoint: bool,

    #[command(flatten)]
    pub lease: LeaseArgs,

    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,

    /// Run the startup checks on the flags and the configuration, offline, and exit
    #[arg(long, value_name = "WHAT")]
    pub check: Option<check::Depth>,
}

/// Makes the sink for a function that runs in this process, or for one of its hooks or scripts.
type MakeLocal<C> = fn(&Setup<C>, LocalSink, &mut Host) -> anyhow::Result<Box<dyn Sink>>;

/// What the local sinks of one forwarder share.
pub struct Host {
    connection: Connection,
    dry_run: bool,
    /// Each function is started once, so that its hooks or rules share their limits and their reads.
    started: BTreeMap<String, Arc<dyn Function>>,
}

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
    let must_reset = Cell::new(args.reset_checkpoint);
    reload::run(setup, args.once, async |setup| forwarder(setup, args, placement, local, must_reset.take()).await).await
}

fn local(setup: &Setup, sink: LocalSink, host: &mut Host) -> anyhow::Result<Box<dyn Sink>> {
    let LocalSink { function, route } = sink;
    let dry_run = host.dry_run;
    if !host.started.contains_key(function) {
        host.started.insert(function.into(), setup.start(function, dry_run)?.into());
    }
    let fleet = Fleet::new(&setup.config.clusters).with_own(setup.cluster()?, host.connection.clone());
    let runner = Runner::sharing(function, host.started[function].clone(), Context::new(fleet, dry_run));
    let secrets = setup.function(function)?.secrets().into_iter().find(|entry| Some(&*entry.route) == route);
    Ok(Box::new(Local::new(runner, *setup.config.tuning.function_timeout).needing(secrets.filter(|_| !dry_run))))
}

/// Decides where the checkpoint goes. If it belongs beside the configuration and can't be written there, that is an
/// error, except under `--once`, which then sends everything and needs no checkpoint.
fn checkpoint<C: Catalog>(setup: &Setup<C>, is_once: bool) -> anyhow::Result<Option<Location>> {
    let location = setup.checkpoint();
    let lack = match &location {
        None if setup.config.checkpoint == Checkpoint::Beside => "this configuration comes from no file",
        Some(location) if !location.may_be_writable() => "this file's folder can't be written",
        _ => return Ok(location),
    };
    if is_once {
        return Ok(None);
    }
    let problem = format!(
        "the checkpoint goes beside the configuration, and {lack}; add `checkpoint: {{secret: NAMESPACE/NAME}}` or \
         `checkpoint: {{file: PATH}}`. With `checkpoint: none`, whatever is deleted during a restart is missed"
    );
    Err(setup.source.error(Diagnostic::new(problem)).into())
}

/// Builds a forwarder and opens its sinks. The forwarder watches and sends nothing until it is run.
async fn forwarder<C: Catalog>(
    setup: &Setup<C>,
    args: &Args,
    placement: Placement,
    local: MakeLocal<C>,
    must_reset: bool,
) -> anyhow::Result<Forwarder> {
    let config = &setup.config;
    let cluster = setup.cluster()?;
    let plan = routes::plan(setup, cluster, placement)?;
    setup.log_warnings();
    let connection = setup.connection().await?;

    let mut host = Host { connection: connection.clone(), dry_run: args.dry_run, started: BTreeMap::new() };
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    for name in plan.sinks() {
        sinks.push(match (LocalSink::named(name), config.sinks.get(name)) {
            (Some(sink), _) => local(setup, sink, &mut host)?,
            // A dry run prints instead of sending, since a message in a real queue would make its consumer write.
            (_, Some(settings)) if !args.dry_run => {
                let opened = watchpost_queue::open(settings, *config.tuning.send_timeout).await;
                opened.with_context(|| format!("sink {name}"))?
            }
            _ => Box::new(Stdout),
        });
    }

    let all = args.all || (args.once && config.checkpoint == Checkpoint::Beside);
    let mut options = Options { once: args.once, all, listen: args.listen, ..Options::default() };
    if !args.dry_run {
        options.checkpoint = checkpoint(setup, args.once)?;
        options.reset_checkpoint = must_reset;
        options.lease = args.lease.resolve(&config.checkpoint, connection.default_namespace())?;
        options.lease_may_clash = args.lease.may_clash(&config.checkpoint);
        let heartbeats = config.sinks.iter().filter_map(|(name, sink)| Some((name.clone(), *sink.heartbeat()?)));
        options.heartbeats = heartbeats.collect();
    }
    Ok(Forwarder::new(plan, sinks, connection, config.tuning.clone(), options))
}
