//! A heartbeat is logged, and at most hourly sets off a self-check.

use std::{
    panic::AssertUnwindSafe,
    sync::{MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use futures::FutureExt;
use tokio::time::{Instant, timeout_at};
use tracing::{error, info};
use watchpost_checkup::{Checkup, Remark};
use watchpost_event::Heartbeat;

use super::Runner;
use crate::self_check::{self, History};

/// Longer than any one call may take, so that a call's own error is the one that is reported.
const TIMEOUT: Duration = Duration::from_secs(40);
const FIX_FOR_SILENCE: &str =
    "give the function a way to its cloud, its cluster and its target: in a VPC, NAT or endpoints";

impl Runner {
    pub(super) async fn handle_heartbeat(&self, beat: &Heartbeat, deadline: Instant) {
        let cluster = &beat.cluster;
        if self.history().begin_if_due(cluster, SystemTime::now()) {
            self.check_itself(cluster, deadline).await;
        }
        let failed_checks = Some(self.failed_checks(cluster)).filter(|count| *count > 0);
        info!(function = self.name, id = beat.id, cluster, failed_checks, "heartbeat");
    }

    /// How many problems the last self-check for a cluster found.
    pub(crate) fn failed_checks(&self, cluster: &str) -> usize {
        self.history().problems(cluster)
    }

    /// Checks now, whether or not that is due, and logs what it finds.
    pub(crate) async fn check_itself(&self, cluster: &str, deadline: Instant) -> Checkup {
        let began = SystemTime::now();
        let mut checkup = Checkup::new(|_| {});
        let checks = async {
            self_check::examine(&self.needs, cluster, &self.context, &mut checkup).await;
            self.function.examine(cluster, &self.context, &mut checkup).await;
        };
        // Boxed, so that this large future doesn't enlarge the future of every batch.
        let checks = AssertUnwindSafe(checks.boxed()).catch_unwind();
        match timeout_at(deadline.min(Instant::now() + TIMEOUT), checks).await {
            Ok(Ok(())) => {}
            Ok(Err(_)) => checkup.problem("the function panicked", "its log has the panic's message"),
            Err(_) => checkup.problem("a call got no answer in time", FIX_FOR_SILENCE),
        }

        let function = &self.name;
        for remark in checkup.remarks() {
            match remark {
                Remark::Problem { fault, fix } => error!(function, cluster, fault, fix, "self-check failed"),
                Remark::Note(note) => info!(function, cluster, note, "self-check left something out"),
                Remark::Section { .. } | Remark::Fine(_) => {}
            }
        }
        if checkup.problems() == 0 {
            info!(function, cluster, "self-check passed");
        }
        self.history().record(cluster, began, checkup.problems());
        checkup
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
