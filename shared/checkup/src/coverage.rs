use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The values of a tagger's keys on one resource, once its edits are made. `watchpost plan` adds these up.
#[derive(Serialize, Deserialize)]
pub struct Coverage {
    /// Such as `instance`.
    pub kind: String,
    /// The resource's id.
    pub resource: String,
    /// Each key's value, which is empty if it has none.
    pub keys: BTreeMap<String, String>,
    /// The tags that no label asks for, and that `prune: true` would delete.
    pub kept: BTreeMap<String, String>,
}
