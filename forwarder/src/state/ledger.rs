//! The last state seen of each object: a fingerprint, not a copy.

use std::{
    collections::{BTreeMap, btree_map::Range},
    num::NonZeroU64,
    ops::Bound,
};

use super::{ObjectId, Version};

#[derive(Clone, Debug)]
pub(super) struct Seen {
    /// `None` after the route was edited, until the object is listed again.
    pub fingerprint: Option<NonZeroU64>,
    pub version: Version,
    /// The last of its watch's lists that it was seen in or after.
    pub list: u32,
}

/// One route's selected objects.
#[derive(Clone, Debug, Default)]
pub(super) struct Ledger(pub BTreeMap<ObjectId, Seen>);

impl Ledger {
    /// The object that has this one's name, whatever its uid.
    pub fn namesake(&self, object: &ObjectId) -> Option<(&ObjectId, &Seen)> {
        let name = object.without_uid();
        self.starting_at(name).next().filter(|(next, _)| next.as_str().starts_with(name))
    }

    /// The objects of one namespace, or all of them.
    pub fn within(&self, namespace: Option<&str>) -> impl Iterator<Item = (&ObjectId, &Seen)> + use<'_> {
        let prefix = ObjectId::before_all_in(namespace);
        self.starting_at(prefix.as_str()).take_while(move |(object, _)| object.as_str().starts_with(prefix.as_str()))
    }

    fn starting_at(&self, start: &str) -> Range<'_, ObjectId, Seen> {
        self.0.range::<str, _>((Bound::Included(start), Bound::Unbounded))
    }
}
