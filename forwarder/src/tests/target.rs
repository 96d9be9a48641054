//! Every short history of one name, on every mix of a route's keys, checked where a user would look: at the target.
//!
//! The tracker's events go through the real `local` host and webhook's real plan. A history is a few happenings, and a
//! few of those meet a fault. `WATCHPOST_TEST_BOUND=HAPPENINGS,FAULTS` sets another bound.

mod hook;
mod oracle;

use super::*;
use hook::{Fate, Hook, Request as HookRequest};
use oracle::{COOLDOWN, FOR, Oracle};

const BOUNDS: &str = "4,0 3,1";
const EVENTS: [&[&str]; 7] = [
    &["added", "changed", "deleted"],
    &["added", "changed"],
    &["added", "deleted"],
    &["changed", "deleted"],
    &["added"],
    &["changed"],
    &["deleted"],
];

/// One way to write the hook.
#[derive(Clone, Copy, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent keys")]
struct Mix {
    events: &'static [&'static str],
    has_when: bool,
    has_for: bool,
    has_cooldown: bool,
    previous: bool,
    manner: Manner,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Manner {
    Plain,
    ChangesOnly,
    Chat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Edition {
    First,
    /// The hook's text is different.
    Reworded,
    /// The hook's `when` leaves out the value 1 too.
    Narrowed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Happening {
    Change,
    /// The object stops passing `when`, or passes it again.
    FlipWhen,
    Delete,
    /// A new object takes the name. Any earlier one is deleted in the same moment.
    Create,
    TimePasses,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The target is down from now until the history ends.
    Outage,
    /// The same, and the forwarder crashes at the end.
    OutageAndCrash,
    /// The next message meets this fate.
    Once(Fate),
    /// The next request arrives, and its answer is lost.
    ReplyLost,
    /// The next request gets no answer, and arrives after whatever the next happening sends.
    Late,
    /// The forwarder crashes before it has saved anything of this happening.
    CrashUnsaved,
    /// The same, and the watch history has gone.
    CrashAndList,
    /// The forwarder crashes after it has sent, and before it has saved that.
    CrashAfterSending,
    /// The target is down for this happening, and the forwarder is then restarted with another file.
    Edit(Edition),
}

const FAULTS: [Fault; 12] = [
    Fault::Outage,
    Fault::OutageAndCrash,
    Fault::Once(Fate::Down),
    Fault::Once(Fate::Refused),
    Fault::Once(Fate::Skipped),
    Fault::ReplyLost,
    Fault::Late,
    Fault::CrashUnsaved,
    Fault::CrashAndList,
    Fault::CrashAfterSending,
    Fault::Edit(Edition::Reworded),
    Fault::Edit(Edition::Narrowed),
];

impl Mix {
    fn sends(self, change: &str) -> bool {
        self.events.contains(&change)
    }

    fn reports(self) -> bool {
        self.manner != Manner::Plain || !self.sends("added")
    }

    fn closes_on_edit(self) -> bool {
        self.sends("added") && self.sends("deleted") && self.manner != Manner::Chat
    }

    fn hook(self, edition: Edition) -> Hook {
        let mut keys = vec![
            "watch: {apiVersion: v1, kind: Pod}, fields: [spec.value], url: 'https://example.org'".to_owned(),
            format!("events: [{}], previous: {}", self.events.join(", "), self.previous),
            format!("changesOnly: {}", self.manner == Manner::ChangesOnly),
        ];
        let conditions =
            [(self.has_when, "object.spec.passes"), (edition == Edition::Narrowed, "object.spec.value == 0")];
        let conditions: Vec<_> = conditions.into_iter().filter(|(has, _)| *has).map(|(_, text)| text).collect();
        keys.extend((!conditions.is_empty()).then(|| format!("when: '{}'", conditions.join(" && "))));
        keys.extend(self.has_for.then(|| format!("for: {}s", FOR.as_secs())));
        keys.extend(self.has_cooldown.then(|| format!("cooldown: {}s", COOLDOWN.as_secs())));

        let wording = if edition == Edition::Reworded { "new" } else { "old" };
        let of_any = format!("{wording}|{{{{ event.type }}}}|{{{{ event.cause }}}}|{{{{ object.metadata.uid }}}}");
        let was = if self.previous { r#"{{ previous == null ? "" : string(previous.spec.value) }}"# } else { "" };
        let content = |text: &str| match self.manner {
            Manner::Chat => format!("slack: '{text}'"),
            _ => format!("body: {{text: '{text}'}}"),
        };
        keys.push(content(&format!("{of_any}|{{{{ object.spec.value }}}}|{was}")));
        keys.extend(self.sends("deleted").then(|| format!("onDeleted: {{{}}}", content(&of_any))));
        Hook::new(&keys.join(", "))
    }
}

#[derive(Clone, Copy, Debug)]
struct Pod {
    uid: u64,
    version: u64,
    created: Time,
    value: u8,
    passes: bool,
}

impl Pod {
    fn json(self) -> Vec<u8> {
        let Self { uid, version, value, passes, .. } = self;
        let uid = super::uid_of(uid);
        let created = self.created.timestamp().unwrap();
        let identity = format!(r#""namespace":"n","name":"p","uid":"{uid}","resourceVersion":"{version}""#);
        format!(r#"{{"metadata":{{{identity},"creationTimestamp":"{created}"}},"spec":{{"value":{value},"passes":{passes}}}}}"#).into()
    }
}

#[derive(Clone)]
struct World<'a> {
    mix: Mix,
    /// The hook as each [`Edition`] writes it.
    hooks: &'a [Hook; 3],
    edition: Edition,
    rig: Rig,
    /// The checkpoint, as its records add up.
    saved: checkpoint::Saved,
    pod: Option<Pod>,
    /// Every watch event so far, with whether it is a deletion.
    history: Vec<(Pod, bool)>,
    oracle: Oracle,
    outage: Option<Fault>,
    late: Option<HookRequest>,
}

impl<'a> World<'a> {
    /// A settled world, with one object that has been sent or withheld.
    fn new(mix: Mix, hooks: &'a [Hook; 3]) -> Self {
        let rig = Rig::of(hooks[0].plan.clone(), hooks[0].tuning.clone(), true);
        let pod = Pod { uid: 1, version: 1, created: Time(0), value: 0, passes: true };
        let mut oracle = Oracle::new(mix);
        if mix.manner == Manner::ChangesOnly {
            oracle.begin_with(pod.uid, pod.value, rig.now);
        } else {
            oracle.object_is(pod.uid, pod.value, true, "", rig.now);
        }
        let mut world = Self {
            mix,
            hooks,
            edition: Edition::First,
            rig,
            saved: checkpoint::Saved::default(),
            pod: Some(pod),
            history: vec![(pod, false)],
            oracle,
            outage: None,
            late: None,
        };
        world.list();
        world.come_to_rest();
        world
    }

    fn hook(&self) -> &'a Hook {
        &self.hooks[self.edition as usize]
    }

    fn version(&self) -> u64 {
        self.history.len() as u64
    }

    fn passes(&self, pod: Pod) -> bool {
        pod.passes && (self.edition != Edition::Narrowed || pod.value == 0)
    }

    fn happenings(&self) -> Vec<Happening> {
        let mut happenings = vec![Happening::Create];
        if self.pod.is_some() {
            happenings.extend([Happening::Change, Happening::Delete]);
            happenings.extend(self.mix.has_when.then_some(Happening::FlipWhen));
        }
        happenings.extend((self.mix.has_for || self.mix.has_cooldown).then_some(Happening::TimePasses));
        happenings
    }

    // ---- The cluster ----

    fn happen(&mut self, happening: Happening) {
        let now = self.rig.now;
        match (happening, self.pod) {
            (Happening::Change, Some(pod)) => self.write(Pod { value: pod.value ^ 1, ..pod }),
            (Happening::FlipWhen, Some(pod)) => self.write(Pod { passes: !pod.passes, ..pod }),
            (Happening::Delete, _) => self.delete(),
            (Happening::Create, _) => {
                self.delete();
                self.write(Pod { uid: self.version() + 1, version: 0, created: now, value: 0, passes: true });
            }
            _ => self.pass(FOR.as_secs()),
        }
    }

    fn write(&mut self, pod: Pod) {
        let pod = Pod { version: self.version() + 1, ..pod };
        self.pod = Some(pod);
        self.history.push((pod, false));
        self.oracle.object_is(pod.uid, pod.value, self.passes(pod), "unselected", self.rig.now);
        self.rig.observe(&pod.json(), false);
    }

    fn delete(&mut self) {
        let Some(pod) = self.pod.take() else { return };
        let pod = Pod { version: self.version() + 1, ..pod };
        self.history.push((pod, true));
        self.oracle.object_is_deleted(self.rig.now);
        self.rig.observe(&pod.json(), true);
    }

    fn pass(&mut self, seconds: u64) {
        self.rig.pass(seconds);
        self.oracle.time_is(self.rig.now);
    }

    // ---- The forwarder ----

    fn list(&mut self) {
        let pods: Vec<_> = self.pod.iter().map(|pod| pod.json()).collect();
        self.rig.list(self.version(), &pods).unwrap();
    }

    fn save(&mut self, is_stopping: bool) {
        let Rig { state, now, .. } = &mut self.rig;
        let mut draft = Draft::begin(state, is_stopping, *now);
        if draft.is_snapshot {
            self.saved = checkpoint::Saved::default();
        }
        while !draft.is_finished {
            for record in draft.next_slice(state, usize::MAX, *now) {
                self.saved.apply(record).unwrap();
            }
        }
        state.tracker.saved(*now);
    }

    /// A new process takes over from the checkpoint, and catches up with the cluster.
    fn restart(&mut self, has_history: bool) {
        self.oracle.has_crashed |= self.saved.has_crashed();
        let now = self.rig.now;
        self.rig = Rig { now, ..Rig::of(self.hook().plan.clone(), self.hook().tuning.clone(), true) };
        load(&mut self.rig.state, self.saved.clone(), now);
        self.save(false);
        self.rig.pass(0);
        let position = self.rig.state.watchers[WATCH].position().cloned().filter(|_| has_history);
        let Some(Version::Number(from)) = position else { return self.list() };
        self.rig.request();
        self.rig.step(Answer::CurrentVersion(Version::Number(self.version()))).unwrap();
        for (pod, is_deletion) in self.history.iter().filter(|(pod, _)| pod.version > from) {
            self.rig.observe(&pod.json(), *is_deletion);
        }
    }

    fn read_and_save(&mut self) {
        if self.rig.state.tracker.wanted_reads() > 0 {
            let uid = self.pod.map(|pod| super::uid_of(pod.uid));
            self.rig.verify(&Vec::from_iter(uid.as_deref()));
            self.pod.into_iter().for_each(|pod| _ = self.rig.reread(&pod.json()));
        }
        if self.rig.state.tracker.unsaved.holds_messages() {
            self.save(false);
        }
    }

    /// Reads, saves and sends until nothing is left to do now. `fault` is for the first message. True if any was sent.
    fn work(&mut self, mut fault: Option<Fault>) -> bool {
        let mut has_sent = false;
        loop {
            self.read_and_save();
            let Some(outgoing) = self.rig.take().pop() else {
                if self.rig.wants(Read::Payload).is_empty() && self.rig.wants(Read::State).is_empty() {
                    return has_sent;
                }
                continue;
            };
            has_sent = true;
            let verdict = self.send(&outgoing.event, fault.take());
            self.rig.answer(&[outgoing], &verdict);
        }
    }

    fn send(&mut self, event: &Event, fault: Option<Fault>) -> Verdict {
        let fate = match fault {
            _ if self.outage.is_some() => Fate::Down,
            Some(Fault::Once(fate)) => fate,
            Some(Fault::ReplyLost | Fault::Late) => Fate::Down,
            _ => Fate::TakenOver,
        };
        let (verdict, _) = self.hook().send(event.clone(), fate);
        let (_, request) = self.hook().send(event.clone(), Fate::TakenOver);
        let Some(request) = request else {
            // A mirror saves no live object's fields, so one that left during a stop has none.
            assert!(event.gone && !self.mix.reports(), "the hook could make nothing of {}", event.to_json());
            return verdict;
        };
        match (fate, fault.filter(|_| self.outage.is_none())) {
            (Fate::TakenOver, _) => self.oracle.hear(&request, true, self.rig.now),
            (_, Some(Fault::Late)) if !self.mix.reports() => self.late = Some(request),
            // What a hook skips is settled, so for the oracle it has arrived. But it must start no cooldown.
            (Fate::Skipped, _) | (_, Some(Fault::ReplyLost | Fault::Late)) => {
                self.oracle.hear(&request, false, self.rig.now);
            }
            _ => {}
        }
        verdict
    }

    /// False if the fault had nothing to act on.
    fn step(&mut self, happening: Happening, fault: Option<Fault>) -> bool {
        let late = self.late.take();
        self.happen(happening);
        let mut has_acted = true;
        match fault {
            None => _ = self.work(None),
            Some(Fault::Outage | Fault::OutageAndCrash) => {
                self.outage = fault;
                has_acted = self.work(None);
            }
            Some(Fault::Once(_) | Fault::ReplyLost | Fault::Late) => has_acted = self.work(fault),
            // A list can't show an object that came and went, and a restart takes no time.
            Some(Fault::CrashUnsaved | Fault::CrashAndList) => self.restart(fault == Some(Fault::CrashUnsaved)),
            Some(Fault::CrashAfterSending) => {
                has_acted = self.work(None);
                self.restart(true);
            }
            Some(Fault::Edit(edition)) => self.edit(edition),
        }
        // After a crash, the next happening may come before the repeat does.
        if fault != Some(Fault::CrashAfterSending) {
            self.work(None);
        }
        self.arrive_late(late);
        self.save(false);
        has_acted
    }

    fn arrive_late(&mut self, request: Option<HookRequest>) {
        if let Some(request) = request {
            self.oracle.hear(&request, false, self.rig.now);
        }
    }

    fn edit(&mut self, edition: Edition) {
        let outage = self.outage.replace(Fault::Outage);
        self.work(None);
        self.outage = outage;
        self.save(true);
        let is_narrower = edition == Edition::Narrowed && self.edition != edition;
        // A second edit of the selection would widen it again, which the oracle doesn't follow.
        if self.edition != Edition::Narrowed {
            self.edition = edition;
        }
        if let Some(pod) = self.pod.filter(|_| is_narrower) {
            self.oracle.restart_the_for(self.rig.now);
            self.oracle.object_is(pod.uid, pod.value, self.passes(pod), "route-edited", self.rig.now);
        }
        self.restart(true);
    }

    fn come_to_rest(&mut self) {
        if self.outage.take() == Some(Fault::OutageAndCrash) {
            self.restart(true);
        }
        self.work(None);
        let late = self.late.take();
        self.arrive_late(late);
        for _ in 0..100 {
            let table = self.rig.state.tracker.table(ROUTE);
            if table.tally().backlog == 0 && table.next_timer().is_none() {
                return self.save(false);
            }
            self.pass(FOR.as_secs());
            self.work(None);
        }
        panic!("it never came to rest");
    }
}

/// What led to a world. It is printed if an assertion fails there.
struct Trail {
    mix: Mix,
    steps: Vec<(Happening, Option<Fault>)>,
}

impl Drop for Trail {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:?}\n{:?}", self.mix, self.steps);
        }
    }
}

/// Gives how many histories it has checked.
fn search(world: &World, happenings: u8, faults: u8, trail: &mut Trail) -> usize {
    let mut ended = world.clone();
    ended.come_to_rest();
    ended.oracle.check_the_end();
    let Some(happenings) = happenings.checked_sub(1) else { return 1 };

    let mut histories = 1;
    for happening in world.happenings() {
        let possible_faults = FAULTS.into_iter().filter(|_| faults > 0).map(Some);
        for fault in [None].into_iter().chain(possible_faults) {
            let mut next = world.clone();
            trail.steps.push((happening, fault));
            if next.step(happening, fault) {
                histories += search(&next, happenings, faults - u8::from(fault.is_some()), trail);
            }
            trail.steps.pop();
        }
    }
    histories
}

fn search_every_mix(manner: Manner) {
    let bounds = std::env::var("WATCHPOST_TEST_BOUND").unwrap_or_else(|_| BOUNDS.into());
    let mut histories = 0;
    for (events, keys) in EVENTS.into_iter().flat_map(|events| (0..16).map(move |keys| (events, keys))) {
        let [has_when, has_for, has_cooldown, previous] = [1, 2, 4, 8].map(|bit| keys & bit != 0);
        let mix = Mix { events, has_when, has_for, has_cooldown, previous, manner };
        let hooks = [Edition::First, Edition::Reworded, Edition::Narrowed].map(|edition| mix.hook(edition));
        let mut trail = Trail { mix, steps: Vec::new() };
        let world = World::new(mix, &hooks);
        for (happenings, faults) in bounds.split(' ').map(|bound| bound.split_once(',').unwrap()) {
            histories += search(&world, happenings.parse().unwrap(), faults.parse().unwrap(), &mut trail);
        }
    }
    eprintln!("{manner:?}: {histories} histories");
}

#[test]
fn every_history_of_one_name_ends_right_at_a_plain_hooks_target() {
    search_every_mix(Manner::Plain);
}

#[test]
fn every_history_of_one_name_ends_right_under_changes_only() {
    search_every_mix(Manner::ChangesOnly);
}

#[test]
fn every_history_of_one_name_ends_right_in_a_chat() {
    search_every_mix(Manner::Chat);
}
