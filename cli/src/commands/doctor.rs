//! `watchpost doctor`

mod cluster;
mod deployed;
mod forwarder;
mod functions;

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use watchpost_checkup::{Checkup, Remark, Shell};
use watchpost_queue::transport;

use crate::{
    flags::LeaseArgs,
    lint,
    output::{self, BOLD, GREEN, RED, count, paint, plain, say},
    routes,
    setup::Setup,
};

/// How long a function's routes get to list their objects. A slower list counts as a failure.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Skip the usual checks, and have each Lambda test its own permissions
    #[arg(long, conflicts_with = "user")]
    deployed: bool,

    /// Check the forwarder's permissions for this user, not for you
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,

    #[command(flatten)]
    lease: LeaseArgs,
}

/// What the checks were able to see of the configuration's own cluster.
#[derive(Default)]
struct Visibility {
    can_list: bool,
    /// No checkpoint could be read, so nothing shows whether the forwarder is delivering.
    is_forwarder_hidden: bool,
}

pub async fn run(setup: &Setup, args: &Args) -> anyhow::Result<ExitCode> {
    routes::require_some(setup)?;
    let mut checkup = Checkup::new(print);
    checkup.watchpost = setup.watchpost();
    let mut is_forwarder_hidden = false;
    let caveat = if args.deployed {
        deployed::ask(setup, &mut checkup).await?;
        ""
    } else {
        is_forwarder_hidden = from_here(setup, args, &mut checkup).await?.is_forwarder_hidden;
        " These checks used your credentials; a deployed forwarder or function uses its own."
    };
    let (summary, code) = match checkup.problems() {
        0 if is_forwarder_hidden => {
            ("No problems, but there is no checkpoint to show whether events are delivered".into(), ExitCode::SUCCESS)
        }
        0 => ("No problems".into(), ExitCode::SUCCESS),
        some => (count(some, "problem"), ExitCode::FAILURE),
    };
    output::conclude(&format!("\n{summary}.{caveat}"), code)
}

/// Runs the checks from this machine, with the user's own credentials.
async fn from_here(setup: &Setup, args: &Args, checkup: &mut Checkup) -> anyhow::Result<Visibility> {
    let config = &setup.config;
    let warnings = lint::warnings(config);
    if !warnings.is_empty() {
        checkup.section("The configuration", "no credentials");
    }
    for warning in warnings {
        checkup.note(format_args!("warning: {warning}"));
    }
    let visibility =
        if config.cluster.is_some() { cluster::own(setup, args, checkup).await? } else { Visibility::default() };

    let used: BTreeSet<_> = lint::sink_names(config).map(|name| &**name).collect();
    for (name, sink) in config.sinks.iter().filter(|(name, _)| used.contains(name)) {
        transport(sink)?.examine(name, checkup).await;
    }
    cluster::fleet(setup, checkup).await;
    if visibility.can_list {
        functions::try_dry_runs(setup, checkup).await?;
    }
    Ok(visibility)
}

fn print(remark: &Remark) {
    let line = match remark {
        Remark::Section { title, credentials } => format!("{}, with {}", paint(BOLD, title), plain(credentials)),
        Remark::Fine(fact) => format!("  {} {}", paint(GREEN, "✔"), plain(fact)),
        Remark::Note(fact) => format!("  - {}", plain(fact)),
        Remark::Problem { fault, fix } => {
            // Whatever follows `fix:` can be pasted into a shell.
            let (label, text) = Shell::in_fix(fix).map_or(("hint", fix.as_str()), |command| ("fix", command));
            format!("  {}\n    {label}: {}", paint(RED, format_args!("✗ {fault}")), plain(text))
        }
    };
    // A closed pipe must not change the exit code.
    say(line).ok();
}
