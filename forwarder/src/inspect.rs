//! A forwarder as seen from outside, through its checkpoint. It is for the `watchpost` command alone.

pub(crate) mod problems;
mod progress;
pub(crate) mod resend;

use anyhow::Context;
use jiff::Timestamp;
use watchpost_kubernetes::Connection;

use crate::{
    Location, Plan,
    checkpoint::{
        self,
        store::{self, Stored},
    },
    plan::Match,
    time,
};
pub use crate::{
    checkpoint::store::{Extent, Place},
    checks::paths::{WrongPath, wrong_paths},
};
pub use progress::{
    FailingEvent, LastSave, ObjectProgress, OwedObject, Progress, RejectedEvent, RouteProgress, WhenFailure,
};
pub use resend::{Action, Letter, Resend, inbox::Inbox};

/// A new snapshot may remove the parts that we are reading.
const TRIES: usize = 3;

/// What a route's `when`, `until` and `at` say of an object as it is now.
pub enum Judgement {
    Selected,
    /// Neither `when` nor `until` holds.
    AsBefore,
    NotSelected,
    Failed(String),
}

/// Judges an object as a forwarder would.
pub fn judge(plan: &Plan, route: &str, json: &[u8]) -> anyhow::Result<Judgement> {
    let route = plan.route_named(route).context("there is no such route")?;
    Ok(match plan.sight_quietly(route, json)?.matches {
        Match::Yes(_) => Judgement::Selected,
        Match::AsBefore(_) => Judgement::AsBefore,
        Match::No => Judgement::NotSelected,
        Match::Failed(reason) => Judgement::Failed(reason),
    })
}

/// Where a forwarder for this cluster keeps its checkpoint, whether or not one has run.
pub async fn locate(location: &Location, connection: &Connection, cluster: &str) -> anyhow::Result<Place> {
    Ok(match location {
        Location::Secret(name) => Place::Secret(name.clone()),
        Location::File { path, .. } => Place::File(location.left_behind().unwrap_or(path).into()),
        Location::Beside(_) => location.place(&location.origin(cluster, connection).await?),
    })
}

/// Reads a checkpoint, or `None` if nothing has been saved there. Times are converted to this machine's clock.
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
            let mut saved = checkpoint::decode(bytes)?;
            connection.learn_the_time().await;
            saved.set_clock(time::lag(connection, Timestamp::now()));
            anyhow::ensure!(saved.origin.cluster == cluster, "it is from the cluster {:?}", saved.origin.cluster);
            return Ok(Some(Progress::new(saved)));
        }
    }
    anyhow::bail!("one of its parts is missing")
}
