//! A route's `previous`, and the `cause` attribute.

use super::*;

fn keeping(rest: &str) -> String {
    route(&format!("previous: true, {rest}"))
}

#[test]
fn previous_is_what_the_sink_last_accepted_and_a_deletion_has_it_too() {
    let mut rig = Rig::new(&keeping(""));
    rig.write("p", 2, "a");
    assert_eq!(rig.drain(), [r#"added p="a""#]);

    rig.write("p", 3, "b");
    let lost = rig.take();
    rig.answer(&lost, &Verdict::target_down("down"));
    rig.write("p", 4, "c");
    rig.pass(60);
    let merged = rig.take();
    let previous = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "n", "name": "p", "uid": "p"}, "spec": "a"});
    assert_eq!(merged[0].event.decode::<Value>().unwrap()["previous"], previous);

    rig.delete("p", 5);
    rig.answer(&merged, &Verdict::Delivered);
    assert_eq!(rig.drain(), [r#"deleted p, was "c""#]);
    assert!(rig.state.tracker.table(ROUTE).entries().all().all(|(_, entry)| entry.told.is_none()));
}

#[test]
fn a_flip_back_says_nothing_unless_the_consumer_may_have_heard_of_the_flip() {
    let mut rig = Rig::new(&keeping(""));
    rig.write("p", 2, 1);
    rig.drain();
    rig.write("p", 3, 2);
    rig.write("p", 4, 1);
    assert_eq!((rig.drain().len(), rig.state.tracker.backlog()), (0, 0));

    rig.write("p", 5, 2);
    let unanswered = rig.take();
    rig.answer(&unanswered, &Verdict::target_down("no answer"));
    rig.write("p", 6, 1);
    rig.pass(60);
    assert_eq!(rig.drain(), ["changed p=1, was 2"]);

    // The process that crashed may have sent what this one replays.
    let mut rig = Rig::loaded(&keeping(""), &rig.save(false));
    rig.request();
    rig.step(Answer::CurrentVersion(Version::Number(8))).unwrap();
    rig.write("p", 7, 2);
    rig.write("p", 8, 1);
    assert_eq!(rig.drain(), ["changed p=1, was 2"]);
}

#[test]
fn a_withheld_state_counts_as_accepted() {
    let mut rig = Rig::new(&keeping("events: [changed]"));
    rig.write("p", 2, 1);
    rig.write("p", 3, 2);
    assert_eq!(rig.drain(), ["changed p=2, was 1"]);

    let mut rig = Rig::new(&keeping("events: [deleted]"));
    rig.write("p", 2, 1);
    rig.write("p", 3, 2);
    rig.delete("p", 4);
    assert_eq!(rig.drain(), ["deleted p, was 2"]);
}

#[test]
fn previous_survives_a_restart_and_an_edit_but_not_an_edit_of_fields() {
    let mut rig = Rig::new(&keeping(""));
    rig.write("p", 2, 1);
    rig.drain();
    let checkpoint = rig.save(true);
    let sent_after = |yaml: &str| {
        let mut rig = Rig::loaded(yaml, &checkpoint);
        rig.list(3, &[pod("p", 3, 2)]).unwrap();
        rig.drain()
    };
    assert_eq!(sent_after(&keeping("")), ["changed p=2, was 1"]);
    assert_eq!(sent_after(&keeping("when: object.spec > 0")), ["resynced p=2, was 1"]);
    assert_eq!(sent_after(&keeping("").edited("[spec]", "[spec, status]")), ["resynced p=2"]);
    assert_eq!(sent_after(&route("")), ["changed p=2"]);
}

#[test]
fn turning_the_new_keys_on_sends_nothing_again_and_learns_each_state_from_a_list() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, 1);
    rig.drain();
    let checkpoint = rig.save(true);
    assert!(!gunzip(&checkpoint).contains(r#"spec\""#), "only a route with `previous` saves fields");

    let mut rig = Rig::loaded(&keeping("for: 1m, cooldown: 1m, changesOnly: true"), &checkpoint);
    assert_eq!(rig.request(), Request::List);
    rig.list(2, &[pod("p", 2, 1)]).unwrap();
    assert_eq!(rig.drain(), NOTHING);
    rig.write("p", 3, 2);
    assert_eq!(rig.drain(), ["changed p=2, was 1"]);
}

#[test]
fn a_secrets_values_count_as_a_change_and_are_not_kept() {
    let mut rig = Rig::new(&keeping("").edited("Pod", "Secret").edited("[spec]", "[data]"));
    for (version, value) in [(2, "hunter2"), (3, "hunter3")] {
        let metadata = json!({"name": "s", "uid": "s", "resourceVersion": version.to_string()});
        rig.observe(json!({"metadata": metadata, "data": {"key": value}}).to_string().as_bytes(), false);
        assert_eq!(rig.drain().len(), 1);
    }
    let checkpoint = gunzip(&rig.save(true));
    assert!(checkpoint.contains("key") && !checkpoint.contains("hunter"), "{checkpoint}");
}

#[test]
fn an_object_cannot_forge_its_previous_state() {
    let mut rig = Rig::new(&keeping("").edited("[spec]", "[spec, previous]"));
    let mut forger: Value = serde_json::from_slice(&pod("p", 2, 1)).unwrap();
    forger["previous"] = json!({"spec": 0});
    rig.observe(forger.to_string().as_bytes(), false);
    assert_eq!(rig.drain(), ["added p=1"]);
}

#[test]
fn the_cause_says_why_an_object_is_sent_again_or_reported_deleted() {
    let yaml = route("when: object.spec > 0, resync: 1h, followUp: [1m], events: [added, deleted]");
    let causes = |rig: &mut Rig, present: &[u8]| {
        rig.pass(1);
        rig.reread(present);
        let batch = rig.take();
        rig.answer(&batch, &Verdict::Delivered);
        batch.iter().map(|sent| sent.event.cause.map_or("none", Cause::as_str)).collect::<String>()
    };
    let first = pod("p", 2, 1);
    let mut rig = Rig::new(&yaml);
    rig.observe(&first, false);
    assert_eq!(causes(&mut rig, &first), "none");
    rig.pass(60);
    assert_eq!(causes(&mut rig, &first), "follow-up");
    rig.pass(3600);
    // The cause is saved with the message.
    let mut rig = rig.restarted(&yaml, false);
    assert_eq!(causes(&mut rig, &first), "resync");

    let touched = pod("p", 3, 1);
    rig.list(3, std::slice::from_ref(&touched)).unwrap();
    assert_eq!(causes(&mut rig, &touched), "recovery");
    let mut rig = rig.restarted(&yaml.edited("> 0", ">= 1"), true);
    rig.list(3, std::slice::from_ref(&touched)).unwrap();
    assert_eq!(causes(&mut rig, &touched), "route-edited");
    let requested = routes::requested(4, 1, "now");
    rig.observe(&requested, false);
    assert_eq!(causes(&mut rig, &requested), "requested");

    rig.write("p", 5, 0);
    assert_eq!(causes(&mut rig, &requested), "unselected");
    rig.write("p", 6, 1);
    rig.drain();
    rig.delete("p", 7);
    assert_eq!(causes(&mut rig, &requested), "none");
}
