//! A route's `groupBy` and `at`.

use std::collections::BTreeMap;

use super::*;

/// A rig whose reads and saves succeed at once, with the Pods that its cluster has.
#[derive(Clone)]
pub(super) struct Cluster {
    pub rig: Rig,
    yaml: String,
    version: u64,
    pods: BTreeMap<String, Vec<u8>>,
}

impl Cluster {
    pub fn new(settings: &str) -> Self {
        let yaml = format!("checkpoint: {{file: state}}\n{}", route(settings));
        Self { rig: Rig::new(&yaml), yaml, version: 1, pods: BTreeMap::new() }
    }

    pub fn write(&mut self, name: &str, spec: impl Into<Value>) {
        self.version += 1;
        let pod = pod(name, self.version, spec);
        self.rig.observe(&pod, false);
        self.pods.insert(name.into(), pod);
    }

    pub fn delete(&mut self, name: &str) {
        self.version += 1;
        self.pods.remove(name);
        self.rig.delete(name, self.version);
    }

    pub fn relist(&mut self) {
        self.rig.list(self.version, &self.pods.values().cloned().collect::<Vec<_>>()).unwrap();
    }

    pub fn restart(&mut self, is_clean: bool) {
        self.rig = self.rig.restarted(&self.yaml, is_clean);
    }

    fn edit(&mut self, from: &str, to: &str) {
        self.yaml = self.yaml.edited(from, to);
        self.restart(true);
        self.relist();
    }

    /// Answers the reads that are wanted, and gives their number.
    fn read(&mut self) -> usize {
        let watcher = self.rig.state.plan().watcher(ROUTE);
        let wanted = [Read::State, Read::Payload].map(|read| self.rig.state.to_read(WATCH, watcher, read, usize::MAX));
        for object in wanted.iter().flatten() {
            let sighting = self.rig.state.plan().sight(watcher, &self.pods[object.uid()]).unwrap();
            self.rig.state.tracker.offer(&sighting, self.rig.now);
        }
        wanted.iter().flatten().count()
    }

    /// Reads, saves and delivers all that it can.
    pub fn events(&mut self) -> Vec<Event> {
        self.read();
        if self.rig.state.tracker.unsaved.holds_messages() {
            self.rig.write_checkpoint();
        }
        let mut events = Vec::new();
        while let Ok(batch) = self.rig.state.take(SINK, self.rig.now) {
            self.rig.answer(&batch, &Verdict::Delivered);
            events.extend(batch.into_iter().map(|outgoing| outgoing.event));
        }
        events
    }

    /// Such as `added a of x/1 [a, b]`, for each event after this many seconds.
    fn after(&mut self, seconds: u64) -> Vec<String> {
        self.rig.pass(seconds);
        let line = |event: Event| {
            let group = event.group().map(|group| format!(" of {} {:?}", group.key, group.names)).unwrap_or_default();
            let cause = event.cause.map(|cause| format!(", {}", cause.as_str())).unwrap_or_default();
            format!("{} {}{group}{cause}", event.change.as_str(), event.object.name).replace('"', "")
        };
        self.events().into_iter().map(line).collect()
    }
}

const BY_TEAM: &str = "when: object.spec.fails, groupBy: object.spec.team";

fn failing(team: &str) -> Value {
    json!({"fails": true, "team": team})
}

#[test]
fn a_thousand_members_cost_one_read_and_one_event_and_one_more_when_they_have_gone() {
    let mut cluster = Cluster::new(BY_TEAM);
    let names: Vec<_> = (0..1000).map(|number| format!("p{number:03}")).collect();
    for name in &names {
        cluster.write(name, failing("x/1"));
    }
    assert_eq!(cluster.after(29), NOTHING);
    cluster.rig.pass(1);
    assert_eq!(cluster.read(), 1);
    let [added] = &cluster.events()[..] else { panic!("one event") };
    let group = added.group().unwrap();
    assert_eq!((group.key.as_str(), group.size, &group.names[..]), ("x/1", 1000, &names[..20]));
    assert_eq!(
        (added.subject.as_str(), added.object.resource_version.as_str()),
        ("/api/v1/namespaces/n/pods/p000", "2")
    );

    for name in &names {
        cluster.delete(name);
    }
    assert_eq!(cluster.after(29), NOTHING);
    assert_eq!(cluster.after(1), ["deleted p999 of x/1 []"]);
    assert_eq!(cluster.rig.state.tracker.tally(ROUTE), Tally::default());
}

#[test]
fn a_group_changes_with_its_size_and_a_member_moves_with_its_key() {
    let mut cluster = Cluster::new(&format!("{BY_TEAM}, events: [added, changed, deleted]"));
    cluster.write("a", failing("x"));
    assert_eq!(cluster.after(30), ["added a of x [a]"]);
    cluster.write("b", failing("x"));
    assert_eq!(cluster.after(0), ["changed b of x [a, b]"]);
    cluster.write("b", json!({"fails": true, "team": "x", "other": 1}));
    assert_eq!(cluster.after(0), NOTHING);
    cluster.write("b", json!({"fails": true}));
    assert_eq!(cluster.after(0), ["changed a of x [a]"]);
    cluster.write("a", json!({"fails": false}));
    let mut last = cluster.after(30);
    last.sort();
    assert_eq!(last, ["added b of Pod/b [b]", "deleted a of x [], unselected"]);
}

#[test]
fn a_report_that_meets_an_outage_outlives_its_group() {
    let mut cluster = Cluster::new(&format!("{BY_TEAM}, changesOnly: true"));
    for name in ["a", "b"] {
        cluster.write(name, failing("x"));
    }
    cluster.rig.pass(30);
    cluster.read();
    cluster.rig.write_checkpoint();
    assert_eq!(cluster.rig.try_once(&down()).len(), 1);
    for name in ["a", "b"] {
        cluster.delete(name);
    }
    cluster.rig.pass(30);
    cluster.restart(false);
    assert_eq!(cluster.after(0), ["added b of x [b]", "deleted b of x []"]);
}

#[test]
fn no_all_clear_is_sent_while_the_cluster_cannot_be_read() {
    let mut cluster = Cluster::new(&format!("{BY_TEAM}, keepFor: 1m"));
    cluster.write("a", failing("x"));
    assert_eq!(cluster.after(30).len(), 1);
    cluster.write("a", json!({"fails": false}));
    for _ in 0..10 {
        cluster.rig.pass(60);
        assert_eq!(cluster.rig.state.tracker.backlog(), 0);
    }
    cluster.write("a", failing("x"));
    assert_eq!(cluster.after(3600), NOTHING);
}

#[test]
fn groups_from_before_the_start_are_silent_under_changes_only() {
    let yaml = route(&format!("{BY_TEAM}, changesOnly: true, events: [added, changed]"));
    let mut rig = Rig::unlisted(&yaml);
    rig.list(3, &[pod("a", 2, failing("x")), pod("b", 3, failing("x"))]).unwrap();
    rig.pass(60);
    assert_eq!((rig.drain(), rig.state.tracker.wanted_reads()), (Vec::new(), 0));
}

#[test]
fn adding_or_removing_group_by_closes_what_was_open() {
    let mut cluster = Cluster::new("when: object.spec.fails, for: 5s");
    cluster.write("a", failing("x"));
    assert_eq!(cluster.after(5), ["added a"]);
    cluster.edit("for: 5s", "groupBy: object.spec.team");
    assert_eq!(cluster.after(0), ["deleted a, route-edited"]);
    assert_eq!(cluster.after(30), ["added a of x [a]"]);
    cluster.edit("groupBy: object.spec.team", "for: 5s");
    let [closed] = &cluster.events()[..] else { panic!("one event") };
    assert_eq!((closed.change, closed.group().unwrap().key), (Change::Deleted, "x".into()));
    assert_eq!(cluster.after(5), ["added a"]);
}

#[test]
fn a_resend_of_a_member_is_one_of_its_group() {
    let mut cluster = Cluster::new(BY_TEAM);
    for name in ["a", "b"] {
        cluster.write(name, failing("x"));
    }
    cluster.after(30);
    assert_eq!(cluster.rig.state.tracker.resend(ROUTE, Some("n"), Some("b"), Cause::Requested, cluster.rig.now), 1);
    assert_eq!(cluster.after(0), ["resynced a of x [a, b], requested"]);
}

/// The rig starts at 00:16:40.
fn at_minute(minute: u8) -> Value {
    json!({"ends": format!("1970-01-01T00:{minute}:40Z")})
}

#[test]
fn an_object_counts_from_its_time_and_leaves_when_that_moves_on() {
    let mut cluster = Cluster::new("at: 'timestamp(object.spec.ends) - duration(\"1m\")'");
    cluster.write("past", at_minute(10));
    cluster.write("soon", at_minute(20));
    cluster.write("undated", json!({}));
    assert_eq!(cluster.after(0), ["added past"]);
    cluster.restart(false);
    assert_eq!(cluster.after(179), NOTHING);
    assert_eq!(cluster.after(1), ["added soon"]);

    cluster.write("soon", at_minute(59));
    assert_eq!(cluster.after(0), ["deleted soon, unselected"]);
    cluster.write("soon", at_minute(21));
    assert_eq!(cluster.after(59), NOTHING);
    assert_eq!(cluster.after(1), ["added soon"]);
}

#[test]
fn changes_only_silences_a_time_that_has_passed_and_none_that_is_to_come() {
    let mut rig = Rig::unlisted(&route("at: object.spec.ends, changesOnly: true"));
    let soon = pod("soon", 3, at_minute(17));
    rig.list(3, &[pod("past", 2, at_minute(10)), soon.clone()]).unwrap();
    rig.pass(60);
    rig.reread(&soon);
    assert_eq!(rig.drain(), [format!("added soon={}", at_minute(17))]);
}

#[test]
fn the_keys_that_a_checkpoint_has_for_groups_and_their_clocks_stay_as_they_are() {
    let mut cluster = Cluster::new(&format!("{BY_TEAM}, keepFor: 1m, at: object.spec.ends"));
    cluster.write("a", json!({"fails": true, "team": "x/1", "ends": "1970-01-01T00:00:00Z"}));
    cluster.write("a", json!({"fails": false}));
    cluster.write("b", json!({"fails": true, "team": "y", "ends": "1970-01-01T01:00:00Z"}));
    let saved = gunzip(&cluster.rig.save(true));
    for part in [
        r#""name":"r","members":true"#,
        r#"{"object":{"route":0,"id":"n/x%2F1/group","seen":["2",1],"pendingSince":1000000}}"#,
        r#""lingering":[1000000,"unselected"],"group":"n/x%2F1/group"}}"#,
        r#""pendingSince":1000000,"notBefore":3600000,"group":"n/y/group"}}"#,
    ] {
        assert!(saved.contains(part), "{part} is not in {saved}");
    }
}
