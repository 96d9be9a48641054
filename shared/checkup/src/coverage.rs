use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Which of a tagger's keys have a value on one resource, once its edits are made. `watchpost plan` adds these up.
#[derive(Serialize, Deserialize)]
pub struct Coverage {
    /// Such as `instance`.
    pub kind: String,
    /// The resource's id.
    pub resource: String,
    /// Whether each key has a value.
    pub keys: BTreeMap<String, bool>,
    /// The tags that no label asks for, and that `prune: true` would delete.
    pub kept: BTreeMap<String, String>,
}
