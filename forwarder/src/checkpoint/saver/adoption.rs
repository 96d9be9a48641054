//! Moves a checkpoint file when its path has changed. Without it, objects deleted meanwhile would never be reported.

use std::path::Path;

use anyhow::Context;
use tracing::info;

use super::ownership::{self, Found};
use crate::{
    Location,
    checkpoint::{
        Origin, Saved,
        store::{self, Extent, Place},
    },
    shared::Shared,
};

/// Does nothing if there is a file at `path` already. Another configuration's checkpoint always stays where it is.
pub(super) async fn adopt(shared: &Shared, location: &Location, path: &Path, ours: &Origin) -> anyhow::Result<()> {
    if path.exists() {
        return Ok(());
    }
    if let Some(former) = location.left_behind() {
        // Only an earlier release began a relative path at the current folder, and it recorded no server.
        let is_ours = |saved: Saved| saved.origin.server.is_none() && saved.has_a_route_of(&shared.plan);
        if unused(shared, former, ours).await.is_some_and(is_ours) {
            return move_to(former, path, "a relative path starts at the configuration's folder");
        }
    }
    for orphan in location.orphans() {
        if unused(shared, &orphan, ours).await.is_some_and(|saved| saved.has_an_unedited_route_of(&shared.plan)) {
            return move_to(&orphan, path, "the configuration has been renamed, or names a place now");
        }
    }
    Ok(())
}

/// The checkpoint in a file, if it is of our cluster and no forwarder has it open.
async fn unused(shared: &Shared, file: &Path, ours: &Origin) -> Option<Saved> {
    let place = Place::File(file.into());
    let mut store = store::open(&place, &shared.connection, "");
    let found = store.peek(Extent::Whole).await.and_then(|stored| ownership::examine(stored, &place, ours));
    match found {
        Ok(Found::Ours(saved)) if !store.is_in_use() => Some(*saved),
        _ => None,
    }
}

fn move_to(old: &Path, new: &Path, reason: &str) -> anyhow::Result<()> {
    let (from, to) = (old.display(), new.display());
    store::move_file(old, new).with_context(|| {
        format!("can't move the checkpoint from {from} to {to}; to leave it there, give its whole path in `checkpoint`")
    })?;
    info!(%from, %to, "moved the checkpoint, since {reason}");
    Ok(())
}
