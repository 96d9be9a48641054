//! Which tags may be deleted.

use std::collections::{BTreeMap, BTreeSet};

use crate::Wanted;

/// When a managed tag that nothing asks for is deleted. Each case deletes all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Prune {
    /// `prune: false`
    Never,
    /// The default: a tag is deleted if we saw its label removed, and the tag still has that label's value.
    WhenItsLabelGoes,
    /// `prune: true`
    Always,
}

impl Prune {
    /// From the setting `prune`.
    pub fn from_setting(prune: Option<bool>) -> Self {
        match prune {
            Some(false) => Self::Never,
            None => Self::WhenItsLabelGoes,
            Some(true) => Self::Always,
        }
    }

    /// Whether the forwarder must remember each object's labels, so that an event can show which have gone.
    pub fn needs_previous(self) -> bool {
        self == Self::WhenItsLabelGoes
    }
}

/// For each tag, the values that an object is known to have asked for.
#[derive(Debug, Default)]
pub struct PastValues(pub(crate) BTreeMap<String, BTreeSet<String>>);

impl PastValues {
    pub(crate) fn add(&mut self, wanted: &Wanted) {
        // Count contested values too: while keys disagree, the tag may still hold a value that one of them wrote.
        let contested = wanted.contested.iter().flat_map(|(tag, keys)| keys.values().map(move |value| (tag, value)));
        for (tag, value) in wanted.tags.iter().chain(contested) {
            self.0.entry(tag.clone()).or_default().insert(value.clone());
        }
    }
}

impl FromIterator<Wanted> for PastValues {
    fn from_iter<I: IntoIterator<Item = Wanted>>(states: I) -> Self {
        let mut values = Self::default();
        for wanted in states {
            values.add(&wanted);
        }
        values
    }
}
