//! The commonest kinds of entry, as small rows. Unlike a whole entry, a row needs no allocation of its own.

use std::{fmt::Debug, num::NonZeroU64};

use itertools::Itertools;
use uuid::{Uuid, fmt::Hyphenated};
use watchpost_event::News;

use super::name_map::{MAX_NAME_BYTES, Name, NameMap};
use crate::{
    object::{ObjectId, Version},
    time::Time,
    tracker::{
        Fields,
        entry::{Entry, Phase, Seen},
        message::{LastTry, MaybeTold, Message, Stage, TargetHas},
    },
};

pub(super) trait Row: Clone + Debug {
    /// `None` unless the row can hold all that the entry does.
    fn of(uid: Uuid, entry: &Entry) -> Option<Self>;

    fn uid(&self) -> Uuid;

    fn entry(&self) -> Entry;
}

/// A selected object for which nothing is owed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settled {
    uid: Uuid,
    fingerprint: Option<NonZeroU64>,
    version: u64,
    list: u32,
    is_delivered: bool,
}

/// The same, on a route with `previous`.
#[derive(Clone, Debug)]
pub(super) struct Told {
    object: Settled,
    told: Fields,
}

/// A selected object with one untried message, whose payload has been shed. In a long outage, most objects are such.
#[derive(Clone, Copy, Debug)]
pub(super) struct Debt {
    object: Settled,
    news: News,
    version: u64,
    pub since: Time,
    time: Time,
    order: u64,
    stage: Stage,
    target_has: TargetHas,
}

impl Settled {
    fn of_seen(uid: Uuid, seen: &Seen) -> Option<Self> {
        let Seen { phase: Phase::Selected, fingerprint, version: Version::Number(version), list, is_delivered } = *seen
        else {
            return None;
        };
        Some(Self { uid, fingerprint, version, list, is_delivered })
    }
}

impl Row for Settled {
    fn of(uid: Uuid, entry: &Entry) -> Option<Self> {
        Self::of_seen(uid, &entry.seen).filter(|_| entry.is_plain())
    }

    fn uid(&self) -> Uuid {
        self.uid
    }

    fn entry(&self) -> Entry {
        let Self { uid: _, fingerprint, version, list, is_delivered } = *self;
        Seen { phase: Phase::Selected, fingerprint, version: Version::Number(version), list, is_delivered }.into()
    }
}

impl Row for Told {
    fn of(uid: Uuid, entry: &Entry) -> Option<Self> {
        let told = entry.told.as_ref().filter(|_| entry.owed.is_empty() && !entry.has_rare_fields())?;
        Some(Self { object: Settled::of_seen(uid, &entry.seen)?, told: told.clone() })
    }

    fn uid(&self) -> Uuid {
        self.object.uid
    }

    fn entry(&self) -> Entry {
        let mut entry = self.object.entry();
        entry.told = Some(self.told.clone());
        entry
    }
}

impl Row for Debt {
    fn of(uid: Uuid, entry: &Entry) -> Option<Self> {
        let [message] = &entry.owed[..] else { return None };
        let Message {
            news,
            version: Version::Number(version),
            since,
            time,
            order,
            stage: stage @ (Stage::Unsaved | Stage::Saving | Stage::Ready),
            last_try: LastTry::None,
            target_has,
            waits_for_namesake: false,
            payload: None,
            ref maybe_told,
        } = *message
        else {
            return None;
        };
        if message.is_deletion() || !maybe_told.is_empty() || entry.told.is_some() || entry.has_rare_fields() {
            return None;
        }
        Some(Self { object: Settled::of_seen(uid, &entry.seen)?, news, version, since, time, order, stage, target_has })
    }

    fn uid(&self) -> Uuid {
        self.object.uid
    }

    fn entry(&self) -> Entry {
        let Self { object, news, version, since, time, order, stage, target_has } = *self;
        let mut entry = object.entry();
        entry.owed.push(Message {
            news,
            version: Version::Number(version),
            since,
            time,
            order,
            stage,
            last_try: LastTry::None,
            target_has,
            waits_for_namesake: false,
            payload: None,
            maybe_told: MaybeTold::default(),
        });
        entry
    }
}

/// An object's id, as rows hold it.
#[derive(Clone, Copy)]
pub(super) struct RowId<'a> {
    /// `NAMESPACE/NAME/`.
    name: &'a str,
    uid: Uuid,
}

impl<'a> RowId<'a> {
    /// `None` if no row can hold the id. Its uid must be a UUID as Kubernetes spells them, or it would come back altered.
    pub fn of(id: &'a ObjectId) -> Option<Self> {
        let (name, text) = id.split_uid();
        let uid = Uuid::try_parse(text).ok()?;
        let is_spelled_so = text.len() == Hyphenated::LENGTH && !text.bytes().any(|byte| byte.is_ascii_uppercase());
        (is_spelled_so && name.len() <= MAX_NAME_BYTES).then_some(Self { name, uid })
    }
}

/// The rows of one kind, at most one for each name.
#[derive(Clone, Debug)]
pub(super) struct Rows<R: Row>(NameMap<R>);

impl<R: Row> Default for Rows<R> {
    fn default() -> Self {
        Self(NameMap::default())
    }
}

impl<R: Row> Rows<R> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn get(&self, id: RowId) -> Option<Entry> {
        self.0.get(id.name).filter(|row| row.uid() == id.uid).map(R::entry)
    }

    /// Makes the object's row show this entry. If no row can hold the entry, or another object has the name's row, the
    /// object is left with none, and the result is false.
    pub fn store_or_remove(&mut self, id: RowId, entry: &Entry) -> bool {
        let new = R::of(id.uid, entry);
        let fits = new.is_some();
        match (self.0.get_mut(id.name), new) {
            (Some(of_another), _) if of_another.uid() != id.uid => return false,
            (Some(row), Some(new)) => *row = new,
            (Some(_), None) => self.0.remove(id.name),
            (None, Some(new)) => self.0.insert(id.name, new),
            (None, None) => {}
        }
        fits
    }

    /// The rows in order, from a namespace or from a name with no uid.
    pub fn starting_at(&self, start: &str) -> impl Iterator<Item = (ObjectId, Entry)> + use<'_, R> {
        self.0.starting_at(start).map(unpacked)
    }

    /// The rows with the lowest keys, lowest first.
    pub fn lowest<K: Ord>(&self, count: usize, key: impl Fn(&R) -> K) -> Vec<(ObjectId, Entry)> {
        let numbered = self.0.starting_at("").enumerate();
        let lowest = numbered.k_smallest_by_key(count, |(position, (_, row))| (key(row), *position));
        lowest.map(|(_, row)| unpacked(row)).collect()
    }

    pub fn into_entries(self) -> impl Iterator<Item = (ObjectId, Entry)> {
        self.0.into_rows().map(|(name, row)| unpacked((Name { prefix: &name, suffix: "" }, &row)))
    }
}

fn unpacked<R: Row>((Name { prefix, suffix }, row): (Name, &R)) -> (ObjectId, Entry) {
    let mut buffer = Uuid::encode_buffer();
    let uid = row.uid().hyphenated().encode_lower(&mut buffer);
    ([prefix, suffix, uid].concat().into(), row.entry())
}
