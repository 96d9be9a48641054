//! One process: the real state and election, with the model in place of its tasks' I/O.

use std::{collections::BTreeSet, rc::Rc, sync::Arc};

use typed_index_collections::TiVec;
use watchpost_queue::Verdict;

use super::{
    Fate, Head,
    cluster::{Cluster, Pod},
    consumer::Consumer,
};
use crate::{
    checkpoint::{self, Draft, Mark, OutsideChange, Record, Saved, TakenOver},
    ids::{RouteId, SinkId, WatchId},
    leader::election::Election,
    object::{Key, Version},
    source::{Answer, Lookup, Phase, Request},
    state::{State, StateConfig},
    time::Time,
    tracker::{Input, Read},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Standby,
    /// The replica has the Lease, and has yet to save.
    Opening,
    Leading,
}

/// A list under way.
#[derive(Clone, Debug)]
struct Listing {
    version: u64,
    rest: Vec<Pod>,
}

#[derive(Clone, Debug)]
pub struct Call {
    sink: SinkId,
    verdicts: Vec<(Key, Verdict)>,
    groups: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Replica {
    /// Which of the configurations it was started with.
    pub edition: usize,
    pub state: State,
    pub election: Election,
    pub stage: Stage,
    /// When the replica last wrote the Lease, and the Lease's version after that write.
    pub renewed: (Time, u64),
    pub frozen_until: Time,
    /// The replica has started or been unfrozen, and has yet to read the Lease.
    pub must_look: bool,
    listings: TiVec<WatchId, Option<Listing>>,
    pub calls: Vec<Call>,

    draft: Option<(Draft, Vec<Record>)>,
    /// What its store has staged, on top of what it has written.
    content: Rc<Saved>,
    is_staged: bool,
    is_snapshot_staged: bool,
    /// The replica's name, and its count of saves.
    pub mark: Mark,
    /// Stands for the `resourceVersion` that the head is written on condition of.
    last_seen: Option<Mark>,
}

impl Replica {
    pub fn start(config: &Arc<StateConfig>, edition: usize, number: u64, now: Time) -> Self {
        let name = format!("process-{number}");
        let mut state = State::new(config.clone(), number, now);
        state.stand_down(now);
        Self {
            edition,
            state,
            election: Election::new(&name, *config.tuning.lease_duration),
            stage: Stage::Standby,
            renewed: (Time::default(), 0),
            frozen_until: now,
            must_look: true,
            listings: config.plan.watches.iter().map(|_| None).collect(),
            calls: Vec::new(),
            draft: None,
            content: Rc::default(),
            is_staged: false,
            is_snapshot_staged: false,
            mark: Mark { writer: name, saves: 0 },
            last_seen: None,
        }
    }

    pub fn stand_down(&mut self, now: Time) {
        self.stage = Stage::Standby;
        self.calls.clear();
        self.draft = None;
        self.listings.iter_mut().for_each(|listing| *listing = None);
        self.state.stand_down(now);
    }

    pub fn hang_up(&mut self, watch: WatchId, now: Time) {
        self.listings[watch] = None;
        self.state.step(watch, Answer::Failed, now).ok();
    }

    pub fn is_level(&self, watch: WatchId, cluster: &Cluster) -> bool {
        self.state.watchers[watch].phase == Phase::Following(Version::Number(cluster.version()))
    }

    /// Hands a watch the next part of an answer. A list shows the cluster as it was `lag` versions ago.
    pub fn answer_watch(&mut self, watch: WatchId, cluster: &Cluster, lag: u64, now: Time) {
        let plan = self.state.config.plan.clone();
        let selection = &plan.watches[watch].selection;
        let sight = |pod: &Pod| plan.sightings(watch, &pod.json()).unwrap();

        if let Some(mut listing) = self.listings[watch].take() {
            if let Some(pod) = listing.rest.pop() {
                let goes_on = self.state.step(watch, Answer::Item(&sight(&pod)), now).is_ok();
                self.listings[watch] = goes_on.then_some(listing);
            } else {
                self.state.step(watch, Answer::ListEnded(Version::Number(listing.version)), now).ok();
            }
            return;
        }

        if self.state.watchers[watch].next_request() == Request::Discover {
            self.state.step(watch, Answer::Served { plural: "pods", crd: Lookup::Unknown }, now).unwrap();
        }
        let sightings;
        let answer = match self.state.watchers[watch].next_request() {
            Request::List => {
                let version = cluster.version() - lag;
                self.listings[watch] = Some(Listing { version, rest: cluster.list(selection, version) });
                Answer::ListBegan
            }
            Request::CurrentVersion => Answer::CurrentVersion(Version::Number(cluster.version())),
            Request::Watch(Version::Number(from)) if from < cluster.oldest => Answer::Expired,
            Request::Watch(Version::Number(from)) if from >= cluster.version() => Answer::Silence,
            Request::Watch(Version::Number(from)) => match cluster.event(selection, from + 1) {
                Some((pod, is_deletion)) => {
                    sightings = sight(&pod);
                    Answer::Event { sightings: &sightings, is_deletion, version: Version::Number(from + 1) }
                }
                None => Answer::Bookmark(Version::Number(from + 1)),
            },
            other => unreachable!("{other:?}"),
        };
        self.state.step(watch, answer, now).ok();
    }

    /// True if that answered a read which was wanted.
    pub fn reread(&mut self, watch: WatchId, cluster: &Cluster, lag: u64, now: Time) -> bool {
        let plan = self.state.config.plan.clone();
        let wanted = |state: &State, route: RouteId| {
            [Read::Payload, Read::State, Read::Existence].map(|read| state.to_read(watch, route, read, usize::MAX))
        };
        let mut has_answered = false;
        for &route in &plan.watches[watch].routes {
            let before = wanted(&self.state, route);
            let [payloads, states, departed] = &before;
            for object in departed {
                let exists = cluster.pods().values().any(|pod| pod.uid == crate::tests::number_of(object.uid()));
                self.state.tracker.apply(&Key { route, object: object.clone() }, Input::Exists(exists), now);
            }
            // We ask for a consistent read, and only a countdown depends on getting it.
            let policy = &plan.routes[route].policy;
            let lag = if policy.selected_for.or(policy.cooldown).is_some() { 0 } else { lag };
            if !payloads.is_empty() || !states.is_empty() {
                for pod in cluster.list(&plan.watches[watch].selection, cluster.version() - lag) {
                    self.state.tracker.offer(&plan.sight(route, &pod.json()).unwrap(), now);
                }
            }
            has_answered |= wanted(&self.state, route) != before;
        }
        has_answered
    }

    /// True if a call went out.
    pub fn send(&mut self, sink: SinkId, fate: Fate, consumer: &mut Consumer, now: Time) -> bool {
        let Ok(batch) = self.state.take(sink, now) else { return false };
        let mut call = Call { sink, verdicts: Vec::new(), groups: Vec::new() };
        for (place, sent) in batch.into_iter().enumerate() {
            let (arrives, verdict) = match fate {
                Fate::Lost => (false, Verdict::target_down("down")),
                Fate::ReplyLost => (true, Verdict::target_down("no answer")),
                Fate::FirstRefused if place == 0 => (false, Verdict::MessageFailed(String::new())),
                Fate::FirstRefused | Fate::Accepted => (true, Verdict::Delivered),
            };
            if arrives {
                consumer.receive(&sent.event, &sent.send_id, &self.state.plan().routes[sent.key.route], now);
            }
            let to_this_sink = self.calls.iter().filter(|other| other.sink == sink);
            let is_taken = to_this_sink.chain([&call]).any(|other| other.groups.contains(&sent.event.partition_key));
            assert!(!is_taken, "two messages of one group are in flight");
            call.groups.push(sent.event.partition_key);
            call.verdicts.push((sent.key, verdict));
        }
        self.calls.push(call);
        true
    }

    pub fn settle(&mut self, call: usize, now: Time) {
        let Call { sink, verdicts, .. } = self.calls.remove(call);
        self.state.tracker.settle(sink, &verdicts, now);
    }

    pub fn load(&mut self, head: Option<&Head>, now: Time) {
        self.is_staged = false;
        self.last_seen = head.map(|head| head.mark.clone());
        self.mark.saves = head.map_or(0, |head| head.mark.saves);
        checkpoint::load(&mut self.state, head.map(|head| (*head.saved).clone()).unwrap_or_default(), now);
    }

    pub fn is_staged(&self) -> bool {
        self.is_staged
    }

    pub fn wants_to_save(&self, now: Time) -> bool {
        self.stage == Stage::Opening || self.is_staged || self.draft.is_some() || self.state.save_is_due(now).is_ok()
    }

    /// Drafts one slice of a save, beginning a draft if there is none.
    pub fn draft(&mut self, slice: usize, is_stopping: bool, now: Time) {
        let (mut draft, mut records) =
            self.draft.take().unwrap_or_else(|| (Draft::begin(&mut self.state, is_stopping, now), Vec::new()));
        records.extend(draft.next_slice(&mut self.state, slice, now));
        if !draft.is_finished {
            self.draft = Some((draft, records));
            return;
        }
        if draft.is_snapshot {
            self.content = Rc::default();
            self.is_snapshot_staged = true;
        }
        // As if each record took 200 bytes, so that journals are folded often.
        self.state.journal.note_size(draft.is_snapshot, records.len() * 200);
        for record in records {
            Rc::make_mut(&mut self.content).apply(record).unwrap();
        }
        self.is_staged = true;
    }

    pub fn draft_whole(&mut self, is_stopping: bool, now: Time) {
        self.draft = None;
        self.draft(usize::MAX, is_stopping, now);
        while self.draft.is_some() {
            self.draft(usize::MAX, is_stopping, now);
        }
    }

    /// Writes what is staged if the head is unchanged, without the replica learning the result. True if it was written.
    pub fn write(&self, head: &mut Option<Head>, now: Time) -> bool {
        if head.as_ref().map(|head| &head.mark) != self.last_seen.as_ref() {
            return false;
        }
        let before = head.take().filter(|_| !self.is_snapshot_staged).map(|head| head.saved);
        let mark = Mark { saves: self.mark.next_save(now), ..self.mark.clone() };
        *head = Some(Head { mark, saved: self.content.clone(), before });
        true
    }

    /// True if the save has succeeded.
    pub fn flush(&mut self, head: &mut Option<Head>, now: Time) -> Result<bool, TakenOver> {
        if self.write(head, now) {
            self.mark.saves = self.mark.next_save(now);
            self.last_seen = Some(self.mark.clone());
            self.is_staged = false;
            self.is_snapshot_staged = false;
            self.state.tracker.saved(now);
            return Ok(true);
        }
        let outside_change = match head {
            Some(head) => self.mark.compare_with_stored(Some(&head.mark))?,
            None => Some(OutsideChange::Deleted),
        };
        self.last_seen = head.as_ref().map(|head| head.mark.clone());
        if let Some(outside_change) = outside_change {
            self.is_staged = false;
            self.state.recover_from(outside_change);
        }
        Ok(false)
    }

    /// The routes and uids that it knows of.
    pub fn known(&self) -> BTreeSet<(String, u64)> {
        let mut known = BTreeSet::new();
        for (route, planned) in self.state.plan().routes.iter_enumerated() {
            let entries = self.state.tracker.table(route).entries().all();
            let objects = entries.filter(|(_, entry)| entry.is_selected() || !entry.owed.is_empty());
            known.extend(objects.map(|(object, _)| (planned.name.clone(), crate::tests::number_of(object.uid()))));
        }
        known
    }

    /// Whether an event will come of a `for` or a `cooldown` that is running.
    pub fn is_waiting(&self) -> bool {
        self.state.tracker.routes.iter().any(|route| route.table.tally().pending + route.table.tally().cooling > 0)
    }

    pub fn has_sent_unsaved(&self) -> bool {
        self.state.tracker.routes.iter().any(|route| route.counts.sent_unsaved > 0)
    }
}
