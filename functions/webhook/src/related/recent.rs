//! Answers that are kept for a few seconds, so that the events of a burst share their reads.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use tokio::sync::OnceCell;

const KEPT_FOR: Duration = Duration::from_secs(5);
const MAX_ANSWERS: usize = 128;

/// An answer, and when it was asked for.
type Asked<V> = (SystemTime, Arc<OnceCell<V>>);

pub(super) struct Recent<K, V>(Mutex<HashMap<K, Asked<V>>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Recent<K, V> {
    /// Gives a recent answer, or waits for the read that is under way, or else calls `read`. An error is not kept.
    pub async fn get<E>(&self, key: K, now: SystemTime, read: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        self.cell(key, now).get_or_try_init(|| read).await.cloned()
    }

    fn cell(&self, key: K, now: SystemTime) -> Arc<OnceCell<V>> {
        let mut answers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        answers.retain(|_, (asked, _)| now.duration_since(*asked).is_ok_and(|age| age < KEPT_FOR));
        if answers.len() >= MAX_ANSWERS && !answers.contains_key(&key) {
            return Arc::default();
        }
        answers.entry(key).or_insert_with(|| (now, Arc::default())).1.clone()
    }
}
