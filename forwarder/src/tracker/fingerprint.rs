//! An entry's fingerprint, which also notices `watchpost/requested-at` on a route that sends no `changed` events.
//!
//! An entry holds one fingerprint for an object, which says that something changed but not what. So
//! on such a route, an annotated object's fingerprint gives its lower half to a hash of the annotation.

use std::num::NonZeroU64;

use watchpost_event::{Change, Projected, REQUESTED_AT};
use xxhash_rust::xxh3::xxh3_64;

use super::Policy;

const LOWER_HALF: u64 = u32::MAX as u64;

/// What an entry stores for this state of an object.
pub(crate) fn of(policy: &Policy, object: &Projected) -> NonZeroU64 {
    let whole = object.fingerprint();
    let Some(request) = hash_of_request(policy, object) else { return whole };
    NonZeroU64::new((whole.get() & !LOWER_HALF) | request).unwrap_or(NonZeroU64::MIN)
}

/// Whether an entry's fingerprint is of this state. Older checkpoints hold the whole one on every route.
pub(crate) fn is_same_state(policy: &Policy, stored: NonZeroU64, object: &Projected) -> bool {
    stored == object.fingerprint() || stored == of(policy, object)
}

/// For an object that has changed: whether the annotation is part of the change.
pub(crate) fn has_new_request(policy: &Policy, stored: NonZeroU64, object: &Projected) -> bool {
    hash_of_request(policy, object).is_some_and(|request| request != stored.get() & LOWER_HALF)
}

fn hash_of_request(policy: &Policy, object: &Projected) -> Option<u64> {
    if policy.sends(Change::Changed) || policy.has_groups() {
        return None;
    }
    let request = object.object()["metadata"]["annotations"][REQUESTED_AT].as_str()?;
    Some(xxh3_64(request.as_bytes()) & LOWER_HALF)
}
