use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use super::{checkpoint::Unreadable, *};

/// The same history in each format, before compression.
pub const FORMAT_1: &str = include_str!("../../fixtures/checkpoint-v1.jsonl");
pub const FORMAT_2: &str = include_str!("../../fixtures/checkpoint-v2.jsonl");
pub const WITH_REPORTS: &str = include_str!("../../fixtures/checkpoint-v2-reports.jsonl");

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = GzEncoder::new(Vec::new(), Compression::fast());
    out.write_all(text.as_ref()).unwrap();
    out.finish().unwrap()
}

pub fn follow_up_route() -> String {
    route("followUp: [30s], resync: 1h")
}

/// A snapshot and one journal entry, and the length of the snapshot.
fn checkpoint() -> (Vec<u8>, usize) {
    let mut rig = Rig::new(&follow_up_route());
    rig.write("quiet", 2, 1);
    rig.write("gone", 3, 1);
    rig.drain();
    let snapshot = rig.save(false).len();
    rig.write("unsent", 4, 2);
    rig.delete("gone", 5);
    (rig.save(true), snapshot)
}

/// With the optional keys for reports, failures and selectors.
#[test]
fn this_release_writes_and_opens_its_sample() {
    let settings = "when: object.spec > 0, previous: true, changesOnly: true";
    let yaml = route(settings).edited("kind: Pod", "kind: Pod, labelSelector: team");
    let mut rig = Rig::unlisted(&yaml);
    rig.list(2, &[pod("failing", 2, 1), pod("doubtful", 2, 1)]).unwrap();
    rig.write("failing", 3, 2);
    rig.try_once(&failed());
    rig.write("failing", 4, 0);
    rig.write("doubtful", 5, 2);
    rig.try_once(&down());
    rig.write("left", 6, 1);
    rig.delete("left", 7);
    let written = gunzip(&rig.save(true));
    assert_eq!(written, WITH_REPORTS);

    let mut rig = Rig::loaded(&yaml, &gzip(WITH_REPORTS));
    rig.verify(&["left"]);
    rig.write("doubtful", 8, 1);
    let first = ["changed failing=2, was 1", "changed doubtful=1, was 2", "added left=1"];
    assert_eq!(rig.drain(), [&first[..], &["deleted failing, was 2", "deleted left, was 1"]].concat());
}

#[test]
fn every_format_opens_whole() {
    let with_later_keys = FORMAT_2.edited(r#""seen""#, r#""previous":{"spec":1},"heldUntil":5,"seen""#);
    for text in [FORMAT_1, FORMAT_2, &with_later_keys] {
        let mut rig = Rig::loaded(&follow_up_route(), &gzip(text));
        assert_eq!(rig.state.watchers[WATCH].position(), Some(&Version::Number(5)));
        rig.list(7, &[pod("quiet", 6, 1), pod("unsent", 4, 2)]).unwrap();
        assert_eq!(rig.drain(), ["added unsent=2", "deleted gone"]);

        rig.pass(30);
        assert_eq!(rig.state.tracker.backlog(), 2, "the follow-ups");
    }
}

/// With every optional key that `for`, `cooldown`, `previous` and `changesOnly` add.
#[test]
fn the_sample_with_clocks_and_previous_states_opens_whole() {
    const SAMPLE: &str = include_str!("../../fixtures/checkpoint-v2-clocks.jsonl");
    let yaml = route("when: object.spec > 0, for: 1m, cooldown: 1h, previous: true, changesOnly: true");
    let mut rig = Rig::loaded(&yaml, &gzip(SAMPLE));
    rig.pass(60);
    rig.reread(&pod("new", 5, 1));
    assert_eq!(rig.drain(), ["added new=1"]);
    rig.pass(3540);
    assert_eq!(rig.drain(), ["deleted old, was 2"]);
}

#[test]
fn a_checkpoint_that_cannot_be_used_says_why() {
    for text in [FORMAT_1, FORMAT_2] {
        let whole = gzip(text);
        for (bytes, reason) in [
            (whole[..whole.len() - 4].to_vec(), Unreadable::Damaged),
            (Encoder::snapshot(None).finish(), Unreadable::Damaged),
            (b"not gzip at all".to_vec(), Unreadable::NoHeader),
            (gzip("a user's own archive"), Unreadable::NoHeader),
            (gzip(r#"{"format":3}"#), Unreadable::Later(3)),
        ] {
            assert_eq!(decode(&bytes).unwrap_err(), reason);
        }
    }
}

#[test]
fn a_journal_that_is_torn_or_damaged_anywhere_costs_only_its_tail() {
    let (whole, snapshot) = checkpoint();
    let torn = (snapshot + 1..whole.len()).map(|length| whole[..length].to_vec());
    // A member's first ten bytes are a header, which no checksum covers and nothing depends on.
    let damaged = (snapshot + 10..whole.len()).map(|place| {
        let mut bytes = whole.clone();
        bytes[place] = !bytes[place];
        bytes
    });
    for bytes in torn.chain(damaged) {
        assert!(decode(&bytes).unwrap().is_torn);
        let mut rig = Rig::loaded(&follow_up_route(), &bytes);
        assert_eq!(rig.state.watchers[WATCH].position(), Some(&Version::Number(3)));
        rig.list(7, &[pod("quiet", 6, 1), pod("unsent", 4, 2)]).unwrap();
        assert_eq!(rig.drain(), ["added unsent=2", "deleted gone", "resynced quiet=1"]);
    }
}
