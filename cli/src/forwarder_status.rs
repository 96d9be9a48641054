//! The status of a forwarder in another process, read from its Lease and its checkpoint.

use std::time::Duration;

use anyhow::{Context, anyhow};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use watchpost_config::NamespacedName;
use watchpost_forwarder::inspect::{self, Extent, Place, Progress, RouteProgress, WhenFailure};
use watchpost_kubernetes::{
    Connection,
    k8s_openapi::api::coordination::v1::{Lease, LeaseSpec},
};

use crate::{
    flags::default_lease,
    output::{age, count},
    routes,
    setup::Setup,
};

/// A running forwarder saves at least once a minute or once a `checkpointInterval`, whichever is longer.
const IDLE_SAVES: Duration = Duration::from_mins(1);
const MISSED_SAVES: u32 = 3;

const FROM_THE_CHART: &str = "If the chart installed the forwarder, use the file that it made: \
    kubectl -n watchpost get configmap watchpost -o jsonpath='{.data.watchpost\\.yaml}' > deployed.yaml";

pub struct ForwarderStatus {
    /// Where the checkpoint is stored. `None` if the configuration has no checkpoint.
    pub place: Option<Place>,
    /// The checkpoint's contents. An `Err` says why they can't be read, and what to do about it.
    pub progress: anyhow::Result<Progress>,
    /// `None` if there is no Lease, or if we may not read it.
    pub leadership: Option<Leadership>,
    /// The evidence that no forwarder is running, if there is any.
    pub not_running: Option<String>,
}

#[derive(Serialize)]
pub struct Leadership {
    pub lease: String,
    /// `None` if the Lease was released or has expired.
    pub holder: Option<String>,
}

impl ForwarderStatus {
    /// Reads the checkpoint and the Lease. Without `lease`, it uses the Lease that the checkpoint names, or the default
    /// Lease if no checkpoint identifies its forwarder.
    pub async fn read(
        setup: &Setup,
        connection: &Connection,
        lease: Option<&NamespacedName>,
        extent: Extent,
    ) -> anyhow::Result<Self> {
        let place = match setup.checkpoint() {
            Some(location) => Some(inspect::locate(&location, connection, setup.cluster()?).await?),
            None => None,
        };
        let progress = progress(setup, connection, place.as_ref(), extent).await;
        let last_save = progress.as_ref().ok().map(Progress::last_save);
        let leadership = match (lease, &last_save) {
            (Some(given), _) => Some(leadership(connection, given).await?.unwrap_or_else(|| Leadership::vacant(given))),
            (None, Some(save)) if save.forwarder.is_some() => match &save.lease {
                Some(named) => leadership(connection, named).await.ok().flatten(),
                None => None,
            },
            (None, _) => {
                let likely = default_lease(&setup.config.checkpoint, connection.default_namespace())?;
                leadership(connection, &likely).await.ok().flatten()
            }
        };

        let overdue = IDLE_SAVES.max(*setup.config.tuning.checkpoint_interval) * MISSED_SAVES;
        let not_running = match (&leadership, last_save.and_then(|save| Some((save.time?, save.is_final)))) {
            (Some(Leadership { lease, holder: None }), _) => Some(format!("nobody holds the Lease {lease}")),
            (None, Some((time, true))) => Some(format!("the last one stopped {} ago", age(time))),
            (None, Some((time, _))) if time + overdue < Timestamp::now() => {
                Some(format!("the checkpoint was last saved {} ago", age(time)))
            }
            _ => None,
        };
        Ok(Self {
            place,
            progress,
            leadership,
            not_running: not_running.map(|sign| format!("no forwarder is running: {sign}")),
        })
    }
}

/// How much of the checkpoint shows which objects are pending. A summary doesn't, and only a route with `for` has any.
pub fn extent_for_pending(setup: &Setup) -> Extent {
    let has_for = routes::all(setup).iter().any(|route| route.selected_for.is_some());
    if has_for { Extent::Whole } else { Extent::Summary }
}

impl Leadership {
    fn vacant(lease: &NamespacedName) -> Self {
        Self { lease: lease.to_string(), holder: None }
    }
}

async fn progress(
    setup: &Setup,
    connection: &Connection,
    place: Option<&Place>,
    extent: Extent,
) -> anyhow::Result<Progress> {
    let place = place.with_context(|| format!("the configuration has no checkpoint. {FROM_THE_CHART}"))?;
    let found = inspect::read(place, extent, connection, setup.cluster()?).await;
    let found = found.with_context(|| format!("can't read the checkpoint in {place}"))?;
    found.ok_or_else(|| match place {
        Place::Secret(_) => anyhow!("no forwarder has saved a checkpoint in {place} yet"),
        Place::File(_) => anyhow!("no forwarder has saved a checkpoint in {place} on this machine. {FROM_THE_CHART}"),
    })
}

/// `None` if there is no such Lease.
async fn leadership(connection: &Connection, name: &NamespacedName) -> anyhow::Result<Option<Leadership>> {
    let leases = connection.api("coordination.k8s.io/v1", "leases").within(&*name.namespace);
    let found: Option<Lease> = leases.get(&name.name).await.with_context(|| format!("can't read the Lease {name}"))?;
    let now = connection.by_server_clock(Timestamp::now());
    let holder = |lease: Lease| live_holder(lease.spec?, now);
    Ok(found.map(|lease| Leadership { lease: name.to_string(), holder: holder(lease) }))
}

fn live_holder(lease: LeaseSpec, now: Timestamp) -> Option<String> {
    let lasts = SignedDuration::from_secs(lease.lease_duration_seconds?.into());
    let is_live = now.duration_since(lease.renew_time?.0) <= lasts;
    lease.holder_identity.filter(|holder| is_live && !holder.is_empty())
}

/// A warning for each route that was taken out of the configuration while it still owed events.
pub fn removed_routes(progress: &Progress) -> impl Iterator<Item = String> {
    progress.removed_routes().iter().map(|(name, &backlog)| {
        let owed = count(backlog, "object");
        format!("route {name} was removed while it owed {owed}; put that name back within a week to send them")
    })
}

/// A warning for a route whose `when` fails to evaluate on some objects. `None` if it fails on none.
pub fn when_failure(route: &RouteProgress) -> Option<String> {
    let WhenFailure { object, reason } = route.when_failures.first()?;
    let others = if route.unanswered > 1 { format!(" and {} more", route.unanswered - 1) } else { String::new() };
    Some(format!("route {}: `when` has no answer for {object}{others}: {reason}", route.name))
}
