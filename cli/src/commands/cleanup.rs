//! `watchpost cleanup`

use std::process::ExitCode;

use watchpost_event::Event;
use watchpost_runtime::{Context, Failure, Function, Outcome, async_trait};

use crate::{
    diff::Diff,
    flags::FunctionArgs,
    output,
    setup::Setup,
    survey::{Scope, Survey, examine},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    function: FunctionArgs,

    /// Also remove what it wrote: tags, Helm values, Jenkins libraries, objects
    #[arg(long)]
    purge: bool,

    /// Only this namespace and its objects
    #[arg(short, long)]
    namespace: Option<String>,
}

/// Wraps a function so that each event goes to its `clean_up` instead of its `handle`.
struct CleanupFunction {
    function: Box<dyn Function>,
    purge: bool,
}

#[async_trait]
impl Function for CleanupFunction {
    async fn handle(&self, event: &Event, context: &Context) -> Result<Outcome, Failure> {
        self.function.clean_up(event, context, self.purge).await
    }
}

pub async fn run(setup: &Setup, args: &Args) -> anyhow::Result<ExitCode> {
    let FunctionArgs { name, dry_run } = &args.function;
    let function = setup.function(name)?.start();
    let survey = Survey::of(setup).await?;
    let mut leftovers = function.leftovers(survey.cluster, &survey.context(setup, true)).await?;
    leftovers.retain(|event| args.namespace.is_none() || event.object.namespace == args.namespace);
    let cleanup = CleanupFunction { function, purge: args.purge };
    let mut diff = Diff::default();
    let runner = survey.runner(setup, name, Box::new(cleanup), *dry_run);
    examine(setup, &survey, name, &runner, Scope::Within(args.namespace.as_deref()), None, &mut diff).await?;
    for (event, outcome) in leftovers.iter().zip(survey.outcomes(name, &runner, &leftovers).await) {
        diff.add(name, event.object.to_string(), outcome);
    }

    let verbs = if *dry_run { ["to add", "to change", "to remove"] } else { ["added", "changed", "removed"] };
    let is_done = diff.summary.failed + diff.summary.rejected == 0;
    output::conclude(&diff.render("Cleanup", verbs), if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
