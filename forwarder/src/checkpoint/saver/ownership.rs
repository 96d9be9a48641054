//! Whether a checkpoint is ours to take. Nothing here changes it.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use tokio::time::sleep;
use watchpost_config::NamespacedName;

use crate::{
    checkpoint::{
        self, Origin, Saved, Unreadable,
        store::{Error, Extent, Place, Store, Stored},
    },
    shared::Shared,
};

/// What is in the checkpoint's place.
pub(super) enum Found {
    Nothing,
    Ours(Box<Saved>),
    /// The checkpoint can't be used, for this reason, and we may set it aside.
    Unusable(String),
}

/// Fails for a file or a Secret that is someone else's.
pub(super) fn examine(stored: Option<Stored>, place: &Place, ours: &Origin) -> Result<Found, Error> {
    let Some(Stored { bytes, is_whole, is_signed }) = stored else { return Ok(Found::Nothing) };
    match checkpoint::decode(bytes) {
        Ok(mut saved) if saved.origin.is_same_cluster(ours) => {
            saved.is_torn |= !is_whole;
            Ok(Found::Ours(Box::new(saved)))
        }
        // A Secret from another cluster was restored here from a backup, so no other forwarder uses this copy.
        Ok(_) if matches!(place, Place::Secret(_)) => Ok(Found::Unusable("it is from another cluster".into())),
        Ok(saved) => Err(refusal(
            &format!("{place} is the checkpoint of another cluster, which it calls {:?}", saved.origin.cluster),
            "use that cluster's context, or remove `checkpoint` to have one for each cluster",
        )),
        Err(Unreadable::NoHeader) if !is_signed => Err(no_checkpoint(place)),
        Err(Unreadable::NoHeader) => Ok(Found::Unusable(Unreadable::Damaged.to_string())),
        Err(unreadable) => Ok(Found::Unusable(unreadable.to_string())),
    }
}

/// Fails like [`examine`], and also while another forwarder uses the checkpoint, unless that one shares our Lease.
pub(super) async fn check_available(
    shared: &Shared,
    store: &mut dyn Store,
    place: &Place,
    ours: &Origin,
) -> Result<(), Error> {
    let stored = store.peek(Extent::Summary).await?;
    if shared.options.reset_checkpoint {
        // A foreign file can be renamed out of the way. A foreign Secret would be overwritten, so it is refused.
        let is_foreign = |stored: Stored| {
            !stored.is_signed && matches!(checkpoint::origin_of(stored.bytes), Err(Unreadable::NoHeader))
        };
        let is_refused = matches!(place, Place::Secret(_)) && stored.is_some_and(is_foreign);
        return if is_refused { Err(no_checkpoint(place)) } else { Ok(()) };
    }
    let Found::Ours(saved) = examine(stored, place, ours)? else { return Ok(()) };
    let has_stopped = !saved.has_crashed();
    let report = saved.report.unwrap_or_default();
    let its_lease: Option<NamespacedName> = report.lease.and_then(|name| name.parse().ok());
    if its_lease.is_some() && its_lease == shared.options.lease {
        return Ok(());
    }

    let instead = "stop that one first. To send objects again, use `watchpost resend`; to try a file, add --dry-run";
    if let Some(lease) = its_lease {
        let is_held = match is_held(shared, &lease).await {
            Err(error) if error.is(403) => !has_stopped,
            answer => answer?,
        };
        if is_held {
            return Err(refusal(&format!("{place} belongs to the forwarder that holds the Lease {lease}"), instead));
        }
    }
    if store.is_in_use() {
        return Err(refusal(&format!("{place} is in use by another forwarder"), instead));
    }
    Ok(())
}

fn no_checkpoint(place: &Place) -> Error {
    Error::Refused(format!("{place} is no checkpoint; name another place in `checkpoint`"))
}

fn refusal(fault: &str, fix: &str) -> Error {
    Error::Refused(format!("{fault}; {fix}. --reset-checkpoint sets it aside, and sends everything again"))
}

async fn is_held(shared: &Shared, name: &NamespacedName) -> Result<bool, watchpost_kubernetes::Error> {
    let leases = shared.connection.api("coordination.k8s.io/v1", "leases").within(&*name.namespace);
    let read = async || {
        Ok::<_, watchpost_kubernetes::Error>(leases.get::<Lease>(&name.name).await?.and_then(|lease| lease.spec))
    };
    let Some(first) = read().await? else { return Ok(false) };
    if first.holder_identity.as_ref().is_none_or(String::is_empty) {
        return Ok(false);
    }
    let duration = SignedDuration::from_secs(first.lease_duration_seconds.unwrap_or(0).into());
    if first.renew_time.as_ref().is_some_and(|renewed| Timestamp::now().duration_since(renewed.0) <= duration) {
        return Ok(true);
    }
    // Our clock may be ahead of the holder's, so wait long enough to see a live holder renew.
    sleep((duration.unsigned_abs() / 3).min(Duration::from_secs(30))).await;
    Ok(read().await?.is_some_and(|second| second.renew_time != first.renew_time))
}
