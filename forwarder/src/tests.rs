//! The state under test, with no I/O: named cases, and a seeded simulation.

mod baseline;
mod births;
mod conditions;
#[path = "../../tests/lab/src/edit.rs"]
mod edit;
mod footprint;
mod formats;
mod fuzz;
mod groups;
mod mirrors;
mod model;
mod outbox;
mod previous;
mod reports;
mod routes;
mod saving;
mod search;
mod shelf;
mod simulation;
mod staying;
mod target;
mod timing;
mod watcher;

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::{Value, json};
use watchpost_config::{Config, Source, Target, Tuning};
use watchpost_event::{Cause, Change, Event};
use watchpost_queue::{Limits, Verdict};

use crate::{
    checkpoint::{self, Draft, Encoder, Mark, Origin, OutsideChange, TakenOver, load},
    ids::{RouteId, SinkId, WatchId},
    object::{Key, ObjectId, Version},
    plan::Plan,
    source::{Answer, Halt, Lookup, Request},
    state::{State, StateConfig},
    time::{Time, Wait},
    tracker::{Input, Outgoing, Read, Tally},
};
use edit::Edit as _;

const ROUTE: RouteId = RouteId::FIRST;
const WATCH: WatchId = WatchId::FIRST;
const SINK: SinkId = SinkId::FIRST;

/// The `routes:` and `tuning:` of a file whose sinks are `a` and `b`.
fn parse(yaml: &str) -> Config<IgnoredAny> {
    let text = format!("cluster: c\nsinks: {{a: {{stdout: {{}}}}, b: {{stdout: {{}}}}}}\n{yaml}");
    Config::parse(&Source::new("test", text)).unwrap()
}

fn plan_of(config: &Config<IgnoredAny>) -> Arc<Plan> {
    let mut plan = Plan::new(config.cluster.as_ref().unwrap());
    for route in &config.routes {
        plan.add(route, &route.sink, &route.sink).unwrap();
    }
    Arc::new(plan)
}

fn configure(yaml: &str) -> (Arc<Plan>, Tuning) {
    let config = parse(yaml);
    (plan_of(&config), config.tuning)
}

/// One route on Pods' `spec`, with some more of its settings.
fn route(settings: &str) -> String {
    format!("routes: [{{name: r, watch: {{apiVersion: v1, kind: Pod}}, fields: [spec], sink: a, {settings}}}]")
}

/// `name` may end in `#N` for a later namesake.
fn pod(name: &str, version: u64, spec: impl Into<Value>) -> Vec<u8> {
    let metadata =
        json!({"namespace": "n", "name": name.split('#').next(), "uid": name, "resourceVersion": version.to_string()});
    json!({"metadata": metadata, "spec": spec.into()}).to_string().into_bytes()
}

fn gunzip(bytes: &[u8]) -> String {
    std::io::read_to_string(flate2::read::MultiGzDecoder::new(bytes)).unwrap()
}

fn decode(bytes: &[u8]) -> Result<checkpoint::Saved, checkpoint::Unreadable> {
    checkpoint::decode(bytes)
}

/// A uid in the form that real ones have. The tracker stores other forms in another way.
fn uid_of(number: u64) -> String {
    uuid::Uuid::from_u128(number.into()).to_string()
}

fn number_of(uid: &str) -> u64 {
    uuid::Uuid::parse_str(uid).unwrap().as_u64_pair().1
}

fn origin() -> Origin {
    Origin { cluster: "c".into(), cluster_uid: Some("uid".into()), server: None }
}

/// A state with one watch and one sink, driven by hand.
#[derive(Clone)]
struct Rig {
    state: State,
    now: Time,
    /// The checkpoint.
    stored: Vec<u8>,
}

impl Rig {
    /// Births and reports wait for a save only if `yaml` has a `checkpoint`.
    fn unlisted(yaml: &str) -> Self {
        let (plan, tuning) = configure(yaml);
        Self::of(plan, tuning, yaml.contains("checkpoint:"))
    }

    fn of(plan: Arc<Plan>, tuning: Tuning, has_checkpoint: bool) -> Self {
        let now = Time(1_000_000);
        let limits = vec![Limits { batch: 10, calls: 4, message_bytes: usize::MAX }; plan.sinks.len()];
        let config = StateConfig { plan, limits, tuning, is_paced: true, has_checkpoint, lists_resync: false };
        Self { state: State::new(Arc::new(config), 1, now), now, stored: Vec::new() }
    }

    /// A rig whose route has this `target`, as a function would declare it.
    fn for_target(yaml: &str, target: Target) -> Self {
        let mut config = parse(yaml);
        config.routes[0].target = target;
        let mut rig = Self::of(plan_of(&config), config.tuning, false);
        rig.list(1, &[]).unwrap();
        rig
    }

    fn new(yaml: &str) -> Self {
        let mut rig = Self::unlisted(yaml);
        rig.list(1, &[]).unwrap();
        rig
    }

    fn loaded(yaml: &str, checkpoint: &[u8]) -> Self {
        let mut rig = Self::unlisted(yaml);
        load(&mut rig.state, decode(checkpoint).unwrap(), rig.now);
        rig
    }

    /// Saves, and returns a new process that has loaded the checkpoint at the same time.
    fn restarted(&mut self, yaml: &str, is_clean: bool) -> Self {
        let mut next = Self::unlisted(yaml);
        next.now = self.now;
        load(&mut next.state, decode(&self.save(is_clean)).unwrap(), next.now);
        next
    }

    /// Saves, and gives the whole checkpoint.
    fn save(&mut self, is_stopping: bool) -> Vec<u8> {
        self.save_around(is_stopping, |_| {})
    }

    /// `meanwhile` runs between slices of two objects.
    fn save_around(&mut self, is_stopping: bool, mut meanwhile: impl FnMut(&mut Self)) -> Vec<u8> {
        let mut draft = Draft::begin(&mut self.state, is_stopping, self.now);
        let mut encoder = Encoder::journal_entry();
        if draft.is_snapshot {
            encoder = Encoder::snapshot(Some(&origin()));
            self.stored.clear();
        }
        while !draft.is_finished {
            meanwhile(self);
            encoder.write(&draft.next_slice(&mut self.state, 2, self.now));
        }
        let bytes = encoder.finish();
        self.state.journal.note_size(draft.is_snapshot, bytes.len());
        self.stored.extend(bytes);
        self.stored.clone()
    }

    fn step(&mut self, answer: Answer) -> Result<bool, Halt> {
        self.state.step(WATCH, answer, self.now)
    }

    /// The request that follows discovery.
    fn request(&mut self) -> Request {
        if self.state.watchers[WATCH].next_request() == Request::Discover {
            self.step(Answer::Served { plural: "pods", crd: Lookup::Unknown }).unwrap();
        }
        self.state.watchers[WATCH].next_request()
    }

    /// Lists, as after a 410 if need be.
    fn list(&mut self, version: u64, pods: &[Vec<u8>]) -> Result<(), Halt> {
        self.state.relist();
        assert_eq!(self.request(), Request::List);
        self.step(Answer::ListBegan)?;
        for pod in pods {
            self.step(Answer::Item(&self.state.plan().sightings(WATCH, pod).unwrap()))?;
        }
        self.step(Answer::ListEnded(Version::Number(version))).map(drop)
    }

    fn observe(&mut self, pod: &[u8], is_deletion: bool) {
        let sightings = self.state.plan().sightings(WATCH, pod).unwrap();
        let version: Version = sightings[0].object.identity().resource_version.as_str().into();
        if self.request() == Request::CurrentVersion {
            self.step(Answer::CurrentVersion(version.clone())).unwrap();
        }
        self.step(Answer::Event { sightings: &sightings, is_deletion, version }).unwrap();
    }

    fn write(&mut self, name: &str, version: u64, spec: impl Into<Value>) {
        self.observe(&pod(name, version, spec), false);
    }

    fn delete(&mut self, name: &str, version: u64) {
        self.observe(&pod(name, version, 0), true);
    }

    fn reread(&mut self, pod: &[u8]) -> bool {
        self.state.tracker.offer(&self.state.plan().sight(ROUTE, pod).unwrap(), self.now)
    }

    fn tally(&self) -> Tally {
        self.state.tracker.table(ROUTE).tally()
    }

    fn wants(&self, read: Read) -> Vec<ObjectId> {
        self.state.to_read(WATCH, ROUTE, read, usize::MAX)
    }

    /// Answers the reads of objects that have left the watch: all but these uids have been deleted.
    fn verify(&mut self, alive: &[&str]) {
        for object in self.wants(Read::Existence) {
            let exists = alive.contains(&object.uid());
            self.state.tracker.apply(&Key { route: ROUTE, object }, Input::Exists(exists), self.now);
        }
    }

    /// Makes a save that succeeds.
    fn write_checkpoint(&mut self) {
        self.save(false);
        self.state.tracker.saved(self.now);
    }

    /// Sends what can be sent now, and gives it this verdict.
    fn try_once(&mut self, verdict: &Verdict) -> Vec<String> {
        let batch = self.take();
        self.answer(&batch, verdict);
        summary(&batch)
    }

    fn pass(&mut self, seconds: u64) {
        self.now.0 += seconds * 1000;
        self.state.tick(self.now).ok();
    }

    fn take(&mut self) -> Vec<Outgoing> {
        self.state.take(SINK, self.now).unwrap_or_default()
    }

    fn answer(&mut self, batch: &[Outgoing], verdict: &Verdict) {
        let verdicts: Vec<_> = batch.iter().map(|sent| (sent.key.clone(), verdict.clone())).collect();
        self.state.tracker.settle(SINK, &verdicts, self.now);
    }

    /// Accepts all that can be sent now.
    fn drain(&mut self) -> Vec<String> {
        let mut sent = Vec::new();
        while let Ok(batch) = self.state.take(SINK, self.now) {
            self.answer(&batch, &Verdict::Delivered);
            sent.extend(summary(&batch));
        }
        sent
    }
}

fn down() -> Verdict {
    Verdict::target_down("down")
}

fn failed() -> Verdict {
    Verdict::MessageFailed("no".into())
}

/// Such as `changed web=2`, or with a previous state `changed web=2, was 1`.
fn summary(batch: &[Outgoing]) -> Vec<String> {
    let line = |Outgoing { event, .. }: &Outgoing| {
        let data = event.decode::<Value>().unwrap();
        let spec = data.get("spec").map(|spec| format!("={spec}")).unwrap_or_default();
        let was = data.pointer("/previous/spec").map(|spec| format!(", was {spec}")).unwrap_or_default();
        let truncated = if event.truncated { " truncated" } else { "" };
        format!("{} {}{spec}{was}{truncated}", event.change.as_str(), event.object.uid)
    };
    batch.iter().map(line).collect()
}

const NOTHING: [&str; 0] = [];
