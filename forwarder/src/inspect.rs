//! A forwarder as seen from outside, through its checkpoint. It is for the `watchpost` command alone.

use watchpost_kubernetes::Connection;

use crate::{
    Location,
    state::checkpoint,
    store::{self, Stored},
};
pub use crate::{
    checks::paths::{WrongPath, wrong_paths},
    resend::{Resend, inbox::Inbox},
    state::checkpoint::progress::{LastSave, ObjectProgress, OwedObject, Progress, RouteProgress},
    store::{Extent, Place},
};

/// A new snapshot may remove the parts that we are reading.
const TRIES: usize = 3;

/// Where a forwarder for this cluster keeps its checkpoint, whether or not one has run.
pub async fn locate(location: &Location, connection: &Connection, cluster: &str) -> anyhow::Result<Place> {
    Ok(match location {
        Location::Secret(name) => Place::Secret(name.clone()),
        Location::File { path, .. } => Place::File(location.left_behind().unwrap_or(path).into()),
        Location::Beside(_) => location.place(&location.origin(cluster, connection).await?),
    })
}

/// `None` if nothing has been saved there.
pub async fn read(
    place: &Place,
    extent: Extent,
    connection: &Connection,
    cluster: &str,
) -> anyhow::Result<Option<Progress>> {
    let mut store = store::open(place, connection, "");
    for _ in 0..TRIES {
        let Some(Stored { bytes, is_whole, .. }) = store.peek(extent).await? else { return Ok(None) };
        if is_whole {
            let saved = checkpoint::decode(bytes)?;
            anyhow::ensure!(saved.origin.cluster == cluster, "it is from the cluster {:?}", saved.origin.cluster);
            return Ok(Some(Progress::new(saved)));
        }
    }
    anyhow::bail!("one of its parts is missing")
}
