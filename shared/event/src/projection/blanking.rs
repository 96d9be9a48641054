//! Keeps a Secret's values out of events.
//!
//! Deployment tools copy a whole Secret into one of its annotations, each under a name of its own. So the
//! annotations are blanked like the values, except those that the user has named exactly.

use std::collections::BTreeSet;

use serde_json::Value;

use super::pick::LAST_APPLIED;
use crate::FieldPath;

/// Annotations that are known to hold a copy of the values. A template alone can't unblank these.
const KNOWN_COPIES: [&str; 3] =
    ["kapp.k14s.io/original", "objectset.rio.cattle.io/applied", "banzaicloud.com/last-applied"];

/// Which parts of an object are replaced with empty text.
#[derive(Clone, Debug)]
pub(super) enum Blanking {
    Nothing,
    /// A Secret's values, and kubectl's copy of them.
    Values,
    /// The same as `Values`, plus every annotation that isn't in `named`.
    ValuesAndAnnotations {
        named: BTreeSet<String>,
    },
}

impl Blanking {
    pub fn of_secret(fields: &[FieldPath]) -> Self {
        Self::ValuesAndAnnotations { named: fields.iter().filter_map(FieldPath::annotation).map(Into::into).collect() }
    }

    /// Exempts from blanking the annotations that a template names exactly, unless they are known copies of the values.
    pub fn spare(&mut self, read: &[FieldPath]) {
        let Self::ValuesAndAnnotations { named } = self else { return };
        let is_a_copy = |key: &str| KNOWN_COPIES.iter().any(|copy| key.starts_with(copy));
        named.extend(read.iter().filter_map(FieldPath::annotation).filter(|key| !is_a_copy(key)).map(Into::into));
    }

    pub fn apply(&self, object: &mut Value) {
        let is_shown = |key: &str| match self {
            Self::ValuesAndAnnotations { named } => named.contains(key),
            Self::Nothing | Self::Values => true,
        };
        if matches!(self, Self::Nothing) {
            return;
        }
        for field in ["data", "stringData"] {
            if let Some(Value::Object(values)) = object.get_mut(field) {
                values.values_mut().for_each(|value| *value = "".into());
            }
        }
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            for (key, value) in annotations {
                if key == LAST_APPLIED || !is_shown(key) {
                    *value = "".into();
                }
            }
        }
    }
}
