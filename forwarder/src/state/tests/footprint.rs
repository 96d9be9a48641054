//! Counted, not timed, so the figures are the same on every run. Each limit is about a tenth above its figure.

use allocation_counter::measure;

use super::*;

const OBJECTS: u32 = 10_000;

/// With names as long as a Deployment's Pods have, and bulk that the route has not chosen.
fn bulky_pod(number: u32, version: u32) -> Vec<u8> {
    let (name, uid) = (format!("checkout-7d9c8b6f54-{number:05}"), format!("{number:036}"));
    let metadata = json!({"namespace": "team-shop", "name": name, "uid": uid, "resourceVersion": version.to_string()});
    let status = json!({"conditions": vec![json!({"type": "Ready", "lastProbeTime": version}); 50]});
    json!({"metadata": metadata, "spec": "x".repeat(500), "status": status}).to_string().into_bytes()
}

#[test]
fn a_tracked_object_keeps_few_bytes_on_the_heap() {
    let mut rig = Rig::new(&route(""));
    let heap = measure(|| {
        for number in 0..OBJECTS {
            rig.observe(&bulky_pod(number, 2), false);
            assert_eq!(rig.drain().len(), 1);
        }
    });
    assert_eq!(rig.state.tracked(ROUTE), OBJECTS as usize);
    let each = heap.bytes_current / i64::from(OBJECTS);
    assert!(each <= 200, "{each} bytes");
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
