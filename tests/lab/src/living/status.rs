//! The status and the Warning Events that a kubelet would write for a Pod. Times are in Unix seconds.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::container::{Behaviour, Ending, Role, Run, State};

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn time(second: i64) -> String {
    Timestamp::from_second(second).unwrap().to_string()
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Init,
    /// An init container with `restartPolicy: Always`.
    Sidecar,
    Regular,
}

struct Container<'a> {
    spec: &'a Value,
    sort: Sort,
    behaviour: Behaviour,
    role: Role,
    state: State,
}

/// A Pod's containers at one moment.
pub(super) struct Moment<'a> {
    pod: &'a Value,
    containers: Vec<Container<'a>>,
    /// Whether every init container has finished, and every sidecar has started.
    is_initialized: bool,
    started: i64,
    now: i64,
}

/// A Warning Event. One with the same `key` is a repeat, which raises the Event's count.
pub(super) struct Warning {
    pub key: String,
    pub reason: &'static str,
    pub message: String,
    pub field_path: String,
    pub count: u32,
}

impl<'a> Moment<'a> {
    pub fn of(pod: &'a Value, started: i64, now: i64) -> Self {
        let spec = &pod["spec"];
        let policy = text(&spec["restartPolicy"]);
        let sort_of_init = |init: &Value| if init["restartPolicy"] == "Always" { Sort::Sidecar } else { Sort::Init };
        let inits = items(&spec["initContainers"]).iter().map(|init| (init, sort_of_init(init)));
        let regular = items(&spec["containers"]).iter().map(|container| (container, Sort::Regular));

        // Each init container holds up all that come after it.
        let mut start = Some(started);
        let mut containers = Vec::new();
        for (spec, sort) in inits.chain(regular) {
            let behaviour = Behaviour::of(text(&spec["image"]));
            let role = Role {
                completes: sort == Sort::Init || (sort == Sort::Regular && policy != "Always"),
                is_restarted: sort == Sort::Sidecar || policy != "Never",
            };
            let state =
                start.map_or(State::NotStarted("PodInitializing"), |start| State::at(now, start, behaviour, role));
            start = match sort {
                Sort::Init => state.latest().and_then(|run| run.ended).filter(|end| end.1.code == 0).map(|end| end.0),
                Sort::Sidecar => start.filter(|_| state.latest().is_some()),
                Sort::Regular => start,
            };
            containers.push(Container { spec, sort, behaviour, role, state });
        }
        Self { pod, containers, is_initialized: start.is_some(), started, now }
    }

    pub fn status(&self) -> Value {
        let statuses = |is_regular: bool| -> Value {
            let chosen = self.containers.iter().filter(|container| (container.sort == Sort::Regular) == is_regular);
            chosen.map(|container| container.status(self.pod)).collect()
        };
        let is_ready = self.is_initialized && self.containers.iter().all(Container::is_ready);
        let holds = [("Initialized", self.is_initialized), ("Ready", is_ready), ("ContainersReady", is_ready)];
        json!({
            "phase": self.phase(),
            "startTime": time(self.started),
            "conditions": conditions(self.pod, &holds, self.now),
            "initContainerStatuses": statuses(false),
            "containerStatuses": statuses(true),
        })
    }

    fn phase(&self) -> &'static str {
        let regular = || self.containers.iter().filter(|container| container.sort == Sort::Regular);
        let has_ended = |container: &Container| match container.state.exit_code() {
            Some(code) => code == 0 || !container.role.is_restarted,
            None => false,
        };
        let has_failed = |container: &Container| has_ended(container) && container.state.exit_code() != Some(0);
        if self.containers.iter().any(has_failed) && (!self.is_initialized || regular().all(has_ended)) {
            "Failed"
        } else if regular().all(has_ended) {
            "Succeeded"
        } else if regular().all(|container| container.state.latest().is_some()) {
            "Running"
        } else {
            "Pending"
        }
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.containers.iter().filter_map(|container| container.warning(self.pod)).collect()
    }
}

/// The status of a Pod whose containers have just been stopped, because it is being deleted.
pub(super) fn stopped(pod: &Value, now: i64) -> Value {
    let mut status = json!({"phase": "Failed"});
    status["conditions"] = conditions(pod, &[("Ready", false), ("ContainersReady", false)], now);
    for list in ["initContainerStatuses", "containerStatuses"] {
        let stop = |container: &Value| {
            let mut container = container.clone();
            if let Some(running) = container["state"].get("running") {
                let Ending { code, reason } = Ending::TERMINATED;
                let terminated = json!({"exitCode": code, "reason": reason, "startedAt": running["startedAt"], "finishedAt": time(now)});
                container["state"] = json!({"terminated": terminated});
                container["ready"] = false.into();
            }
            container
        };
        status[list] = items(&pod["status"][list]).iter().map(stop).collect();
    }
    status
}

/// The Pod's conditions, with these set. A condition's time changes only with its status.
fn conditions(pod: &Value, holds: &[(&str, bool)], now: i64) -> Value {
    let mut all = items(&pod["status"]["conditions"]).to_vec();
    for (kind, holds) in holds {
        let status = if *holds { "True" } else { "False" };
        if !all.iter().any(|known| known["type"] == *kind && known["status"] == status) {
            all.retain(|known| known["type"] != *kind);
            all.push(json!({"type": kind, "status": status, "lastTransitionTime": time(now)}));
        }
    }
    all.into()
}

impl Container<'_> {
    fn name(&self) -> &str {
        text(&self.spec["name"])
    }

    fn is_ready(&self) -> bool {
        match self.sort {
            Sort::Init => self.state.exit_code() == Some(0),
            Sort::Sidecar | Sort::Regular => self.state.is_running() && self.behaviour != Behaviour::Unready,
        }
    }

    fn status(&self, pod: &Value) -> Value {
        let id = |run: Run| format!("lab://{}.{}.{}", text(&pod["metadata"]["uid"]), self.name(), run.number);
        let state_of = |run: Run| match run.ended {
            None => json!({"running": {"startedAt": time(run.started)}}),
            Some((ended, Ending { code, reason })) => json!({"terminated": {
                "exitCode": code, "reason": reason, "containerID": id(run),
                "startedAt": time(run.started), "finishedAt": time(ended),
            }}),
        };
        let (state, last_state) = match self.state {
            State::NotStarted("PodInitializing") => (json!({"waiting": {"reason": "PodInitializing"}}), json!({})),
            State::NotStarted(reason) => {
                (json!({"waiting": {"reason": reason, "message": self.pull_error()}}), json!({}))
            }
            State::Ran { latest, earlier } => (state_of(latest), earlier.map_or(json!({}), state_of)),
            State::BackingOff { latest, seconds } => {
                let message =
                    format!("back-off {seconds}s restarting failed container={} pod={}", self.name(), label(pod));
                (json!({"waiting": {"reason": "CrashLoopBackOff", "message": message}}), state_of(latest))
            }
        };
        json!({
            "name": self.name(), "image": self.spec["image"], "imageID": "", "containerID": self.state.latest().map(id),
            "ready": self.is_ready(), "started": self.state.is_running(),
            "restartCount": self.state.latest().map_or(0, |run| run.number),
            "state": state, "lastState": last_state,
        })
    }

    fn pull_error(&self) -> String {
        format!("Failed to pull image {}: not found", self.spec["image"])
    }

    fn warning(&self, pod: &Value) -> Option<Warning> {
        let (reason, message, count) = match (self.behaviour, self.state.latest()) {
            (Behaviour::Missing, _) if !matches!(self.state, State::NotStarted("PodInitializing")) => {
                ("Failed", self.pull_error(), 1)
            }
            (Behaviour::Unready, Some(_)) => ("Unhealthy", "Readiness probe failed: connection refused".into(), 1),
            (_, Some(run)) if run.number > 0 && self.state.exit_code().is_some_and(|code| code != 0) => {
                let message = format!("Back-off restarting failed container {} in pod {}", self.name(), label(pod));
                ("BackOff", message, run.number)
            }
            _ => return None,
        };
        let list = if self.sort == Sort::Regular { "containers" } else { "initContainers" };
        let key = format!("{}.{}", self.name(), reason.to_lowercase());
        Some(Warning { key, reason, message, field_path: format!("spec.{list}{{{}}}", self.name()), count })
    }
}

/// A Pod, as a kubelet's messages name it.
fn label(pod: &Value) -> String {
    let [name, namespace, uid] = ["name", "namespace", "uid"].map(|key| text(&pod["metadata"][key]));
    format!("{name}_{namespace}({uid})")
}
