//! A route's `for` and `cooldown`.

use super::*;

/// This route and the next select the Pods whose `spec` is above 0.
fn waiting() -> String {
    route("when: object.spec > 0, for: 5m")
}

fn cooling(rest: &str) -> String {
    route(&format!("when: object.spec > 0, cooldown: 10s, {rest}"))
}

impl Rig {
    /// Answers a read, if the state wants one, and accepts what is then sent.
    fn read_and_drain(&mut self, present: &[u8]) -> Vec<String> {
        if self.state.tracker.wanted_reads() > 0 {
            self.reread(present);
        }
        self.drain()
    }
}

#[test]
fn an_object_counts_once_it_has_stayed_and_one_that_leaves_sooner_sends_nothing() {
    let mut rig = Rig::new(&waiting());
    rig.write("p", 2, 1);
    rig.write("deleted", 3, 1);
    rig.pass(200);
    rig.delete("deleted", 4);
    rig.write("p", 5, 0);
    rig.write("p", 6, 1);
    rig.pass(299);
    rig.write("p", 7, 2);
    assert_eq!((rig.read_and_drain(&pod("p", 7, 2)).len(), rig.state.tracker.backlog()), (0, 0));

    rig.pass(1);
    assert_eq!(rig.read_and_drain(&pod("p", 7, 2)), ["added p=2"]);
    rig.write("p", 8, 0);
    assert_eq!(rig.drain(), ["deleted p"]);
}

#[test]
fn the_clock_runs_on_through_a_crash_and_an_edit_that_leaves_the_selection_alone() {
    for after in [waiting(), waiting().edited("sink: a", "sink: b")] {
        let mut rig = Rig::new(&waiting());
        rig.save(false);
        rig.write("p", 2, 1);
        rig.pass(1);
        assert!(rig.state.save_is_due(rig.now).is_ok(), "a new clock is saved within a second");
        rig.pass(199);
        let mut rig = rig.restarted(&after, false);
        rig.list(2, &[pod("p", 2, 1)]).unwrap();
        rig.pass(99);
        assert_eq!(rig.read_and_drain(&pod("p", 2, 1)), NOTHING);
        rig.pass(1);
        assert_eq!(rig.read_and_drain(&pod("p", 2, 1)), ["added p=1"]);
    }
}

#[test]
fn an_object_that_left_while_we_were_down_raises_nothing_even_if_it_is_back() {
    let mut rig = Rig::new(&waiting());
    rig.write("p", 2, 1);
    let mut rig = rig.restarted(&waiting(), true);
    rig.pass(3600);
    // The watch has yet to replay versions 3 and 4.
    assert_eq!(rig.read_and_drain(&pod("p", 3, 0)), NOTHING);
    assert_eq!(rig.read_and_drain(&pod("p", 4, 1)), NOTHING);
    rig.write("p", 3, 0);
    rig.write("p", 4, 1);
    assert_eq!(rig.read_and_drain(&pod("p", 4, 1)), NOTHING);
    rig.pass(300);
    assert_eq!(rig.read_and_drain(&pod("p", 4, 1)), ["added p=1"]);
}

#[test]
fn a_resync_passes_over_a_pending_object() {
    let mut rig = Rig::new(&route("for: 5m, resync: 1m"));
    rig.write("p", 2, 1);
    rig.pass(61);
    assert_eq!(rig.state.tracker.backlog(), 0);
}

#[test]
fn of_250_changes_in_five_seconds_the_first_goes_at_once_and_the_last_after_the_cooldown() {
    let mut rig = Rig::new(&cooling(""));
    let began = rig.now;
    let mut sent = Vec::new();
    for step in 1..=1500 {
        if step <= 250 {
            rig.write("p", step + 1, step);
        }
        let seconds = rig.now.since(began).as_secs();
        sent.extend(rig.drain().into_iter().map(|event| format!("{seconds}: {event}")));
        assert_eq!(rig.state.tracker.backlog(), 0, "held events are no backlog");
        rig.now.0 += 20;
        rig.state.tick(rig.now).ok();
        assert!(
            rig.state.tracker.table(ROUTE).entries().backlog().all(|(_, entry)| entry.owed[0].since == rig.now),
            "nor do they come out old"
        );
    }
    assert_eq!(sent, ["0: added p=1", "10: changed p=250"]);
}

#[test]
fn a_cooldown_outlasts_a_restart_and_leaving_the_selection() {
    let yaml = cooling("events: [added, changed]");
    let mut rig = Rig::new(&yaml);
    rig.write("p", 2, 1);
    rig.drain();
    rig.write("p", 3, 0);
    rig.pass(4);
    let mut rig = rig.restarted(&yaml, false);
    rig.write("p", 4, 2);
    rig.pass(5);
    assert_eq!(rig.drain(), NOTHING);
    rig.pass(1);
    assert_eq!(rig.drain(), ["added p=2"]);
}

#[test]
fn a_cooldown_holds_an_objects_leaving_but_no_true_deletion_and_no_namesake() {
    let with_held_departure = || {
        let mut rig = Rig::new(&cooling(""));
        rig.write("p", 2, 1);
        rig.drain();
        rig.write("p", 3, 0);
        assert_eq!(rig.drain(), NOTHING);
        rig
    };
    let mut rig = with_held_departure();
    rig.delete("p", 4);
    assert_eq!(rig.drain(), ["deleted p"]);

    let mut rig = with_held_departure();
    rig.list(5, &[pod("p#2", 5, 1)]).unwrap();
    assert_eq!(rig.drain(), ["deleted p", "added p#2=1"]);
}

#[test]
fn a_failed_send_starts_no_cooldown() {
    let mut rig = Rig::new(&format!("{}\ntuning: {{maxBackoff: 1s}}", cooling("")));
    rig.write("p", 2, 1);
    let lost = rig.take();
    rig.answer(&lost, &Verdict::target_down("down"));
    rig.pass(2);
    assert_eq!(rig.drain(), ["added p=1"]);
}
