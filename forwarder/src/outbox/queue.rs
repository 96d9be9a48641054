//! Whose turn it is: the oldest first in each lane, and one at a time in a group.

use std::collections::BTreeMap;

use crate::{object::Key, time::Time};

/// A hash of a partition key. Two that collide only wait for each other.
pub(crate) type Group = u64;

/// A message's number, and its object's key.
pub(super) type Item = (u64, Key);

/// A priority. Lanes are served in the order below.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lane {
    /// Changes that have yet to be tried.
    Live,
    /// Changes that have met an outage.
    Retry,
    /// Resyncs, follow-ups and messages that have failed. This lane is rate-limited.
    Background,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Queue {
    lanes: [BTreeMap<Item, Group>; 3],
    /// A group has a *line* only while it has a message in flight or waiting its turn.
    lines: BTreeMap<Group, LineState>,
    /// The messages of every line, in sending order. While a line is open, its first is in its lane too. A message with
    /// no lane is not ready.
    ///
    /// Most lines hold one message, so a map for each would be nearly all empty slots.
    waiting: BTreeMap<(Group, Place), Option<Lane>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum LineState {
    Open,
    InFlight,
    /// The group's first message has met an outage, and keeps its place while it backs off until this time.
    Resting(Time),
}

/// Changes go before background messages, whatever their age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Change(Item),
    Background(Item),
}

impl Place {
    fn of(item: Item, lane: Option<Lane>) -> Self {
        if lane == Some(Lane::Background) { Self::Background(item) } else { Self::Change(item) }
    }

    fn item(&self) -> &Item {
        let (Self::Change(item) | Self::Background(item)) = self;
        item
    }
}

impl Queue {
    /// How many entries a lane holds. Some may turn out to be behind others of their group.
    pub fn len(&self, lane: Lane) -> usize {
        self.lanes[lane as usize].len()
    }

    /// A line's messages, in sending order.
    fn line(&self, group: Group) -> impl Iterator<Item = (&Item, Option<Lane>)> {
        let rest = self.waiting.range((group, Place::Change((0, Key::lowest())))..);
        let line = rest.take_while(move |((other, _), _)| *other == group);
        line.map(|((_, place), lane)| (place.item(), *lane))
    }

    /// Queues a message. With no `lane`, the message is not ready, and the rest of its group waits behind it.
    pub fn insert(&mut self, group: Group, item: Item, lane: Option<Lane>) {
        match lane {
            Some(lane) if !self.lines.contains_key(&group) => _ = self.lanes[lane as usize].insert(item, group),
            _ => self.join_line(group, item, lane),
        }
    }

    fn join_line(&mut self, group: Group, item: Item, lane: Option<Lane>) {
        self.lines.entry(group).or_insert(LineState::Open);
        self.waiting.insert((group, Place::of(item, lane)), lane);
    }

    pub fn remove(&mut self, group: Group, item: &Item) {
        for lane in &mut self.lanes {
            lane.remove(item);
        }
        self.waiting.remove(&(group, Place::Change(item.clone())));
        self.waiting.remove(&(group, Place::Background(item.clone())));
    }

    /// Puts an open line's first message into its lane. Call this after any change to the line.
    pub fn advance(&mut self, group: Group) {
        if self.lines.get(&group) != Some(&LineState::Open) {
            return;
        }
        let first = self.line(group).next().map(|(item, lane)| (item.clone(), lane));
        match first {
            Some((item, Some(lane))) => _ = self.lanes[lane as usize].insert(item, group),
            Some((_, None)) => {}
            None => _ = self.lines.remove(&group),
        }
    }

    /// The next message of a lane. Its group is then in flight, until [`Queue::open`] or [`Queue::rest`].
    pub fn next(&mut self, lane: Lane) -> Option<(Group, Key)> {
        while let Some((item, group)) = self.lanes[lane as usize].pop_first() {
            if let Some(&state) = self.lines.get(&group) {
                self.join_line(group, item.clone(), Some(lane));
                if state != LineState::Open || self.line(group).next().is_some_and(|(first, _)| *first != item) {
                    continue;
                }
            }
            return Some((group, self.take(group, item)));
        }
        None
    }

    /// Takes the group of the newest untried change out of turn, looking no further back than `depth`.
    pub fn newest(&mut self, depth: usize) -> Option<(Group, Key)> {
        let live = &self.lanes[Lane::Live as usize];
        let group = *live.values().rev().take(depth).find(|group| !self.lines.contains_key(group))?;
        let (first_of_group, _) = live.iter().find(|(_, other)| **other == group)?;
        Some((group, self.take(group, first_of_group.clone())))
    }

    /// Lets one message pass the first of a resting line: the oldest of those with the fewest `failures`.
    pub fn overtake(&mut self, group: Group, failures: impl Fn(&Key) -> u8) -> Option<Key> {
        let behind_first = self.line(group).skip(1);
        let sendable = behind_first.filter(|(_, lane)| lane.is_some()).map(|(item, _)| item);
        let item = sendable.min_by_key(|(_, key)| failures(key))?.clone();
        Some(self.take(group, item))
    }

    fn take(&mut self, group: Group, item: Item) -> Key {
        self.remove(group, &item);
        self.lines.insert(group, LineState::InFlight);
        item.1
    }

    pub fn open(&mut self, group: Group) {
        if let Some(state) = self.lines.get_mut(&group) {
            *state = LineState::Open;
        }
        self.advance(group);
    }

    pub fn rest(&mut self, group: Group, until: Time) {
        self.lines.insert(group, LineState::Resting(until));
    }

    pub fn rests_until(&self, group: Group) -> Option<Time> {
        match self.lines.get(&group)? {
            LineState::Resting(until) => Some(*until),
            LineState::Open | LineState::InFlight => None,
        }
    }

    pub fn first_of(&self, group: Group) -> Option<&Key> {
        self.line(group).next().map(|((_, key), _)| key)
    }
}
