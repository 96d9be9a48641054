//! Leadership by a Lease. Times are measured on our own clock, never read from the object.
//!
//! A Lease is no fence: two leaders can overlap. So the leader stops sending a third of the duration
//! before a standby may take over, and the checkpoint has a fence of its own.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};
use watchpost_cluster::{Api, Error};
use watchpost_config::NamespacedName;

use crate::{
    backoff::Backoff,
    shared::{Role, Shared},
};

pub(crate) struct Elector<'a> {
    shared: &'a Shared,
    api: Api,
    name: String,
    us: &'a str,
    duration: Duration,
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

impl<'a> Elector<'a> {
    pub fn new(shared: &'a Shared, lease: &NamespacedName, us: &'a str) -> Self {
        let api = shared.connection.api("coordination.k8s.io/v1", "leases").within(&*lease.namespace);
        Self { shared, api, name: lease.name.to_string(), us, duration: *shared.tuning.lease_duration }
    }

    /// Waits until the Lease is free or has gone unrenewed for its duration, and takes it.
    pub async fn acquire(&self) {
        let mut backoff = Backoff::up_to(self.duration / 5);
        let mut last_seen = None;
        loop {
            match self.try_acquire(&mut last_seen).await {
                Ok(true) => return info!(lease = self.name, "leading"),
                Ok(false) => backoff.reset(),
                Err(error) if error.is(409) => {}
                Err(error) => {
                    warn!(lease = self.name, %error, "can't take the Lease; will retry");
                    backoff.wait(error.retry_after()).await;
                }
            }
            sleep((self.duration / 15).min(Duration::from_secs(1))).await;
        }
    }

    async fn try_acquire(&self, last_seen: &mut Option<(Lease, Instant)>) -> Result<bool, Error> {
        let found: Option<Lease> = self.api.get(&self.name).await?;
        if let Some(lease) = found.as_ref().filter(|lease| !["", self.us].contains(&holder(lease))) {
            if last_seen.as_ref().is_none_or(|(seen, _)| holder(seen) != holder(lease)) {
                info!(lease = self.name, leader = holder(lease), "standing by");
            }
            last_seen.take_if(|(seen, _)| seen.spec != lease.spec);
            let (_, unchanged_since) = last_seen.get_or_insert_with(|| (lease.clone(), Instant::now()));
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
            if unchanged_since.elapsed() < seconds.map_or(self.duration, Duration::from_secs) {
                return Ok(false);
            }
        }
        self.write(found).await.map(|()| true)
    }

    /// Takes or renews the Lease, on condition that it is still as `found`.
    async fn write(&self, found: Option<Lease>) -> Result<(), Error> {
        let (began, now) = (Instant::now(), Some(MicroTime(Timestamp::now())));
        let (exists, mut lease) = (found.is_some(), found.unwrap_or_default());
        let taking = holder(&lease) != self.us;
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if taking {
            spec.holder_identity = Some(self.us.into());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = self.duration.as_millis().div_ceil(1000).try_into().ok();

        let _: Lease =
            if exists { self.api.replace(&self.name, &lease).await? } else { self.api.create(&lease).await? };
        self.shared.vitals().role = Role::Leader { until: Some(began + self.duration * 2 / 3) };
        Ok(())
    }

    /// Renews the Lease for as long as it can, and then says why it can't.
    pub async fn hold(&self) -> anyhow::Error {
        let reason = loop {
            let Role::Leader { until: Some(until) } = self.shared.vitals().role else { break "it was released".into() };
            let renewal = async {
                sleep(self.duration.mul_f64((1.0 + fastrand::f64() / 5.0) / 9.0)).await;
                match self.api.get::<Lease>(&self.name).await? {
                    Some(lease) if holder(&lease) != self.us => Ok(Some(holder(&lease).to_owned())),
                    ours => self.write(ours).await.map(|()| None),
                }
            };
            match timeout_at(until, renewal).await {
                Ok(Ok(None)) => {}
                Ok(Ok(Some(successor))) => break format!("{successor:?} holds it now"),
                Ok(Err(error)) => warn!(lease = self.name, %error, "can't renew the Lease; will retry"),
                Err(_) => break "it could not be renewed in time".into(),
            }
        };
        self.shared.vitals().role = Role::Standby;
        anyhow::anyhow!("lost the Lease {}: {reason}", self.name)
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) -> Result<(), Error> {
        self.shared.vitals().role = Role::Standby;
        while let Some(mut lease) = self.api.get::<Lease>(&self.name).await?.filter(|lease| holder(lease) == self.us) {
            lease.spec.get_or_insert_default().holder_identity = None;
            match self.api.replace::<Lease>(&self.name, &lease).await {
                // Our last renewal was still on its way.
                Err(error) if error.is(409) => {}
                released => return released.map(drop),
            }
        }
        Ok(())
    }
}
