//! A route's `changesOnly`.

use super::*;

fn quiet(rest: &str) -> String {
    route(&format!("changesOnly: true, {rest}"))
}

/// A Pod that was created at `second`. The rig starts at second 1000.
fn created(second: i64, name: &str, version: u64, spec: u64) -> Vec<u8> {
    let mut pod: Value = serde_json::from_slice(&pod(name, version, spec)).unwrap();
    pod["metadata"]["creationTimestamp"] = jiff::Timestamp::from_second(second).unwrap().to_string().into();
    pod.to_string().into_bytes()
}

#[test]
fn the_first_list_is_silent_and_all_that_follows_is_sent() {
    let mut rig = Rig::unlisted(&quiet("when: object.spec > 0"));
    rig.list(4, &[created(900, "a", 2, 1), created(900, "b", 3, 1), created(900, "c", 4, 0)]).unwrap();
    assert_eq!(rig.drain(), NOTHING);
    rig.list(7, &[created(900, "a", 5, 2), created(900, "c", 6, 1)]).unwrap();
    assert_eq!(rig.drain(), ["changed a=2", "added c=1", "deleted b"]);
}

#[test]
fn a_first_list_that_comes_late_is_silent_only_for_what_was_there_at_the_start() {
    let mut rig = Rig::unlisted(&quiet(""));
    rig.pass(100);
    let mut rig = rig.restarted(&quiet(""), false);
    rig.list(3, &[created(1000, "before", 2, 1), created(1050, "after", 3, 1)]).unwrap();
    assert_eq!(rig.drain(), ["added after=1"]);
}

/// Stops at second 1100 with `owed` unsent, and gives what is sent after an edit.
fn sent_after_edit(edited: &str) -> Vec<String> {
    let before = [created(900, "same", 2, 1), created(900, "moves", 3, 1), created(900, "outside", 4, 0)];
    let mut rig = Rig::unlisted(&quiet("when: object.spec > 0"));
    rig.list(4, &before).unwrap();
    rig.observe(&created(1010, "owed", 5, 5), false);
    rig.pass(100);

    let mut rig = rig.restarted(edited, true);
    let [same, _, outside] = before;
    rig.list(7, &[same, created(900, "moves", 6, 5), outside, created(1010, "owed", 5, 5), created(1150, "new", 7, 5)])
        .unwrap();
    rig.pass(1);
    let mut sent = rig.drain();
    sent.sort();
    sent
}

#[test]
fn an_edit_keeps_what_is_owed_and_sends_only_what_has_really_changed() {
    let news = ["added new=5", "added owed=5", "changed moves=5"];
    assert_eq!(sent_after_edit(&quiet("when: object.spec > 0").edited("sink: a", "sink: b")), news);
    assert_eq!(sent_after_edit(&quiet("when: object.spec >= 0")), news, "a wider selection");
    let narrower = sent_after_edit(&quiet("when: object.spec > 1"));
    assert_eq!(narrower, [&news[..], &["deleted same"]].concat(), "a narrower one closes what it leaves out");
    assert_eq!(sent_after_edit(&quiet("when: object.spec > 0").edited("[spec]", "[spec, status]")), news[..2]);
}

#[test]
fn taking_the_key_away_sends_what_was_withheld() {
    assert!(sent_after_edit(&route("when: object.spec > 0")).contains(&"resynced same=1".into()));
}
