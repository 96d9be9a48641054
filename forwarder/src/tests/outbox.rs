use std::time::Duration;

use super::*;

#[test]
fn a_flip_back_during_a_send_is_sent_under_new_ids() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, "A");
    let first = rig.take();
    rig.write("p", 3, "B");
    rig.write("p", 4, "A");
    rig.pass(1);
    assert_eq!(summary(&rig.take()), NOTHING, "one message a group is in flight");
    rig.answer(&first, &Verdict::Delivered);

    let second = rig.take();
    assert_eq!(summary(&second), [r#"changed p="A""#]);
    assert!(first[0].event.id != second[0].event.id && first[0].send_id != second[0].send_id);
}

#[test]
fn a_retry_keeps_its_send_id_and_its_place_before_a_namesake() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, 1);
    rig.delete("p", 3);
    rig.write("p#2", 4, 2);
    let mut send_ids = Vec::new();
    for _ in 0..10 {
        let batch = rig.take();
        assert_eq!(summary(&batch), ["deleted p"]);
        send_ids.push(batch[0].send_id.clone());
        rig.answer(&batch, &down());
        rig.pass(30);
    }
    assert!(send_ids.iter().all(|id| *id == send_ids[0]));
    assert_eq!(rig.drain(), ["deleted p", "added p#2=2"]);
}

#[test]
fn a_refused_message_stays_owed_and_frees_its_group() {
    let mut rig = Rig::new(&route("orderBy: cluster"));
    rig.write("bad", 2, 1);
    rig.write("good", 3, 1);
    let batch = rig.take();
    rig.answer(&batch, &Verdict::MessageFailed("no".into()));
    assert_eq!(rig.drain(), ["added good=1"]);
    assert_eq!((rig.state.tracker.backlog(), rig.state.tracker.routes[ROUTE].counts.refused), (1, 1));
    rig.pass(1);
    assert_eq!(rig.drain(), ["added bad=1"]);
}

#[test]
fn an_object_that_always_fails_delays_no_other() {
    let mut rig = Rig::new(&route("orderBy: cluster"));
    rig.write("stuck", 2, 1);
    for _ in 0..20 {
        rig.pass(30);
        let batch = rig.take();
        rig.answer(&batch, &down());
    }
    rig.write("other", 3, 1);
    assert_eq!(run_picky_sink(&mut rig, 1, |event| event.object.name == "stuck"), ["added other=1"]);
}

/// Runs a sink that fails whatever `fails` picks, in steps of 100 ms. Gives what it accepted.
fn run_picky_sink(rig: &mut Rig, seconds: u64, fails: impl Fn(&Event) -> bool) -> Vec<String> {
    let mut accepted = Vec::new();
    for _ in 0..seconds * 10 {
        while let Ok(batch) = rig.state.take(SINK, rig.now) {
            let verdict = |sent: &Outgoing| if fails(&sent.event) { down() } else { Verdict::Delivered };
            let verdicts: Vec<_> = batch.iter().map(|sent| (sent.key.clone(), verdict(sent))).collect();
            rig.state.tracker.settle(SINK, &verdicts, rig.now);
            let good: Vec<_> = batch.into_iter().filter(|sent| !fails(&sent.event)).collect();
            accepted.extend(summary(&good));
        }
        rig.now.0 += 100;
    }
    accepted
}

#[test]
fn a_deletion_that_always_fails_holds_back_only_its_namesake() {
    let mut rig = Rig::new(&route("orderBy: namespace"));
    rig.write("p", 2, 1);
    rig.drain();
    rig.delete("p", 3);
    rig.write("p#2", 4, 1);
    rig.write("other", 5, 1);
    assert_eq!(run_picky_sink(&mut rig, 60, |event| event.change == Change::Deleted), ["added other=1"]);
    assert_eq!(run_picky_sink(&mut rig, 60, |_| false), ["deleted p", "added p#2=1"]);
}

#[test]
fn a_healthy_change_is_sent_within_seconds_however_many_others_fail() {
    for failing_for in [0, 5, 600] {
        let mut rig = Rig::new(&route(""));
        let is_bad = |event: &Event| event.object.name != "healthy";
        for number in 0..3000 {
            rig.write(&format!("bad{number}"), 2 + number, 1);
        }
        run_picky_sink(&mut rig, failing_for, is_bad);
        rig.write("healthy", 5000, 1);
        assert_eq!(run_picky_sink(&mut rig, 8, is_bad), ["added healthy=1"], "after {failing_for} s");

        run_picky_sink(&mut rig, 60, is_bad);
        rig.write("healthy", 5001, 2);
        assert_eq!(run_picky_sink(&mut rig, 3, is_bad), ["changed healthy=2"], "after {failing_for} s");
    }
}

#[test]
fn an_outage_costs_neither_memory_nor_calls_by_its_length() {
    let mut rig = Rig::new(&format!("{}\ntuning: {{outboxBytes: 2000}}", route("")));
    let mut calls = 0;
    for version in 2..3602 {
        rig.write(&format!("p{}", version % 100), version, version);
        rig.pass(1);
        while let Ok(batch) = rig.state.take(SINK, rig.now) {
            rig.answer(&batch, &down());
            calls += 1;
        }
        assert!(rig.state.tracker.outboxes[SINK].bytes <= 2000 && rig.state.tracker.backlog() <= 100);
    }
    assert!((100..260).contains(&calls), "{calls} calls in an hour, at one in 15 to 30 s");
}

#[test]
fn a_sink_backs_off_even_if_every_message_first_failed_just_after_a_delivery() {
    let mut rig = Rig::new(&route(""));
    rig.write("delivered", 2, 1);
    rig.drain();
    rig.pass(1);
    // These are few enough to be tried in the ten seconds for which the sink counts as up.
    for number in 0..1000 {
        rig.write(&format!("p{number}"), 3 + number, 1);
    }
    let mut rounds_in_a_minute = || {
        let rounds = (0..600).filter(|_| {
            rig.now.0 += 100;
            let batches: Vec<_> = std::iter::from_fn(|| rig.state.take(SINK, rig.now).ok()).collect();
            for batch in &batches {
                rig.answer(batch, &down());
            }
            !batches.is_empty()
        });
        rounds.count()
    };
    rounds_in_a_minute();
    let rounds = rounds_in_a_minute();
    assert!((1..=5).contains(&rounds), "{rounds} rounds of calls in the second minute, at one in 15 to 30 s");
}

#[test]
fn retry_after_pauses_the_whole_sink() {
    let mut rig = Rig::new(&route(""));
    rig.write("a", 2, 1);
    let batch = rig.take();
    rig.answer(&batch, &Verdict::TargetDown { reason: String::new(), retry_after: Some(Duration::from_secs(90)) });
    rig.write("b", 3, 1);
    rig.pass(89);
    assert_eq!(rig.drain(), NOTHING);
    rig.pass(1);
    assert_eq!(rig.drain().len(), 2);
}

#[test]
fn a_dropped_payload_is_taken_only_from_a_read_that_shows_the_state_owed() {
    let mut rig = Rig::new(&format!("{}\ntuning: {{outboxBytes: 1}}", route("")));
    rig.write("a", 2, 1);
    rig.write("b", 4, 2);
    assert!(!rig.reread(&pod("b", 4, 2)), "there is no room yet");
    assert_eq!(rig.drain(), ["added a=1"]);
    assert_eq!(rig.wants(Read::Payload).len(), 1);

    rig.reread(&pod("b", 3, 1));
    rig.reread(&pod("b", 6, 3));
    assert_eq!(rig.drain(), NOTHING);
    rig.reread(&pod("b", 5, 2));
    assert_eq!(rig.take()[0].event.decode::<Value>().unwrap()["metadata"]["resourceVersion"], "4");
}

#[test]
fn it_sends_at_once_when_idle_and_fills_batches_when_busy() {
    let mut rig = Rig::new(&route(""));
    let sizes: Vec<_> = (2..23)
        .map(|version| {
            rig.write(&format!("p{version}"), version, 1);
            rig.take().len()
        })
        .filter(|size| *size > 0)
        .collect();
    assert_eq!(sizes, [1, 10, 10]);
}

#[test]
fn during_a_list_only_the_first_call_goes_before_its_batch_is_full() {
    let mut rig = Rig::unlisted(&route(""));
    assert_eq!(rig.request(), Request::List);
    rig.step(Answer::ListBegan).unwrap();
    let mut batches = Vec::new();
    for number in 1..=13 {
        let sightings = rig.state.plan().sightings(WATCH, &pod(&format!("p{number}"), number, 0)).unwrap();
        rig.step(Answer::Item(&sightings)).unwrap();
        batches.push(rig.drain().len());
    }
    rig.step(Answer::ListEnded(Version::Number(13))).unwrap();
    batches.push(rig.drain().len());
    assert_eq!(batches, [1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 10, 0, 0, 2]);
}

#[test]
fn a_deletion_keeps_its_place_in_its_group_while_a_read_checks_it() {
    let mut rig = Rig::new(&route("orderBy: cluster").edited("kind: Pod", "kind: Pod, labelSelector: team"));
    rig.write("a", 2, 1);
    rig.write("b", 3, 1);
    rig.drain();
    rig.delete("a", 4);
    rig.write("b", 5, 2);
    assert_eq!(rig.drain(), NOTHING);
    rig.verify(&[]);
    assert_eq!(rig.drain(), ["deleted a", "changed b=2"]);
}

fn ten_in_one_group() -> (Rig, Vec<String>) {
    let mut rig = Rig::new(&route("orderBy: cluster"));
    for number in 0..10 {
        rig.write(&format!("p{number}"), 2 + number, 1);
    }
    (rig, (0..10).map(|number| format!("added p{number}=1")).collect())
}

#[test]
fn an_outage_of_any_length_keeps_a_groups_order() {
    for seconds in [1, 5, 40, 3600] {
        let (mut rig, in_order) = ten_in_one_group();
        run_picky_sink(&mut rig, seconds, |_| true);
        assert_eq!(run_picky_sink(&mut rig, 31, |_| false), in_order, "after {seconds} s");
    }
}

#[test]
fn after_an_outage_all_that_was_tried_goes_with_the_first_success() {
    let mut rig = Rig::new(&route(""));
    for number in 0..20 {
        rig.write(&format!("p{number}"), 2 + number, 1);
    }
    run_picky_sink(&mut rig, 600, |_| true);
    let first_success = std::iter::repeat_with(|| {
        rig.now.0 += 10;
        rig.drain().len()
    });
    assert_eq!(first_success.take(4000).find(|sent| *sent > 0), Some(20));
}

#[test]
fn a_skipped_message_is_no_sign_that_an_outage_has_ended() {
    let mut rig = Rig::new(&route(""));
    let mut tries = 0;
    for version in 2..602 {
        rig.write(&format!("p{version}"), version, version % 2);
        rig.pass(1);
        while let Ok(batch) = rig.state.take(SINK, rig.now) {
            let is_skipped = |sent: &Outgoing| sent.event.decode::<Value>().unwrap()["spec"] == 0;
            let verdict = |sent: &Outgoing| if is_skipped(sent) { Verdict::Skipped } else { down() };
            let verdicts: Vec<_> = batch.iter().map(|sent| (sent.key.clone(), verdict(sent))).collect();
            rig.state.tracker.settle(SINK, &verdicts, rig.now);
            tries += 1;
        }
    }
    assert!(tries < 500, "{tries} calls in ten minutes");
}
