//! One route's entries, kept small: most objects need nothing but what was last seen of them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, btree_map},
    ops::Bound,
};

use super::entry::{Entry, Seen};
use crate::object::ObjectId;

#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    /// The entries of the objects that the watch shows. There is at most one for a name.
    watched: BTreeMap<ObjectId, Slot>,
    /// The entries of objects that have left the watch, for as long as a message or a clock remains.
    departed: BTreeMap<ObjectId, Slot>,
}

/// The two halves of [`Entries`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Half {
    Watched,
    Departed,
}

/// A stored entry. A full one is boxed, so that a slot is no larger than a [`Seen`].
#[derive(Clone, Debug)]
enum Slot {
    Plain(Seen),
    Full(Box<Entry>),
}

impl Slot {
    fn of(entry: Entry) -> Self {
        if entry.is_plain() { Self::Plain(entry.seen) } else { Self::Full(entry.into()) }
    }

    fn seen(&self) -> &Seen {
        match self {
            Self::Plain(seen) => seen,
            Self::Full(entry) => &entry.seen,
        }
    }

    fn entry(&self) -> Cow<'_, Entry> {
        match self {
            Self::Plain(seen) => Cow::Owned(Entry::from(seen.clone())),
            Self::Full(entry) => Cow::Borrowed(entry),
        }
    }

    fn update<T>(&mut self, change: impl FnOnce(&mut Entry) -> T) -> T {
        let Self::Full(entry) = self else {
            let mut entry = self.entry().into_owned();
            let result = change(&mut entry);
            *self = Self::of(entry);
            return result;
        };
        let result = change(entry);
        if entry.is_plain() {
            *self = Self::Plain(entry.seen.clone());
        }
        result
    }

    /// `None` if the entry is empty.
    fn half(&self) -> Option<Half> {
        let entry = self.entry();
        let half = if entry.phase().is_watched() { Half::Watched } else { Half::Departed };
        (!entry.is_empty()).then_some(half)
    }
}

impl Entries {
    fn half(&self, half: Half) -> &BTreeMap<ObjectId, Slot> {
        match half {
            Half::Watched => &self.watched,
            Half::Departed => &self.departed,
        }
    }

    /// Changes an object's entry, which is empty if it has none. `change` is given the id as the map has it, so
    /// that every copy shares one allocation.
    pub fn update<T>(&mut self, id: &ObjectId, change: impl FnOnce(&ObjectId, &mut Entry) -> T) -> T {
        // Nearly always, the entry stays where it is.
        if let Some((id, slot)) = self.watched.range_mut::<ObjectId, _>(id..=id).next() {
            let result = slot.update(|entry| change(id, entry));
            if !matches!(slot.half(), Some(Half::Watched)) {
                let id = id.clone();
                self.watched.remove(&id).into_iter().for_each(|slot| self.file(id.clone(), slot));
            }
            return result;
        }
        let (id, mut slot) = self.departed.remove_entry(id).unwrap_or((id.clone(), Slot::Plain(Seen::default())));
        let result = slot.update(|entry| change(&id, entry));
        self.file(id, slot);
        result
    }

    fn file(&mut self, id: ObjectId, slot: Slot) {
        match slot.half() {
            Some(Half::Watched) => self.watched.insert(id, slot),
            Some(Half::Departed) => self.departed.insert(id, slot),
            None => None,
        };
    }

    pub fn get(&self, id: &ObjectId) -> Option<Cow<'_, Entry>> {
        self.watched.get(id).or_else(|| self.departed.get(id)).map(Slot::entry)
    }

    /// The watched object that has this one's name, whatever its uid.
    pub fn holder_of_name(&self, id: &ObjectId) -> Option<(&ObjectId, &Seen)> {
        let name = id.without_uid();
        let (holder, slot) = starting_at(&self.watched, name).next()?;
        holder.as_str().starts_with(name).then(|| (holder, slot.seen()))
    }

    /// Every object that has this one's name, or has had it.
    pub fn named(&self, id: &ObjectId) -> impl Iterator<Item = (&ObjectId, Cow<'_, Entry>)> {
        let name = id.without_uid();
        let in_half = move |half| starting_at(half, name).take_while(move |(id, _)| id.as_str().starts_with(name));
        in_half(&self.watched).chain(in_half(&self.departed)).map(|(id, slot)| (id, slot.entry()))
    }

    /// The watched objects of one namespace, or of all.
    pub fn within(&self, namespace: Option<&str>) -> impl Iterator<Item = (&ObjectId, &Seen)> + use<'_> {
        let prefix = ObjectId::before_all_in(namespace);
        let rest = starting_at(&self.watched, prefix.as_str());
        rest.take_while(move |(id, _)| id.as_str().starts_with(prefix.as_str())).map(|(id, slot)| (id, slot.seen()))
    }

    /// The entries of one half, in order, from just after an id.
    pub fn after(
        &self,
        half: Half,
        id: Option<&ObjectId>,
    ) -> impl Iterator<Item = (&ObjectId, Cow<'_, Entry>)> + use<'_> {
        let start = id.map_or(Bound::Unbounded, Bound::Excluded);
        self.half(half).range::<ObjectId, _>((start, Bound::Unbounded)).map(|(id, slot)| (id, slot.entry()))
    }

    pub fn all(&self) -> impl Iterator<Item = (&ObjectId, Cow<'_, Entry>)> {
        self.after(Half::Watched, None).chain(self.after(Half::Departed, None))
    }

    /// The entries that hold more than what was last seen.
    pub fn full(&self) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.watched.iter().chain(&self.departed).filter_map(|(id, slot)| match slot {
            Slot::Plain(_) => None,
            Slot::Full(entry) => Some((id, &**entry)),
        })
    }

    /// Changes each entry that holds more than what was last seen. No index is updated, so use it only outside a table.
    pub fn update_full(&mut self, mut change: impl FnMut(&mut Entry)) {
        for slot in self.watched.values_mut().chain(self.departed.values_mut()) {
            if matches!(slot, Slot::Full(_)) {
                slot.update(&mut change);
            }
        }
        self.watched.retain(|_, slot| slot.half().is_some());
        self.departed.retain(|_, slot| slot.half().is_some());
    }
}

fn starting_at<'a>(half: &'a BTreeMap<ObjectId, Slot>, start: &str) -> btree_map::Range<'a, ObjectId, Slot> {
    half.range::<str, _>((Bound::Included(start), Bound::Unbounded))
}
