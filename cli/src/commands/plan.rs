//! `watchpost plan`

mod preview;

use std::{collections::BTreeSet, process::ExitCode, slice};

use serde::Serialize;
use watchpost_forwarder::inspect::{Extent, Progress};

use crate::{
    coverage::Audit,
    diff::Diff,
    fields,
    forwarder_status::{self, ForwarderStatus},
    object::Object,
    output, routes,
    setup::Setup,
    survey::{Scope, Survey, examine, is_silent_at_first, routes_in},
};
use preview::Preview;

#[derive(clap::Args)]
pub struct Args {
    /// Only these functions, and only these objects
    #[arg(value_name = "FUNCTION|KIND/NAME")]
    only: Vec<String>,

    /// Only this namespace and its objects. Without it, a named object is looked up in the context's namespace
    #[arg(short, long)]
    namespace: Option<String>,

    /// The format
    #[arg(short, long, default_value = "text")]
    output: Format,

    /// Exit with 2 if anything would change
    #[arg(long)]
    exit_code: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    /// Every tagged resource with its values, changed or not
    Csv,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    diff: &'a Diff,
    coverage: Audit,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    previews: Vec<Preview>,
}

pub async fn run(setup: &Setup, args: &Args) -> anyhow::Result<ExitCode> {
    let (named, functions): (Vec<_>, Vec<_>) = args.only.iter().partition(|word| word.contains('/'));
    functions.iter().try_for_each(|name| setup.function(name).map(drop))?;
    let survey = Survey::of(setup).await?;
    let wrong = fields::wrong(&survey.connection, &routes::all(setup)).await?;
    let holds: Vec<_> = wrong.iter().map(|(route, path)| format!("route {route} would be held: {path}")).collect();
    anyhow::ensure!(holds.is_empty(), "{}", holds.join("\n"));
    anyhow::ensure!(
        !setup.config.functions.is_empty(),
        "there is no function to plan; for a route, see `watchpost tail --route NAME`"
    );
    let mut objects = Vec::new();
    for word in named {
        let object = Object::named(&survey.connection, slice::from_ref(word), args.namespace.as_deref()).await?;
        object.must_exist(&survey.connection).await?;
        objects.push(object);
    }

    let progress = pending_progress(setup, &survey).await;
    let progress = progress.as_ref();
    let mut diff = Diff::default();
    let mut previews = Vec::new();
    let mut scopes: Vec<_> = objects.iter().map(Scope::Only).collect();
    if scopes.is_empty() {
        scopes.push(Scope::Within(args.namespace.as_deref()));
    }
    let mut events_for = vec![0; scopes.len()];
    let chosen = setup.config.functions.iter().filter(|(name, _)| functions.is_empty() || functions.contains(&name));
    for (name, settings) in chosen {
        let function = settings.start();
        // A function that compares with its target has shown all that it would do, unless every route of it is silent.
        let has_previews = !function.dry_run_reaches_target() || settings.routes().iter().all(is_silent_at_first);
        let runner = survey.runner(setup, name, function, true);
        for (scope, events) in scopes.iter().zip(&mut events_for) {
            *events += examine(setup, &survey, name, &runner, *scope, progress, &mut diff).await?;
            if has_previews {
                previews.extend(preview::of(routes_in(*scope, setup, &survey, name).await?, &survey, &runner).await?);
            }
        }
    }
    for (object, _) in objects.iter().zip(events_for).filter(|(_, events)| *events == 0) {
        let explain = object.after(setup.watchpost().words("explain"));
        output::warn(format_args!("no function would be sent {object} now; see: {explain}"));
    }

    let coverage = diff.inventory.audit();
    let report = match args.output {
        Format::Text => {
            let previews: String = previews.iter().map(Preview::render).collect();
            previews + &diff.render("Plan", ["to add", "to change", "to remove"]) + &coverage.render()
        }
        Format::Csv => {
            if diff.summary.failed > 0 {
                output::warn("some objects failed, so rows may be missing; the text format says why");
            }
            diff.inventory.to_csv()?.trim_end().into()
        }
        Format::Json => serde_json::to_string_pretty(&Report { diff: &diff, coverage, previews })?,
    };
    let when_failures = BTreeSet::from_iter(survey.when_failures.take());
    when_failures.iter().for_each(output::warn);
    let code = match diff.summary {
        summary if summary.failed > 0 || !when_failures.is_empty() => ExitCode::FAILURE,
        summary if args.exit_code && summary.differs() => output::DIFFERS.into(),
        _ => ExitCode::SUCCESS,
    };
    output::conclude(&report, code)
}

/// Reads the forwarder's checkpoint to learn which objects are pending. `None` if no route has a `for`, or if the
/// checkpoint can't be read.
async fn pending_progress(setup: &Setup, survey: &Survey<'_>) -> Option<Progress> {
    if forwarder_status::extent_for_pending(setup) == Extent::Summary {
        return None;
    }
    ForwarderStatus::read(setup, &survey.connection, None, Extent::Whole).await.ok()?.progress.ok()
}
