//! One route's entries, and the indexes that say which of them needs attention.
//!
//! No step touches an index. The table compares what an entry needs before and after, so the two can't drift apart.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    Entries, Fields, Policy,
    entry::{Entry, Membership, Phase, Read},
    groups::Members,
    message::{Message, Stage},
};
use crate::{
    object::ObjectId,
    outbox::{Room, Ticket},
    time::Time,
};

#[derive(Clone, Debug)]
pub(crate) struct Table {
    policy: Arc<Policy>,
    entries: Entries,
    index: Index,
}

#[derive(Clone, Debug, Default)]
struct Index {
    /// The timer queue, with each entry's next timer.
    timers: BTreeSet<(Time, ObjectId)>,
    reads: BTreeSet<(Read, ObjectId)>,
    /// The entries whose next message may be let go, oldest first.
    expendable: BTreeSet<(u64, ObjectId)>,
    /// The departed objects whose events must go before those of a newer object with the same name, by name and then
    /// oldest first.
    departures: BTreeMap<(ObjectId, u64), ObjectId>,
    /// On a route of members: each group that has any.
    groups: BTreeMap<ObjectId, Members>,
    tally: Tally,
    bytes: Bytes,
}

/// How many of a route's objects are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    /// Objects that are selected or pending.
    pub objects: usize,
    pub pending: usize,
    /// Objects with a message that waits for a cooldown.
    pub cooling: usize,
    /// Objects with a message that is due.
    pub backlog: usize,
    /// Objects in the backlog whose message has failed by its own fault.
    pub failing: usize,
    /// Objects on which `when` fails.
    pub unanswered: usize,
}

/// The bytes of payloads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Bytes {
    /// Payloads of live objects, which can be read again.
    pub cached: usize,
    /// Payloads of objects that have left, with their `previous`.
    pub stranded: usize,
}

/// What an entry needs of the table, the outbox and the checkpoint.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Needs {
    timer: Option<Time>,
    read: Option<Read>,
    /// This field and the next two hold messages' `order` numbers.
    expendable: Option<u64>,
    pub holds_back_namesakes: Option<u64>,
    pub last_message: Option<u64>,
    pub ticket: Option<Ticket>,
    pub awaits_save: bool,
    pub membership: Option<Membership>,
    pub bytes: Bytes,
    tally: Tally,
}

/// What came of a change to one entry.
pub(super) struct Updated<T> {
    pub id: ObjectId,
    pub result: T,
    pub before: Needs,
    pub after: Needs,
}

impl Tally {
    pub fn of(entry: &Entry) -> Self {
        let due = entry.due();
        Self {
            objects: matches!(entry.phase(), Phase::Pending | Phase::Selected).into(),
            pending: (entry.phase() == Phase::Pending).into(),
            cooling: (due.is_none() && !entry.owed.is_empty()).into(),
            backlog: due.is_some().into(),
            failing: due.is_some_and(Message::has_failed).into(),
            unanswered: entry.when_failure().is_some().into(),
        }
    }

    /// A route's tally as users see it: its objects are its groups' members, and the rest is about the groups.
    pub fn with_members(self, members: Self) -> Self {
        Self { objects: members.objects, unanswered: members.unanswered, ..self }
    }

    /// The total, with one part of it replaced.
    pub fn replacing(self, old: Self, new: Self) -> Self {
        Self {
            objects: self.objects + new.objects - old.objects,
            pending: self.pending + new.pending - old.pending,
            cooling: self.cooling + new.cooling - old.cooling,
            backlog: self.backlog + new.backlog - old.backlog,
            failing: self.failing + new.failing - old.failing,
            unanswered: self.unanswered + new.unanswered - old.unanswered,
        }
    }
}

impl Bytes {
    fn of(entry: &Entry, policy: &Policy) -> Self {
        if entry.is_stranded(policy) {
            let told = entry.told.as_ref().map_or(0, Fields::bytes);
            Self { cached: 0, stranded: entry.payload_bytes() + told }
        } else {
            Self { cached: entry.payload_bytes(), stranded: 0 }
        }
    }
}

impl Needs {
    fn of(entry: &Entry, policy: &Policy) -> Self {
        if entry.owed.is_empty() && !entry.has_rare_fields() {
            // Most entries are such, and each ignored update comes here twice.
            return Self { tally: Tally::of(entry), ..Self::default() };
        }
        let first_message = entry.owed.first().map(|message| message.order);
        Self {
            timer: entry.next_timer(policy),
            read: entry.wanted_read(policy),
            expendable: first_message.filter(|_| entry.is_expendable(policy)),
            holds_back_namesakes: first_message.filter(|_| entry.holds_back_namesakes()),
            last_message: entry.owed.iter().map(|message| message.order).max(),
            ticket: entry.ticket(policy),
            awaits_save: entry.owed.iter().any(|message| message.stage == Stage::Unsaved),
            membership: entry.membership(),
            bytes: Bytes::of(entry, policy),
            tally: Tally::of(entry),
        }
    }
}

impl Table {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self { policy, entries: Entries::default(), index: Index::default() }
    }

    /// Takes over a checkpoint's settled entries. Gives the rest, which must each go through [`Table::update`].
    pub(super) fn load(&mut self, mut entries: Entries) -> impl Iterator<Item = (ObjectId, Entry)> + use<> {
        let unsettled = entries.take_unsettled();
        self.index =
            Index { tally: Tally { objects: entries.settled_count(), ..Tally::default() }, ..Index::default() };
        self.entries = entries;
        unsettled
    }

    /// Changes an entry. If its payload has grown and `room` can't take it, the payload is shed.
    pub(super) fn update<T>(
        &mut self,
        id: &ObjectId,
        room: Room,
        change: impl FnOnce(&Policy, &mut Entry) -> T,
    ) -> Updated<T> {
        let Self { policy, entries, index } = self;
        let updated = entries.update(id, |id, entry| {
            let before = Needs::of(entry, policy);
            let result = change(policy, entry);
            index.mark_if_behind_namesake(id, entry);
            let cached = Bytes::of(entry, policy).cached;
            if cached > before.bytes.cached {
                let room = Room { used: room.used + cached - before.bytes.cached, ..room };
                shed_unless_it_fits(entry, policy, room);
            }
            Updated { id: id.clone(), result, before, after: Needs::of(entry, policy) }
        });
        let Updated { id, before, after, .. } = &updated;
        if after != before {
            self.index.refile(id, before, after);
        }
        // An entry may become a debt, or cease to be one, while it goes on wanting the same read.
        if before.read.is_some() || after.read.is_some() {
            let is_found_as_debt = self.debts_want(Read::Payload) && self.entries.is_debt(id);
            self.index.refile_read(id, before.read, after.read.filter(|_| !is_found_as_debt));
        }
        updated
    }

    /// Whether every entry that is stored as a debt wants this read. Those entries are then left out of the index of
    /// reads, which would take more memory than they do. Where a route keeps order, a debt is read only at its turn.
    fn debts_want(&self, read: Read) -> bool {
        read == Read::Payload && !self.policy.keeps_order()
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn entries(&self) -> &Entries {
        &self.entries
    }

    pub fn tally(&self) -> Tally {
        self.index.tally
    }

    pub fn bytes(&self) -> Bytes {
        self.index.bytes
    }

    pub fn next_timer(&self) -> Option<&(Time, ObjectId)> {
        self.index.timers.first()
    }

    pub(super) fn groups(&self) -> &BTreeMap<ObjectId, Members> {
        &self.index.groups
    }

    pub fn wanted_reads(&self) -> usize {
        self.index.reads.len() + if self.debts_want(Read::Payload) { self.entries.debt_count() } else { 0 }
    }

    /// The objects that want this kind of read, in one namespace or in all, in order.
    pub fn wanting(&self, read: Read, namespace: Option<&str>) -> impl Iterator<Item = ObjectId> {
        let rest = self.index.reads.range((read, ObjectId::before_all_in(namespace))..);
        let is_within = move |id: &ObjectId| namespace.is_none() || id.namespace() == namespace;
        let indexed = rest.take_while(move |(wanted, id)| *wanted == read && is_within(id)).map(|(_, id)| id.clone());
        let debts = self.debts_want(read).then(|| self.entries.debts(namespace));
        indexed.merge(debts.into_iter().flatten())
    }

    pub fn wants(&self, read: Read, id: &ObjectId) -> bool {
        self.entries.get(id).is_some_and(|entry| entry.wanted_read(&self.policy) == Some(read))
    }

    /// The objects whose next message may be let go, oldest first.
    pub fn expendable(&self) -> impl ExactSizeIterator<Item = &ObjectId> {
        self.index.expendable.iter().map(|(_, id)| id)
    }

    /// The departed objects with this name that a newer one must wait for, oldest first.
    pub fn departed_namesakes(&self, id: &ObjectId) -> impl DoubleEndedIterator<Item = &ObjectId> + use<'_> {
        self.index.departures_named(id).map(|(_, id)| id)
    }

    /// When the oldest change that is due was made.
    pub fn oldest_due(&self) -> Option<Time> {
        let backlog = self.entries.short_backlog(1).take(self.index.tally.backlog);
        backlog.filter_map(|(_, entry)| Some(entry.due()?.since)).min()
    }
}

impl Index {
    fn departures_named(&self, id: &ObjectId) -> impl DoubleEndedIterator<Item = (u64, &ObjectId)> + use<'_> {
        // Most routes have no departures, so skip the allocation of the range's bound.
        let name = (!self.departures.is_empty()).then(|| id.before_namesakes());
        let departures = name.map(|name| self.departures.range((name.clone(), 0)..=(name, u64::MAX)));
        departures.into_iter().flatten().map(|((_, order), id)| (*order, id))
    }

    /// Sets `waits_for_namesake`. A watched object waits for every departed one with its name, and a departed object
    /// for those that left before it.
    fn mark_if_behind_namesake(&self, id: &ObjectId, entry: &mut Entry) {
        let is_watched = entry.phase().is_watched();
        let Some(message) = entry.owed.first_mut() else { return };
        let first_other = self.departures_named(id).find(|(_, other)| *other != id);
        message.waits_for_namesake = first_other.is_some_and(|(order, _)| is_watched || order < message.order);
    }

    fn regroup(&mut self, id: &ObjectId, before: Option<&Membership>, after: Option<&Membership>) {
        if let Some(Membership { group, .. }) = before
            && let Some(members) = self.groups.get_mut(group)
        {
            members.remove(id);
            if members.len() == 0 {
                self.groups.remove(group);
            }
        }
        if let Some(Membership { group, is_lingering }) = after {
            self.groups.entry(group.clone()).or_default().insert(id, *is_lingering);
        }
    }

    fn refile_read(&mut self, id: &ObjectId, before: Option<Read>, after: Option<Read>) {
        refile(&mut self.reads, id, before, None);
        refile(&mut self.reads, id, None, after);
    }

    fn refile(&mut self, id: &ObjectId, before: &Needs, after: &Needs) {
        refile(&mut self.timers, id, before.timer, after.timer);
        refile(&mut self.expendable, id, before.expendable, after.expendable);
        if let Some(order) = before.holds_back_namesakes {
            self.departures.remove(&(id.before_namesakes(), order));
        }
        if let Some(order) = after.holds_back_namesakes {
            self.departures.insert((id.before_namesakes(), order), id.clone());
        }
        if before.membership != after.membership {
            self.regroup(id, before.membership.as_ref(), after.membership.as_ref());
        }
        self.tally = self.tally.replacing(before.tally, after.tally);
        self.bytes.cached = self.bytes.cached + after.bytes.cached - before.bytes.cached;
        self.bytes.stranded = self.bytes.stranded + after.bytes.stranded - before.bytes.stranded;
    }
}

/// Sheds the entry's latest payload, the only one that can be read again, unless it fits. `room` counts all of the
/// entry's payloads as in use.
fn shed_unless_it_fits(entry: &mut Entry, policy: &Policy, room: Room) {
    let latest = entry.owed.last().and_then(Message::json).map_or(0, |json| json.get().len());
    if !room.without(latest).takes(latest, entry.claim(policy)) {
        entry.shed_payload(policy);
    }
}

fn refile<T: Ord>(index: &mut BTreeSet<(T, ObjectId)>, id: &ObjectId, before: Option<T>, after: Option<T>) {
    if before == after {
        return;
    }
    if let Some(before) = before {
        index.remove(&(before, id.clone()));
    }
    index.extend(after.map(|after| (after, id.clone())));
}
