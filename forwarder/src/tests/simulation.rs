//! Seeded histories through the model, with several routes and sinks, route edits and every kind of fault.

use fastrand::Rng;

use super::{model::*, *};

const HISTORIES: u64 = 3000;
const STEPS: usize = 300;
/// Few names and values, so that namesakes and flips back are common.
const NAMES: [Name; 3] = [("m", "x"), ("m", "y"), ("n", "x")];

/// A route's `watch`, the rest of its settings, and what it should show.
type Spelling = (&'static str, &'static str, Expectation);

/// Half of the histories add each of these to a route, or not, by the toss of a coin.
const KEYS_OF_MAIN: [&str; 2] = ["previous: true", "cooldown: 4s"];
/// The second route is never edited, so what these two withhold stays plain to see.
const KEYS_OF_SECOND: [&str; 4] = ["previous: true", "cooldown: 4s", "for: 4s", "changesOnly: true"];

fn main_routes() -> Vec<Spelling> {
    let main = |with_b, selects| Expectation { route: "main", selects, with_b, events: EVERY_EVENT };
    vec![
        ("", "fields: [spec.a], sink: a", main(false, |_| true)),
        ("", "fields: [spec], orderBy: cluster, resync: 1m, sink: a", main(true, |_| true)),
        ("labelSelector: l", "fields: [spec.a], followUp: [6s], sink: a", main(false, |pod| pod.labelled)),
        ("namespaces: [m, n]", "fields: [spec.a], orderBy: namespace, sink: a", main(false, |_| true)),
        (
            "namespaces: [m]",
            "fields: [spec], when: object.spec.a != 1, sink: a",
            main(true, |pod| pod.name.0 == "m" && pod.a != 1),
        ),
    ]
}

/// Most of these filter events out. They may share the main route's watch or its sink.
fn second_routes() -> Vec<Spelling> {
    use Change::{Added, Changed, Deleted};
    let second = |events, selects| Expectation { route: "second", selects, with_b: false, events };
    vec![
        ("", "fields: [spec.a], when: object.spec.b == 0, sink: b", second(EVERY_EVENT, |pod| pod.b == 0)),
        ("", "fields: [spec.a], events: [added, deleted], sink: b", second(&[Added, Deleted], |_| true)),
        (
            "",
            "fields: [spec.a], events: [changed, deleted], when: object.spec.b == 0, sink: a",
            second(&[Changed, Deleted], |pod| pod.b == 0),
        ),
        (
            "labelSelector: l",
            "fields: [spec.a], events: [added, changed], sink: b",
            second(&[Added, Changed], |pod| pod.labelled),
        ),
    ]
}

/// Two editions, which differ in their main route.
fn editions(rng: &mut Rng) -> [Edition; 2] {
    let second = rng.choice(second_routes()).filter(|_| rng.u8(..4) > 0);
    let has_keys = rng.bool();
    let some_of = |keys: &[&str], rng: &mut Rng| {
        keys.iter().filter(|_| has_keys && rng.bool()).fold(String::new(), |all, key| all + key + ", ")
    };
    let keys_of_second = some_of(&KEYS_OF_SECOND, rng);
    [(); 2].map(|()| {
        let keys_of_main = some_of(&KEYS_OF_MAIN, rng);
        let routes: Vec<_> = rng.choice(main_routes()).into_iter().chain(second.clone()).collect();
        let spell = |(watch, rest, expectation): &Spelling| {
            let keys = if expectation.route == "main" { &keys_of_main } else { &keys_of_second };
            format!("{{name: {}, watch: {{apiVersion: v1, kind: Pod, {watch}}}, {keys}{rest}}}", expectation.route)
        };
        let spelled = routes.iter().map(spell).collect::<Vec<_>>().join(", ");
        let budget = rng.choice([400, 800, 10_000]).unwrap();
        let limits = Limits { batch: rng.usize(1..4), calls: rng.usize(1..4), message_bytes: usize::MAX };
        let yaml = format!("routes: [{spelled}]\ntuning: {{{TUNING}, outboxBytes: {budget}}}");
        Edition::new(&yaml, limits, routes.into_iter().map(|(_, _, expectation)| expectation).collect())
    })
}

fn any_edit(rng: &mut Rng) -> Action {
    let edit = match rng.u8(..10) {
        0..4 => Edit::SetA(rng.u8(..3)),
        4 | 5 => Edit::FlipB,
        6 => Edit::FlipLabel,
        7 | 8 => Edit::Delete,
        _ => Edit::Touch,
    };
    Action::Edit(rng.choice(NAMES).unwrap(), edit)
}

/// One of the forwarder's own moves, which may meet a lagging cache or a failing sink.
fn any_move(rng: &mut Rng, world: &World) -> Action {
    let Some(Action::By(replica, its_move)) = rng.choice(world.moves()) else { return Action::Pass };
    let is_unlucky = rng.u8(..4) == 0;
    let its_move = match its_move {
        Move::Reread { watch, .. } if is_unlucky => Move::Reread { watch, lag: rng.u64(..3) },
        Move::Save { .. } if is_unlucky => Move::Save { slice: Some(1) },
        Move::Send(sink, _) if is_unlucky => Move::Send(
            sink,
            rng.choice([Fate::Lost, Fate::Lost, Fate::ReplyLost, Fate::ReplyLost, Fate::FirstRefused]).unwrap(),
        ),
        lucky => lucky,
    };
    Action::By(replica, its_move)
}

/// A random fault. The checkpoint is lost, damaged or rolled back only if `with_outside_changes` is set.
fn any_fault(rng: &mut Rng, world: &World, with_outside_changes: bool) -> Action {
    let replica = world.active().next().unwrap_or(rng.usize(..2));
    let edition = usize::from(rng.u8(..4) == 0);
    let end = |ending| Action::By(replica, Move::End(ending, edition));
    match rng.u8(..if with_outside_changes { 22 } else { 14 }) {
        0 | 1 => Action::By(replica, Move::HangUp(rng.usize(..2).into())),
        2 | 3 => Action::Compact,
        4 | 5 => Action::By(replica, Move::SaveWithReplyLost),
        6 => Action::By(replica, Move::Freeze),
        7 => Action::Outage,
        8 => end(Ending::Crash),
        9 => end(Ending::LongCrash),
        10 | 11 => end(Ending::TornSave),
        12 | 13 => end(Ending::Clean),
        14 => end(Ending::DamagedTail),
        15 => Action::DeleteCheckpoint,
        16..19 => Action::Backup,
        _ => Action::Restore { is_bumped: rng.bool() },
    }
}

/// True if an object lingered, as the guarantees allow.
fn run_history(seed: u64) -> bool {
    let mut rng = Rng::with_seed(seed);
    let editions = editions(&mut rng);
    let with_outside_changes = rng.bool();
    let mut world = World::new(&editions);
    let mut trail = Trail::default();
    for _ in 0..STEPS {
        let action = match rng.u8(..100) {
            0..12 => any_edit(&mut rng),
            12..16 => any_fault(&mut rng, &world, with_outside_changes),
            16..20 => Action::Pass,
            _ => any_move(&mut rng, &world),
        };
        trail.0.push(action);
        world.apply(action);
        world.check_budgets();
    }
    world.settle();
    world.check()
}

#[test]
fn in_every_history_the_consumer_ends_equal_to_the_cluster() {
    let histories = std::env::var("WATCHPOST_TEST_HISTORIES").map_or(HISTORIES, |count| count.parse().unwrap());
    let run = |seed| std::panic::catch_unwind(|| run_history(seed)).unwrap_or_else(|_| panic!("with seed {seed}"));
    let lingered = (0..histories).filter(|seed| run(*seed)).count() as u64;
    assert!((1..histories / 10).contains(&lingered), "the documented cases must occur, and excuse few: {lingered}");
}
