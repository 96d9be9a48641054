//! Seeded histories of edits, re-creations, slow and refused sends, re-reads, route edits, clean
//! stops, crashes and expired watches. After each, the consumer must equal the cluster.

mod cluster;

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use cluster::{Cluster, Pod};

const HISTORIES: u64 = 10_000;
const STEPS: usize = 120;

/// One way to write the route, and what a consumer should then hold.
struct Variant {
    plan: Arc<Plan>,
    tuning: Tuning,
    selects: fn(&Pod) -> bool,
    with_b: bool,
}

fn variants() -> Vec<Variant> {
    let variant = |watch: &str, rest: &str, budget: usize, selects| {
        let route = format!("{{name: r, watch: {{apiVersion: v1, kind: Pod, {watch}}}, sink: a, {rest}}}");
        let (plan, tuning) = configure(&format!("routes: [{route}]\ntuning: {{outboxBytes: {budget}}}"));
        Variant { plan, tuning, selects, with_b: rest.contains("[spec]") }
    };
    vec![
        variant("", "fields: [spec.a]", 10_000, |_| true),
        variant("", "fields: [spec], orderBy: cluster, resync: 5m", 200, |_| true),
        variant("labelSelector: l", "fields: [spec.a], followUp: [20s]", 200, |pod| pod.labelled),
        variant("namespaces: [m, n]", "fields: [spec.a], orderBy: namespace", 400, |_| true),
        variant("namespaces: [m]", "fields: [spec], when: object.spec.a != 1", 400, |pod| {
            pod.namespace == "m" && pod.a != 1
        }),
    ]
}

/// What a watch's task holds between steps.
#[derive(Clone)]
enum Link {
    Down,
    Listing { version: u64, rest: Vec<Pod> },
    Watching,
}

struct World<'a> {
    rng: fastrand::Rng,
    now: Time,
    cluster: Cluster,
    variants: &'a [Variant],
    variant: &'a Variant,
    state: State,
    links: TiVec<WatchId, Link>,
    in_flight: Vec<Vec<Outgoing>>,
    checkpoint: Vec<u8>,
    saved_uids: BTreeSet<u64>,
    /// SQS's deduplication, which here never forgets.
    send_ids: BTreeSet<String>,
    consumer: BTreeMap<u64, Event>,
    /// Crashes and refusals may reorder; nothing else may.
    in_order: bool,
    /// Objects that the consumer heard of after the last save before a crash, with their namespace
    /// and the cluster's version then.
    at_risk: BTreeMap<u64, (String, u64)>,
    /// The documented case: at risk, and the watch could not replay the crash.
    may_linger: BTreeSet<u64>,
}

impl<'a> World<'a> {
    fn blank(variant: &Variant, rng: &mut fastrand::Rng, now: Time) -> State {
        let limits = Limits { batch: rng.usize(1..4), calls: rng.usize(1..4), message_bytes: usize::MAX };
        State::new(variant.plan.clone(), &[limits], &variant.tuning, true, rng.u64(..), now)
    }

    fn new(seed: u64, variants: &'a [Variant]) -> Self {
        let (mut rng, now) = (fastrand::Rng::with_seed(seed), Time(1_000_000));
        let variant = rng.choice(variants).unwrap();
        let state = Self::blank(variant, &mut rng, now);
        let (in_flight, checkpoint, saved_uids, send_ids, consumer, at_risk, may_linger) = Default::default();
        let (cluster, links) = (Cluster::new(), vec![Link::Down; variant.plan.watches.len()].into());
        let mut world = Self {
            rng,
            now,
            cluster,
            variants,
            variant,
            state,
            links,
            in_flight,
            checkpoint,
            saved_uids,
            send_ids,
            consumer,
            in_order: true,
            at_risk,
            may_linger,
        };
        world.save(false);
        world
    }

    fn step(&mut self) {
        let watch = self.rng.usize(..self.links.len()).into();
        match self.rng.u8(..100) {
            0..22 => self.cluster.write(&mut self.rng),
            22..52 => self.advance(watch),
            52..67 => self.send(),
            67..80 => self.answer(true),
            80..86 => {
                let lag = self.rng.u64(..self.cluster.version().min(3));
                self.reread(watch, self.cluster.version() - lag);
            }
            86..91 => {
                let longest = self.rng.choice([100, 1000, 200_000]).unwrap();
                let wait = self.rng.u64(..longest);
                self.pass(wait);
            }
            91 | 92 => {
                self.state.step(watch, Answer::Failed, self.now).unwrap();
                self.links[watch] = Link::Down;
            }
            93 | 94 => self.cluster.oldest = self.cluster.version(),
            95 | 96 => self.save(false),
            97 => self.restart(false),
            _ => self.restart(true),
        }
        assert!(self.state.outbox_bytes(SINK) <= self.variant.tuning.outbox_bytes.get(), "over budget");
    }

    fn pass(&mut self, milliseconds: u64) {
        self.now.0 += milliseconds;
        self.state.tick(self.now).ok();
    }

    fn position(&self, watch: WatchId) -> Option<u64> {
        self.state.position(watch).map(|version| version.to_string().parse().unwrap())
    }

    /// One step of a watch's task.
    fn advance(&mut self, watch: WatchId) {
        let (plan, current, position) = (&self.variant.plan, self.cluster.version(), self.position(watch));
        let selection = &plan.watches[watch].selection;
        let ours = |namespace: &String| selection.namespace.as_ref().is_none_or(|only| only == namespace);
        match (&mut self.links[watch], position) {
            (Link::Down, None) => {
                let mut rest = self.cluster.list(selection, current);
                self.rng.shuffle(&mut rest);
                self.may_linger
                    .extend(self.at_risk.extract_if(.., |_, (namespace, _)| ours(namespace)).map(|(uid, _)| uid));
                self.state.step(watch, Answer::ListBegan, self.now).unwrap();
                self.links[watch] = Link::Listing { version: current, rest };
            }
            (Link::Listing { version, rest }, _) => {
                if let Some(pod) = rest.pop() {
                    self.state
                        .step(watch, Answer::Item(&plan.sightings(watch, &pod.json()).unwrap()), self.now)
                        .unwrap();
                } else {
                    self.state.step(watch, Answer::ListEnded(Version::Number(*version)), self.now).unwrap();
                    self.links[watch] = Link::Watching;
                }
            }
            (Link::Down, Some(_)) => {
                self.state.step(watch, Answer::CurrentVersion(Version::Number(current)), self.now).unwrap();
                self.links[watch] = Link::Watching;
            }
            (Link::Watching, Some(position)) if position < self.cluster.oldest => {
                self.state.step(watch, Answer::Expired, self.now).unwrap();
                self.links[watch] = Link::Down;
            }
            (Link::Watching, Some(position)) if position < current => {
                if let Some((pod, deleted)) = self.cluster.event(selection, position + 1) {
                    self.state.observe(watch, &plan.sight(ROUTE, &pod.json()).unwrap(), deleted, self.now);
                }
                self.state.step(watch, Answer::Bookmark(Version::Number(position + 1)), self.now).unwrap();
                self.at_risk.retain(|_, (namespace, crashed_at)| !ours(namespace) || *crashed_at > position + 1);
            }
            (Link::Watching, _) => {}
        }
    }

    fn reread(&mut self, watch: WatchId, version: u64) {
        let plan = &self.variant.plan;
        if !self.state.unread(watch, ROUTE, 1).is_empty() {
            for pod in self.cluster.list(&plan.watches[watch].selection, version) {
                self.state.offer(&plan.sight(ROUTE, &pod.json()).unwrap(), self.now);
            }
        }
    }

    fn send(&mut self) {
        self.in_flight.extend(self.state.take(SINK, self.now));
        let groups: Vec<_> = self.in_flight.iter().flatten().map(|sent| &sent.event.partition_key).collect();
        assert_eq!(groups.len(), groups.iter().collect::<BTreeSet<_>>().len(), "two messages of one group in flight");
    }

    fn answer(&mut self, with_faults: bool) {
        let Some(call) = self.rng.choice(0..self.in_flight.len()) else { return };
        let mut verdicts = Vec::new();
        for sent in self.in_flight.swap_remove(call) {
            let (arrives, verdict) = match self.rng.u8(..12) {
                0 if with_faults => (false, Verdict::Refused(String::new())),
                1 | 2 if with_faults => (false, Verdict::retry("down")),
                3 | 4 if with_faults => (true, Verdict::retry("the reply was lost")),
                _ => (true, Verdict::Accepted),
            };
            self.in_order &= !matches!(verdict, Verdict::Refused(_));
            if arrives {
                self.consume(&sent);
            }
            verdicts.push((sent.key, verdict));
        }
        self.state.settle(SINK, &verdicts, self.now);
    }

    fn consume(&mut self, Outgoing { event, send_id, .. }: &Outgoing) {
        if !self.send_ids.insert(send_id.clone()) {
            return;
        }
        let (object, uid) = (&event.object, event.object.uid.parse().unwrap());
        if self.in_order {
            let version = |object: &Identity| object.resource_version.parse::<u64>().unwrap();
            for held in self
                .consumer
                .values()
                .map(|held| &held.object)
                .filter(|held| (&held.namespace, &held.name) == (&object.namespace, &object.name))
            {
                let overtook = held.uid != object.uid && event.change != Change::Deleted;
                assert!(!overtook, "{event:?} came before its namesake's deletion");
                assert!(held.uid != object.uid || version(held) <= version(object), "{event:?} is a step backwards");
            }
        }
        match event.change {
            Change::Deleted => self.consumer.remove(&uid),
            _ => self.consumer.insert(uid, event.clone()),
        };
    }

    fn save(&mut self, stopping: bool) {
        self.checkpoint = self.state.save(None, stopping);
        self.saved_uids =
            self.state.routes[ROUTE].ledger.0.keys().map(|object| object.uid().parse().unwrap()).collect();
    }

    fn restart(&mut self, cleanly: bool) {
        for sent in std::mem::take(&mut self.in_flight).iter().flatten() {
            if self.rng.bool() {
                self.consume(sent);
            }
        }
        if cleanly {
            self.save(true);
        } else {
            self.in_order = false;
            for (uid, event) in self.consumer.iter().filter(|(uid, _)| !self.saved_uids.contains(uid)) {
                self.at_risk.insert(*uid, (event.object.namespace.clone().unwrap(), self.cluster.version()));
            }
        }
        if self.rng.u8(..4) == 0 {
            let edited = self.rng.choice(self.variants).unwrap();
            if !std::ptr::eq(edited, self.variant) {
                self.may_linger.extend(std::mem::take(&mut self.at_risk).into_keys());
            }
            self.variant = edited;
        }
        self.state =
            Self::blank(self.variant, &mut self.rng, self.now).restore(&self.checkpoint, None, self.now).unwrap().0;
        self.links = vec![Link::Down; self.variant.plan.watches.len()].into();
        self.save(false);
    }

    /// Stops the faults and the edits, and lets the forwarder finish.
    fn settle(&mut self) {
        let version = self.cluster.version();
        for _ in 0..400 {
            let caught_up = self.links.keys().all(|watch| self.position(watch) == Some(version));
            if caught_up && self.state.backlog() == 0 {
                return assert_eq!(self.state.outbox_bytes(SINK), 0);
            }
            for watch in self.links.keys() {
                self.advance(watch);
                self.reread(watch, version);
            }
            self.send();
            self.answer(false);
            self.pass(10_000);
        }
        panic!("it never settled");
    }

    /// True if an object lingered, as documented.
    fn check(mut self) -> bool {
        let selected = self.cluster.at(self.cluster.version()).filter(|pod| (self.variant.selects)(pod));
        let expected: BTreeMap<_, _> = selected.map(|pod| (pod.uid, pod.spec(self.variant.with_b))).collect();
        let held = self.consumer.len();
        self.consumer.retain(|uid, _| expected.contains_key(uid) || !self.may_linger.contains(uid));
        let specs = self.consumer.iter().map(|(uid, event)| (*uid, event.decode::<Value>().unwrap()["spec"].take()));
        assert_eq!(specs.collect::<BTreeMap<_, _>>(), expected, "the consumer differs from the cluster");
        self.consumer.len() < held
    }
}

#[test]
fn in_every_history_the_consumer_ends_equal_to_the_cluster() {
    let variants = variants();
    let mut lingered = 0;
    for seed in 0..HISTORIES {
        let history = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let mut world = World::new(seed, &variants);
            (0..STEPS).for_each(|_| world.step());
            world.settle();
            world.check()
        }));
        lingered += u64::from(history.unwrap_or_else(|_| panic!("with seed {seed}")));
    }
    assert!((1..HISTORIES / 10).contains(&lingered), "the documented case must occur, and excuse few: {lingered}");
}
