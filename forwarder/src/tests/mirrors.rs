//! What it takes to keep a copy equal past the sink: late sends, the true cause of a deletion, and clocks that differ.

use watchpost_config::History;

use super::*;
use crate::tracker::step::LATEST_ARRIVAL;

fn causes(rig: &mut Rig) -> Vec<String> {
    rig.pass(1);
    let batch = rig.take();
    rig.answer(&batch, &Verdict::Delivered);
    let deletions = batch.iter().map(|sent| &sent.event).filter(|event| event.change == Change::Deleted);
    deletions.map(|event| format!("{}: {}", event.object.uid, event.cause.map_or("gone", Cause::as_str))).collect()
}

#[test]
fn an_object_is_followed_up_only_if_it_changes_while_a_send_may_be_under_way() {
    let mut rig = Rig::new(&route(""));
    rig.write("same", 2, 1);
    rig.write("changes", 3, 1);
    rig.write("goes", 4, 1);
    rig.try_once(&down());
    rig.pass(1);
    rig.drain();
    rig.write("changes", 5, 2);
    rig.delete("goes", 6);
    rig.drain();

    rig.pass(LATEST_ARRIVAL.as_secs());
    rig.reread(&pod("changes", 5, 2));
    assert_eq!(rig.drain(), ["deleted goes", "resynced changes=2"]);
}

#[test]
fn what_a_predecessor_may_have_sent_is_followed_up_too() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, 1);
    let mut rig = rig.restarted(&route(""), false);
    rig.write("p", 3, 2);
    assert_eq!(rig.drain(), ["changed p=2"]);
    rig.pass(LATEST_ARRIVAL.as_secs());
    rig.reread(&pod("p", 3, 2));
    assert_eq!(rig.drain(), ["resynced p=2"]);
}

#[test]
fn a_failing_deletion_holds_back_its_namesake_through_a_restart() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, 1);
    rig.drain();
    rig.delete("p", 3);
    assert_eq!(rig.try_once(&failed()), ["deleted p"]);
    rig.write("p#2", 4, 2);
    assert_eq!(rig.drain(), NOTHING);

    let mut rig = rig.restarted(&route(""), true);
    assert_eq!(rig.try_once(&failed()), ["deleted p"]);
    rig.reread(&pod("p#2", 4, 2));
    assert_eq!(rig.drain(), NOTHING);
    rig.pass(2);
    assert_eq!(rig.drain(), ["deleted p", "added p#2=2"]);
}

#[test]
fn an_object_that_leaves_a_selector_is_told_from_a_deletion_by_a_read() {
    let yaml = route("").edited("kind: Pod", "kind: Pod, labelSelector: team");
    let mut rig = Rig::new(&yaml);
    rig.list(3, &[pod("left", 2, 1), pod("deleted", 3, 1)]).unwrap();
    rig.drain();
    rig.delete("left", 4);
    rig.delete("deleted", 5);

    let mut rig = rig.restarted(&yaml, true);
    assert_eq!(causes(&mut rig), NOTHING);
    rig.verify(&["left"]);
    assert_eq!(causes(&mut rig), ["left: unselected", "deleted: gone"]);
}

#[test]
fn a_live_object_that_an_edit_takes_out_is_sent_as_deleted_only_where_that_closes_something() {
    let pods = [pod("live", 2, 1), pod("deleted", 3, 1)];
    let edits = [
        ("fields: [spec]", "fields: [spec], when: object.spec > 1", &pods[..1]),
        ("kind: Pod", "kind: Pod, excludeNamespaces: [n]", &[]),
    ];
    for (events, expected) in [
        ("[added, deleted]", &["deleted: gone", "live: route-edited"][..]),
        ("[changed, deleted]", &["deleted: gone"]),
        ("[deleted]", &["deleted: gone"]),
    ] {
        for (old, new, listed) in edits {
            let yaml = route(&format!("events: {events}"));
            let mut rig = Rig::new(&yaml);
            rig.list(3, &pods).unwrap();
            rig.drain();
            let edited = yaml.edited(old, new);
            let mut rig = rig.restarted(&edited, true).restarted(&edited, false);
            rig.list(4, listed).unwrap();
            rig.verify(&["live"]);
            let mut sent = causes(&mut rig);
            sent.sort();
            assert_eq!(sent, expected, "{edited}");
        }
    }
}

#[test]
fn a_for_is_neither_cut_short_nor_drawn_out_by_a_restart_under_another_clock() {
    const HOUR: i64 = 3_600_000;
    let yaml = route("for: 5m");
    for step in [HOUR, -HOUR] {
        let mut rig = Rig::unlisted(&yaml);
        rig.pass(10 * 3600);
        rig.list(2, &[pod("p", 2, 1)]).unwrap();
        rig.pass(100);
        let mut saved = decode(&rig.save(true)).unwrap();

        // The next process's clock is ahead of the API server's by the step, or behind it.
        rig.now = rig.now.shifted(step);
        saved.set_clock(-step);
        load(&mut rig.state, saved, rig.now);
        rig.pass(199);
        assert!(rig.wants(Read::State).is_empty(), "{step}");
        rig.pass(1);
        assert_eq!(rig.wants(Read::State).len(), 1, "{step}");
    }
}

#[test]
fn after_a_restore_an_object_is_sent_again_even_if_its_change_is_withheld() {
    let mut rig = Rig::new(&route("events: [added, deleted]"));
    rig.write("p", 2, 1);
    rig.drain();
    rig.state.mend_after_restore();
    rig.list(3, &[pod("p", 3, 2)]).unwrap();
    assert_eq!(rig.drain(), ["resynced p=2"]);
}

#[test]
fn after_a_crash_a_tagger_hears_of_the_state_that_it_may_have_acted_on() {
    let mut rig = Rig::for_target(&route("previous: true"), Target { history: History::Interim, ..Target::default() });
    rig.list(2, &[pod("p", 2, "a")]).unwrap();
    rig.drain();
    rig.write("p", 3, "b");

    let saved = decode(&rig.save(false)).unwrap();
    load(&mut rig.state, saved, rig.now);
    rig.write("p", 4, "none");
    let data: Value = rig.take()[0].event.decode().unwrap();
    assert_eq!([&data["previous"]["spec"], &data["interim"][0]["spec"], &data["spec"]], ["a", "b", "none"]);
}

#[test]
fn a_deletion_has_its_last_state_through_an_edit_of_fields() {
    let yaml = route("previous: true");
    let mut rig = Rig::new(&yaml);
    rig.list(4, &[pod("owed", 2, 1), pod("missed", 3, 1), pod("late", 4, 1)]).unwrap();
    rig.drain();
    rig.delete("owed", 5);

    let mut rig = rig.restarted(&route("previous: true").edited("[spec]", "[spec, status]"), true);
    rig.list(6, &[pod("late", 4, 1), pod("live", 6, 1)]).unwrap();
    rig.delete("late", 7);
    let mut sent = rig.drain();
    sent.sort();
    assert_eq!(sent, ["added live=1", "deleted late, was 1", "deleted missed, was 1", "deleted owed, was 1"]);
}

#[test]
fn a_hooks_deletion_has_the_last_state_that_was_delivered_and_not_one_that_was_skipped() {
    let target = Target { history: History::LastDelivered, ..Target::default() };
    let mut rig = Rig::for_target(&route("previous: true"), target);
    rig.write("p", 2, 1);
    rig.drain();
    for (version, spec) in [(3, 2), (4, 1), (5, 3)] {
        rig.write("p", version, spec);
        assert_eq!(rig.try_once(&Verdict::Skipped), [format!("changed p={spec}, was 1")]);
    }
    rig.list(5, &[pod("p", 5, 3)]).unwrap();
    rig.delete("p", 6);
    rig.write("unsent", 7, 9);
    rig.delete("unsent", 8);
    assert_eq!(rig.drain(), ["deleted p, was 1", "deleted unsent, was 9"]);
}

#[test]
fn an_event_that_its_target_never_takes_can_be_dropped() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, 1);
    let batch = rig.take();
    rig.answer(&batch, &down());
    rig.state.tracker.apply(&batch[0].key, Input::Discard, rig.now);
    assert_eq!(rig.tally().backlog, 0);
}

#[test]
fn a_failing_deletion_of_what_a_hook_never_delivered_holds_back_no_namesake() {
    let mut rig =
        Rig::for_target(&route("previous: true"), Target { history: History::LastDelivered, ..Target::default() });
    rig.list(2, &[pod("p", 2, "bad")]).unwrap();
    rig.try_once(&failed());
    rig.delete("p", 3);
    rig.write("p#2", 4, 1);
    rig.pass(2);
    assert_eq!(rig.try_once(&failed()), [r#"deleted p, was "bad""#]);
    assert_eq!(rig.drain(), ["added p#2=1"]);

    rig.delete("p#2", 5);
    rig.try_once(&failed());
    assert_eq!(rig.tally().failing, 1, "this one was delivered");
}
