//! Decides what one source's event does to one workload that follows it.
//!
//! A *stamp* is an annotation in the Pod template, so writing one starts a rollout. A deletion leaves a *note* on the
//! workload itself, which starts none. The note tells a source that was re-created from one that is new.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde_json::{Value, json};
use watchpost_event::{Change, digest};

use crate::{source::Source, workload::Workload};

/// The longest name that an annotation's key may have after its prefix.
const MAX_KEY_NAME: usize = 63;

/// A merge patch, and its account for people.
pub(crate) struct Step {
    pub patch: Value,
    pub key: String,
    pub from: Option<String>,
    pub to: String,
}

/// The event in which a source's data last changed.
struct Stamp {
    uid: String,
    version: String,
    created: Timestamp,
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.uid, self.version, self.created)
    }
}

impl FromStr for Stamp {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [uid, version, created] = text.split('/').collect::<Vec<_>>()[..] else { return Err(()) };
        Ok(Self { uid: uid.into(), version: version.into(), created: created.parse().map_err(drop)? })
    }
}

impl Stamp {
    /// Versions are compared only within one source, since a restored workload may bring a stamp from another cluster.
    fn is_after(&self, other: &Self) -> bool {
        if self.uid != other.uid && self.created != other.created {
            return self.created > other.created;
        }
        self.version.parse::<u64>().ok() > other.version.parse().ok()
    }
}

/// `None` if there is nothing to write.
pub(crate) fn step(source: &Source, workload: &Workload) -> Option<Step> {
    let (stamp_key, note_key) = (key("restart.watchpost", source), key("deleted.restart.watchpost", source));
    let note = workload.metadata.annotations.get(&note_key);
    let uid = &workload.metadata.uid;
    if source.change == Change::Deleted {
        let patch = json!({"metadata": {"uid": uid, "annotations": {&note_key: source.uid}}});
        let step = Step { patch, key: note_key, from: note.cloned(), to: source.uid.clone() };
        return (note != Some(&source.uid)).then_some(step);
    }

    let written = workload.spec.template.metadata.annotations.get(&stamp_key);
    let old: Option<Stamp> = written.and_then(|stamp| stamp.parse().ok());
    let new = Stamp { uid: source.uid.clone(), version: source.version.clone(), created: source.created };
    let began = workload.metadata.creation_timestamp.unwrap_or_default();
    let is_a_change = match source.change {
        // The events of a creation and of a change may have been merged.
        Change::Added => {
            let is_recreated = old.is_some() || note.is_some_and(|deleted| *deleted != source.uid);
            is_recreated || (source.written > source.created && source.written >= began)
        }
        _ => source.seen.is_none_or(|seen| seen >= began),
    };
    if !is_a_change || old.is_some_and(|old| !new.is_after(&old)) {
        return None;
    }
    let patch = json!({
        "metadata": {"uid": uid, "annotations": {note_key: null}},
        "spec": {"template": {"metadata": {"annotations": {&stamp_key: new.to_string()}}}},
    });
    Some(Step { patch, key: stamp_key, from: written.cloned(), to: new.to_string() })
}

/// Such as `restart.watchpost/secret.db`. A long name is cut, and ends in a hash of the whole.
fn key(prefix: &str, source: &Source) -> String {
    let mut name = format!("{}.{}", source.kind.word(), source.name);
    if name.len() > MAX_KEY_NAME {
        let hash = &digest([&name])[..8];
        name.replace_range(name.floor_char_boundary(MAX_KEY_NAME - hash.len()).., hash);
    }
    format!("{prefix}/{name}")
}
