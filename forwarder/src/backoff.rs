//! How long to wait before trying again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(200);
/// A server's `Retry-After` is honoured up to here, so that one wrong reply can't silence us for good.
const LONGEST_REQUESTED: Duration = Duration::from_mins(15);

/// Doubles with each failure up to `longest`, less up to half at random, so that clients drift apart.
pub(crate) fn delay(failures: u8, longest: Duration, rng: &mut fastrand::Rng) -> Duration {
    let ceiling = FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1).into())).min(longest);
    ceiling.mul_f64(1.0 - rng.f64() / 2.0)
}

/// The wait that a server asked for, within reason.
pub(crate) fn requested(retry_after: Option<Duration>) -> Duration {
    retry_after.unwrap_or_default().min(LONGEST_REQUESTED)
}

/// Counts consecutive failures of one kind of request, and waits longer after each.
pub(crate) struct Backoff {
    failures: u8,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { failures: 0, longest }
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }

    pub async fn wait(&mut self, retry_after: Option<Duration>) {
        self.failures = self.failures.saturating_add(1);
        tokio::time::sleep(delay(self.failures, self.longest, &mut fastrand::Rng::new()).max(requested(retry_after)))
            .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_its_cap_and_is_jittered() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (failures, ceiling) in [(1, 200), (2, 400), (5, 3200), (9, 30_000), (u8::MAX, 30_000)] {
            let delays: Vec<_> =
                (0..20).map(|_| delay(failures, Duration::from_secs(30), &mut rng).as_millis()).collect();
            assert!(delays.iter().all(|delay| (ceiling / 2..=ceiling).contains(delay)), "{delays:?}");
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }
}
