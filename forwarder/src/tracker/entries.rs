//! One route's entries, kept small. The commonest kinds are stored as [rows], and unpacked when they are asked for.

mod name_map;
mod rows;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, collections::BTreeMap, mem, ops::Bound};

use itertools::Itertools;

use super::entry::{Entry, Seen};
use crate::object::ObjectId;
use rows::{Debt, RowId, Rows, Settled, Told};

/// Each object is in one of these maps. All but the last hold the objects that the watch shows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    settled: Rows<Settled>,
    told: Rows<Told>,
    debts: Rows<Debt>,
    /// The entries that no row can hold.
    watched: Whole,
    /// The entries of objects that have left the watch, for as long as a message or a clock remains.
    departed: Whole,
}

/// The entries are boxed, since a `BTreeMap` leaves many of its slots empty.
type Whole = BTreeMap<ObjectId, Box<Entry>>;

/// An object and its entry, which is a copy if it was stored as a row.
type Item<'a> = (ObjectId, Cow<'a, Entry>);

/// The two halves of [`Entries`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Half {
    Watched,
    Departed,
}

impl Entries {
    /// Changes an object's entry, which is empty if it has none. `change` is given the id as the map has it, so that
    /// every copy shares one allocation.
    pub fn update<T>(&mut self, id: &ObjectId, change: impl FnOnce(&ObjectId, &mut Entry) -> T) -> T {
        let row_id = RowId::of(id);
        // A row stays where it is during the change, since it is usually only overwritten.
        let (id, mut entry) = match row_id.and_then(|row_id| self.row(row_id)) {
            Some(entry) => (id.clone(), entry),
            None => self.remove_whole(id).unwrap_or_else(|| (id.clone(), Entry::default())),
        };
        let result = change(&id, &mut entry);
        let is_row = row_id.is_some_and(|row_id| self.store_as_row(row_id, &entry));
        if !is_row && !entry.is_empty() {
            let map = if entry.phase().is_watched() { &mut self.watched } else { &mut self.departed };
            map.insert(id, entry.into());
        }
        result
    }

    fn row(&self, id: RowId) -> Option<Entry> {
        self.settled.get(id).or_else(|| self.told.get(id)).or_else(|| self.debts.get(id))
    }

    fn remove_whole(&mut self, id: &ObjectId) -> Option<(ObjectId, Entry)> {
        let (id, entry) = self.watched.remove_entry(id).or_else(|| self.departed.remove_entry(id))?;
        Some((id, *entry))
    }

    /// Replaces the object's row, if it has one. False if no row can hold the entry, and the object then has none.
    fn store_as_row(&mut self, id: RowId, entry: &Entry) -> bool {
        let is_settled = self.settled.store_or_remove(id, entry);
        let is_told = self.told.store_or_remove(id, entry);
        let is_debt = self.debts.store_or_remove(id, entry);
        is_settled || is_told || is_debt
    }

    pub fn get(&self, id: &ObjectId) -> Option<Cow<'_, Entry>> {
        let row = RowId::of(id).and_then(|id| self.row(id));
        let whole = || self.watched.get(id).or_else(|| self.departed.get(id));
        row.map(Cow::Owned).or_else(|| whole().map(|entry| Cow::Borrowed(&**entry)))
    }

    /// The watched object that has this one's name, whatever its uid.
    pub fn holder_of_name(&self, id: &ObjectId) -> Option<(ObjectId, Seen)> {
        let (holder, entry) = self.beginning_with(Half::Watched, id.without_uid()).next()?;
        Some((holder, entry.seen.clone()))
    }

    /// Every object that has this one's name, or has had it.
    pub fn named(&self, id: &ObjectId) -> impl Iterator<Item = Item<'_>> {
        [Half::Watched, Half::Departed].into_iter().flat_map(|half| self.beginning_with(half, id.without_uid()))
    }

    /// The watched objects of one namespace, or of all.
    pub fn within(&self, namespace: Option<&str>) -> impl Iterator<Item = (ObjectId, Seen)> + use<'_> {
        let objects = self.beginning_with(Half::Watched, ObjectId::before_all_in(namespace).as_str());
        objects.map(|(id, entry)| (id, entry.seen.clone()))
    }

    /// The entries of one half, in order, from just after an id.
    pub fn after(&self, half: Half, id: Option<ObjectId>) -> impl Iterator<Item = Item<'_>> + use<'_> {
        let rest = self.starting_at(half, id.as_ref().map_or("", ObjectId::without_uid));
        rest.skip_while(move |(other, _)| Some(other) <= id.as_ref())
    }

    pub fn all(&self) -> impl Iterator<Item = Item<'_>> {
        self.after(Half::Watched, None).chain(self.after(Half::Departed, None))
    }

    /// The entries that are no rows. Every entry with a clock, a group or a failure of `when` is among them.
    pub fn whole(&self) -> impl Iterator<Item = (&ObjectId, &Entry)> {
        self.watched.iter().chain(&self.departed).map(|(id, entry)| (id, &**entry))
    }

    /// The entries that have a message due.
    pub fn backlog(&self) -> impl Iterator<Item = Item<'_>> {
        self.backlog_with(self.debts.starting_at(""))
    }

    /// Like [`Entries::backlog`], but of the debts, which may be very many, it gives only the `count` oldest.
    pub fn short_backlog(&self, count: usize) -> impl Iterator<Item = Item<'_>> {
        self.backlog_with(self.debts.lowest(count, |debt| debt.since).into_iter())
    }

    fn backlog_with(&self, debts: impl Iterator<Item = (ObjectId, Entry)>) -> impl Iterator<Item = Item<'_>> {
        let whole = self.whole().filter(|(_, entry)| entry.due().is_some());
        whole.map(borrowed).chain(debts.map(owned))
    }

    /// The objects of one namespace, or of all, that are stored as a [`Debt`].
    pub fn debts(&self, namespace: Option<&str>) -> impl Iterator<Item = ObjectId> + use<'_> {
        let prefix = ObjectId::before_all_in(namespace);
        let rest = self.debts.starting_at(prefix.as_str()).map(|(id, _)| id);
        rest.take_while(move |id| id.as_str().starts_with(prefix.as_str()))
    }

    pub fn debt_count(&self) -> usize {
        self.debts.len()
    }

    pub fn is_debt(&self, id: &ObjectId) -> bool {
        RowId::of(id).is_some_and(|id| self.debts.get(id).is_some())
    }

    pub fn settled_count(&self) -> usize {
        self.settled.len()
    }

    /// Removes every entry but the settled rows. Their memory is freed as they are read.
    pub fn take_unsettled(&mut self) -> impl Iterator<Item = (ObjectId, Entry)> + use<> {
        let unboxed = |map: &mut Whole| mem::take(map).into_iter().map(|(id, entry)| (id, *entry));
        let rows = by_id(mem::take(&mut self.told).into_entries(), mem::take(&mut self.debts).into_entries());
        by_id(unboxed(&mut self.watched), rows).chain(unboxed(&mut self.departed))
    }

    /// Changes each entry but the settled rows. No index is updated, so use it only outside a table.
    pub fn update_unsettled(&mut self, mut change: impl FnMut(&mut Entry)) {
        for (id, mut changed) in self.take_unsettled() {
            change(&mut changed);
            self.update(&id, |_, entry| *entry = changed);
        }
    }

    /// The entries of one half whose ids begin with a namespace, or with a name and no uid.
    fn beginning_with(&self, half: Half, prefix: &str) -> impl Iterator<Item = Item<'_>> + use<'_> {
        let rest = self.starting_at(half, prefix);
        let prefix = prefix.to_owned();
        rest.take_while(move |(id, _)| id.as_str().starts_with(&prefix))
    }

    fn starting_at(&self, half: Half, start: &str) -> impl Iterator<Item = Item<'_>> + use<'_> {
        let (whole, rows) = match half {
            Half::Watched => {
                let others = by_id(self.told.starting_at(start), self.debts.starting_at(start));
                (&self.watched, Some(by_id(self.settled.starting_at(start), others)))
            }
            Half::Departed => (&self.departed, None),
        };
        let whole = whole.range::<str, _>((Bound::Included(start), Bound::Unbounded));
        let whole = whole.map(|(id, entry)| borrowed((id, entry)));
        by_id(whole, rows.into_iter().flatten().map(owned))
    }
}

/// Merges two sequences that are each in order of their ids.
fn by_id<E>(
    some: impl Iterator<Item = (ObjectId, E)>,
    others: impl Iterator<Item = (ObjectId, E)>,
) -> impl Iterator<Item = (ObjectId, E)> {
    some.merge_by(others, |(one, _), (other, _)| one <= other)
}

fn borrowed<'a>((id, entry): (&ObjectId, &'a Entry)) -> Item<'a> {
    (id.clone(), Cow::Borrowed(entry))
}

fn owned<'a>((id, entry): (ObjectId, Entry)) -> Item<'a> {
    (id, Cow::Owned(entry))
}
