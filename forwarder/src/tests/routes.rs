use super::*;

#[test]
fn a_resync_is_paced_and_a_live_change_goes_first() {
    let mut rig = Rig::new(&format!("{}\ntuning: {{resyncRate: 2}}", route("resync: 1h, events: [changed]")));
    let pods: Vec<_> = (0..5).map(|n| pod(&format!("p{n}"), 2, 0)).collect();
    rig.list(2, &pods).unwrap();
    rig.pass(3599);
    assert_eq!(rig.state.tracker.backlog(), 0);

    rig.pass(1);
    assert!(pods.iter().all(|pod| rig.reread(pod)));
    rig.write("p4", 3, 1);
    assert_eq!(rig.drain(), ["changed p4=1", "resynced p0=0", "resynced p1=0"]);
    rig.pass(1);
    assert_eq!(rig.drain(), ["resynced p2=0", "resynced p3=0"]);
}

#[test]
fn follow_ups_count_from_the_last_change_and_end_with_the_object() {
    let mut rig = Rig::new(&route("followUp: [5m, 30s]"));
    rig.write("p", 2, 1);
    rig.pass(20);
    rig.write("p", 3, 2);
    rig.write("gone", 4, 1);
    rig.delete("gone", 5);
    rig.drain();

    let mut sent = Vec::new();
    for second in 1..1000 {
        rig.pass(1);
        rig.reread(&pod("p", 3, 2));
        sent.extend(rig.drain().into_iter().map(|event| format!("{second}: {event}")));
    }
    assert_eq!(sent, ["30: resynced p=2", "300: resynced p=2"]);
}

#[test]
fn leaving_a_condition_is_a_deletion_and_a_failed_condition_is_not() {
    let mut rig = Rig::new(&route("when: object.spec > 1"));
    let specs = [json!(1), json!(2), json!("text"), json!(0)];
    let sent = (2..).zip(specs).map(|(version, spec)| {
        rig.write("p", version, spec);
        rig.drain().concat()
    });
    assert_eq!(sent.collect::<Vec<_>>(), ["", "added p=2", r#"changed p="text""#, "deleted p"]);
}

#[test]
fn a_filtered_change_cancels_nothing_that_is_owed() {
    let mut rig = Rig::new(&route("events: [added]"));
    rig.write("p", 2, 1);
    rig.write("p", 3, 2);
    rig.delete("p", 4);
    assert_eq!(rig.drain(), ["added p=2"]);
}

/// A Pod whose `watchpost/requested-at` has this value.
pub fn requested(version: u64, spec: u64, at: &str) -> Vec<u8> {
    let mut pod: Value = serde_json::from_slice(&pod("p", version, spec)).unwrap();
    pod["metadata"]["annotations"] = json!({"watchpost/requested-at": at});
    pod.to_string().into_bytes()
}

#[test]
fn a_request_is_sent_on_a_route_that_filters_changes_out_and_other_changes_still_are_not() {
    let filtering = route("events: [added]");
    let mut rig = Rig::new(&filtering);
    rig.write("p", 2, 1);
    rig.observe(&requested(3, 2, "monday"), false);
    assert_eq!(rig.drain(), ["added p=2"]);

    let mut rig = Rig::loaded(&filtering, &rig.save(true));
    let steps = [requested(4, 3, "monday"), requested(5, 3, "tuesday"), pod("p", 6, 3), requested(7, 4, "tuesday")];
    let sent = steps.map(|step| {
        rig.observe(&step, false);
        rig.pass(1);
        rig.drain().concat()
    });
    assert_eq!(sent, ["", "resynced p=3", "", "resynced p=4"]);
}

#[test]
fn a_route_for_deletions_is_never_sent_a_live_object() {
    let deletions = route("events: [deleted]");
    let live = [pod("p", 2, 1)];
    let mut rig = Rig::new(&deletions);
    rig.list(2, &live).unwrap();

    let edited = rig.restarted(&route("events: [deleted], when: object.spec > 0"), true);
    let crashed = rig.save(false);
    let mut long_after_a_crash = Rig::unlisted(&deletions);
    long_after_a_crash.pass(3600);
    load(&mut long_after_a_crash.state, decode(&crashed).unwrap(), long_after_a_crash.now);
    let mut asked = rig.restarted(&deletions, true);
    asked.state.tracker.resend(ROUTE, None, None, Cause::Requested, asked.now);
    let mut with_an_unsent_birth = Rig::new(&route(""));
    with_an_unsent_birth.list(2, &live).unwrap();
    let narrowed = with_an_unsent_birth.restarted(&deletions, true);

    for (case, mut rig) in
        [("edited", edited), ("crashed", long_after_a_crash), ("asked", asked), ("narrowed", narrowed)]
    {
        rig.list(3, &live).unwrap();
        rig.observe(&requested(4, 1, "monday"), false);
        assert_eq!((rig.drain(), rig.state.tracker.backlog()), (Vec::new(), 0), "{case}");
        rig.delete("p", 5);
        assert_eq!(rig.drain(), ["deleted p"], "{case}");
    }
}

#[test]
fn all_sends_everything_again_only_where_the_target_holds_a_copy() {
    for (settings, expected) in [("", 1), ("changesOnly: true", 0), ("events: [changed]", 0), ("events: [deleted]", 0)]
    {
        let mut rig = Rig::new(&route(settings));
        rig.write("p", 2, 1);
        rig.drain();
        Arc::get_mut(&mut rig.state.config).unwrap().lists_resync = true;
        rig.list(2, &[pod("p", 2, 1)]).unwrap();
        assert_eq!(rig.drain().len(), expected, "{settings}");
    }
}

#[test]
fn a_request_that_the_first_release_saw_is_not_sent_again() {
    let mut rig = Rig::new(&route("events: [added]"));
    rig.observe(&requested(2, 1, "monday"), false);
    rig.drain();
    let whole = rig.state.plan().sight(ROUTE, &requested(2, 1, "monday")).unwrap().object.fingerprint();
    let mut saved = decode(&rig.save(true)).unwrap();
    let object = ObjectId::from("n/p/p".to_owned());
    saved.routes.get_mut(&0).unwrap().entries.update(&object, |_, entry| entry.seen.fingerprint = Some(whole));
    load(&mut rig.state, saved, rig.now);
    rig.list(3, &[requested(2, 1, "monday")]).unwrap();
    assert_eq!(rig.drain(), NOTHING);
}

#[test]
fn an_object_that_is_deleted_before_its_payload_is_read_again_is_marked_gone() {
    let no_deletions = route("events: [added, changed]");
    let mut rig = Rig::new(&no_deletions);
    rig.write("p", 2, 1);
    // A mirror's checkpoint holds no payload for a live object.
    let mut rig = Rig::loaded(&no_deletions, &rig.save(true));
    rig.delete("p", 3);
    let sent = rig.take();
    assert_eq!(summary(&sent), ["added p truncated"]);
    assert!(Event::parse(sent[0].event.to_json().as_bytes()).unwrap().gone);
}

#[test]
fn an_object_too_deep_to_read_is_sent_by_identity() {
    let mut rig = Rig::new(&route(""));
    let deep = String::from_utf8(pod("p", 2, 7)).unwrap().replace('7', &["[".repeat(500), "]".repeat(500)].concat());
    rig.observe(deep.as_bytes(), false);
    assert_eq!(rig.drain(), ["added p truncated"]);
}

#[test]
fn an_object_whose_chosen_fields_no_event_can_carry_is_sent_by_identity() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, json!({"$serde_json::private::RawValue": "1"}));
    assert_eq!(rig.drain(), ["added p truncated"]);
}

#[test]
fn routes_on_one_selection_share_a_watch() {
    let (plan, _) = configure(
        "routes:
- {name: x, watch: {apiVersion: v1, kind: Pod, namespaces: [a, b, a]}, sink: a}
- {name: y, watch: {apiVersion: v1, kind: Pod, namespaces: [b]}, fields: [spec], sink: b}",
    );
    assert_eq!(
        plan.watches.iter().map(|watch| watch.routes.clone()).collect::<Vec<_>>(),
        [vec![ROUTE], vec![ROUTE, 1.into()]]
    );
}
