//! Reads and writes the Lease, as the [`Election`] allows.

mod job;

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};
use watchpost_config::NamespacedName;
use watchpost_kubernetes::{Api, Error};

use crate::{
    backoff::Backoff,
    leader::RightToSend,
    leader::election::{Election, LeaseRecord, News},
    shared::Shared,
};
use job::Job;

pub(crate) struct Elector<'a> {
    shared: &'a Shared,
    api: Api,
    name: String,
    us: &'a str,
    duration: Duration,
    election: Election,
    job: Job,
}

/// What came of one look at the Lease.
enum Round {
    Won,
    /// With the Lease as it was found.
    Lost(Box<Lease>),
}

fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

fn lease_record(lease: &Lease) -> LeaseRecord {
    let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
    LeaseRecord {
        holder: Some(holder(lease).to_owned()).filter(|holder| !holder.is_empty()),
        version: lease.metadata.resource_version.as_deref().unwrap_or_default().into(),
        duration: seconds.map(Duration::from_secs),
    }
}

impl<'a> Elector<'a> {
    pub fn new(shared: &'a Shared, lease: &NamespacedName, us: &'a str) -> Self {
        let api = shared.connection.api("coordination.k8s.io/v1", "leases").within(&*lease.namespace);
        let duration = *shared.tuning.lease_duration;
        let job = Job::new(&shared.plan, shared.place.get());
        Self { shared, api, name: lease.name.to_string(), us, duration, election: Election::new(us, duration), job }
    }

    /// Waits until the Lease is ours. Fails if a forwarder with other routes holds it by a clash of default names.
    pub async fn acquire(&mut self) -> anyhow::Result<()> {
        let mut backoff = Backoff::up_to(self.duration / 5);
        let mut last_seen: Option<Box<Lease>> = None;
        loop {
            match self.round().await {
                Ok(Round::Won) => {
                    info!(lease = self.name, "leading");
                    return Ok(());
                }
                Ok(Round::Lost(found)) => {
                    match last_seen.filter(|earlier| holder(earlier) == holder(&found)) {
                        None => info!(lease = self.name, leader = holder(&found), "standing by"),
                        // Only a renewal shows that the holder is alive.
                        Some(earlier) if earlier.spec != found.spec => self.refuse_other_job(&found)?,
                        Some(_) => {}
                    }
                    last_seen = Some(found);
                    backoff.reset();
                }
                Err(error) if error.is(409) => {}
                Err(error) => {
                    warn!(lease = self.name, %error, "can't take the Lease; will retry");
                    backoff.wait(error.retry_after()).await;
                }
            }
            sleep((self.duration / 15).min(Duration::from_secs(1))).await;
        }
    }

    fn refuse_other_job(&self, found: &Lease) -> anyhow::Result<()> {
        let holder = holder(found);
        anyhow::ensure!(
            !self.shared.options.lease_may_clash || !self.job.differs_from(found, holder),
            "the Lease {} is held by {holder}, which runs other routes, so this forwarder would never send; \
             give it a Lease of its own with --lease NAMESPACE/NAME",
            self.name
        );
        Ok(())
    }

    /// Renews the Lease for as long as it can, and then says why it can't.
    pub async fn hold(&mut self) -> String {
        loop {
            let RightToSend::Until(deadline) = self.shared.state().right_to_send else {
                return "it was released".into();
            };
            let time_left = deadline.since(self.shared.clock.now());
            let renewal = async {
                sleep(self.duration.mul_f64((1.0 + fastrand::f64() / 5.0) / 9.0)).await;
                self.round().await
            };
            match timeout(time_left, renewal).await {
                Ok(Ok(Round::Won)) => {}
                Ok(Ok(Round::Lost(found))) => return format!("it names {:?} now", holder(&found)),
                Ok(Err(error)) => warn!(lease = self.name, %error, "can't renew the Lease; will retry"),
                Err(_) => return "it could not be renewed in time".into(),
            }
        }
    }

    async fn round(&mut self) -> Result<Round, Error> {
        let found: Option<Lease> = self.api.get(&self.name).await?;
        let decision = self.election.look(found.as_ref().map(lease_record), self.shared.clock.now());
        if let Some(news) = decision.news {
            self.shared.update(|state, now| news.apply_to(state, now));
            self.shared.interrupt_watches();
        }
        if decision.news == Some(News::Restored) {
            warn!(
                lease = self.name,
                "the Lease has gone backwards, as after a restore of etcd, so everything is sent again"
            );
        }
        // After a successor our state has been reset, so the current term must end even if the Lease is free.
        if !decision.may_write || decision.news == Some(News::Succeeded) {
            return Ok(Round::Lost(Box::new(found.unwrap_or_default())));
        }
        self.write(found).await?;
        Ok(Round::Won)
    }

    /// Takes or renews the Lease, on condition that it is still as `found`.
    async fn write(&mut self, found: Option<Lease>) -> Result<(), Error> {
        let began = self.shared.clock.now();
        let now = Some(MicroTime(self.shared.connection.by_server_clock(Timestamp::now())));
        let exists = found.is_some();
        let mut lease = found.unwrap_or_default();
        let is_taking = holder(&lease) != self.us;
        lease.metadata.name = Some(self.name.clone());
        self.job.write_on(&mut lease, self.us);
        let spec = lease.spec.get_or_insert_default();
        if is_taking {
            spec.holder_identity = Some(self.us.into());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = self.duration.as_millis().div_ceil(1000).try_into().ok();

        let written =
            if exists { self.api.replace(&self.name, &lease).await? } else { self.api.create(&lease).await? };
        let right_to_send = self.election.wrote(lease_record(&written), began);
        self.shared.update(|state, _| state.right_to_send = right_to_send);
        Ok(())
    }

    /// Lets a standby take over at once.
    pub async fn release(&self) -> Result<(), Error> {
        self.shared.state().right_to_send = RightToSend::None;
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
