//! The Helm chart's values, which hold a configuration under `config:`.

use std::collections::BTreeMap;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{Mistake, recover};

/// A file with one of these beside `config:` is a configuration with a stray key.
const SECTIONS: [&str; 7] = ["cluster", "checkpoint", "sinks", "functions", "routes", "clusters", "tuning"];

/// The other keys are the chart's to check.
#[derive(Deserialize)]
struct Values<T> {
    config: T,
}

/// Reads the configuration in a file of either kind, as [`recover::read`] does.
pub(crate) fn read_either<T: DeserializeOwned>(text: &str) -> (Option<T>, Vec<Mistake>) {
    if !is_values(text) {
        return recover::read(text);
    }
    let (values, mistakes) = recover::read::<Values<T>>(text);
    (values.map(|values| values.config), mistakes)
}

fn is_values(text: &str) -> bool {
    let Ok(keys) = recover::deserialize::<BTreeMap<String, Option<IgnoredAny>>>(text) else { return false };
    keys.contains_key("config") && !SECTIONS.iter().any(|section| keys.contains_key(*section))
}
