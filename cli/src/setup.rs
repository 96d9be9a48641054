//! What every command starts from: the configuration, and the way to the cluster.

use std::{io, path::Path};

use anyhow::Context as _;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use watchpost_cluster::{Connection, Fleet};
use watchpost_config::{Config, LOCAL_SINK, Located, Mistake, Sink, Source, did_you_mean};
use watchpost_runtime::{Context, Functions, Runner, Settings};

use crate::{args::FunctionArgs, forward, functions::BuiltIn};

pub struct Setup {
    pub source: Source,
    pub config: Config<Functions<BuiltIn>>,
    kube_context: Option<String>,
}

impl Setup {
    pub fn load(path: Option<&Path>, kube_context: Option<String>) -> anyhow::Result<Self> {
        let source = Source::find(path)?;
        Ok(Self { config: Config::parse(&source)?, source, kube_context })
    }

    pub fn check(&self) -> anyhow::Result<()> {
        for (name, settings) in self.config.functions.iter() {
            if settings.sink().is_some() {
                self.sink_of(name, &**settings)?;
            }
            for warning in settings.warnings() {
                eprintln!("warning: {name}: {warning}");
            }
        }
        // A file that only functions read need not name a cluster.
        let cluster = self.config.cluster.clone().map_or_else(|| "unnamed".parse().map_err(anyhow::Error::msg), Ok)?;
        forward::plan(self, &cluster, forward::Placement::Local)?;
        println!("the configuration is valid");
        Ok(())
    }

    pub async fn connection(&self) -> anyhow::Result<Option<Connection>> {
        Ok(Connection::from_environment(self.kube_context.as_deref()).await?)
    }

    pub fn function(&self, name: &str) -> anyhow::Result<&dyn Settings> {
        let functions = &self.config.functions;
        functions.get(name).with_context(|| {
            let fix = did_you_mean(name, functions.iter().map(|(known, _)| known.as_str()));
            format!(
                "the configuration has no function `{name}`; {}",
                fix.as_deref().unwrap_or("add it under `functions:`")
            )
        })
    }

    /// Whether a function runs inside the forwarder. With no sink, that is the only place where it can.
    pub fn is_local(settings: &dyn Settings) -> bool {
        settings.sink().is_none_or(|sink| **sink == LOCAL_SINK)
    }

    /// The sink that a function's settings name, or `None` if that is `local`.
    pub fn sink_of<'a>(
        &'a self,
        name: &str,
        settings: &'a dyn Settings,
    ) -> anyhow::Result<Option<(&'a Located<String>, &'a Sink)>> {
        let missing = || {
            Mistake::new(format!(
                "functions.{name} has no `sink`; name one from `sinks:` or `{LOCAL_SINK}`, or use `watchpost run`"
            ))
        };
        let found = settings.sink().ok_or_else(missing).and_then(|sink| match sink.as_str() {
            LOCAL_SINK => Ok(None),
            _ => Ok(Some((sink, self.config.sink(sink)?))),
        });
        Ok(found.map_err(|mistake| self.source.error(mistake))?)
    }

    /// A function that runs apart from the forwarder. Unless `clusters:` gives a connection to the
    /// file's own cluster, the kubeconfig's serves that cluster's events.
    pub async fn runner(&self, FunctionArgs { name, dry_run }: &FunctionArgs) -> anyhow::Result<Runner> {
        let settings = self.function(name)?;
        let mut fleet = Fleet::new(&self.config.clusters);
        if let Some(cluster) = self.config.cluster.as_deref()
            && self.config.clusters.get(cluster).is_none_or(|entry| entry.api.is_none())
            && let Some(connection) = self.connection().await?
        {
            fleet = fleet.with_own(cluster, connection);
        }
        Ok(Runner::new(name, settings.start(), Context::new(fleet, *dry_run)))
    }
}

/// A token that SIGTERM or Ctrl-C cancels.
pub fn stop_on_signal() -> io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let cancel = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        cancel.cancel();
    });
    Ok(stop)
}
