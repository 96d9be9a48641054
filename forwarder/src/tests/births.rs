use super::{saving::next_save, *};

fn with_checkpoint(settings: &str) -> Rig {
    let mut rig = Rig::new(&format!("{}\ncheckpoint: {{file: state}}", route(settings)));
    rig.save(false);
    rig.state.tracker.saved(rig.now);
    rig
}

#[test]
fn a_birth_is_sent_only_after_a_save_that_holds_it_has_succeeded() {
    let mut rig = with_checkpoint("");
    rig.write("first", 2, 1);
    assert_eq!(next_save(&mut rig), 0, "the first after a quiet spell doesn't wait");
    rig.save(false);
    rig.write("second", 3, 1);
    assert_eq!(rig.drain(), NOTHING);
    assert!(!rig.state.tracker.is_drained());

    rig.state.tracker.saved(rig.now);
    assert_eq!(rig.drain(), ["added first=1"]);
    rig.write("first", 4, 2);
    assert_eq!(rig.drain(), ["changed first=2"]);
    assert_eq!(next_save(&mut rig), 1, "births share a save");
}

#[test]
fn a_birth_waits_on_a_route_that_sends_deletions_and_on_no_other() {
    for (events, expected) in [("[added, changed]", &["changed p=2"][..]), ("[changed, deleted]", &[])] {
        let mut rig = with_checkpoint(&format!("events: {events}"));
        rig.write("p", 2, 1);
        rig.write("p", 3, 2);
        assert_eq!(rig.drain(), expected);
    }
}

#[test]
fn when_saving_fails_for_an_interval_births_are_sent_anyway_and_counted() {
    let mut rig = with_checkpoint("");
    rig.write("first", 2, 1);
    rig.save(false);
    rig.pass(9);
    assert_eq!(rig.drain(), NOTHING);
    rig.pass(1);
    assert_eq!(rig.drain(), ["added first=1"]);

    rig.write("second", 3, 1);
    rig.pass(0);
    assert_eq!(rig.drain(), ["added second=1"]);
    assert_eq!(rig.state.tracker.routes[ROUTE].counts.sent_unsaved, 2);

    rig.state.tracker.saved(rig.now);
    rig.write("third", 4, 1);
    rig.pass(0);
    assert_eq!(rig.drain(), NOTHING);
}
