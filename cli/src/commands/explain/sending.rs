//! Explains whether the forwarder has sent an object, according to its checkpoint.

use jiff::Timestamp;
use watchpost_config::Route;
use watchpost_forwarder::inspect::{ObjectProgress, OwedObject, Progress, RejectedEvent, RouteProgress};

use super::Explainer;
use crate::{
    explanation::{
        Check, Finding,
        waiting::{group, length, lingering, timer, withheld},
    },
    output::{age, count},
};

/// The findings for an object that the route selects. `json` is the object's current state.
pub fn of(explainer: &Explainer, route: &Route, uid: &str, json: &[u8]) -> Vec<Finding> {
    let not_running = explainer.forwarder_status.not_running.as_ref();
    let progress = match &explainer.forwarder_status.progress {
        Ok(progress) => progress,
        Err(error) => {
            let mut findings = Vec::from_iter(not_running.map(|not_running| Check::Forwarder.stop(not_running)));
            findings.push(match explainer.forwarder_status.place {
                Some(_) => Check::Forwarder.possible_cause(error),
                None => Check::Forwarder.note("with no checkpoint, nothing shows what was sent"),
            });
            findings.extend(
                route
                    .selected_for
                    .map(|wait| Check::For.possible_cause(format!("it must stay selected for {}", length(wait)))),
            );
            findings.extend(withheld(route));
            return findings;
        }
    };

    let summary = progress.route(&route.name);
    let reason_unsent = reason_unsent(explainer, route, progress, summary.as_ref(), uid, json);
    // A forwarder that is down or can't watch is the cause only if something about this object is still unsent.
    let mark = if reason_unsent.is_some() { Check::stop } else { Check::note };
    let watch_error =
        summary.and_then(|summary| summary.watch_error).map(|error| format!("the forwarder can't watch: {error}"));
    let mut findings: Vec<_> =
        not_running.cloned().into_iter().chain(watch_error).map(|text| mark(Check::Forwarder, text)).collect();
    findings.extend(group(&kept(explainer, route, progress)));
    if let Some(reason_unsent) = reason_unsent {
        findings.push(reason_unsent);
        return findings;
    }

    let version = kept(explainer, route, progress).version.unwrap_or_default();
    let withheld = withheld(route);
    findings.push(Check::Backlog.pass(if route.group_by.is_some() {
        "the route sends groups and not their members, and has nothing left to send for this group".into()
    } else if withheld.is_empty() {
        format!("its current state has been sent (version {version})")
    } else {
        format!("the forwarder has seen its current state (version {version}), and has nothing left to send")
    }));
    findings.extend(withheld);
    findings
}

/// For an object that is deleted or not selected, reports whether an event about it is still unsent or was rejected.
pub fn unsent_deletion(explainer: &Explainer, route: &Route) -> Option<Finding> {
    let progress = explainer.forwarder_status.progress.as_ref().ok()?;
    let kept = kept(explainer, route, progress);
    if let Some(owed) = &kept.owed {
        return Some(Check::Backlog.stop(still_owed(owed, &progress.route(&route.name)?)));
    }
    if let Some(rejection) = &kept.rejected {
        return Some(Check::Backlog.stop(rejected(rejection)));
    }
    if let Some(lingering) = lingering(route, &kept, Timestamp::now()) {
        return Some(lingering);
    }
    let cause = explainer
        .forwarder_status
        .not_running
        .as_ref()
        .map(|not_running| format!("; {not_running}"))
        .unwrap_or_default();
    kept.uid
        .map(|_| Check::Forwarder.stop(format!("the forwarder still selected it {}{cause}", by_last_save(progress))))
}

/// Whether the forwarder had the object selected or pending at its last save.
pub fn is_selected(explainer: &Explainer, route: &Route) -> bool {
    explainer.forwarder_status.progress.as_ref().is_ok_and(|progress| kept(explainer, route, progress).uid.is_some())
}

fn kept(Explainer { object, .. }: &Explainer, route: &Route, progress: &Progress) -> ObjectProgress {
    progress.object(&route.name, object.namespace.as_deref(), &object.name)
}

/// Why the object's current state has not been sent, or `None` if nothing is outstanding.
fn reason_unsent(
    explainer: &Explainer,
    route: &Route,
    progress: &Progress,
    summary: Option<&RouteProgress>,
    uid: &str,
    json: &[u8],
) -> Option<Finding> {
    const RELOAD: &str = "give it this file, and reload it";
    let Some(summary) = summary else {
        return Some(Check::Forwarder.stop(format!("the forwarder has no such route; {RELOAD}")));
    };
    if let Some(reason) = &summary.held {
        return Some(Check::Forwarder.stop(format!("the forwarder holds the route: {reason}")));
    }
    let Some(plan) = explainer.plans.iter().find(|plan| progress.agrees_with(plan, &route.name)) else {
        return Some(Check::Forwarder.stop(format!("the forwarder has this route as another file wrote it; {RELOAD}")));
    };

    let kept = kept(explainer, route, progress);
    if kept.uid.as_deref() != Some(uid) {
        return Some(Check::Forwarder.stop(format!("the forwarder had not seen it {}", by_last_save(progress))));
    }
    if let Some(timer) = timer(route, &kept, Timestamp::now()) {
        return Some(timer);
    }
    if let Some(owed) = &kept.owed {
        return Some(Check::Backlog.stop(still_owed(owed, summary)));
    }
    if !progress.has_seen(plan, &route.name, json) {
        return Some(
            Check::Forwarder.stop(format!("the forwarder had not seen its latest change {}", by_last_save(progress))),
        );
    }
    kept.rejected.map(|rejection| Check::Backlog.stop(rejected(&rejection)))
}

fn rejected(RejectedEvent { change, time, reason, .. }: &RejectedEvent) -> String {
    format!("its `{}` event was rejected {} ago: {reason}", change.as_str(), age(*time))
}

fn still_owed(OwedObject { change, since, last_error, .. }: &OwedObject, route: &RouteProgress) -> String {
    let owed = format!("its `{}` event has waited {}", change.as_str(), age(*since));
    let of_another = route.oldest.iter().find_map(|other| other.last_error.as_ref());
    let backlog = count(route.backlog, "object");
    match (last_error, of_another) {
        (Some(error), _) => format!("{owed}; the last try failed: {error}"),
        (None, Some(error)) => format!("{owed}, in a backlog of {backlog}; others have failed: {error}"),
        (None, None) => format!("{owed}, in a backlog of {backlog}"),
    }
}

fn by_last_save(progress: &Progress) -> String {
    let ago = progress.last_save().time.map(|time| format!(", {} ago", age(time))).unwrap_or_default();
    format!("by its last save{ago}")
}
