//! Bounds how many programs run at once. Where the bound allows, each script has one slot to
//! itself, so that a script that hangs holds up no other.

use std::{collections::BTreeMap, num::NonZeroU16};

use tokio::sync::{Semaphore, SemaphorePermit};

/// How many slots all scripts share, besides one of their own each, when `concurrency` is not set.
const DEFAULT_SHARED: usize = 3;

pub(crate) struct Slots {
    own: BTreeMap<String, Semaphore>,
    shared: Semaphore,
    most_for_one_script: usize,
}

impl Slots {
    pub fn new(scripts: Vec<String>, concurrency: Option<NonZeroU16>) -> Self {
        let total = concurrency.map_or(scripts.len() + DEFAULT_SHARED, |limit| limit.get().into());
        let own_of_each = usize::from(total >= scripts.len());
        let shared = total - own_of_each * scripts.len();
        Self {
            own: scripts.into_iter().map(|name| (name, Semaphore::new(own_of_each))).collect(),
            shared: Semaphore::new(shared),
            most_for_one_script: own_of_each + shared,
        }
    }

    pub fn most_for_one_script(&self) -> usize {
        self.most_for_one_script
    }

    /// Waits for a slot, which is free again when the permit is dropped.
    pub async fn take(&self, script: &str) -> SemaphorePermit<'_> {
        let permit = tokio::select! {
            biased;
            own = self.own[script].acquire() => own,
            shared = self.shared.acquire() => shared,
        };
        permit.expect("the semaphores are never closed")
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// How many slots `a` gets if it takes all that it can, and how many `b` gets after that.
    fn taken(concurrency: u16) -> [usize; 2] {
        let slots = Slots::new(vec!["a".into(), "b".into()], NonZeroU16::new(concurrency));
        let take_all = |script| (0..100).map_while(|_| slots.take(script).now_or_never()).collect::<Vec<_>>();
        let held = [take_all("a"), take_all("b")];
        assert_eq!(held[0].len(), slots.most_for_one_script());
        held.map(|permits| permits.len())
    }

    #[test]
    fn the_total_is_bounded_and_a_busy_script_leaves_a_slot_for_each_other() {
        assert_eq!(taken(0), [4, 1], "the default");
        assert_eq!(taken(10), [9, 1]);
        assert_eq!(taken(2), [1, 1]);
        assert_eq!(taken(1), [1, 0]);
    }
}
