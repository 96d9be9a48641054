//! Whose turn it is: first come first served in each lane, and one at a time in a group.

use std::collections::{BTreeMap, VecDeque};

/// A hash of a partition key. Two that collide only wait for each other.
pub(in crate::state) type Group = u64;

/// In the order that they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    /// Changes that have yet to be tried.
    Live,
    /// Changes that have failed before.
    Retry,
    /// Resyncs and follow-ups.
    Background,
}

#[derive(Clone, Debug)]
struct Lanes<T>([VecDeque<T>; 3]);

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T> Lanes<T> {
    fn of(&mut self, lane: Lane) -> &mut VecDeque<T> {
        &mut self.0[lane as usize]
    }

    fn first_in_use(&self) -> Option<Lane> {
        [Lane::Live, Lane::Retry, Lane::Background].into_iter().find(|lane| !self.0[*lane as usize].is_empty())
    }
}

/// One group's items that reached the front while it was taken.
#[derive(Clone, Debug)]
struct Line<T> {
    /// One that failed, and keeps its place ahead of the others.
    retry: Option<T>,
    waiting: Lanes<T>,
    taken: bool,
}

impl<T> Default for Line<T> {
    fn default() -> Self {
        Self { retry: None, waiting: Lanes::default(), taken: false }
    }
}

impl<T> Line<T> {
    fn pop(&mut self) -> Option<T> {
        if self.retry.is_some() {
            return self.retry.take();
        }
        let lane = self.waiting.first_in_use()?;
        self.waiting.of(lane).pop_front()
    }

    /// The lane of its most urgent item.
    fn lane(&self) -> Option<Lane> {
        let retry = self.retry.as_ref().map(|_| Lane::Retry);
        retry.into_iter().chain(self.waiting.first_in_use()).min()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Turns<T> {
    /// An entry with no item calls the next in that group's line.
    queue: Lanes<(Group, Option<T>)>,
    lines: BTreeMap<Group, Line<T>>,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { queue: Lanes::default(), lines: BTreeMap::new() }
    }
}

impl<T> Turns<T> {
    pub fn push(&mut self, lane: Lane, group: Group, item: T) {
        self.queue.of(lane).push_back((group, Some(item)));
    }

    /// Puts an item first in its group, which the caller holds.
    pub fn push_first(&mut self, group: Group, item: T) {
        self.lines.entry(group).or_default().retry = Some(item);
    }

    /// How many entries a lane holds; some may turn out to be blocked or unwanted.
    pub fn queued(&self, lane: Lane) -> usize {
        self.queue.0[lane as usize].len()
    }

    /// The next item. Its group is taken until [`Turns::release`].
    pub fn next(&mut self, lane: Lane) -> Option<(Group, T)> {
        while let Some((group, item)) = self.queue.of(lane).pop_front() {
            let line = self.lines.entry(group).or_default();
            line.waiting.of(lane).extend(item);
            if line.taken {
                continue;
            }
            if let Some(item) = line.pop() {
                line.taken = true;
                return Some((group, item));
            }
            self.lines.remove(&group);
        }
        None
    }

    /// Drops the waiting items that `is_wanted` doesn't pick.
    pub fn retain(&mut self, is_wanted: impl Fn(&T) -> bool) {
        for lane in &mut self.queue.0 {
            lane.retain(|(_, item)| item.as_ref().is_none_or(&is_wanted));
        }
        for lane in self.lines.values_mut().flat_map(|line| &mut line.waiting.0) {
            lane.retain(&is_wanted);
        }
    }

    /// Whether an item could go out of turn without overtaking a send or its retry.
    pub fn is_free(&self, group: Group) -> bool {
        self.lines.get(&group).is_none_or(|line| !line.taken && line.retry.is_none())
    }

    /// Takes a free group out of turn, until [`Turns::release`].
    pub fn take(&mut self, group: Group) {
        self.lines.entry(group).or_default().taken = true;
    }

    pub fn release(&mut self, group: Group) {
        let Some(line) = self.lines.get_mut(&group) else { return };
        line.taken = false;
        match line.lane() {
            Some(lane) => self.queue.of(lane).push_back((group, None)),
            None => drop(self.lines.remove(&group)),
        }
    }
}
