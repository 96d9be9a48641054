//! Real input, damaged at random, through what the forwarder parses. `tests/fuzz` runs these for longer.

use proptest::{
    prelude::*,
    sample::{Index, select},
};
use watchpost_event::Verbatim;

use super::{formats::*, *};
use crate::{
    plan::Sighting,
    source::wire::{Frame, Page},
};

const POD: &str = r#"{"kind":"Pod","metadata":{"name":"a","namespace":"n","uid":"u","resourceVersion":"7","annotations":{"watchpost/requested-at":"1"}},"spec":{"id":1.5,"containers":[{"name":"a","image":"é"}]},"data":{"k":"v"},"status":{"conditions":[{"type":"Ready","status":"True"}]}}"#;

/// Fragments that are likely to confuse a parser.
const PIECES: [&[u8]; 24] = [
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b"\"",
    b"\\",
    b" ",
    b"\n",
    b"/",
    b"0",
    b"-",
    b"null",
    b"{}",
    b"[]",
    b"\"\"",
    b"\xff",
    br"\ud800",
    b"1e999",
    b"18446744073709551615",
    br#"{"$serde_json::private::RawValue":"1"}"#,
    br#""metadata":1,"#,
    br#""items":[1],"#,
];

/// Up to four stretches of one of the samples are replaced, by a piece or by another stretch.
fn damaged(samples: Vec<String>) -> impl Strategy<Value = Vec<u8>> {
    let damage = (any::<Index>(), 0..12_usize, prop::option::of(select(&PIECES[..])), any::<Index>(), 0..40_usize);
    (select(samples), prop::collection::vec(damage, 0..5)).prop_map(|(sample, damages)| {
        let mut bytes = sample.into_bytes();
        for (place, length, piece, source, source_length) in damages {
            let stretch = |start: Index, length| {
                let start = start.index(bytes.len() + 1);
                start..bytes.len().min(start + length)
            };
            let replacement = piece.unwrap_or(&bytes[stretch(source, source_length)]).to_vec();
            bytes.splice(stretch(place, length), replacement);
        }
        bytes
    })
}

fn read(json: &[u8]) -> Option<Value> {
    serde_json::from_slice(json).ok().map(|Verbatim(value)| value)
}

fn lines_and_pages() -> Vec<String> {
    let bookmark = r#"{"metadata":{"resourceVersion":"7","annotations":{"k8s.io/initial-events-end":"true"}}}"#;
    vec![
        format!("{{\"type\":\"MODIFIED\",\"object\":{POD}}}\n"),
        r#"{"object": {"a": [1]}, "type": "DELETED"}"#.into(),
        format!(r#"{{"type":"BOOKMARK","object":{bookmark}}}"#),
        r#"{"kind":"List","metadata":{"resourceVersion":"7","continue":"c"},"items":[{"a":1}, {"b":["]"]},2]}"#.into(),
    ]
}

fn projecting_routes() -> Arc<Plan> {
    let routes = [
        "watch: {apiVersion: v1, kind: Pod}",
        "watch: {apiVersion: v1, kind: Secret}, fields: [data, metadata]",
        "watch: {apiVersion: v1, kind: Pod}, fields: ['spec.containers[*].image', 'status.conditions[type=Ready]']",
        "watch: {apiVersion: v1, kind: Pod}, fields: [spec.id], when: 'object.data.k == \"v\"'",
    ];
    let routes: Vec<_> =
        routes.iter().zip(0..).map(|(route, number)| format!("{{name: r{number}, {route}, sink: a}}")).collect();
    configure(&format!("routes: [{}]", routes.join(","))).0
}

static PLAN: std::sync::LazyLock<Arc<Plan>> = std::sync::LazyLock::new(projecting_routes);

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn fuzz_frames_and_pages(json in damaged(lines_and_pages())) {
        let whole = read(&json);
        if let Ok(page) = Page::parse(&json) {
            prop_assert!(serde_json::from_slice::<IgnoredAny>(&json).is_ok(), "a page that is no JSON was accepted");
            if let Some(whole) = &whole {
                let items: Vec<_> = page.items.iter().map(|item| read(item).unwrap()).collect();
                prop_assert_eq!(items, whole["items"].as_array().cloned().unwrap_or_default());
                prop_assert_eq!(&page.version.to_string(), &whole["metadata"]["resourceVersion"]);
            }
        }
        if let Ok(Frame::Deleted(object) | Frame::Modified(object)) = Frame::parse(&json)
            && let Some((object, whole)) = read(object).zip(whole)
        {
            prop_assert_eq!(&object, &whole["object"]);
        }
    }

    #[test]
    fn fuzz_the_projection(json in damaged(vec![POD.into()])) {
        let is_named = |object: &Value| object["metadata"]["name"].is_string();
        // With a key twice, readers may differ in which they take.
        let has_one_metadata = String::from_utf8_lossy(&json).matches("metadata").count() == 1;
        for route in PLAN.routes.keys() {
            let Ok(Sighting { object, .. }) = PLAN.sight(route, &json) else {
                prop_assert!(!(has_one_metadata && read(&json).as_ref().is_some_and(is_named)), "an object was refused");
                continue;
            };
            let mut event = Event::new("id".into(), "c".into(), Change::Added, object.identity().clone());
            event.data = object.to_data("7");
            prop_assert_eq!(Event::parse(event.to_json().as_bytes()).map(|read| read.object.name).ok(), Some(event.object.name));
        }
    }

    #[test]
    fn fuzz_the_checkpoint(text in damaged(vec![FORMAT_1.into(), FORMAT_2.into(), WITH_REPORTS.into()]), rubbish in prop::collection::vec(any::<u8>(), 0..3)) {
        let Ok(saved) = decode(&[gzip(text), rubbish].concat()) else { return Ok(()) };
        let mut rig = Rig::unlisted(&follow_up_route());
        load(&mut rig.state, saved, rig.now);
        let backlog = rig.state.tracker.backlog();
        prop_assert_eq!(Rig::loaded(&follow_up_route(), &rig.save(true)).state.tracker.backlog(), backlog);

        // Whatever the checkpoint held, an empty cluster ends with nothing known and nothing owed.
        rig.state.mend_after_restore();
        rig.list(9, &[]).unwrap();
        rig.verify(&[]);
        for _ in 0..5 {
            rig.pass(60);
            rig.drain();
        }
        prop_assert_eq!((rig.tally().objects, rig.state.tracker.backlog()), (0, 0));
    }
}
