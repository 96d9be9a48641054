//! `doctor`'s checks of the forwarder, based on its Lease and its checkpoint.

use std::path::Path;

use jiff::Timestamp;
use watchpost_checkup::{Checkup, Shell};
use watchpost_config::NamespacedName;
use watchpost_forwarder::inspect::{Extent, OwedObject, Place, Progress, RejectedEvent, RouteProgress};
use watchpost_kubernetes::Connection;

use crate::{
    forwarder_status::{self, ForwarderStatus, Leadership},
    output::{age, count},
    setup::Setup,
};

/// Reports on the Lease and the checkpoint, and returns true if the checkpoint could be read.
pub async fn examine(
    setup: &Setup,
    connection: &Connection,
    lease: Option<&NamespacedName>,
    checkup: &mut Checkup,
) -> bool {
    let forwarder_status = ForwarderStatus::read(setup, connection, lease, Extent::Summary).await;
    let Some(forwarder_status) =
        checkup.require(forwarder_status, "ask for the right to get it, or leave out --leader-elect")
    else {
        return false;
    };
    match (&forwarder_status.leadership, &forwarder_status.not_running) {
        (Some(Leadership { lease, holder: Some(holder) }), _) => {
            checkup.fine(format_args!("the Lease {lease} is held by {holder}"));
        }
        (Some(Leadership { lease, holder: None }), _) => {
            let hint = "start a forwarder; if one is running, read its log, or name its Lease with --lease";
            checkup.problem(format_args!("no forwarder holds the Lease {lease}"), hint);
        }
        (None, Some(not_running)) => checkup.note(not_running),
        (None, None) => {}
    }

    match (&forwarder_status.place, forwarder_status.progress) {
        (None, _) => checkup.note("there is no checkpoint, so a deletion while the forwarder is stopped is missed"),
        (Some(place), Ok(progress)) => {
            checkup.fine(format_args!("the checkpoint is in {place}"));
            routes(setup, &progress, checkup);
            return true;
        }
        (Some(place), Err(error)) => {
            if location_exists(setup, connection, place, checkup).await {
                checkup.note(format_args!("{error:#}"));
            }
        }
    }
    false
}

fn routes(setup: &Setup, progress: &Progress, checkup: &mut Checkup) {
    let problems_before = checkup.problems();
    let status = format!("fix that error, and then check with {}", setup.watchpost().words("status"));
    // A short outage is no problem: an object is stuck only if it is failing, or has waited for `maxBackoff`.
    let is_stuck =
        |owed: &&OwedObject| owed.failing || owed.since + *setup.config.tuning.max_backoff <= Timestamp::now();
    let routes = progress.routes();
    let when_failures: Vec<_> = routes.iter().filter_map(forwarder_status::when_failure).collect();
    for RouteProgress { name, backlog, failing, let_go, watch_error, held, oldest, rejected, .. } in routes {
        if let Some(reason) = held {
            checkup.problem(format_args!("route {name}: the forwarder holds it: {reason}"), &status);
        }
        if let Some(error) = watch_error {
            checkup.problem(format_args!("route {name}: the forwarder can't watch: {error}"), &status);
        }
        if let Some(OwedObject { object, since, last_error: Some(error), .. }) = oldest.iter().find(is_stuck) {
            let owed = count(backlog, "object");
            let fault =
                format!("route {name} has unsent events for {owed}; {object} has waited {}: {error}", age(*since));
            let mend = format!(
                "fix that error, and the event is tried again; to list such events, run {}",
                setup.watchpost().words("dlq list").value(&name)
            );
            let are_dead_letters = failing > 0 && crate::routes::without_a_queue(setup, &name).is_some();
            checkup.problem(fault, if are_dead_letters { &mend } else { &status });
        } else if failing > 0 {
            checkup.problem(format_args!("route {name} has {}", count(failing, "failing event")), &status);
        } else if let Some(error) = oldest.iter().find_map(|owed| owed.last_error.as_ref()) {
            checkup.note(format_args!("route {name} is trying again after an error: {error}"));
        }
        for RejectedEvent { object, time, reason, .. } in rejected {
            let fault = format!("route {name} rejected {object} {} ago: {reason}", age(time));
            checkup.problem(
                fault,
                format!("correct the object, or see {}", setup.watchpost().words("resend").value(&name)),
            );
        }
        if let_go > 0 {
            checkup.note(format_args!("route {name} has let {let_go} of its events go unsent, during an outage"));
        }
    }
    for failure in when_failures {
        checkup.problem(failure, "correct the object, or have `when` allow for its value");
    }
    forwarder_status::removed_routes(progress).for_each(|warning| checkup.note(warning));
    if checkup.problems() == problems_before {
        checkup.fine("no event was stuck when the checkpoint was last saved");
    }
}

/// Reports a problem and returns false if the checkpoint's folder or namespace is known not to exist.
async fn location_exists(setup: &Setup, connection: &Connection, place: &Place, checkup: &mut Checkup) -> bool {
    let (fault, fix) = match place {
        Place::File(path) => {
            let Some(folder) = path.parent().filter(|folder| *folder != Path::new("") && !folder.is_dir()) else {
                return true;
            };
            ("the checkpoint's folder does not exist", Shell::new("mkdir -p").value(folder.display()))
        }
        Place::Secret(NamespacedName { namespace, .. }) => {
            let Ok(None) = connection.api("v1", "namespaces").metadata(namespace).await else { return true };
            ("the checkpoint's namespace does not exist", setup.kubectl().words("create namespace").value(namespace))
        }
    };
    checkup.problem(fault, fix.as_fix());
    false
}
