use super::{
    checkpoint::{Move, Saved},
    *,
};

const DAY: u64 = 24 * 3600 * 1000;

fn saved_with_a_pod() -> Saved {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, 1);
    rig.drain();
    decode(&rig.save(true)).unwrap()
}

fn match_with(saved: &mut Saved, yaml: &str, held: &[RouteId]) -> Vec<Move> {
    saved.match_routes(&configure(yaml).0, &held.iter().copied().collect(), Time(0))
}

#[test]
fn a_route_that_comes_back_under_its_own_or_a_new_name_reports_what_was_deleted_meanwhile() {
    let other = route("when: object.spec > 0").edited("name: r", "name: other");
    for yaml in [route(""), route("").edited("name: r", "name: renamed")] {
        let mut saved = saved_with_a_pod();
        assert_eq!(match_with(&mut saved, &other, &[]), [Move::Shelved("r".into())]);
        match_with(&mut saved, &yaml, &[]);
        assert!(saved.shelf.is_empty());

        let mut rig = Rig::unlisted(&yaml);
        load(&mut rig.state, saved, rig.now);
        rig.list(3, &[]).unwrap();
        assert_eq!(rig.drain(), ["deleted p"]);
    }
}

#[test]
fn a_routes_state_is_kept_for_a_week_and_for_as_long_as_it_is_held() {
    let mut saved = saved_with_a_pod();
    assert_eq!(match_with(&mut saved, &route(""), &[ROUTE]), [Move::Shelved("r".into())]);
    let (plan, _) = configure(&route(""));
    assert!(saved.shelf.expire(&plan, &[ROUTE].into(), Time(30 * DAY)).is_empty());
    assert!(saved.shelf.expire(&plan, &[].into(), Time(37 * DAY)).is_empty());
    assert_eq!(saved.shelf.expire(&plan, &[].into(), Time(38 * DAY)), ["r"]);
}

#[test]
fn a_route_that_is_removed_while_it_owes_events_is_named_with_its_backlog() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, 1);
    let mut saved = decode(&rig.save(true)).unwrap();
    let other = route("when: object.spec > 0").edited("name: r", "name: other");
    match_with(&mut saved, &other, &[]);
    assert_eq!(saved.shelf.backlogs(&configure(&other).0), [("r".into(), 1)].into());
}
