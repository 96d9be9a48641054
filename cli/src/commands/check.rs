//! `watchpost check`

use crate::{
    lint,
    output::{say, warn},
    routes::{self, Placement},
    setup::Setup,
};

/// Runs the remaining offline checks. Loading the file has already reported most diagnostics.
pub fn run(setup: &Setup) -> anyhow::Result<()> {
    lint::warnings(&setup.config).into_iter().for_each(warn);
    routes::plan(setup, &lint::any_cluster(), Placement::Local)?;
    routes::check_cooldowns(setup)?;
    lint::check_metadata(&setup.source, &setup.config)?;
    say("the configuration is valid")
}
