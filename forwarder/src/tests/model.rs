//! A small world around the real state, watcher and election: a cluster, a Lease, a checkpoint,
//! two replicas and their consumers. `simulation` explores it at random, and `search` exhaustively.
//!
//! The safety promises are asserted as actions are applied, and convergence by [`World::check`].

mod cluster;
mod consumer;
mod replica;
mod witness;

use std::{fmt, rc::Rc, time::Duration};

use super::{checkpoint::Saved, *};
use crate::{
    leader::election::{LeaseRecord, News},
    tracker::Policy,
};
use cluster::Cluster;
pub use cluster::{Edit, Name};
use consumer::Consumer;
pub use consumer::Expectation;
use replica::{Replica, Stage};
use witness::Witness;

/// Time passes in steps of this length, and each replica looks at the Lease once in each.
pub const STEP: Duration = Duration::from_secs(2);
/// A leader's deadline is then two steps after a renewal, and a standby takes over after three.
pub const TUNING: &str = "leaseDuration: 6s, checkpointInterval: 2s, maxBackoff: 2s";
const DEADLINE: Duration = Duration::from_secs(4);
pub const EVERY_EVENT: &[Change] = &[Change::Added, Change::Changed, Change::Deleted];

/// One way to write the configuration, and what its consumers should then hold.
pub struct Edition {
    pub config: Arc<StateConfig>,
    pub expectations: Vec<Expectation>,
}

impl fmt::Debug for Edition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Edition")
    }
}

impl Edition {
    pub fn new(yaml: &str, limits: Limits, expectations: Vec<Expectation>) -> Self {
        let (plan, tuning) = configure(yaml);
        let limits = vec![limits; plan.sinks.len()];
        Self {
            config: Arc::new(StateConfig {
                plan,
                limits,
                tuning,
                is_paced: true,
                has_checkpoint: true,
                lists_resync: false,
            }),
            expectations,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Accepted,
    Lost,
    ReplyLost,
    FirstRefused,
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Edit(Name, Edit),
    /// Time passes by one [`STEP`].
    Pass,
    /// A move by the replica with this number.
    By(usize, Move),
    /// The API server is away for longer than a Lease lasts.
    Outage,
    /// The watch history is gone.
    Compact,
    DeleteCheckpoint,
    Backup,
    Restore {
        is_bumped: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Look,
    /// A list may be served by a cache that lags by some versions.
    Watch {
        watch: WatchId,
        lag: u64,
    },
    Reread {
        watch: WatchId,
        lag: u64,
    },
    Send(SinkId, Fate),
    /// The verdicts of one call come in.
    Settle(usize),
    /// Loads, draws up or writes, whichever is next. With no `slice`, a draft takes one move.
    Save {
        slice: Option<usize>,
    },
    SaveWithReplyLost,
    HangUp(WatchId),
    /// The process is paused for longer than a Lease lasts.
    Freeze,
    /// The process ends, and another with that edition takes its place.
    End(Ending, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Clean,
    Crash,
    /// A crash, after which the watch history is gone before the next start.
    LongCrash,
    /// A crash in the middle of a write, which leaves garbage after the last save.
    TornSave,
    /// A crash, after which the last save is damaged though it succeeded.
    DamagedTail,
}

/// The checkpoint.
#[derive(Clone, Debug)]
pub struct Head {
    mark: Mark,
    saved: Rc<Saved>,
    /// The checkpoint without the last save, if that was a journal entry.
    before: Option<Rc<Saved>>,
}

/// What etcd holds besides the objects.
#[derive(Clone, Debug, Default)]
struct Records {
    lease: Option<LeaseRecord>,
    lease_version: u64,
    head: Option<Head>,
}

#[derive(Clone, Debug)]
pub struct World<'a> {
    editions: &'a [Edition],
    now: Time,
    pub cluster: Cluster,
    records: Records,
    /// The cluster's version, and the records.
    backup: Option<Rc<(u64, Records)>>,
    api_away_until: Time,
    replicas: [Rc<Replica>; 2],
    processes: u64,
    consumer: Consumer,
    last_writer: String,
    /// The checkpoint has been lost, rolled back or unwritable.
    had_outside_change: bool,
}

impl<'a> World<'a> {
    pub fn new(editions: &'a [Edition]) -> Self {
        let now = Time(1_000_000);
        let mut routes = editions.iter().flat_map(|edition| &edition.config.plan.routes);
        let has_promises = |policy: &Policy| {
            policy.sends_previous || policy.changes_only || policy.selected_for.or(policy.cooldown).is_some()
        };
        let mut consumer = Consumer::default();
        consumer.witness = routes.any(|route| has_promises(&route.policy)).then(Witness::default);
        Self {
            editions,
            now,
            cluster: Cluster::new(),
            records: Records::default(),
            backup: None,
            api_away_until: now,
            replicas: [1, 2].map(|number| Replica::start(&editions[0].config, 0, number, now).into()),
            processes: 2,
            consumer,
            last_writer: String::new(),
            had_outside_change: false,
        }
    }

    /// Applies an action. False if it can't happen now, or would do nothing.
    pub fn apply(&mut self, action: Action) -> bool {
        if self.may_lose_track(action) {
            self.consumer.allow_repeats();
        }
        match action {
            Action::Edit(name, edit) if self.is_api_up() => {
                self.cluster.edit(name, edit, self.now);
                self.witness();
            }
            Action::Pass => self.pass(),
            Action::By(replica, its_move) => return self.make_move(replica, its_move),
            Action::Outage if self.is_api_up() => self.take_api_away(STEP * 4),
            Action::Compact if self.cluster.oldest < self.cluster.version() => {
                self.cluster.oldest = self.cluster.version();
            }
            Action::DeleteCheckpoint if self.records.head.is_some() => {
                self.records.head = None;
                self.had_outside_change = true;
            }
            // Nothing can tell a clean checkpoint from a backup of it.
            Action::Backup
                if self.records.head.as_ref().is_some_and(|head| !head.saved.commit.as_ref().unwrap().clean) =>
            {
                self.backup = Some((self.cluster.version(), self.records.clone()).into());
            }
            Action::Restore { is_bumped } => return self.restore(is_bumped),
            _ => return false,
        }
        true
    }

    /// Whether the next leader, or this one, may then not know of something that has arrived.
    fn may_lose_track(&self, action: Action) -> bool {
        match action {
            Action::By(number, Move::End(Ending::Clean, edition)) => {
                !self.replicas[number].calls.is_empty()
                    || self.replicas.iter().any(|replica| replica.edition != edition)
            }
            Action::By(_, Move::End(..) | Move::Freeze | Move::Send(_, Fate::ReplyLost))
            | Action::Outage
            | Action::DeleteCheckpoint
            | Action::Restore { .. } => true,
            _ => false,
        }
    }

    fn witness(&mut self) {
        let expectations: Vec<_> = self.editions.iter().flat_map(|edition| &edition.expectations).collect();
        self.consumer.follow(&self.cluster, &expectations, self.now);
    }

    fn is_api_up(&self) -> bool {
        self.now >= self.api_away_until
    }

    fn take_api_away(&mut self, length: Duration) {
        self.api_away_until = self.now + length;
        for replica in &mut self.replicas {
            let replica = Rc::make_mut(replica);
            replica.state.watchers.keys().for_each(|watch| replica.hang_up(watch, self.now));
        }
    }

    fn pass(&mut self) {
        self.now = self.now + STEP;
        for number in 0..2 {
            let replica = Rc::make_mut(&mut self.replicas[number]);
            // A replica that has just been unfrozen may do anything before it reads the Lease.
            if self.now <= replica.frozen_until {
                continue;
            }
            if replica.stage == Stage::Leading {
                replica.state.tick(self.now).ok();
                self.had_outside_change |= replica.has_sent_unsaved();
            }
            self.look(number);
        }
    }

    fn restore(&mut self, is_bumped: bool) -> bool {
        let Some((version, records)) = self.backup.as_deref().cloned() else { return false };
        // A plain restore can be detected only by the last leader, and only if it has written since the backup.
        let can_tell = |replica: &Replica| {
            let saves = records.head.as_ref().map_or(0, |head| head.mark.saves);
            let has_written = replica.mark.saves > saves || replica.renewed.1 > records.lease_version;
            replica.mark.writer == self.last_writer && (is_bumped || has_written)
        };
        if !self.replicas.iter().filter(|replica| replica.state.is_loaded).all(|replica| can_tell(replica)) {
            return false;
        }
        self.backup = None;
        self.cluster.restore(version, is_bumped);
        let lease_version = if is_bumped { self.records.lease_version + 100 } else { records.lease_version };
        self.records = Records { lease_version, ..records };
        self.witness();

        self.take_api_away(Duration::from_mins(10));
        self.now = self.api_away_until;
        for replica in &mut self.replicas {
            Rc::make_mut(replica).must_look = true;
        }
        self.had_outside_change = true;
        self.consumer.may_reorder = true;
        true
    }

    fn make_move(&mut self, number: usize, its_move: Move) -> bool {
        let (now, is_api_up) = (self.now, self.is_api_up());
        let replica = Rc::make_mut(&mut self.replicas[number]);
        let is_awake = now >= replica.frozen_until;
        let is_working = is_awake && replica.stage == Stage::Leading;
        let has_watch = |watch| replica.state.watchers.get(watch).is_some();
        match its_move {
            Move::Look if is_awake && replica.must_look => self.look(number),
            Move::Watch { watch, lag } if is_working && is_api_up && has_watch(watch) => {
                if replica.is_level(watch, &self.cluster) {
                    return false;
                }
                replica.answer_watch(watch, &self.cluster, lag.min(self.cluster.version() - self.cluster.oldest), now);
            }
            Move::Reread { watch, lag } if is_working && is_api_up && has_watch(watch) => {
                return replica.reread(watch, &self.cluster, lag.min(self.cluster.version() - 1), now);
            }
            Move::Send(sink, fate) if is_working && replica.state.tracker.outboxes.get(sink).is_some() => {
                return self.send(number, sink, fate);
            }
            Move::Settle(call) if is_awake && call < replica.calls.len() => replica.settle(call, now),
            Move::Save { slice } if is_awake && replica.stage != Stage::Standby => return self.save(number, slice),
            // A save can land even while the replica is frozen, since the request was on its way.
            Move::SaveWithReplyLost if is_api_up && replica.stage != Stage::Standby && replica.is_staged() => {
                return replica.write(&mut self.records.head, now);
            }
            Move::HangUp(watch) if is_working && has_watch(watch) => replica.hang_up(watch, now),
            Move::Freeze if is_awake => {
                replica.frozen_until = now + STEP * 5;
                replica.must_look = true;
            }
            Move::End(ending, edition) => return self.end(number, ending, edition),
            _ => return false,
        }
        true
    }

    fn look(&mut self, number: usize) {
        let (now, is_api_up) = (self.now, self.is_api_up());
        let replica = Rc::make_mut(&mut self.replicas[number]);
        replica.must_look = false;
        if replica.stage != Stage::Standby && !replica.state.right_to_send.holds(now) {
            replica.stand_down(now);
        }
        if !is_api_up {
            return;
        }
        let decision = replica.election.look(self.records.lease.clone(), now);
        if let Some(news) = decision.news {
            news.apply_to(&mut replica.state, now);
        }
        if !decision.may_write || decision.news == Some(News::Succeeded) {
            if replica.stage != Stage::Standby {
                replica.stand_down(now);
            }
            return;
        }
        let holder = Some(replica.mark.writer.clone());
        replica.state.right_to_send = replica.election.wrote(self.records.write_lease(holder), now);
        replica.renewed = (now, self.records.lease_version);
        if replica.stage == Stage::Standby {
            replica.stage = Stage::Opening;
        }
    }

    fn send(&mut self, number: usize, sink: SinkId, fate: Fate) -> bool {
        let replica = Rc::make_mut(&mut self.replicas[number]);
        let unread = replica.state.tracker.wanted_reads();
        if !replica.send(sink, fate, &mut self.consumer, self.now) {
            // A backoff that has ended may have left a payload to be read.
            return replica.state.tracker.wanted_reads() > unread;
        }
        assert!(self.now < replica.renewed.0 + DEADLINE, "a leader sent after its deadline");
        let holder = self.records.lease.as_ref().and_then(|lease| lease.holder.as_ref());
        assert_eq!(holder, Some(&replica.mark.writer), "a deposed leader sent");
        true
    }

    fn save(&mut self, number: usize, slice: Option<usize>) -> bool {
        let (now, is_api_up) = (self.now, self.is_api_up());
        let replica = Rc::make_mut(&mut self.replicas[number]);
        if !replica.wants_to_save(now) {
            return false;
        }
        if replica.state.is_loaded && !replica.is_staged() {
            match slice {
                Some(slice) => replica.draft(slice, false, now),
                None => replica.draft_whole(false, now),
            }
        } else if !is_api_up {
            return false;
        } else if replica.state.is_loaded {
            self.flush(number);
        } else {
            replica.load(self.records.head.as_ref(), now);
            if self.records.head.is_none() {
                self.consumer.last_fresh_start = now;
                // Even the last leader knows nothing now, if a successor has held the Lease since.
                self.consumer.excuse_all_but(&replica.known());
            }
        }
        true
    }

    fn flush(&mut self, number: usize) {
        let replica = Rc::make_mut(&mut self.replicas[number]);
        match replica.flush(&mut self.records.head, self.now) {
            Ok(true) => {
                replica.stage = Stage::Leading;
                if self.last_writer != replica.mark.writer {
                    self.consumer.may_reorder |= !self.last_writer.is_empty();
                    self.last_writer.clone_from(&replica.mark.writer);
                    if self.had_outside_change {
                        self.consumer.excuse_all_but(&replica.known());
                    }
                }
            }
            Ok(false) => {}
            Err(TakenOver) if replica.stage == Stage::Opening => replica.state.start_afresh(self.now),
            Err(TakenOver) => _ = self.end(number, Ending::Crash, self.replicas[number].edition),
        }
    }

    fn end(&mut self, number: usize, ending: Ending, edition: usize) -> bool {
        let (now, is_api_up) = (self.now, self.is_api_up());
        let replica = Rc::make_mut(&mut self.replicas[number]);
        let its_head = self.records.head.as_mut().filter(|head| head.mark.writer == replica.mark.writer);
        let torn = |saved: &Saved| Rc::new(Saved { is_torn: true, ..saved.clone() });
        match (ending, its_head) {
            (Ending::Crash, _) => {}
            (Ending::LongCrash, _) => self.cluster.oldest = self.cluster.version(),
            (Ending::TornSave, Some(head)) if replica.is_staged() => head.saved = torn(&head.saved),
            (Ending::DamagedTail, Some(head)) if head.before.is_some() => {
                head.saved = torn(&head.before.take().unwrap());
                self.had_outside_change = true;
            }
            (Ending::Clean, Some(_))
                if is_api_up && replica.stage == Stage::Leading && replica.state.right_to_send.holds(now) =>
            {
                replica.draft_whole(true, now);
                while replica.flush(&mut self.records.head, self.now) == Ok(false) {
                    replica.draft_whole(true, now);
                }
                self.records.write_lease(None);
            }
            _ => return false,
        }
        self.processes += 1;
        self.replicas[number] = Replica::start(&self.editions[edition].config, edition, self.processes, now).into();
        true
    }

    /// The moves that are no fault. Some of them may not be possible now.
    pub fn moves(&self) -> Vec<Action> {
        // A process that starts or is unfrozen reads its Lease first. Only a send that was due may come before.
        let waking =
            (0..2).filter(|&number| self.replicas[number].must_look && self.now >= self.replicas[number].frozen_until);
        let first_moves = [Move::Look, Move::Send(SINK, Fate::Accepted)];
        let mut actions: Vec<_> =
            waking.flat_map(|number| first_moves.map(|first| Action::By(number, first))).collect();
        if !actions.is_empty() {
            return actions;
        }
        for (number, replica) in self.replicas.iter().enumerate() {
            let mut moves = Vec::new();
            if replica.stage != Stage::Standby && replica.wants_to_save(self.now) {
                moves.push(Move::Save { slice: None });
            }
            if replica.stage == Stage::Leading {
                for watch in replica.state.watchers.keys() {
                    moves.extend((!replica.is_level(watch, &self.cluster)).then_some(Move::Watch { watch, lag: 0 }));
                    let may_read = replica.state.tracker.wanted_reads() > 0;
                    moves.extend(may_read.then_some(Move::Reread { watch, lag: 0 }));
                }
                let sinks = replica.state.tracker.outboxes.keys().filter(|_| replica.state.tracker.backlog() > 0);
                moves.extend(sinks.map(|sink| Move::Send(sink, Fate::Accepted)));
                moves.extend((0..replica.calls.len()).map(Move::Settle));
            }
            actions.extend(moves.into_iter().map(|its_move| Action::By(number, its_move)));
        }
        actions
    }

    /// The replicas that believe that they hold the Lease.
    pub fn active(&self) -> impl Iterator<Item = usize> {
        (0..2).filter(|&number| self.replicas[number].stage != Stage::Standby)
    }

    /// The leader, if it has nothing left to do.
    fn settled_leader(&self) -> Option<&Replica> {
        let is_calm = self.is_api_up() && self.replicas.iter().all(|replica| !replica.must_look);
        self.replicas.iter().map(|replica| &**replica).filter(|_| is_calm).find(|replica| {
            replica.stage == Stage::Leading
                && replica.state.watchers.keys().all(|watch| replica.is_level(watch, &self.cluster))
                && replica.state.tracker.backlog() == 0
                && !replica.is_waiting()
                && !replica.wants_to_save(self.now + STEP)
        })
    }

    pub fn is_settled(&self) -> bool {
        self.settled_leader().is_some()
    }

    /// Lets the forwarder finish, with no more edits or faults.
    pub fn settle(&mut self) {
        for _ in 0..2000 {
            if self.is_settled() {
                return;
            }
            let moved = self.moves().into_iter().filter(|action| self.apply(*action)).count();
            if moved == 0 {
                self.pass();
            }
        }
        let leader = self.replicas.iter().find(|replica| replica.stage == Stage::Leading);
        panic!("it never settled: {:#?}", leader.map(|leader| &leader.state.tracker));
    }

    /// Asserts that a settled world's consumers equal its cluster. True if an object lingers, as a lost checkpoint
    /// allows.
    pub fn check(&self) -> bool {
        let leader = self.settled_leader().unwrap();
        assert!(leader.state.tracker.outboxes.iter().all(|outbox| outbox.bytes == 0));
        let expectations = &self.editions[leader.edition].expectations;
        let routes = leader.state.plan().routes.iter().zip(expectations);
        routes
            .filter(|(route, expectation)| {
                self.consumer.check(&self.cluster, expectation, &route.policy, self.had_outside_change)
            })
            .count()
            > 0
    }

    pub fn check_budgets(&self) {
        for Replica { state, .. } in self.replicas.iter().map(|replica| &**replica) {
            let budget = state.config.tuning.outbox_bytes.get() / state.tracker.outboxes.len();
            assert!(state.tracker.outboxes.iter().all(|outbox| outbox.bytes <= budget), "over budget");
        }
    }
}

impl Records {
    fn write_lease(&mut self, holder: Option<String>) -> LeaseRecord {
        self.lease_version += 1;
        self.lease.insert(LeaseRecord { holder, version: Version::Number(self.lease_version), duration: None }).clone()
    }
}

/// The actions that led to a world. They are printed if an assertion fails there.
#[derive(Default)]
pub struct Trail(pub Vec<Action>);

impl Drop for Trail {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.iter().for_each(|action| eprintln!("{action:?}"));
        }
    }
}
