//! `watchpost doctor`

mod cluster;
mod deployed;
mod functions;

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use watchpost_queue::{Checkup, Remark, transport};

use crate::{
    flags::LeaseArgs,
    lint,
    output::{self, BOLD, GREEN, RED, count, paint, plain, say},
    setup::Setup,
};

/// A link that is slower than this is as good as down.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// Instead, ask each Lambda to check its own rights with its own identity
    #[arg(long, conflicts_with = "user")]
    deployed: bool,

    /// Check the forwarder's permissions for this user, not for you
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,

    #[command(flatten)]
    lease: LeaseArgs,
}

pub async fn run(setup: &Setup, args: &Args) -> anyhow::Result<ExitCode> {
    let mut checkup = Checkup::new(print);
    let caveat = if args.deployed {
        deployed::ask(setup, &mut checkup).await?;
        ""
    } else {
        from_here(setup, args, &mut checkup).await?;
        " A forwarder or function that runs elsewhere has credentials of its own."
    };
    let (summary, code) = match checkup.problems() {
        0 => ("No problems".into(), ExitCode::SUCCESS),
        some => (count(some, "problem"), ExitCode::FAILURE),
    };
    output::conclude(&format!("\n{summary}.{caveat}"), code)
}

/// Tries each link with the user's own credentials.
async fn from_here(setup: &Setup, args: &Args, checkup: &mut Checkup) -> anyhow::Result<()> {
    let config = &setup.config;
    let warnings = lint::warnings(config);
    if !warnings.is_empty() {
        checkup.section("The configuration", "no credentials");
    }
    for warning in warnings {
        checkup.note(format_args!("warning: {warning}"));
    }
    let is_readable = config.cluster.is_some() && cluster::own(setup, args, checkup).await?;

    let used: BTreeSet<_> = lint::sink_names(config).map(|name| &**name).collect();
    for (name, sink) in config.sinks.iter().filter(|(name, _)| used.contains(name)) {
        transport(sink)?.examine(name, checkup).await;
    }
    cluster::fleet(setup, checkup).await;
    if is_readable {
        functions::rehearse(setup, checkup).await?;
    }
    Ok(())
}

fn print(remark: &Remark) {
    let line = match remark {
        Remark::Section { title, credentials } => format!("{}, with {}", paint(BOLD, title), plain(credentials)),
        Remark::Fine(fact) => format!("  {} {}", paint(GREEN, "✔"), plain(fact)),
        Remark::Note(fact) => format!("  - {}", plain(fact)),
        Remark::Problem { fault, fix } => {
            format!("  {}\n    fix: {}", paint(RED, format_args!("✗ {fault}")), plain(fix))
        }
    };
    // A closed pipe must not change the exit code.
    say(line).ok();
}
