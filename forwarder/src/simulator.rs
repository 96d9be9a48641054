//! A forwarder with no I/O, on a made-up cluster and clock. It is for `watchpost test` alone.
//!
//! The watchers, the tracker, the outbox and the checkpoint's format are the real ones. This module takes the place of
//! the tasks around them, and answers each request at once.

mod selection;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;
use watchpost_config::Tuning;
use watchpost_event::Event;
use watchpost_queue::{Limits, Verdict};

use crate::{
    Plan,
    checkpoint::{self, Draft, Encoder, Origin},
    ids::{RouteId, SinkId, WatchId},
    inspect::Progress,
    object::{Key, ObjectId, Version},
    source::{Answer, Lookup, Request},
    state::{State, StateConfig},
    time::{Time, Wait},
    tracker::{Input, Read, Urgency},
};
use selection::Filter;
pub use selection::{field_of, labels_of};

/// With a fixed seed, retries come at the same times in every run.
const SEED: u64 = 1;

/// What a simulator reads in place of an API server.
pub trait Cluster {
    /// The cluster's latest `resourceVersion`.
    fn version(&self) -> u64;
    fn objects(&self) -> impl Iterator<Item = &Value>;
    /// The writes after a version, oldest first.
    fn writes_since(&self, version: u64) -> &[Write];
}

/// One write to one object.
#[derive(Clone)]
pub struct Write {
    pub version: u64,
    /// `None` for a creation.
    pub before: Option<Arc<Value>>,
    /// `None` for a deletion.
    pub after: Option<Arc<Value>>,
}

/// What a simulator has to do next.
pub enum Next {
    /// The caller must give this event's verdict to [`Simulator::settle`].
    Send(Box<Event>),
    /// Nothing, until this time or until the cluster changes.
    Wait(Option<Timestamp>),
}

#[derive(Clone)]
pub struct Simulator {
    config: Arc<StateConfig>,
    /// For each watch: what the API server would select, and the kind's plural.
    watches: Arc<[(Filter, String)]>,
    /// `None` while the forwarder is not running.
    state: Option<State>,
    checkpoint: Vec<u8>,
    in_flight: Option<Key>,
    /// The cluster's version when each sink was last tried while it was down.
    tried_at: BTreeMap<SinkId, u64>,
}

impl Simulator {
    /// A forwarder that has never run. `plural` gives the name that a kind has in paths, by its `apiVersion` and kind.
    pub fn new(plan: Plan, tuning: Tuning, has_checkpoint: bool, plural: impl Fn(&str, &str) -> String) -> Self {
        let selections = plan.watches.iter().map(|watch| &watch.selection);
        let watches = selections.map(|it| (Filter::of(it), plural(&it.api_version, &it.kind))).collect();
        let limits = vec![Limits { batch: 1, calls: 1, message_bytes: usize::MAX }; plan.sinks.len()];
        let config =
            StateConfig { plan: plan.into(), limits, tuning, is_paced: false, has_checkpoint, lists_resync: false };
        Self {
            config: config.into(),
            watches,
            state: None,
            checkpoint: Vec::new(),
            in_flight: None,
            tried_at: BTreeMap::new(),
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.config.plan
    }

    pub fn is_running(&self) -> bool {
        self.state.is_some()
    }

    pub fn start(&mut self, now: Timestamp) -> anyhow::Result<()> {
        let mut state = State::new(self.config.clone(), SEED, now.into());
        if !self.checkpoint.is_empty() {
            checkpoint::load(&mut state, checkpoint::decode(&self.checkpoint[..])?, now.into());
        }
        self.state = Some(state);
        Ok(())
    }

    /// Saves and stops, as on SIGTERM.
    pub fn stop(&mut self, now: Timestamp) {
        if let Some(mut state) = self.state.take().filter(|_| self.config.has_checkpoint) {
            save(&mut state, &mut self.checkpoint, true, now.into());
        }
    }

    /// Stops with no last save.
    pub fn crash(&mut self) {
        self.state = None;
    }

    /// Catches up with the cluster and the clock, and takes the next event if one is due.
    ///
    /// `down` names the routes whose targets are down. Each try would fail alike, so those get one for each change of
    /// the cluster, and a long outage takes no time.
    pub fn next(&mut self, cluster: &impl Cluster, down: &BTreeSet<String>, now: Timestamp) -> anyhow::Result<Next> {
        let Some(state) = &mut self.state else { return Ok(Next::Wait(None)) };
        let now = Time::from(now);
        for (watch, (filter, plural)) in state.watchers.keys().zip(&*self.watches) {
            Watching { state, watch, filter, cluster, now }.catch_up(plural)?;
        }
        loop {
            let Err(Wait(timer)) = state.tick(now) else { continue };
            for (watch, (filter, _)) in state.watchers.keys().zip(&*self.watches) {
                Watching { state, watch, filter, cluster, now }.read_again()?;
            }
            let must_save = state.tracker.unsaved.holds_messages() || state.save_is_due(now).is_ok();
            if self.config.has_checkpoint && must_save {
                save(state, &mut self.checkpoint, false, now);
                continue;
            }

            let mut times = Vec::from_iter(timer);
            let reads = state.tracker.wanted_reads();
            for sink in self.config.plan.sinks.keys() {
                let mut routes = self.config.plan.routes.iter().filter(|route| route.sink == sink);
                let is_down = routes.all(|route| down.contains(&route.name));
                if is_down && self.tried_at.get(&sink) == Some(&cluster.version()) {
                    continue;
                }
                match state.take(sink, now).map(|mut batch| batch.remove(0)) {
                    Ok(outgoing) => {
                        self.tried_at.extend(is_down.then(|| (sink, cluster.version())));
                        self.in_flight = Some(outgoing.key);
                        return Ok(Next::Send(outgoing.event.into()));
                    }
                    Err(Wait(retry)) => times.extend(retry),
                }
            }
            // A message whose turn has come may need its payload read again.
            if state.tracker.wanted_reads() > reads {
                continue;
            }
            // An idle save records only the time, so the clock need not stop for each one.
            if self.config.has_checkpoint && state.tracker.unsaved.urgency > Urgency::Idle {
                times.extend(state.save_is_due(now).err().and_then(|Wait(due)| due));
            }
            return Ok(Next::Wait(times.into_iter().min().and_then(Time::timestamp)));
        }
    }

    pub fn settle(&mut self, verdict: Verdict, now: Timestamp) {
        if let (Some(state), Some(key)) = (&mut self.state, self.in_flight.take()) {
            let sink = self.config.plan.routes[key.route].sink;
            state.tracker.settle(sink, &[(key, verdict)], now.into());
        }
    }

    /// Says which route's `when` has failed on which object, if any has.
    pub fn when_failure(&self) -> Option<String> {
        let tracker = &self.state.as_ref()?.tracker;
        self.plan().routes.iter_enumerated().find_map(|(id, route)| {
            let mut entries = tracker.table(id).entries().whole();
            let (object, reason) = entries.find_map(|(object, entry)| Some((object, entry.when_failure()?)))?;
            let object = object.identity(&route.api_version, &route.kind, &Version::default());
            Some(format!("route {}: `when` has no answer for {object}: {reason}", route.name))
        })
    }

    /// What `watchpost explain` would read if the forwarder saved now. `None` while it is not running.
    pub fn progress(&self, now: Timestamp) -> Option<Progress> {
        let mut state = self.state.clone()?;
        state.journal.needs_snapshot = true;
        let mut bytes = Vec::new();
        save(&mut state, &mut bytes, false, now.into());
        checkpoint::decode(&bytes[..]).ok().map(Progress::new)
    }
}

fn save(state: &mut State, checkpoint: &mut Vec<u8>, is_stopping: bool, now: Time) {
    let mut draft = Draft::begin(state, is_stopping, now);
    let mut encoder = if draft.is_snapshot {
        checkpoint.clear();
        Encoder::snapshot(Some(&Origin { cluster: state.plan().cluster.clone(), cluster_uid: None, server: None }))
    } else {
        Encoder::journal_entry()
    };
    while !draft.is_finished {
        encoder.write(&draft.next_slice(state, usize::MAX, now));
    }
    let bytes = encoder.finish();
    state.journal.note_size(draft.is_snapshot, bytes.len());
    checkpoint.extend(bytes);
    state.tracker.saved(now);
}

/// One watch, at one moment.
struct Watching<'a, C> {
    state: &'a mut State,
    watch: WatchId,
    filter: &'a Filter,
    cluster: &'a C,
    now: Time,
}

impl<C: Cluster> Watching<'_, C> {
    /// Answers the watcher's requests until it has seen every write.
    fn catch_up(&mut self, plural: &str) -> anyhow::Result<()> {
        let current = Version::Number(self.cluster.version());
        loop {
            match self.state.watchers[self.watch].next_request() {
                Request::Discover => self.step(Answer::Served { plural, crd: Lookup::Unknown })?,
                Request::CurrentVersion => self.step(Answer::CurrentVersion(current.clone()))?,
                Request::List => {
                    self.step(Answer::ListBegan)?;
                    for object in self.cluster.objects().filter(|object| self.filter.selects(object)) {
                        self.step(Answer::Item(
                            &self.state.plan().sightings(self.watch, &serde_json::to_vec(object)?)?,
                        ))?;
                    }
                    self.step(Answer::ListEnded(current.clone()))?;
                }
                Request::Watch(Version::Number(from)) => {
                    for write in self.cluster.writes_since(from) {
                        self.follow(write)?;
                    }
                    return self.step(Answer::Bookmark(current));
                }
                Request::Watch(Version::Opaque(version)) => anyhow::bail!("the version {version} is no number"),
            }
        }
    }

    fn follow(&mut self, Write { version, before, after }: &Write) -> anyhow::Result<()> {
        let [before, after] =
            [before, after].map(|state| state.as_deref().filter(|object| self.filter.selects(object)));
        let Some(mut object) = after.or(before).cloned() else { return Ok(()) };
        // The API server reports an object that leaves the selection as deleted, in its last selected state.
        object["metadata"]["resourceVersion"] = version.to_string().into();
        let sightings = self.state.plan().sightings(self.watch, &serde_json::to_vec(&object)?)?;
        self.step(Answer::Event {
            sightings: &sightings,
            is_deletion: after.is_none(),
            version: Version::Number(*version),
        })
    }

    fn step(&mut self, answer: Answer) -> anyhow::Result<()> {
        self.state.step(self.watch, answer, self.now)?;
        Ok(())
    }

    /// Makes the reads that entries ask for.
    fn read_again(&mut self) -> anyhow::Result<()> {
        if self.state.tracker.wanted_reads() == 0 {
            return Ok(());
        }
        let cluster = self.cluster;
        let by_uid: BTreeMap<_, _> =
            cluster.objects().filter_map(|object| Some((object["metadata"]["uid"].as_str()?, object))).collect();
        for route in self.state.running_routes(self.watch) {
            for object in self.wanted(route, Read::Existence) {
                let exists = by_uid.contains_key(object.uid());
                self.state.tracker.apply(&Key { route, object }, Input::Exists(exists), self.now);
            }
            for read in [Read::State, Read::Payload] {
                for object in self.wanted(route, read).iter().filter_map(|object| by_uid.get(object.uid())) {
                    let sighting = self.state.plan().sight_quietly(route, &serde_json::to_vec(object)?)?;
                    self.state.tracker.offer(&sighting, self.now);
                }
            }
        }
        Ok(())
    }

    fn wanted(&self, route: RouteId, read: Read) -> Vec<ObjectId> {
        self.state.to_read(self.watch, route, read, usize::MAX)
    }
}
