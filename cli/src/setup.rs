//! What every command starts from: the loaded configuration, and how to connect to the cluster.

use std::path::PathBuf;

use anyhow::{Context as _, anyhow};
use watchpost_checkup::Shell;
use watchpost_cloud::Fleet;
use watchpost_config::{Config, Diagnostic, LOCAL_SINK, Located, Name, Sink, Source, did_you_mean};
use watchpost_forwarder::Location;
use watchpost_kubernetes::Connection;
use watchpost_runtime::{Catalog, Context, Function, Functions, Runner, Settings, entries::EntrySecrets, program};

use crate::{flags::FunctionArgs, functions::BuiltIn, lint};

pub struct Setup<C = BuiltIn> {
    pub source: Source,
    pub config: Config<Functions<C>>,
    /// `paths` and `kube_context` are `--config` and `--context`, as given on the command line.
    paths: Vec<PathBuf>,
    kube_context: Option<String>,
}

impl<C: Catalog> Setup<C> {
    /// Finds and parses the configuration. The error lists the diagnostics from parsing and from `lint::diagnostics`.
    pub fn read(paths: &[PathBuf], kube_context: Option<String>) -> anyhow::Result<Self> {
        Self::parse(Source::find_all(paths)?, paths, kube_context)
    }

    fn parse(source: Source, paths: &[PathBuf], kube_context: Option<String>) -> anyhow::Result<Self> {
        let mut config = Config::parse_and(&source, lint::diagnostics)?;
        config.functions.take_folders_from(&source);
        Ok(Self { source, config, paths: paths.into(), kube_context })
    }

    /// Reads the same files again.
    pub fn reload(&self) -> anyhow::Result<Self> {
        let source = self.source.read_again();
        let source = source.context("the configuration came from a variable or a pipe, so it can't be read again")?;
        Self::parse(source?, &self.paths, self.kube_context.clone())
    }

    /// Logs the configuration's warnings, for commands that log rather than print a report.
    pub fn log_warnings(&self) {
        for warning in lint::warnings(&self.config) {
            tracing::warn!(warning, "check the configuration");
        }
    }

    pub fn cluster(&self) -> anyhow::Result<&Name> {
        let unnamed = || Diagnostic::new("`cluster` is missing; add a line such as `cluster: prod-eu`");
        Ok(self.config.cluster.as_ref().ok_or_else(|| self.source.error(unnamed()))?)
    }

    pub async fn connection(&self) -> anyhow::Result<Connection> {
        connect(self.kube_context.as_deref()).await
    }

    /// Where the checkpoint goes. `None` under `checkpoint: none`, or if it should go beside a configuration that did
    /// not come from a file.
    pub fn checkpoint(&self) -> Option<Location> {
        Location::of(&self.config.checkpoint, &self.source)
    }

    /// The sink that a function's settings name, or `None` if that is `local`.
    pub fn sink_of<'a>(
        &'a self,
        name: &str,
        settings: &'a dyn Settings,
    ) -> anyhow::Result<Option<(&'a Located<String>, &'a Sink)>> {
        let missing = || {
            Diagnostic::new(format!(
                "functions.{name} has no `sink`; name one from `sinks:` or `{LOCAL_SINK}`, or use `watchpost run`"
            ))
        };
        let found = settings.sink().ok_or_else(missing).and_then(|sink| match sink.as_str() {
            LOCAL_SINK => Ok(None),
            _ => Ok(Some((sink, self.config.sink(sink)?))),
        });
        Ok(found.map_err(|diagnostic| self.source.error(diagnostic))?)
    }
}

impl Setup {
    /// Like [`Setup::read`], with the full built-in functions and not only their routes.
    pub fn load(paths: &[PathBuf], kube_context: Option<String>) -> anyhow::Result<Self> {
        Self::read(paths, kube_context)
    }

    /// The start of a `watchpost` command to suggest to the user, with the current `--config` and `--context`.
    pub fn watchpost(&self) -> Shell {
        let with_path = |command: Shell, path: &PathBuf| command.words("--config").value(path.display());
        self.paths.iter().fold(Shell::new("watchpost"), with_path).option("--context", self.kube_context.as_ref())
    }

    pub fn kubectl(&self) -> Shell {
        Shell::new("kubectl").option("--context", self.kube_context.as_ref())
    }

    /// The cluster connections for a function that runs outside the forwarder.
    pub async fn fleet(&self) -> anyhow::Result<Fleet> {
        program::fleet(&self.config, self.kube_context.as_deref()).await
    }

    pub fn function(&self, name: &str) -> anyhow::Result<&dyn Settings> {
        self.config.functions.get(name).with_context(|| self.instead_of_function(name))
    }

    /// The error message for a name that is not a function's, with a suggestion of what to use instead.
    fn instead_of_function(&self, name: &str) -> String {
        if self.config.routes.iter().any(|route| **route.name == *name) {
            let tail = self.watchpost().words("tail --route").value(name);
            return format!("`{name}` is a route, whose consumer is your own; to see what it sends, run: {tail}");
        }
        let functions = &self.config.functions;
        for (function, settings) in functions.iter() {
            let full_name = format!("{function}.{name}");
            if settings.routes().iter().any(|route| [name, &full_name].contains(&&**route.name)) {
                return format!("`{name}` is a part of the function {function}; give `{function}` instead");
            }
        }
        let fix = did_you_mean(name, functions.iter().map(|(known, _)| known.as_str()));
        format!("the configuration has no function `{name}`; {}", fix.as_deref().unwrap_or("add it under `functions:`"))
    }

    /// Starts a function, after checking that this machine has what it needs. A dry run skips that check.
    pub fn start(&self, name: &str, dry_run: bool) -> anyhow::Result<Box<dyn Function>> {
        let settings = self.function(name)?;
        if !dry_run {
            settings.check_machine().map_err(|lack| anyhow!("{name}: {lack}"))?;
        }
        Ok(settings.start())
    }

    /// Whether a function runs inside the forwarder. A function with no sink can run nowhere else, so it counts too.
    pub fn is_local(settings: &dyn Settings) -> bool {
        settings.sink().is_none_or(|sink| **sink == LOCAL_SINK)
    }

    pub async fn runner(&self, FunctionArgs { name, dry_run }: &FunctionArgs) -> anyhow::Result<Runner> {
        let settings = self.function(name)?;
        if !dry_run {
            EntrySecrets::require_one_usable(&settings.secrets()).map_err(anyhow::Error::msg)?;
        }
        let fleet = match self.fleet().await {
            Err(error) if self.kube_context.is_none() && !settings.needs("").connection => {
                tracing::warn!(reason = %error, "{name} needs no cluster, so it runs without one");
                Fleet::new(&self.config.clusters)
            }
            fleet => fleet?,
        };
        Ok(Runner::new(name, self.start(name, *dry_run)?, Context::new(fleet, *dry_run)).needing(settings.needs("")))
    }

    /// Like [`Setup::runner`], for a function that reads a queue. The runner fails events of other functions' or the
    /// user's routes, so that it can't take them from their own consumer.
    pub async fn queue_runner(&self, function: &FunctionArgs) -> anyhow::Result<Runner> {
        let routes = self.function(&function.name)?.routes();
        let route_names = routes.iter().map(|route| route.name.to_string());
        Ok(self.runner(function).await?.only_for_routes(route_names.chain([function.name.clone()])))
    }

    /// The queue that a function's events wait in.
    pub fn queue_of(&self, function: &str) -> anyhow::Result<(&Located<String>, &Sink)> {
        let local = || format!("{function} has the sink `{LOCAL_SINK}`, so it runs inside `watchpost forward`");
        self.sink_of(function, self.function(function)?)?.with_context(local)
    }
}

pub async fn connect(kube_context: Option<&str>) -> anyhow::Result<Connection> {
    let connection = Connection::from_environment(kube_context).await?;
    connection.context("there is no cluster to watch: no kubeconfig has a current context; give --context, set KUBECONFIG, or run in a Pod")
}
