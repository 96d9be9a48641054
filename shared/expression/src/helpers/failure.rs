//! `failure`: which of a Pod's containers has failed, and why.
//!
//! A kubelet writes a crash as `state.terminated`, and may show `CrashLoopBackOff` only later. When the container
//! runs again, the crash moves to `lastState`, and stays there.

use serde_json::{Value as Json, json};
use watchpost_event::FieldPath;

use super::{items, paths_under, text};

pub(super) const KEYS: [&str; 7] = ["container", "down", "exitCode", "reason", "restarts", "time", "why"];

const LISTS: [&str; 2] = ["initContainerStatuses", "containerStatuses"];
const BACK_OFF: &str = "CrashLoopBackOff";
/// The reasons for which a healthy container waits.
const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];

/// One container's latest failure.
#[derive(Default)]
pub struct Failure {
    pub container: String,
    /// Whether the run that failed is the one before the container's latest.
    pub is_previous_run: bool,
    /// The container has not run since, and the kubelet will try it again.
    is_down: bool,
    reason: String,
    /// The reason with its detail, for people.
    why: String,
    exit_code: i64,
    restarts: i64,
    /// When the run ended. Empty for a container that can't start.
    time: String,
}

// A run's `message` is left out, since it may hold the container's logs.
pub(super) fn paths() -> Vec<FieldPath> {
    let of_container = "name restartCount state.waiting.reason state.waiting.message \
        state.terminated.reason state.terminated.exitCode state.terminated.finishedAt \
        lastState.terminated.reason lastState.terminated.exitCode lastState.terminated.finishedAt";
    let mut paths = paths_under(&["status.initContainerStatuses[*]", "status.containerStatuses[*]"], of_container);
    paths.extend([FieldPath::of(["status", "phase"]), FieldPath::of(["metadata", "deletionTimestamp"])]);
    paths
}

impl Failure {
    /// The failure of a container that is down, or else the latest failure.
    pub fn of(pod: &Json) -> Option<Self> {
        let statuses = LISTS.iter().flat_map(|list| items(&pod["status"][list]));
        let failures = statuses.filter_map(|status| Self::of_container(status, pod));
        failures.max_by(|one, other| (one.is_down, &one.time).cmp(&(other.is_down, &other.time)))
    }

    fn of_container(status: &Json, pod: &Json) -> Option<Self> {
        let waiting = &status["state"]["waiting"];
        let waits_for = text(&waiting["reason"]);
        let (latest_run, previous_run) = (&status["state"]["terminated"], &status["lastState"]["terminated"]);
        let has_failed = |run: &Json| run["exitCode"].as_i64().is_some_and(|code| code != 0);
        let is_being_deleted = pod["metadata"]["deletionTimestamp"].is_string();
        let is_down = !is_being_deleted && !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");

        // A container that is stopped on purpose often exits with 137 or 143.
        let failure = if has_failed(latest_run) && !is_being_deleted {
            Self { is_down, ..Self::of_run(latest_run) }
        } else if waits_for == BACK_OFF {
            Self { is_down, is_previous_run: true, ..Self::of_run(previous_run) }
        } else if !STARTING.contains(&waits_for) {
            let why = [waits_for, text(&waiting["message"])].join(": ").trim_end_matches(": ").into();
            Self { is_down, reason: waits_for.into(), why, ..Self::default() }
        } else if has_failed(previous_run) {
            Self { is_previous_run: true, ..Self::of_run(previous_run) }
        } else {
            return None;
        };
        let restarts = status["restartCount"].as_i64().unwrap_or_default();
        Some(Self { container: text(&status["name"]).into(), restarts, ..failure })
    }

    fn of_run(run: &Json) -> Self {
        let Some(exit_code) = run["exitCode"].as_i64() else {
            return Self { reason: BACK_OFF.into(), why: BACK_OFF.into(), ..Self::default() };
        };
        let reason = run["reason"].as_str().unwrap_or("Error").to_owned();
        let why = format!("{reason}, exit code {exit_code}");
        Self { reason, why, exit_code, time: text(&run["finishedAt"]).into(), ..Self::default() }
    }

    pub(super) fn described(&self) -> Json {
        json!({
            "container": self.container, "down": self.is_down, "exitCode": self.exit_code, "reason": self.reason,
            "restarts": self.restarts, "time": self.time, "why": self.why,
        })
    }
}
