//! Every history of the model within small bounds: two names, two values, two replicas, and a few edits and faults.
//!
//! The forwarder's moves, the edits and the faults come in every order. Time passes only when no move is
//! left, except for a replica that is frozen. `WATCHPOST_TEST_BOUND=EDITS,FAULTS` sets another bound.

use std::{collections::HashSet, fmt::Write};

use super::{model::*, *};

const NAMES: [Name; 2] = [("m", "x"), ("m", "y")];
/// The bounds, each as `EDITS,FAULTS`. One more edit or fault makes some fifty times as many states.
const BOUNDS: &str = "3,0 1,1 0,2";
const BOUNDS_WITH_CLOCKS: &str = "3,0 1,1";
/// More steps of time than any recovery takes.
const TIMEOUT: u8 = 20;

/// What a history may still use.
#[derive(Clone, Copy, Debug)]
struct Bound {
    edits: u8,
    faults: u8,
    passes: u8,
}

#[derive(Default)]
struct Search {
    /// Hashes of all that a world holds.
    visited: HashSet<u128>,
    settled: usize,
    trail: Trail,
    text: String,
}

impl Search {
    fn visit(&mut self, world: &World, bound: Bound) {
        self.text.clear();
        write!(self.text, "{world:?} {} {}", bound.edits, bound.faults).unwrap();
        if !self.visited.insert(xxhash_rust::xxh3::xxh3_128(self.text.as_bytes())) {
            return;
        }

        let moves = world.moves().into_iter().filter(|action| self.follow(world, *action, bound)).count();
        if world.is_settled() {
            world.check();
            self.settled += 1;
        } else if moves == 0 {
            let passes = bound.passes.checked_sub(1).expect("it never settled");
            self.follow(world, Action::Pass, Bound { passes, ..bound });
        }
        if let Some(edits) = bound.edits.checked_sub(1) {
            for edit in every_edit(world) {
                self.follow(world, edit, Bound { edits, passes: TIMEOUT, ..bound });
            }
        }
        if let Some(faults) = bound.faults.checked_sub(1) {
            for fault in every_fault(world) {
                self.follow(world, fault, Bound { faults, passes: TIMEOUT, ..bound });
            }
        }
    }

    /// False if the action is not possible.
    fn follow(&mut self, world: &World, action: Action, bound: Bound) -> bool {
        let mut next = world.clone();
        self.trail.0.push(action);
        let is_possible = next.apply(action);
        if is_possible {
            self.visit(&next, bound);
        }
        self.trail.0.pop();
        is_possible
    }
}

fn every_edit(world: &World) -> Vec<Action> {
    let edits = |name| match world.cluster.pods().get(&name) {
        Some(pod) => vec![Action::Edit(name, Edit::SetA(pod.a ^ 1)), Action::Edit(name, Edit::Delete)],
        None => vec![Action::Edit(name, Edit::SetA(0))],
    };
    NAMES.into_iter().flat_map(edits).collect()
}

fn every_fault(world: &World) -> Vec<Action> {
    let endings = [Ending::Clean, Ending::Crash, Ending::LongCrash, Ending::TornSave, Ending::DamagedTail];
    let moves =
        [Move::Send(SINK, Fate::Lost), Move::Send(SINK, Fate::ReplyLost), Move::SaveWithReplyLost, Move::Freeze];
    let mut faults = vec![Action::Outage, Action::Compact, Action::DeleteCheckpoint];
    faults.extend([false, true].map(|is_bumped| Action::Restore { is_bumped }));
    for replica in world.active() {
        faults.extend(moves.map(|its_move| Action::By(replica, its_move)));
        faults.extend(endings.map(|ending| Action::By(replica, Move::End(ending, 0))));
    }
    faults
}

#[test]
fn every_history_within_the_bound_is_safe_and_converges() {
    search_within(BOUNDS, "");
}

#[test]
fn every_history_within_the_bound_keeps_the_promises_of_previous_for_cooldown_and_changes_only() {
    search_within(BOUNDS_WITH_CLOCKS, "previous: true, for: 2s, cooldown: 4s, changesOnly: true");
}

fn search_within(usual_bounds: &str, settings: &str) {
    let bounds = std::env::var("WATCHPOST_TEST_BOUND").unwrap_or_else(|_| usual_bounds.into());
    for (edits, faults) in bounds.split(' ').map(|bound| bound.split_once(',').unwrap()) {
        search(Bound { edits: edits.parse().unwrap(), faults: faults.parse().unwrap(), passes: TIMEOUT }, settings);
    }
}

fn search(bound: Bound, settings: &str) {
    let yaml = format!("{}\ntuning: {{{TUNING}}}", route(settings).edited("name: r", "name: main"));
    let expectation = Expectation { route: "main", selects: |_| true, with_b: true, events: EVERY_EVENT };
    let editions = [Edition::new(&yaml, Limits { batch: 1, calls: 2, message_bytes: usize::MAX }, vec![expectation])];

    // The world starts settled, with one object that has been sent or withheld, saved and backed up.
    let mut world = World::new(&editions);
    world.apply(Action::Edit(NAMES[0], Edit::SetA(0)));
    world.settle();
    assert!(world.apply(Action::Backup));
    world.apply(Action::Pass);

    let mut search = Search::default();
    search.visit(&world, bound);
    eprintln!("{bound:?}: {} states, of which {} are settled", search.visited.len(), search.settled);
    assert!(search.settled > 1);
}
