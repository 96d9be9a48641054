//! The last state seen of each object: a fingerprint, not a copy.

use std::{collections::BTreeMap, num::NonZeroU64, ops::Bound};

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
        self.starting_with(object.without_uid().into()).next()
    }

    /// The objects of one namespace, or all of them.
    pub fn within(&self, namespace: Option<&str>) -> impl Iterator<Item = (&ObjectId, &Seen)> + use<'_> {
        self.starting_with(ObjectId::before_all_in(namespace).as_str().into())
    }

    fn starting_with(&self, prefix: String) -> impl Iterator<Item = (&ObjectId, &Seen)> {
        let from_prefix = self.0.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        from_prefix.take_while(move |(object, _)| object.as_str().starts_with(&prefix))
    }
}
