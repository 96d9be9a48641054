//! Report routes, which notify their target of changes and keep no copy there.

use super::*;
use crate::tracker::{MAX_EXPENDABLE, MAX_STRANDED_BYTES};

fn reporting(settings: &str) -> String {
    route(&format!("changesOnly: true, {settings}"))
}

fn with_checkpoint(settings: &str) -> String {
    format!("{}\ncheckpoint: {{file: state}}", reporting(settings))
}

#[test]
fn a_report_waits_for_one_save_and_an_object_that_outruns_the_saves_is_reported_all_the_same() {
    let mut rig = Rig::new(&with_checkpoint(""));
    rig.write("p", 2, 1);
    assert_eq!(rig.drain(), NOTHING);
    rig.save(false);
    rig.write("p", 3, 2);
    rig.state.tracker.saved(rig.now);
    assert_eq!(rig.drain(), ["added p=1"]);
    rig.write_checkpoint();
    assert_eq!(rig.drain(), ["changed p=2"]);
}

#[test]
fn a_burst_shares_its_saves() {
    let mut rig = Rig::new(&with_checkpoint(""));
    let mut saves = 0;
    for version in 2..10_002 {
        rig.write(&format!("p{version}"), version, 1);
        if rig.state.save_is_due(rig.now).is_ok() {
            rig.write_checkpoint();
            rig.drain();
            saves += 1;
        }
    }
    assert!((20..=45).contains(&saves), "{saves} saves");
}

#[test]
fn a_report_that_is_due_outlives_its_object_and_a_crash_and_its_leaving_follows_it() {
    let yaml = with_checkpoint("");
    let mut rig = Rig::new(&yaml);
    rig.write("p", 2, 1);
    rig.write_checkpoint();
    rig.try_once(&down());
    rig.delete("p", 3);
    assert_eq!(rig.restarted(&yaml, false).drain(), ["added p=1", "deleted p"]);
}

#[test]
fn after_a_crash_a_return_to_the_old_state_is_reported_from_the_state_that_may_have_been_heard() {
    let yaml = with_checkpoint("previous: true, events: [changed]");
    let mut rig = Rig::new(&yaml);
    rig.write("p", 2, 1);
    rig.write("p", 3, 2);
    let checkpoint = rig.save(false);

    let mut rig = Rig::loaded(&yaml, &checkpoint);
    rig.write("p", 4, 1);
    rig.write_checkpoint();
    assert_eq!(rig.drain(), ["changed p=1, was 2"]);
}

#[test]
fn a_report_that_only_waits_is_withdrawn_when_its_object_goes_even_while_we_are_down() {
    let yaml = reporting("events: [added, changed], cooldown: 1m");
    let mut rig = Rig::new(&yaml);
    rig.write("p", 2, 1);
    rig.drain();
    rig.write("p", 3, 2);

    let mut later = rig.restarted(&yaml, true);
    later.pass(3600);
    assert_eq!(later.drain(), NOTHING, "the watch has yet to show what has become of it");
    for mut rig in [rig, later] {
        rig.delete("p", 4);
        rig.pass(3600);
        assert_eq!((rig.drain().len(), rig.tally()), (0, Tally::default()));
    }
}

#[test]
fn a_skipped_or_rejected_event_starts_no_cooldown() {
    for verdict in [Verdict::Skipped, Verdict::Rejected("no".into())] {
        let mut rig = Rig::new(&reporting("cooldown: 1h"));
        rig.write("p", 2, 1);
        rig.try_once(&verdict);
        rig.write("p", 3, 2);
        assert_eq!(rig.drain(), ["changed p=2"]);
        assert_eq!(rig.state.tracker.routes[ROUTE].counts.sent, 1);
    }
}

#[test]
fn an_object_that_stops_passing_when_comes_back_as_changed_if_its_fields_differ() {
    let yaml = route("events: [changed], previous: true, when: object.spec > 0");
    let mut rig = Rig::new(&yaml);
    for (version, spec) in (2..).zip([1, 0, 1, 0]) {
        rig.write("p", version, spec);
    }
    assert_eq!(rig.drain(), NOTHING);

    let mut rig = rig.restarted(&yaml, true);
    rig.write("p", 6, 2);
    assert_eq!(rig.try_once(&down()), ["changed p=2, was 1"]);
    rig.write("p", 7, 0);
    rig.write("p", 8, 2);
    rig.pass(60);
    assert_eq!(rig.drain(), ["changed p=2, was 1"]);
    rig.write("p", 9, 3);
    assert_eq!(rig.drain(), ["changed p=3, was 2"]);

    rig.write("p", 10, 0);
    rig.list(11, &[]).unwrap();
    assert!(rig.state.tracker.table(ROUTE).entries().all().next().is_none(), "a list finds that it has gone");
}

#[test]
fn a_report_that_has_no_room_is_read_at_its_turn_and_keeps_its_place() {
    let mut rig = Rig::new(&reporting("orderBy: cluster"));
    let large = "x".repeat(3 << 20);
    let pods = ["a", "b", "c"].map(|name| pod(name, 2, large.as_str()));
    for pod in &pods {
        rig.observe(pod, false);
    }
    rig.write("d", 3, 1);

    let mut names = Vec::new();
    for _ in 0..5 {
        names.extend(rig.drain().into_iter().map(|event| event["added ".len()..][..1].to_owned()));
        if !rig.wants(Read::State).is_empty() {
            names.push("read".into());
            rig.reread(&pods[2]);
        }
    }
    assert_eq!(names, ["a", "b", "read", "c", "d"]);
}

#[test]
fn past_either_limit_the_oldest_reports_are_let_go_and_counted() {
    for (bytes, objects) in [(1, MAX_EXPENDABLE + 500), (100_000, 200)] {
        let mut rig = Rig::new(&reporting("events: [added]"));
        for number in 0..objects as u64 {
            let pod = pod(&format!("p{number}"), 2 + number, "x".repeat(bytes));
            rig.observe(&pod, false);
            rig.observe(&pod, true);
        }
        let kept = rig.state.tracker.table(ROUTE).bytes().stranded;
        let sent = rig.drain();
        let counts = rig.state.tracker.routes[ROUTE].counts;
        assert!(kept <= MAX_STRANDED_BYTES && (sent.len() == MAX_EXPENDABLE || kept > MAX_STRANDED_BYTES - 2 * bytes));
        assert_eq!((counts.sent, counts.sent + counts.let_go), (sent.len() as u64, objects as u64));
        assert!(sent[0].starts_with(&format!("added p{}=", counts.let_go)), "the newest are kept");
    }
}

#[test]
fn a_secrets_revealed_values_are_never_saved() {
    let yaml = with_checkpoint("revealSecrets: true").edited("Pod", "Secret").edited("[spec]", "[data]");
    let secret = json!({"metadata": {"name": "s", "uid": "s", "resourceVersion": "2"}, "data": {"key": "hunter2"}});
    let mut rig = Rig::new(&yaml);
    rig.observe(secret.to_string().as_bytes(), false);
    let checkpoint = rig.save(true);
    assert!(!gunzip(&checkpoint).contains("hunter2"));

    let mut rig = Rig::loaded(&yaml, &checkpoint);
    rig.reread(secret.to_string().as_bytes());
    assert!(rig.take()[0].event.to_json().contains("hunter2"), "they are read again");
}

#[test]
fn a_failed_report_can_be_retried_or_dropped_by_hand() {
    let key = Key { route: ROUTE, object: ObjectId::from("n/p/p".to_owned()) };
    for (input, expected) in [(Input::Retry, &["changed p=2, was 1"][..]), (Input::Discard, &[])] {
        let mut rig = Rig::new(&route("events: [changed], previous: true"));
        rig.write("p", 2, 1);
        rig.write("p", 3, 2);
        rig.try_once(&failed());
        assert_eq!((rig.drain().len(), rig.tally().failing), (0, 1));

        rig.state.tracker.apply(&key, input, rig.now);
        assert_eq!(rig.drain(), expected);
        rig.write("p", 4, 3);
        assert_eq!(rig.drain(), ["changed p=3, was 2"]);
    }
}

#[test]
fn reports_stay_apart_where_the_function_may_skip_the_later_one() {
    let mut rig = Rig::for_target(&reporting(""), Target { has_own_condition: true, ..Target::default() });
    for spec in 1..=20 {
        rig.write("p", spec + 1, spec);
    }
    let changes = (2..=15).chain([20]).map(|spec| format!("changed p={spec}"));
    assert_eq!(rig.drain(), ["added p=1".into()].into_iter().chain(changes).collect::<Vec<_>>());
}
