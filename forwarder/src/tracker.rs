//! What every route knows of every object, and what its target is owed. It does no I/O, and has no clock.
//!
//! ```text
//! watch, list, read ──▶ step(policy, entry) ──▶ table ──ticket──▶ outbox ──▶ sink
//!                          ▲                      │                            │
//!                          │                      ╰──▶ checkpoint              │
//!                          ╰─────────────────── verdict ───────────────────────╯
//! ```
//!
//! A route is a *mirror*, whose target needs only each object's latest state, or a *report*, whose target is told of
//! each thing that happened, as it was. An object is *live* while it exists and its route selects it.
//!
//! [`step`](step::step) makes every decision about one object. This module hands it its inputs, passes what each entry
//! needs on to the outbox and the checkpoint, and sees to what takes several entries: namesakes, limits and [`groups`].

mod entries;
mod entry;
pub(crate) mod event;
mod fields;
pub(crate) mod fingerprint;
mod groups;
mod input;
mod message;
mod policy;
pub(crate) mod step;
mod table;
mod unsaved;

use std::{sync::Arc, time::Duration};

use typed_index_collections::TiVec;
use watchpost_event::{Cause, Event, digest};
use watchpost_queue::Verdict;
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    ids::{RouteId, SinkId},
    object::{Key, ObjectId},
    outbox::{Outbox, Room},
    plan::{Plan, Sighting},
    time::{Time, Wait},
};
pub(crate) use entries::{Entries, Half};
pub(crate) use entry::{Clocks, Countdown, Entry, FollowUp, LateSend, Lingering, Phase, Read, Seen};
pub(crate) use fields::Fields;
pub(crate) use input::{Departure, FirstList, Input, ResendScope, Via};
use input::{Effect, Now};
pub(crate) use message::{LastTry, Message, Payload, Stage, TargetHas};
pub(crate) use policy::{Policy, Role};
use table::Updated;
pub(crate) use table::{Table, Tally};
pub(crate) use unsaved::{Unsaved, Urgency};

/// How many objects that have left a route may still have an event to send. Past this, the oldest is dropped.
pub(crate) const MAX_EXPENDABLE: usize = 10_000;
/// The limit on the payloads of objects that have left, over all routes. Past this too, the oldest event is dropped.
pub(crate) const MAX_STRANDED_BYTES: usize = 8 << 20;
/// The limit on the payloads of live objects' reports, over all routes. Past this, a payload is shed and read again
/// later, and no event is dropped.
const MAX_REPORT_BYTES: usize = 8 << 20;
/// Each reporting route has this much whatever the others hold, so that one dead target starves no other.
const LEAST_REPORT_BYTES: usize = 512 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Tracker {
    pub plan: Arc<Plan>,
    pub routes: TiVec<RouteId, Tracked>,
    pub outboxes: TiVec<SinkId, Outbox>,
    pub unsaved: Unsaved,
    /// The payload bytes of live objects' reports, and (`stranded_bytes`) of events whose objects have left.
    report_bytes: usize,
    stranded_bytes: usize,
    next_order: u64,
    /// Sets this tracker's send ids apart from every other's.
    pub seed: u64,
}

/// The tracker's state for one route.
#[derive(Clone, Debug)]
pub(crate) struct Tracked {
    pub table: Table,
    /// The kind's name in API paths, from discovery or the checkpoint. It is known before anything is owed.
    pub plural: String,
    pub last_resync: Time,
    pub counts: Counts,
    /// The latest object whose event was let go, until the log has named it.
    pub last_let_go: Option<ObjectId>,
}

/// One route's totals since the process started.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub seen: u64,
    pub suppressed: u64,
    pub sent: u64,
    pub skipped: u64,
    /// Messages that the target will never take, so they are not tried again.
    pub rejected: u64,
    /// Tries that will be repeated, whether the target was down or the message was at fault.
    pub failed: u64,
    /// The share of `failed` in which the message was at fault.
    pub refused: u64,
    pub truncated: u64,
    pub let_go: u64,
    pub sent_unsaved: u64,
}

/// An event that has left the outbox, and awaits a verdict.
pub(crate) struct Outgoing {
    pub key: Key,
    pub event: Event,
    /// Changes whenever the event does, so that a queue deduplicates retries and nothing else.
    pub send_id: String,
}

impl Tracker {
    pub fn new(plan: Arc<Plan>, outboxes: TiVec<SinkId, Outbox>, has_checkpoint: bool, seed: u64, now: Time) -> Self {
        let track = |route: &crate::plan::Route| {
            let mut policy = route.policy.clone();
            policy.has_checkpoint = has_checkpoint;
            let table = Table::new(policy.into());
            Tracked { table, plural: String::new(), last_resync: now, counts: Counts::default(), last_let_go: None }
        };
        let routes = plan.routes.iter().map(track).collect();
        let unsaved = Unsaved::default();
        Self { plan, routes, outboxes, unsaved, report_bytes: 0, stranded_bytes: 0, next_order: 1, seed }
    }

    pub fn table(&self, route: RouteId) -> &Table {
        &self.routes[route].table
    }

    // ---- Inputs ----

    /// Runs one step of one entry, and all that follows from it.
    pub fn apply(&mut self, key: &Key, input: Input, now: Time) -> Effect {
        let updated = self.step(key, input, now);
        let effect = self.follow_through(key.route, &updated, now);
        self.regroup(key.route, &updated, input, now);
        effect
    }

    /// Runs one step of one entry. The caller must pass the result on to the outbox and the checkpoint.
    fn step(&mut self, key: &Key, input: Input, now: Time) -> Updated<Effect> {
        let moment = Now { time: now, order: self.next_order };
        let room = self.room(key.route);
        let table = &mut self.routes[key.route].table;
        table.update(&key.object, room, |policy, entry| step::step(policy, entry, input, moment))
    }

    /// Applies an object from a watch event or a list. True if anything changed for the route.
    pub fn see(&mut self, sighting: &Sighting, via: Via, list: u32, now: Time) -> bool {
        let key = sighting.key();
        let has_displaced = self.displace_namesakes(&key, sighting, via, now);
        self.apply(&key, Input::Seen { sighting, via, list }, now).is_news || has_displaced
    }

    /// Marks any other object with this name as deleted, since names are unique. True if that changed anything.
    fn displace_namesakes(&mut self, key: &Key, sighting: &Sighting, via: Via, now: Time) -> bool {
        let table = self.table(key.route);
        if table.entries().get(&key.object).is_some_and(|entry| entry.phase().is_watched()) {
            return false;
        }
        let holder = table.entries().holder_of_name(&key.object).map(|(holder, _)| holder);
        // A new object with this name proves that the one before it is gone. Older ones were settled the same way.
        let departed = table.departed_namesakes(&key.object).rfind(|departed| **departed != key.object).cloned();
        if let Some(departed) = departed {
            self.apply(&key.with(departed), Input::Exists(false), now);
        }
        let Some(holder) = holder else { return false };
        let left = Input::Left { how: Departure::Deleted, version: &sighting.version(), last_state: None, via };
        self.apply(&key.with(holder), left, now).is_news
    }

    /// Offers an object that was read again. False if its payload is wanted, and must wait for room.
    pub fn offer(&mut self, sighting: &Sighting, now: Time) -> bool {
        let key = sighting.key();
        self.apply(&key, Input::Read(sighting), now);
        if let Some(of_group) = self.read_of_group(sighting) {
            return self.offer(&of_group, now);
        }
        let table = self.table(key.route);
        let shows_its_state =
            || table.entries().get(&key.object).is_some_and(|entry| entry.is_in_state_of(table.policy(), sighting));
        // If the entry still wants the very state that it was just offered, the payload didn't fit.
        let must_wait = table.wants(Read::Payload, &key.object) && shows_its_state();
        !must_wait
    }

    /// Sends a route's objects again: all, those of a namespace, or the one with a name or its group. Gives how many
    /// there are.
    pub fn resend(
        &mut self,
        route: RouteId,
        namespace: Option<&str>,
        name: Option<&str>,
        cause: Cause,
        now: Time,
    ) -> usize {
        let keys: Vec<_> = if let Some(name) = name {
            let route = self.plan.watcher(route);
            let holder = self.table(route).entries().holder_of_name(&ObjectId::named(namespace, name));
            let named = holder.map(|(object, _)| Key { route, object });
            named.map(|key| self.group_of(&key).unwrap_or(key)).into_iter().collect()
        } else {
            self.table(route).entries().within(namespace).map(|(object, _)| Key { route, object }).collect()
        };
        keys.iter().filter(|key| self.apply(key, Input::Resend(cause), now).is_news).count()
    }

    /// Takes over a route's entries from a checkpoint.
    pub fn load(&mut self, route: RouteId, entries: Entries, after_crash: bool, now: Time) {
        let loaded = self.routes[route].table.load(entries);
        let mut departed = Vec::new();
        for (object, saved) in loaded {
            let moment = Now { time: now, order: self.next_order };
            let room = self.room(route);
            let updated = self.routes[route].table.update(&object, room, |policy, entry| {
                *entry = saved;
                step::step(policy, entry, Input::Loaded { after_crash }, moment)
            });
            self.pass_on(route, &updated);
            if updated.after.holds_back_namesakes.is_some() {
                departed.push(Key { route, object });
            }
        }
        // Objects that share a name can be put in order only once all of them are loaded.
        for key in departed {
            if self.table(route).entries().holder_of_name(&key.object).is_some() {
                self.apply(&key, Input::Exists(false), now);
            }
            self.review(&key);
            self.review_namesakes(&key);
        }
        self.keep_within_limits(route, now);
    }

    /// Does whatever has fallen due. `Err` if nothing had. Messages wait for a failing save for `max_wait`.
    pub fn tick(&mut self, max_wait: Duration, now: Time) -> Result<(), Wait> {
        let is_due = |time: Option<Time>| time.is_some_and(|time| time <= now);
        let overdue = self.unsaved.overdue(max_wait);
        let timers = self.routes.iter().filter_map(|route| Some(route.table.next_timer()?.0));
        let resyncs = self.routes.keys().filter_map(|route| self.next_resync(route));
        let next = Wait::earliest(timers.chain(resyncs).chain(overdue));
        if !is_due(next.0) {
            return Err(next);
        }

        if is_due(overdue) {
            self.send_unsaved(now);
        }
        for route in self.routes.keys() {
            if is_due(self.next_resync(route)) {
                self.routes[route].last_resync = now;
                self.resend(route, None, None, Cause::Resync, now);
            }
            while let Some((_, object)) = self.table(route).next_timer().filter(|(time, _)| *time <= now).cloned() {
                let holder = self.table(route).entries().holder_of_name(&object);
                let has_namesake = holder.is_some_and(|(id, seen)| id != object && seen.phase == Phase::Selected);
                let key = Key { route, object };
                self.apply(&key, Input::Timer { has_namesake, has_company: self.has_company(&key) }, now);
            }
        }
        Ok(())
    }

    fn next_resync(&self, route: RouteId) -> Option<Time> {
        Some(self.routes[route].last_resync + self.plan.routes[route].resync?)
    }

    // ---- Saves ----

    /// Called when a save has been drafted, with every entry as it is now.
    pub fn drafted(&mut self, now: Time) {
        for key in self.unsaved.drafted(now) {
            self.apply(&key, Input::Drafted, now);
        }
    }

    /// Called when every drafted save has been written.
    pub fn saved(&mut self, now: Time) {
        self.unsaved.note_saves_succeed();
        for key in self.unsaved.take_saving() {
            self.apply(&key, Input::Saved, now);
        }
    }

    /// Releases the messages that wait for a failing save. Risking their loss in a crash is better than never sending.
    fn send_unsaved(&mut self, now: Time) {
        for key in self.unsaved.take_waiting() {
            self.apply(&key, Input::Drafted, now);
        }
        for key in self.unsaved.take_saving() {
            self.routes[key.route].counts.sent_unsaved += 1;
            self.apply(&key, Input::Saved, now);
        }
    }

    // ---- Sends ----

    /// The next batch for a sink. It must come back through [`Tracker::settle`].
    pub fn take(&mut self, sink: SinkId, is_listing: bool, now: Time) -> Result<Vec<Outgoing>, Wait> {
        loop {
            let keys = self.outboxes[sink].next_batch(is_listing, now)?;
            let mut batch = Vec::new();
            for key in keys {
                self.apply(&key, Input::Turn, now);
                match self.outgoing(&key) {
                    Some(outgoing) => batch.push(outgoing),
                    None => self.outboxes[sink].put_back(&key),
                }
            }
            if !batch.is_empty() {
                self.outboxes[sink].call_started(batch.iter().map(|outgoing| &outgoing.key), now);
                return Ok(batch);
            }
        }
    }

    /// Builds the event for an object's next message. `None` if its payload has to be read first.
    fn outgoing(&self, key: &Key) -> Option<Outgoing> {
        let entry = self.table(key.route).entries().get(&key.object)?;
        let message = entry.owed.first().filter(|message| message.is_in_flight())?;
        let event = event::of(&self.plan, &self.routes[key.route].plural, key, &entry)?;
        let state = message.fingerprint().map_or(0, Into::into);
        let send_id = digest([&event.id, &format!("{}-{}-{state}", self.seed, message.order)]);
        Some(Outgoing { key: key.clone(), event, send_id })
    }

    /// Ends the call that carried a batch.
    pub fn settle(&mut self, sink: SinkId, verdicts: &[(Key, Verdict)], now: Time) {
        self.outboxes[sink].settle(verdicts, now);
        for (key, verdict) in verdicts {
            self.routes[key.route].counts.note(verdict);
            self.take_verdict(key, verdict, now);
        }
    }

    /// Ends every call that is in flight, since no verdict will come.
    pub fn cancel_in_flight(&mut self, now: Time) {
        for sink in self.outboxes.keys() {
            for key in self.outboxes[sink].cancel_in_flight() {
                self.take_verdict(&key, &Verdict::target_down("the call was abandoned"), now);
            }
        }
    }

    fn take_verdict(&mut self, key: &Key, verdict: &Verdict, now: Time) {
        self.apply(key, Input::Verdict(verdict), now);
        // A mirror's failing messages must leave room for healthy ones.
        let room = self.room(key.route);
        let table = &mut self.routes[key.route].table;
        if !verdict.is_settled() && !table.policy().reports() && room.is_crowded() {
            let updated = table.update(&key.object, room, |policy, entry| entry.shed_payload(policy));
            self.pass_on(key.route, &updated);
        }
    }

    // ---- What follows from a step ----

    fn follow_through(&mut self, route: RouteId, updated: &Updated<Effect>, now: Time) -> Effect {
        let Updated { id, result: effect, before, after } = updated;
        let key = Key { route, object: id.clone() };
        if effect.save > Urgency::Idle {
            self.unsaved.note(&key, effect.save);
        }
        if before != after {
            self.pass_on(route, updated);
            if before.holds_back_namesakes != after.holds_back_namesakes {
                self.review_namesakes(&key);
            }
            self.keep_within_limits(route, now);
        }
        if effect.resend_namesake
            && let Some((holder, _)) = self.table(route).entries().holder_of_name(id).filter(|(holder, _)| holder != id)
        {
            self.apply(&key.with(holder), Input::Resend(Cause::Recovery), now);
        }
        *effect
    }

    /// Tells the outbox and the checkpoint what an entry now needs of them.
    fn pass_on<T>(&mut self, route: RouteId, Updated { id, before, after, .. }: &Updated<T>) {
        let key = Key { route, object: id.clone() };
        let outbox = &mut self.outboxes[self.plan.routes[route].sink];
        if before.ticket != after.ticket {
            let group = xxh3_64(self.plan.partition_key(route, id).as_bytes());
            outbox.replace(&key, group, before.ticket, after.ticket);
        }
        match after.last_message {
            Some(order) => self.next_order = self.next_order.max(order.saturating_add(1)),
            None => outbox.forget(&key),
        }
        if before.awaits_save != after.awaits_save {
            self.unsaved.set_waiting(&key, after.awaits_save);
            // A message that is to be saved again, as when its route's `cooldown` ends, needs its record written.
            if after.awaits_save {
                self.unsaved.note(&key, Urgency::Changes);
            }
        }
        let cached = if self.plan.routes[route].policy.reports() { &mut self.report_bytes } else { &mut outbox.bytes };
        *cached = *cached + after.bytes.cached - before.bytes.cached;
        self.stranded_bytes = self.stranded_bytes + after.bytes.stranded - before.bytes.stranded;
    }

    /// Has the table check again whether an object must wait for an earlier one with the same name.
    fn review(&mut self, key: &Key) {
        let room = self.room(key.route);
        let updated = self.routes[key.route].table.update(&key.object, room, |_, _| ());
        self.pass_on(key.route, &updated);
    }

    /// Reviews the other objects with this name that could be next to send: the oldest departed one, and the watched
    /// one.
    fn review_namesakes(&mut self, key: &Key) {
        let table = self.table(key.route);
        let oldest = table.departed_namesakes(&key.object).next().cloned();
        let holder = table.entries().holder_of_name(&key.object).map(|(holder, _)| holder);
        for namesake in oldest.into_iter().chain(holder).filter(|namesake| *namesake != key.object) {
            self.review(&key.with(namesake));
        }
    }

    /// Drops the oldest events while a limit is exceeded: from `route` if it has too many, and from the route that
    /// holds the most bytes if the total is too large.
    fn keep_within_limits(&mut self, route: RouteId, now: Time) {
        loop {
            let over_limit = if self.table(route).expendable().len() > MAX_EXPENDABLE {
                Some(route)
            } else if self.stranded_bytes > MAX_STRANDED_BYTES {
                let candidates = self.routes.keys().filter(|&route| self.table(route).expendable().len() > 0);
                candidates.max_by_key(|&route| self.table(route).bytes().stranded)
            } else {
                None
            };
            let Some(route) = over_limit else { return };
            let Some(object) = self.table(route).expendable().next().cloned() else { return };
            self.let_go(&Key { route, object }, now);
        }
    }

    fn let_go(&mut self, key: &Key, now: Time) {
        self.routes[key.route].note_let_go(&key.object);
        let updated = self.step(key, Input::LetGo, now);
        self.unsaved.note(key, updated.result.save);
        self.pass_on(key.route, &updated);
        self.review_namesakes(key);
    }

    // ---- Questions ----

    /// The byte budget that a route's live payloads count against.
    pub fn room(&self, route: RouteId) -> Room {
        let table = self.table(route);
        if !table.policy().reports() {
            return self.outboxes[self.plan.routes[route].sink].room();
        }
        let used = table.bytes().cached;
        let of_others = self.report_bytes - used;
        Room { used, budget: MAX_REPORT_BYTES.saturating_sub(of_others).max(LEAST_REPORT_BYTES) }
    }

    /// A sending route's tally, as users see it.
    pub fn tally(&self, route: RouteId) -> Tally {
        self.table(route).tally().with_members(self.table(self.plan.watcher(route)).tally())
    }

    /// How many objects have a message that is due.
    pub fn backlog(&self) -> usize {
        self.routes.iter().map(|route| route.table.tally().backlog).sum()
    }

    pub fn wanted_reads(&self) -> usize {
        self.routes.iter().map(|route| route.table.wanted_reads()).sum()
    }

    /// Whether every live change that can be sent now has been.
    pub fn is_drained(&self) -> bool {
        let is_verifying = self.routes.iter().any(|route| route.table.wanting(Read::Existence, None).next().is_some());
        !is_verifying && !self.unsaved.holds_messages() && self.outboxes.iter().all(Outbox::is_drained)
    }
}

impl Tracked {
    pub fn note_let_go(&mut self, object: &ObjectId) {
        self.counts.let_go += 1;
        self.last_let_go = Some(object.clone());
    }
}

impl Counts {
    fn note(&mut self, verdict: &Verdict) {
        match verdict {
            Verdict::Delivered => self.sent += 1,
            Verdict::Skipped => self.skipped += 1,
            Verdict::Rejected(_) => self.rejected += 1,
            Verdict::MessageFailed(_) => {
                self.failed += 1;
                self.refused += 1;
            }
            Verdict::TargetDown { .. } => self.failed += 1,
        }
    }
}
