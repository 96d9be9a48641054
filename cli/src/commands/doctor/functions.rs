//! `doctor`'s check of each function: a dry run on a few real objects, which exercises whatever the function calls,
//! such as its cloud, Jenkins or a registry.

use watchpost_checkup::Checkup;
use watchpost_config::Route;
use watchpost_event::{Change, Event, Identity};
use watchpost_runtime::{Failure, Outcome, Status};

use super::TIMEOUT;
use crate::{
    output::{count, first_few},
    setup::Setup,
    survey::Survey,
};

/// How many objects to try for each route. One is not enough, since the function may skip it.
const SAMPLES: usize = 10;

pub async fn try_dry_runs(setup: &Setup, checkup: &mut Checkup) -> anyhow::Result<()> {
    let config = &setup.config;
    let mut survey = Survey::of(setup).await?;
    survey.tuning.once_timeout = Some(TIMEOUT.into());
    let is_connected = config.clusters.get(&**survey.cluster).is_some_and(|cluster| cluster.api.is_some());
    for (name, settings) in config.functions.iter() {
        checkup.section(format_args!("Function {name}"), "your kubeconfig and cloud credentials");
        if !Setup::is_local(&**settings) && settings.needs("").connection && !is_connected {
            checkup.note(format_args!(
                "where it runs, its file needs clusters.{}.api, which this one lacks",
                survey.cluster
            ));
        }
        let mut routes = settings.routes();
        // Wrong field paths have been reported already, and they do no harm in a dry run.
        for route in &mut routes {
            route.check_paths = false;
        }
        let Some(events) = checkup.require(survey.events(&routes).await, "let your user list what it watches") else {
            continue;
        };
        let function = settings.start();
        let reaches_target = function.dry_run_reaches_target();
        if !reaches_target {
            function.examine(survey.cluster, &survey.context(setup, true), checkup).await;
        }
        note_leftovers(setup, name, function.leftovers(survey.cluster, &survey.context(setup, true)).await, checkup);
        let samples: Vec<_> = routes.iter().flat_map(|route| samples(survey.cluster, route, &events)).collect();
        let outcomes = survey.outcomes(name, &survey.runner(setup, name, function, true), &samples).await;

        let has_compared = |outcome: &&Outcome| outcome.status == Status::Unchanged || !outcome.changes.is_empty();
        if let Some(failed) = outcomes.iter().find(|outcome| outcome.status == Status::Failed) {
            let fix = format!(
                "correct functions.{name}; if a call was denied, grant what `watchpost iam` and `watchpost rbac` print"
            );
            checkup.problem(format_args!("a dry run failed: {}", failed.reason), fix);
        } else if let Some(rejected) =
            outcomes.iter().find(|outcome| !reaches_target && outcome.status == Status::Rejected)
        {
            checkup.note(format_args!("a dry run rejected an object: {}", rejected.reason));
        } else if let tried @ 1.. = outcomes.iter().filter(has_compared).count() {
            let result = if reaches_target { "reached its target" } else { "prepared each action, and performed none" };
            checkup.fine(format_args!("a dry run on {} {result}", count(tried, "event")));
        } else {
            checkup.note("no dry run reached its target, because no object needs it now");
        }
    }
    Ok(())
}

fn note_leftovers(setup: &Setup, function: &str, leftovers: Result<Vec<Event>, Failure>, checkup: &mut Checkup) {
    match leftovers {
        Ok(leftovers) if leftovers.is_empty() => {}
        Ok(leftovers) => {
            let objects: Vec<_> = leftovers.iter().map(|event| event.object.to_string()).collect();
            let cleanup = setup.watchpost().words("cleanup").value(function).words("--dry-run");
            checkup.note(format_args!(
                "no rule asks for these any more: {}; see: {cleanup}",
                first_few(&objects, SAMPLES)
            ));
        }
        Err(failure) => checkup.note(format_args!("can't look for what is left over: {failure}")),
    }
}

/// Picks the events to try for a route. If a built-in route with `namespaces` selects nothing yet, this makes up an
/// event in the first namespace, which may still make the function call its target.
fn samples(cluster: &str, Route { name, watch, origin, .. }: &Route, events: &[Event]) -> Vec<Event> {
    let mut samples: Vec<_> = events.iter().filter(|event| event.route == ***name).take(SAMPLES).cloned().collect();
    if samples.is_empty()
        && !origin.is_written_by_user()
        && let Some(namespace) = watch.namespaces.first()
    {
        let api_version = watch.api_version.clone();
        let kind = watch.kind.clone();
        let namespace = Some(namespace.to_string());
        let object = Identity { api_version, kind, namespace, name: "watchpost-doctor".into(), ..Identity::default() };
        samples.push(Event::new("doctor".into(), cluster.into(), Change::Added, object));
    }
    samples
}
