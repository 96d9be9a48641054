//! Whose turn it is: first come first served, live before background, one at a time in a group.

use std::collections::{HashMap, VecDeque};

/// A hash of a partition key. Two that collide only wait for each other.
pub(in crate::state) type Group = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    Live,
    Background,
}

struct Lanes<T> {
    live: VecDeque<T>,
    background: VecDeque<T>,
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self { live: VecDeque::new(), background: VecDeque::new() }
    }
}

impl<T> Lanes<T> {
    fn of(&mut self, lane: Lane) -> &mut VecDeque<T> {
        match lane {
            Lane::Live => &mut self.live,
            Lane::Background => &mut self.background,
        }
    }

    fn first(&self) -> Option<Lane> {
        (!self.live.is_empty()).then_some(Lane::Live).or((!self.background.is_empty()).then_some(Lane::Background))
    }
}

/// Those that reached the front while their group was taken.
struct Line<T> {
    waiting: Lanes<T>,
    taken: bool,
}

pub(super) struct Turns<T> {
    /// An entry with no item calls the next in that group's line.
    queue: Lanes<(Group, Option<T>)>,
    lines: HashMap<Group, Line<T>>,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self { queue: Lanes::default(), lines: HashMap::new() }
    }
}

impl<T> Turns<T> {
    pub fn push(&mut self, lane: Lane, group: Group, item: T) {
        self.queue.of(lane).push_back((group, Some(item)));
    }

    /// Puts an item first in its group, which the caller holds.
    pub fn push_first(&mut self, group: Group, item: T) {
        if let Some(line) = self.lines.get_mut(&group) {
            line.waiting.live.push_front(item);
        }
    }

    /// How many entries a lane holds; some may turn out to be blocked or unwanted.
    pub fn queued(&mut self, lane: Lane) -> usize {
        self.queue.of(lane).len()
    }

    /// The next item that `claim` wants. Its group is taken until [`Turns::release`].
    pub fn next<U>(&mut self, lane: Lane, mut claim: impl FnMut(T) -> Option<U>) -> Option<U> {
        while let Some((group, item)) = self.queue.of(lane).pop_front() {
            let line = self.lines.entry(group).or_insert_with(|| Line { waiting: Lanes::default(), taken: false });
            line.waiting.of(lane).extend(item);
            if line.taken {
                continue;
            }
            while let Some(item) = line.waiting.first().and_then(|first| line.waiting.of(first).pop_front()) {
                if let Some(claimed) = claim(item) {
                    line.taken = true;
                    return Some(claimed);
                }
            }
            self.lines.remove(&group);
        }
        None
    }

    pub fn release(&mut self, group: Group) {
        let Some(line) = self.lines.get_mut(&group) else { return };
        line.taken = false;
        match line.waiting.first() {
            Some(lane) => self.queue.of(lane).push_back((group, None)),
            None => drop(self.lines.remove(&group)),
        }
    }
}
