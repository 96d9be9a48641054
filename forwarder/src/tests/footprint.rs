//! Memory use, in counted bytes and allocations, so every run gives the same figures. Each limit is about a tenth above
//! its figure.

use allocation_counter::measure;

use super::*;

const OBJECTS: u32 = 10_000;

/// A Pod of a Deployment with five replicas, in a namespace of 50 Pods. It has bulk that the route has not chosen.
fn bulky_pod(number: u32, version: u32) -> Vec<u8> {
    let hash = |number: u32| format!("{:010x}", xxhash_rust::xxh3::xxh3_64(&number.to_be_bytes()) >> 24);
    let name = format!("checkout-{}-{}", hash(number / 5), &hash(number)[..5]);
    let namespace = format!("team-{:04}", number / 50);
    let uid = uid_of(number.into());
    let metadata = json!({"namespace": namespace, "name": name, "uid": uid, "resourceVersion": version.to_string()});
    let status = json!({"conditions": vec![json!({"type": "Ready", "lastProbeTime": version}); 50]});
    json!({"metadata": metadata, "spec": "x".repeat(500), "status": status}).to_string().into_bytes()
}

fn heap_for_each_object(settings: &str) -> i64 {
    let mut rig = Rig::new(&route(settings));
    let heap = measure(|| {
        for number in 0..OBJECTS {
            rig.observe(&bulky_pod(number, 2), false);
            assert_eq!(rig.drain().len(), 1);
        }
    });
    assert_eq!(rig.tally().objects, OBJECTS as usize);
    heap.bytes_current / i64::from(OBJECTS)
}

#[test]
fn a_tracked_object_keeps_few_bytes_on_the_heap() {
    let each = heap_for_each_object("");
    eprintln!("{each} bytes");
    assert!(each <= 83, "{each} bytes");
}

#[test]
fn an_object_that_is_owed_through_an_outage_keeps_few_bytes_more() {
    let mut rig = Rig::new(&format!("{}\ntuning: {{outboxBytes: 4096}}", route("")));
    let heap = measure(|| {
        for number in 0..OBJECTS {
            rig.observe(&bulky_pod(number, 2), false);
        }
    });
    assert_eq!(rig.state.tracker.backlog(), OBJECTS as usize);
    let more = heap.bytes_current / i64::from(OBJECTS) - heap_for_each_object("");
    eprintln!("{more} bytes more");
    assert!(more <= 45, "{more} bytes");
}

#[test]
fn previous_costs_the_chosen_fields_and_a_few_bytes() {
    let fields = json!({"spec": "x".repeat(500)}).to_string().len();
    let overhead = heap_for_each_object("previous: true") - heap_for_each_object("") - i64::try_from(fields).unwrap();
    eprintln!("{overhead} bytes beyond the fields");
    assert!((0..=40).contains(&overhead), "{overhead} bytes");
}

#[test]
fn an_ignored_event_allocates_little_and_keeps_nothing() {
    let mut rig = Rig::new(&route(""));
    rig.observe(&bulky_pod(0, 2), false);
    rig.drain();
    let update = bulky_pod(0, 3);
    let heap = measure(|| rig.observe(&update, false));
    assert_eq!((rig.drain().len(), heap.bytes_current), (0, 0));
    assert!(heap.count_total <= 44, "{} allocations", heap.count_total);
}

#[test]
fn objects_that_come_and_go_during_an_outage_are_let_go_past_the_limit() {
    let mut rig = Rig::new(&route(""));
    rig.write("handed", 2, 1);
    let handed = rig.take();
    rig.answer(&handed, &Verdict::target_down("down"));
    let mut version = 3;
    let mut come_and_go = |rig: &mut Rig, objects: u64| {
        for _ in 0..objects {
            version += 2;
            rig.write(&format!("job-{version}"), version - 1, 1);
            rig.delete(&format!("job-{version}"), version);
        }
    };
    come_and_go(&mut rig, 20_000);
    let heap = measure(|| come_and_go(&mut rig, 30_000));
    assert!(heap.bytes_current < 100_000, "{} bytes more", heap.bytes_current);
    assert_eq!((rig.state.tracker.backlog(), rig.state.tracker.routes[ROUTE].counts.let_go), (10_001, 40_000));

    rig.list(200_000, &[pod("listed", 199_999, 1)]).unwrap();
    rig.delete("listed", 200_001);
    rig.pass(60);
    let sent = rig.drain();
    for known in ["deleted handed", "deleted listed"] {
        assert!(sent.iter().any(|event| event == known), "the consumer may know of it: {known}");
    }
}
