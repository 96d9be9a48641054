use super::*;

/// A rig at version 6, with three objects delivered.
fn rig_with_three_objects() -> Rig {
    let mut rig = Rig::new(&route(""));
    rig.write("edited", 3, 2);
    rig.write("reborn#2", 5, 1);
    rig.write("new", 6, 1);
    rig.drain();
    rig
}

#[test]
fn a_stale_list_deletes_nothing_and_brings_nothing_back() {
    for stale in [vec![], vec![pod("edited", 2, 1)], vec![pod("reborn", 2, 1)], vec![pod("deleted", 2, 1)]] {
        let mut rig = rig_with_three_objects();
        assert_eq!(rig.list(4, &stale), Err(Halt::Stale));
        assert_eq!(rig.drain(), NOTHING);
    }
}

#[test]
fn after_the_third_stale_answer_the_cluster_is_taken_as_it_is() {
    let mut rig = rig_with_three_objects();
    let restored = [pod("edited", 2, 1), pod("reborn", 2, 1)];
    let halts = [(); 3].map(|()| rig.list(4, &restored).unwrap_err());
    assert_eq!(halts, [Halt::Stale, Halt::Stale, Halt::Restored]);
    rig.list(4, &restored).unwrap();
    assert_eq!(rig.drain(), ["changed edited=1", "deleted reborn#2", "deleted new", "added reborn=1"]);
}

#[test]
fn once_a_silent_server_has_been_seen_behind_only_a_list_ends_the_doubt() {
    let mut rig = rig_with_three_objects();
    rig.step(Answer::Silence).unwrap();
    assert_eq!(rig.request(), Request::CurrentVersion);
    rig.step(Answer::CurrentVersion(Version::Number(6))).unwrap();
    assert_eq!(rig.request(), Request::Watch(Version::Number(6)));

    rig.step(Answer::Silence).unwrap();
    assert_eq!(rig.step(Answer::CurrentVersion(Version::Number(4))), Err(Halt::Stale));
    for watch_error in [Answer::Failed, Answer::Silence, Answer::Expired] {
        rig.step(watch_error).unwrap();
        assert_eq!(rig.request(), Request::List);
    }
}

#[test]
fn a_kind_is_gone_only_when_a_crd_that_was_seen_is_not_found() {
    use Lookup::{Found, NotFound, Unknown};
    for (while_served, afterwards, deletions) in [
        (&[Found][..], NotFound, 3),
        (&[Found, NotFound], NotFound, 3),
        (&[Found], Found, 0),
        (&[Found], Unknown, 0),
        (&[NotFound], NotFound, 0),
        (&[Unknown], NotFound, 0),
    ] {
        let mut rig = rig_with_three_objects();
        for &crd in while_served {
            rig.step(Answer::Served { plural: "pods", crd }).unwrap();
        }
        rig.step(Answer::NotServed { crd: afterwards }).unwrap();
        assert_eq!(rig.drain().len(), deletions, "{while_served:?}, then {afterwards:?}");
    }
}

#[test]
fn a_kind_that_is_listed_after_its_crd_has_gone_no_longer_depends_on_it() {
    let mut rig = Rig::new(&route(""));
    for crd in [Lookup::Found, Lookup::NotFound] {
        rig.step(Answer::Served { plural: "pods", crd }).unwrap();
    }
    rig.list(2, &[pod("aggregated", 2, 1)]).unwrap();
    rig.step(Answer::NotServed { crd: Lookup::NotFound }).unwrap();
    assert_eq!(rig.drain(), ["added aggregated=1"]);
}
