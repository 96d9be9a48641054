//! `--check`, which the chart's Job runs before an install or an upgrade.
//!
//! The Job has neither the forwarder's secrets nor its permissions, so nothing here reads a secret or calls a server.

use anyhow::anyhow;
use watchpost_runtime::Catalog;

use crate::{
    lint,
    output::{say, warn},
    routes::{self, LocalSink, Placement},
    setup::Setup,
};

/// How much of a start is tried.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Depth {
    /// Only the file
    File,
    /// Also that this machine has the program of each script that runs here
    Programs,
}

pub fn run<C: Catalog>(setup: &Setup<C>, placement: Placement, depth: Depth) -> anyhow::Result<()> {
    let plan = routes::plan(setup, setup.cluster()?, placement)?;
    for (name, settings) in setup.config.functions.iter() {
        let runs_here =
            plan.sinks().iter().any(|sink| LocalSink::named(sink).is_some_and(|sink| sink.function == name));
        if runs_here && depth == Depth::Programs {
            settings.check_machine().map_err(|lack| anyhow!("{name}: {lack}"))?;
        }
    }
    lint::warnings(&setup.config).into_iter().for_each(warn);
    say("the configuration is valid")
}
