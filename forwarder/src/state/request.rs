//! Notices `watchpost/requested-at` on a route that sends no `changed` events.
//!
//! The ledger holds one fingerprint for an object, which says that something changed but not what. So
//! on such a route, an annotated object's fingerprint gives its lower half to a hash of the annotation.

use std::num::NonZeroU64;

use watchpost_event::{Change, Projected, REQUESTED_AT};
use xxhash_rust::xxh3::xxh3_64;

use crate::plan::Route;

const LOWER_HALF: u64 = u32::MAX as u64;

/// What the ledger stores for this state of an object.
pub(super) fn fingerprint(route: &Route, object: &Projected) -> NonZeroU64 {
    let whole = object.fingerprint();
    let Some(request) = hash_of_request(route, object) else { return whole };
    NonZeroU64::new((whole.get() & !LOWER_HALF) | request).unwrap_or(NonZeroU64::MIN)
}

/// Whether the ledger's fingerprint is of this state. Older checkpoints hold the whole one on every route.
pub(super) fn is_same_state(route: &Route, stored: NonZeroU64, object: &Projected) -> bool {
    stored == object.fingerprint() || stored == fingerprint(route, object)
}

/// For an object that has changed: whether the annotation is part of the change.
pub(super) fn is_new(route: &Route, stored: NonZeroU64, object: &Projected) -> bool {
    hash_of_request(route, object).is_some_and(|request| request != stored.get() & LOWER_HALF)
}

fn hash_of_request(route: &Route, object: &Projected) -> Option<u64> {
    if route.sends(Change::Changed) {
        return None;
    }
    let request = object.object()["metadata"]["annotations"][REQUESTED_AT].as_str()?;
    Some(xxh3_64(request.as_bytes()) & LOWER_HALF)
}
