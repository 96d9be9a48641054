//! What becomes of an object when `when` fails on it, or answers differently after an upgrade.

use super::*;

const DAYS: &str = "when: int(object.spec) > 30";

#[test]
fn an_object_on_which_when_fails_stays_as_it_was_and_is_counted_until_it_is_mended_or_goes() {
    let mut rig = Rig::new(&route(DAYS));
    rig.write("old", 2, "40");
    rig.write("new", 3, "never");
    rig.write("goes", 4, "never");
    assert_eq!(rig.drain(), [r#"added old="40""#]);
    rig.write("old", 5, "never");
    assert_eq!(rig.drain(), [r#"changed old="never""#]);

    let mut rig = rig.restarted(&route(DAYS), true);
    assert_eq!((rig.tally().unanswered, rig.tally().objects), (3, 1));
    rig.write("old", 6, "1");
    rig.write("new", 7, "1");
    rig.list(8, &[pod("old", 6, "1"), pod("new", 7, "1")]).unwrap();
    assert_eq!(rig.drain(), ["deleted old"]);
    assert_eq!(rig.restarted(&route(DAYS), true).tally(), Tally::default());
}

#[test]
fn a_for_does_not_end_while_when_fails() {
    let mut rig = Rig::new(&route(&format!("{DAYS}, for: 1m")));
    rig.write("p", 2, "40");
    rig.write("p", 3, "never");
    rig.pass(60);
    rig.reread(&pod("p", 3, "never"));
    assert_eq!((rig.drain().len(), rig.wants(Read::State).len()), (0, 0));

    rig.write("p", 4, "41");
    rig.pass(60);
    rig.reread(&pod("p", 4, "41"));
    assert_eq!(rig.drain(), [r#"added p="41""#]);
}

/// A forwarder whose checkpoint is from a release to which the route's `when` meant `spec == 1 || spec == 2`.
fn upgraded(settings: &str) -> Rig {
    let mut earlier = Rig::new(&route(&format!("when: 'object.spec in [1, 2]', {settings}")));
    for (version, (name, spec)) in (2..).zip([("out", 1), ("same", 2), ("in", 3), ("recovers", 2)]) {
        earlier.write(name, version, spec);
    }
    earlier.drain();
    let mut saved = decode(&earlier.save(true)).unwrap();

    let mut rig = Rig::unlisted(&route(&format!("when: 'object.spec in [2, 3]', {settings}")));
    for route in saved.routes.values_mut() {
        route.record.definition.clone_from(&rig.state.plan().routes[ROUTE].definition);
        route.record.aspects = None;
    }
    load(&mut rig.state, saved, rig.now);
    rig
}

#[test]
fn after_an_upgrade_only_the_objects_whose_answer_has_changed_count_as_edited() {
    let pods = [pod("out", 2, 1), pod("same", 3, 2), pod("in", 4, 3), pod("recovers", 6, 0)];
    let reporting = "changesOnly: true, events: [changed, deleted]";
    for (settings, expected) in [
        ("", &["out: route-edited", "in: ", "recovers: unselected"][..]),
        ("changesOnly: true", &["out: route-edited", "recovers: unselected"]),
        (reporting, &["recovers: unselected"]),
    ] {
        let yaml = route(&format!("when: 'object.spec in [2, 3]', {settings}"));
        let mut rig = upgraded(settings).restarted(&yaml, true);
        rig.list(6, &pods).unwrap();
        let with_cause = |Outgoing { event, .. }: &Outgoing| {
            format!("{}: {}", event.object.uid, event.cause.map_or("", Cause::as_str))
        };
        let batch = rig.take();
        assert_eq!(batch.iter().map(with_cause).collect::<Vec<_>>(), expected, "{settings}");

        rig.answer(&batch, &Verdict::Delivered);
        assert_eq!(rig.restarted(&yaml, true).request(), Request::CurrentVersion, "it lists only once");
    }
}
