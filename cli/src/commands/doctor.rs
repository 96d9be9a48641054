//! `watchpost doctor`

mod aws;
mod cluster;
mod functions;
mod pubsub;
mod report;

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::Context;
use tokio::{net::TcpStream, time::timeout};
use watchpost_config::{HttpSink, Sink};
use watchpost_queue::http::Http;

use crate::{flags::LeaseArgs, lint, output, setup::Setup};
use report::Report;

/// A link that is slower than this is as good as down.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Check the forwarder's permissions for this user, not for you
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,

    #[command(flatten)]
    lease: LeaseArgs,
}

pub async fn run(setup: &Setup, args: &Args) -> anyhow::Result<ExitCode> {
    let (config, mut report) = (&setup.config, Report::default());
    let warnings = lint::warnings(config);
    if !warnings.is_empty() {
        report.section("The configuration", "no credentials");
    }
    for warning in warnings {
        report.note(format_args!("warning: {warning}"));
    }
    let is_readable = config.cluster.is_some() && cluster::own(setup, args, &mut report).await?;

    let of_functions = config.functions.iter().filter_map(|(_, settings)| settings.sink());
    let used: BTreeSet<_> =
        of_functions.chain(config.routes.iter().map(|route| &route.sink)).map(|name| &**name).collect();
    for (name, sink) in config.sinks.iter().filter(|(name, _)| used.contains(name)) {
        match sink {
            Sink::Sqs(queue) => aws::queue(name, queue, &mut report).await,
            Sink::PubSub(topic) => pubsub::topic(name, topic, &mut report).await,
            Sink::Http(endpoint) => http(name, endpoint, &mut report).await,
            Sink::Stdout {} => {}
        }
    }
    cluster::fleet(setup, &mut report).await;
    if is_readable {
        functions::rehearse(setup, &mut report).await?;
    }
    let (summary, code) = report.conclusion();
    output::conclude(&summary, code)
}

/// A request might be taken for an event, so this only connects.
async fn http(name: &str, settings: &HttpSink, report: &mut Report) {
    report.section(format_args!("Sink {name}"), "no credentials");
    let opened = Http::open(settings, PATIENCE).await.map(|_| "its headers and CA can be read");
    report.check(opened, "provide it here as in the forwarder's Pod, or correct the sink");
    let url = &settings.url;
    let address = format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    let connect = async { anyhow::Ok(timeout(PATIENCE, TcpStream::connect(&address)).await??) };
    let connected = connect.await.with_context(|| format!("can't connect to {address}"));
    report.check(connected.map(|_| format!("{address} takes connections")), "correct `url`, or start the endpoint");
}
