//! `until`, `keepFor`, `at`, `for` and `groupBy` together, against a model that has no tracker.
//!
//! The search takes every action from every state of the model, after every action that can lead to that state.

use std::collections::{BTreeMap, HashSet, VecDeque};

use jiff::Timestamp;

use super::{groups::Cluster, *};

const PODS: [&str; 2] = ["a", "b"];
const STEP_SECONDS: u64 = 10;
/// The length of the `for` and of the `keepFor`, in steps.
const WAIT: u8 = 2;
const KEYS: &str = r#"when: 'object.spec.state == "Failing"', until: 'object.spec.state == "Healthy"',
    keepFor: 20s, for: 20s, events: [added, deleted]"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Health {
    Failing,
    Unknown,
    Healthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Action {
    Write(&'static str, Health),
    /// The Pod fails, and its `at` is one step away.
    Postpone(&'static str),
    Delete(&'static str),
    Step,
    Restart {
        is_clean: bool,
    },
    Relist,
}

/// A Pod that `when` has selected.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Selected {
    /// How many steps ago `until` came to hold.
    recovered: Option<u8>,
    is_early: bool,
}

impl Selected {
    /// The Pod once its `at` has come. One that recovered before that counts only when it fails again.
    fn on_time(self) -> Self {
        Self { is_early: self.is_early && self.recovered.is_some(), ..self }
    }
}

/// A group, or a Pod on a route without groups.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Alert {
    Pending(u8),
    Open,
    /// An open group has been empty for this many steps, since its last member recovered or went.
    Empty(u8, bool),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Model {
    is_grouped: bool,
    pods: BTreeMap<&'static str, Option<Selected>>,
    alerts: BTreeMap<&'static str, Alert>,
}

impl Model {
    /// Gives the events that the action must cause.
    fn apply(&mut self, action: Action) -> Vec<String> {
        match action {
            Action::Write(pod, health) => {
                let selected = self.pods.entry(pod).or_default();
                *selected = match (health, *selected) {
                    (Health::Failing, _) => Some(Selected::default()),
                    (Health::Unknown, before) => before.map(Selected::on_time),
                    (Health::Healthy, before) => {
                        before.map(|it| Selected { recovered: it.recovered.or(Some(0)), ..it })
                    }
                };
            }
            Action::Postpone(pod) => _ = self.pods.insert(pod, Some(Selected { recovered: None, is_early: true })),
            Action::Delete(pod) => _ = self.pods.remove(pod),
            Action::Step => self.step(),
            Action::Restart { .. } => {
                for alert in self.alerts.values_mut() {
                    if let Alert::Empty(steps, _) = alert {
                        *steps = 0;
                    }
                }
            }
            Action::Relist => {}
        }
        let subjects: &[_] = if self.is_grouped { &["Pod"] } else { &PODS };
        subjects.iter().filter_map(|subject| self.review(subject, action)).collect()
    }

    fn step(&mut self) {
        for pod in self.pods.values_mut() {
            let later = pod.map(|it| Selected { recovered: it.recovered.map(|steps| steps + 1), ..it.on_time() });
            *pod = later.filter(|it| it.recovered != Some(WAIT));
        }
        for alert in self.alerts.values_mut() {
            if let Alert::Pending(steps) | Alert::Empty(steps, _) = alert {
                *steps = WAIT.min(*steps + 1);
            }
        }
    }

    fn review(&mut self, subject: &'static str, action: Action) -> Option<String> {
        let its_pods = self.pods.iter().filter(|(name, _)| self.is_grouped || **name == subject);
        // An early Pod is no member of a group yet. Alone, its `for` runs meanwhile.
        let members: Vec<_> =
            its_pods.filter_map(|(_, pod)| *pod).filter(|it| !(it.is_early && self.is_grouped)).collect();
        let is_failing = members.iter().any(|it| it.recovered.is_none() && !it.is_early);
        let is_early = members.iter().any(|it| it.is_early);
        let has_recovered = !matches!(action, Action::Delete(_));
        let ended = |has_recovered| Some(format!("deleted {subject} {has_recovered}"));

        let (next, event) = match (self.alerts.remove(subject), members.is_empty()) {
            (Some(Alert::Empty(WAIT, has_recovered)), true) => (None, ended(has_recovered)),
            (Some(Alert::Empty(WAIT, has_recovered)), false) => (Some(Alert::Pending(0)), ended(has_recovered)),
            (None | Some(Alert::Pending(_)), true) => (None, None),
            (None, false) => (Some(Alert::Pending(0)), None),
            (Some(Alert::Pending(WAIT)), false) if is_failing => {
                (Some(Alert::Open), Some(format!("added {subject} false")))
            }
            (Some(Alert::Open), true) if self.is_grouped => (Some(Alert::Empty(0, has_recovered)), None),
            (Some(Alert::Open), true) => (None, ended(has_recovered)),
            (Some(Alert::Open), false) if is_early => (Some(Alert::Pending(0)), ended(true)),
            (Some(Alert::Empty(..)), false) => (Some(Alert::Open), None),
            (same, _) => (same, None),
        };
        self.alerts.extend(next.map(|next| (subject, next)));
        event
    }
}

/// Gives the events that the action did cause, as the model writes them.
fn act(cluster: &mut Cluster, action: Action) -> Vec<String> {
    let spec = |health, from: Timestamp| json!({"state": format!("{health:?}"), "from": from});
    let next_step = (cluster.rig.now + std::time::Duration::from_secs(STEP_SECONDS)).timestamp().unwrap();
    match action {
        Action::Write(pod, health) => cluster.write(pod, spec(health, Timestamp::UNIX_EPOCH)),
        Action::Postpone(pod) => cluster.write(pod, spec(Health::Failing, next_step)),
        Action::Delete(pod) => cluster.delete(pod),
        Action::Step => cluster.rig.pass(STEP_SECONDS),
        Action::Restart { is_clean } => cluster.restart(is_clean),
        Action::Relist => cluster.relist(),
    }
    // A read can start a clock that has ended already, and so ask for another.
    let mut events = Vec::new();
    for _ in 0..3 {
        cluster.rig.pass(0);
        events.extend(cluster.events());
    }
    let line = |event: &Event| {
        let subject = event.group().map_or(event.object.name.clone(), |group| group.key);
        format!("{} {subject} {}", event.change.as_str(), event.cause == Some(Cause::Unselected))
    };
    let mut lines: Vec<_> = events.iter().filter(|event| event.change != Change::Resynced).map(line).collect();
    lines.sort();
    lines
}

fn search(more_keys: &str) {
    let writes = |pod| [Health::Failing, Health::Unknown, Health::Healthy].map(|health| Action::Write(pod, health));
    let mut actions = [PODS.map(writes).concat(), PODS.map(Action::Delete).into()].concat();
    actions.extend([Action::Postpone(PODS[0]), Action::Step, Action::Relist]);
    actions.extend([true, false].map(|is_clean| Action::Restart { is_clean }));

    let model = Model { is_grouped: more_keys.contains("groupBy"), ..Model::default() };
    let cluster = Cluster::new(&format!("{KEYS}, at: object.spec.from, {more_keys}"));
    let mut visited = HashSet::new();
    let mut frontier = VecDeque::from([(model, cluster, Vec::new())]);
    while let Some((model, cluster, trail)) = frontier.pop_front() {
        for &action in &actions {
            if matches!(action, Action::Delete(pod) if !model.pods.contains_key(pod)) {
                continue;
            }
            let (mut model, mut cluster, trail) = (model.clone(), cluster.clone(), [&trail[..], &[action]].concat());
            let mut expected = model.apply(action);
            expected.sort();
            assert_eq!(act(&mut cluster, action), expected, "{trail:?}");
            if visited.insert((model.clone(), action)) {
                frontier.push_back((model, cluster, trail));
            }
        }
    }
    eprintln!("{more_keys}: {} states", visited.len());
    assert!(visited.len() > 500);
}

#[test]
fn every_history_of_two_objects_sends_what_the_model_does() {
    search("changesOnly: true");
}

#[test]
fn every_history_of_a_group_sends_what_the_model_does() {
    search("groupBy: object.kind, changesOnly: true");
    search("groupBy: object.kind");
}
