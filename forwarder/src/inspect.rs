//! A forwarder as seen from outside, through its checkpoint. It is for the `watchpost` command alone.

use watchpost_config::Checkpoint;
use watchpost_kubernetes::Connection;

pub use crate::{
    resend::{Resend, inbox::Inbox},
    state::checkpoint::progress::{LastSave, ObjectProgress, OwedObject, Progress, RouteProgress},
};
use crate::{
    state::checkpoint::{self, Origin},
    store::{self, Stored},
};

/// A new snapshot may remove the parts that we are reading.
const TRIES: usize = 3;

/// `None` if nothing has been saved there.
pub async fn read(place: &Checkpoint, connection: &Connection, cluster: &str) -> anyhow::Result<Option<Progress>> {
    let origin = Origin { cluster: cluster.into(), cluster_uid: None };
    let mut store = store::open(place, connection, "");
    for _ in 0..TRIES {
        let Some(Stored { bytes, is_whole }) = store.peek().await? else { return Ok(None) };
        if is_whole {
            return Ok(Some(Progress::new(checkpoint::decode(bytes, &origin)?)));
        }
    }
    anyhow::bail!("one of its parts is missing")
}
