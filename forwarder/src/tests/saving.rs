use super::*;

#[test]
fn after_a_crash_a_list_owes_all_that_moved_until_the_watch_has_caught_up() {
    let mut rig = Rig::new(&route(""));
    rig.list(3, &[pod("moved", 2, "A"), pod("still", 3, "A")]).unwrap();
    rig.drain();
    let sent_after_list = |checkpoint: &[u8]| {
        let mut rig = Rig::loaded(&route(""), checkpoint);
        rig.list(9, &[pod("moved", 8, "A"), pod("still", 3, "A")]).unwrap();
        rig.drain()
    };
    assert_eq!(sent_after_list(&rig.save(true)), NOTHING);
    let crashed = rig.save(false);
    assert_eq!(sent_after_list(&crashed), [r#"resynced moved="A""#]);

    let mut rig = Rig::loaded(&route(""), &crashed);
    rig.step(Answer::CurrentVersion(Version::Number(5))).unwrap();
    assert_eq!(sent_after_list(&rig.save(true)).len(), 1, "a stop while catching up is not clean");
    rig.step(Answer::Bookmark(Version::Number(5))).unwrap();
    assert_eq!(sent_after_list(&rig.save(true)), NOTHING);
}

#[test]
fn a_new_sink_is_sent_everything_and_the_deletions_in_between() {
    let mut rig = Rig::new(&route(""));
    rig.list(3, &[pod("gone", 2, 1), pod("kept", 3, 1)]).unwrap();
    rig.drain();
    let mut rig = Rig::loaded(&route("").edited("sink: a", "sink: b"), &rig.save(true));
    assert_eq!(rig.state.watchers[WATCH].position(), None);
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
    assert_eq!(Rig::loaded(&route(""), &rig.save(true)).drain(), ["deleted p#9", "deleted p#1"]);
}

/// The seconds until the next save is due.
pub fn next_save(rig: &mut Rig) -> u64 {
    rig.state.save_is_due(rig.now).err().map_or(0, |Wait(due)| due.unwrap().since(rig.now).as_secs())
}

#[test]
fn a_write_to_no_chosen_field_is_not_journalled_and_an_idle_forwarder_saves_once_a_minute() {
    let mut rig = Rig::new(&route(""));
    rig.write("p", 2, 1);
    rig.drain();
    let snapshot = rig.save(false).len();
    rig.write("p", 3, 1);
    assert_eq!(next_save(&mut rig), 60);
    let entry = gunzip(&rig.save(false)[snapshot..]);
    assert!(entry.contains(r#""position":"3""#) && !entry.contains("n/p/"), "{entry}");

    rig.write("p", 4, 2);
    assert_eq!(next_save(&mut rig), 10);
}

#[test]
fn the_journal_is_folded_once_it_outgrows_the_snapshot() {
    let mut rig = Rig::new(&route(""));
    let pods: Vec<_> = (0..1000).map(|number| pod(&format!("p{number}"), 2, number)).collect();
    rig.list(2, &pods).unwrap();
    rig.drain();
    let snapshot = rig.save(false).len();
    let sizes: Vec<_> = (3..500)
        .map(|version| {
            rig.write("p0", version, version);
            rig.drain();
            rig.save(false).len()
        })
        .collect();
    let folds = sizes.windows(2).filter(|pair| pair[1] < pair[0]).count();
    assert!((1..10).contains(&folds), "{folds} folds");
    assert!(sizes.iter().all(|size| *size < snapshot * 21 / 10));
}

#[test]
fn a_save_shows_one_moment_though_the_watch_goes_on_while_it_is_drawn_up() {
    let mut rig = Rig::new(&route(""));
    let mut live: Vec<_> = (0..20).map(|number| (format!("p{number:02}"), 2)).collect();
    let pods =
        |live: &[(String, u64)]| live.iter().map(|(name, version)| pod(name, *version, *version)).collect::<Vec<_>>();
    rig.list(2, &pods(&live)).unwrap();
    rig.drain();

    // More changes come between two slices than a slice holds, before and behind where it has got to.
    let mut version = 2;
    let checkpoint = rig.save_around(true, |rig| {
        for place in [0, 7, 19] {
            version += 2;
            rig.delete(&live[place].0, version - 1);
            live[place] = (format!("p{place:02}#{version}"), version);
            rig.write(&live[place].0, version, version);
        }
        rig.drain();
    });
    let mut next = Rig::loaded(&route(""), &checkpoint);
    assert_eq!(
        (next.state.watchers[WATCH].position(), next.state.tracker.backlog()),
        (Some(&Version::Number(version)), rig.state.tracker.backlog())
    );
    next.list(version, &pods(&live)).unwrap();
    assert_eq!(next.state.tracker.routes[ROUTE].counts.suppressed, 20);
}

#[test]
fn a_checkpoint_that_is_old_and_not_clean_may_be_from_a_backup_so_everything_is_sent_again() {
    for (is_clean, minutes, expected) in [(true, 600, 0), (false, 5, 0), (false, 6, 1)] {
        let mut rig = Rig::new(&route(""));
        rig.write("p", 2, 1);
        rig.drain();
        let saved = decode(&rig.save(is_clean)).unwrap();
        rig.pass(minutes * 60);
        assert_eq!(load(&mut rig.state, saved, rig.now).is_suspect, expected == 1);

        // The resend is still owed after a clean stop.
        let mut rig = Rig::loaded(&route(""), &rig.save(true));
        rig.list(2, &[pod("p", 2, 1)]).unwrap();
        assert_eq!(rig.drain().len(), expected, "{is_clean}, {minutes} minutes");
    }
}

#[test]
fn the_restore_of_a_checkpoint_that_was_deleted_is_a_rollback_and_no_successor() {
    let deleted = Mark { writer: "first".into(), saves: Mark::default().next_save(Time(1_000_000)) + 50 };
    let mut ours = Mark { writer: "second".into(), saves: Mark::default().next_save(Time(1_060_000)) };
    assert_eq!(deleted.clone().compare_with_stored(Some(&ours)), Err(TakenOver));
    assert_eq!(ours.compare_with_stored(Some(&deleted)), Ok(Some(OutsideChange::RolledBack)));
}
