//! Explains what a selected object waits for, from what the forwarder keeps of it.

use jiff::{SignedDuration, Timestamp};
use watchpost_config::{Period, Route};
use watchpost_event::Change;
use watchpost_forwarder::inspect::ObjectProgress;

use super::{Check, Finding};
use crate::output::{age_at, count};

/// Reports an `at`, a `for` or a `cooldown` that holds an event back.
pub fn timer(route: &Route, kept: &ObjectProgress, now: Timestamp) -> Option<Finding> {
    if let Some(time) = kept.not_before.filter(|time| *time > now) {
        return Some(Check::For.stop(format!("its `at` is {time:.0}, and nothing is sent before then")));
    }
    let whose = if kept.group.is_some() { "its group's" } else { "its" };
    let running = |key: &str, since, period: Option<Period>| {
        let period = period.map(|period| format!(" of {}", length(period))).unwrap_or_default();
        format!("{whose} `{key}`{period} began {} ago, and nothing is sent until that is up", age_at(since, now))
    };
    if let Some(since) = kept.pending_since {
        return Some(Check::For.stop(running("for", since, route.selected_for)));
    }
    kept.cooling_since.map(|since| Check::Cooldown.stop(running("cooldown", since, route.cooldown)))
}

/// Reports an object that stays selected only for its `keepFor`.
pub fn lingering(route: &Route, kept: &ObjectProgress, now: Timestamp) -> Option<Finding> {
    let began = age_at(kept.lingering_since?, now);
    let period = route.keep_for.map(length).unwrap_or_default();
    let group = kept.group.as_ref().map(|(key, _)| format!(" in the group {key}")).unwrap_or_default();
    Some(Check::For.note(format!("it stays{group} until its `keepFor` of {period} is up, which began {began} ago")))
}

pub fn group(kept: &ObjectProgress) -> Option<Finding> {
    let (key, size) = kept.group.as_ref()?;
    Some(Check::Group.note(format!("it is in the group {key}, which has {}", count(*size, "member"))))
}

/// Lists the route's settings that may have suppressed an event. They are only possible causes, because the checkpoint
/// doesn't distinguish a suppressed state from one that was sent.
pub fn withheld(route: &Route) -> Vec<Finding> {
    let mut reasons = Vec::new();
    if !route.events.contains(&Change::Added) {
        reasons.push("`events` lacks `added`, so a new object is not sent");
    } else if route.changes_only {
        reasons.push("under `changesOnly`, an object from before the route's start is not sent until it changes");
    }
    if !route.events.contains(&Change::Changed) && route.group_by.is_none() {
        reasons.push("`events` lacks `changed`, so a change to its fields is not sent");
    }
    reasons
        .into_iter()
        .map(|reason| Check::Events.possible_cause(format!("if an event is missing: {reason}")))
        .collect()
}

pub fn length(period: Period) -> String {
    format!("{:#}", SignedDuration::try_from(*period).unwrap_or(SignedDuration::MAX))
}
