use std::io::Write;

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use super::*;

/// What release 0.1 stored, before compression.
const FORMAT_1: &str = include_str!("../../../fixtures/checkpoint-v1.jsonl");

fn gzip(text: &str) -> Vec<u8> {
    let mut out = GzEncoder::new(Vec::new(), Compression::fast());
    out.write_all(text.as_bytes()).unwrap();
    out.finish().unwrap()
}

fn follow_up_route() -> String {
    route("followUp: [30s], resync: 1h")
}

#[test]
fn format_1_is_what_this_release_writes() {
    let mut rig = Rig::new(&follow_up_route());
    rig.write("quiet", 2, 1);
    rig.write("gone", 3, 1);
    rig.drain();
    rig.write("unsent", 4, 2);
    rig.delete("gone", 5);
    let saved = rig.state.save(Some("uid"), true);
    assert_eq!(std::io::read_to_string(GzDecoder::new(&saved[..])).unwrap(), FORMAT_1.trim_end());
}

#[test]
fn format_1_opens_whole() {
    let mut rig = Rig::restored(&follow_up_route(), &gzip(FORMAT_1));
    assert_eq!(rig.state.position(WATCH), Some(&Version::Number(5)));
    let pods = [pod("quiet", 6, 1), pod("unsent", 4, 2)];
    rig.list(7, &pods).unwrap();
    assert_eq!(rig.drain(), ["deleted gone", "added unsent=2"]);

    rig.pass(30);
    assert_eq!(rig.state.backlog(), 2, "the follow-ups");
}

#[test]
fn a_checkpoint_that_cannot_be_used_says_why() {
    let whole = gzip(FORMAT_1);
    for (bytes, reason) in [
        (whole[..whole.len() - 4].to_vec(), "damaged"),
        (b"not gzip at all".to_vec(), "damaged"),
        (gzip(&FORMAT_1.replace(r#""cluster":"c""#, r#""cluster":"d""#)), "from the cluster \"d\""),
        (gzip(&FORMAT_1.replace(r#""uid""#, r#""other""#)), "another cluster of the same name"),
        (gzip(r#"{"format":2}"#), "from a later release"),
    ] {
        let Rig { state, now } = Rig::unlisted(&follow_up_route());
        let error = state.restore(&bytes, Some("uid"), now).err().unwrap().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn after_a_crash_a_list_owes_all_that_moved_until_the_watch_has_caught_up() {
    let mut rig = Rig::new(&route(""));
    rig.list(3, &[pod("moved", 2, "A"), pod("still", 3, "A")]).unwrap();
    rig.drain();
    let sent_after_list = |checkpoint: &[u8]| {
        let mut rig = Rig::restored(&route(""), checkpoint);
        rig.list(9, &[pod("moved", 8, "A"), pod("still", 3, "A")]).unwrap();
        rig.drain()
    };
    assert_eq!(sent_after_list(&rig.state.save(None, true)), NOTHING);
    let crashed = rig.state.save(None, false);
    assert_eq!(sent_after_list(&crashed), [r#"resynced moved="A""#]);

    let mut rig = Rig::restored(&route(""), &crashed);
    rig.step(Answer::CurrentVersion(Version::Number(5))).unwrap();
    assert_eq!(sent_after_list(&rig.state.save(None, true)).len(), 1, "a stop while catching up is not clean");
    rig.step(Answer::Bookmark(Version::Number(5))).unwrap();
    assert_eq!(sent_after_list(&rig.state.save(None, true)), NOTHING);
}

#[test]
fn a_new_sink_is_sent_everything_and_the_deletions_in_between() {
    let mut rig = Rig::new(&route(""));
    rig.list(3, &[pod("gone", 2, 1), pod("kept", 3, 1)]).unwrap();
    rig.drain();
    let mut rig = Rig::restored(&route("").replace("sink: a", "sink: b"), &rig.state.save(None, true));
    assert_eq!(rig.state.position(WATCH), None);
    rig.list(4, &[pod("kept", 3, 1)]).unwrap();
    assert_eq!(rig.drain(), ["deleted gone", "resynced kept=1"]);
}

#[test]
fn deletions_keep_their_order_across_a_restart() {
    let mut rig = Rig::new(&route(""));
    for (version, name) in [(2, "p#9"), (4, "p#1")] {
        rig.write(name, version, 1);
        rig.delete(name, version + 1);
    }
    assert_eq!(Rig::restored(&route(""), &rig.state.save(None, true)).drain(), ["deleted p#9", "deleted p#1"]);
}

#[test]
fn a_write_to_no_chosen_field_leaves_only_a_position_to_save() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, 1);
    rig.drain();
    rig.state.save(None, false);
    rig.write("p", 3, 1);
    assert_eq!(rig.state.unsaved, Unsaved::Position);
}
