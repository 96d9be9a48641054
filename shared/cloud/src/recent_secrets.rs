//! Keeps the secrets that were read from a cloud, so that a burst of events costs one call.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use secrecy::SecretString;
use watchpost_config::SecretRef;

/// Measured by the wall clock, since a monotonic clock may stand still while Lambda is frozen.
const KEPT_FOR: Duration = Duration::from_mins(1);

/// A secret and when it was read. Each has a lock of its own, so that a slow read holds up no other.
type Slot = Arc<tokio::sync::Mutex<Option<(SecretString, SystemTime)>>>;

#[derive(Default)]
pub(crate) struct RecentSecrets(Mutex<BTreeMap<SecretRef, Slot>>);

impl RecentSecrets {
    /// Awaits `read` unless the secret was read in the last minute.
    pub async fn get<E>(
        &self,
        reference: &SecretRef,
        now: SystemTime,
        read: impl Future<Output = Result<SecretString, E>>,
    ) -> Result<SecretString, E> {
        let slot = self.slots().entry(reference.clone()).or_default().clone();
        let mut kept = slot.lock().await;
        if let Some((secret, read_at)) = &*kept
            && now.duration_since(*read_at).is_ok_and(|age| age < KEPT_FOR)
        {
            return Ok(secret.clone());
        }
        let (secret, _) = kept.insert((read.await?, now));
        Ok(secret.clone())
    }

    pub fn forget(&self, reference: &SecretRef) {
        self.slots().remove(reference);
    }

    fn slots(&self) -> MutexGuard<'_, BTreeMap<SecretRef, Slot>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[tokio::test]
    async fn a_secret_is_read_again_after_a_minute_or_once_it_is_forgotten() {
        let (secrets, reference) = (RecentSecrets::default(), SecretRef::AwsSecret("a".into()));
        let read_at = async |second, stored: &str| {
            let now = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            let secret = secrets.get(&reference, now, async { Ok::<_, ()>(stored.into()) }).await;
            secret.unwrap().expose_secret().to_owned()
        };
        assert_eq!([read_at(0, "1").await, read_at(59, "2").await, read_at(60, "3").await], ["1", "1", "3"]);
        secrets.forget(&reference);
        assert_eq!(read_at(61, "4").await, "4");
    }
}
