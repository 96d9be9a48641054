//! Which of an object's keys become which tags, and which tags are therefore ours.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use watchpost_event::FieldPath;
use watchpost_runtime::Failure;

use crate::protected::is_protected_tag;

/// A map from tag names to values.
pub type Tags = BTreeMap<String, String>;

/// Tag prefixes that belong to AWS and Kubernetes. Settings that could match one are refused, so that the IAM policy
/// generated from the settings can't allow them either.
const RESERVED: [&str; 4] = ["aws:", "kubernetes.io/cluster/", "eks:", "karpenter.sh/"];
/// The tag that the EC2 console shows as a resource's name. Other tools set it, so a `*` pattern never writes it.
const NAME_TAG: &str = "Name";

/// A key, or with a trailing `*` a family of keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pattern {
    pub(crate) stem: String,
    pub(crate) is_family: bool,
}

watchpost_config::deserialize_from_str!(Pattern);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let stem = text.strip_suffix('*').unwrap_or(text);
        if text.is_empty() || stem.contains(['*', ',']) {
            return Err(format!("`{text}` is no key: give one key at a time, with `*` only at its end"));
        }
        Ok(Self { stem: stem.into(), is_family: stem != text })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.stem, if self.is_family { "*" } else { "" })
    }
}

impl Pattern {
    fn exactly(key: &str) -> Self {
        Self { stem: key.into(), is_family: false }
    }

    fn covers(&self, other: &Self) -> bool {
        self == other || (self.is_family && other.stem.starts_with(&self.stem))
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.covers(other) || other.covers(self)
    }

    /// What becomes of this pattern when `from`, which covers it, is renamed.
    fn renamed(&self, from: &Self, to: &Self) -> Self {
        Self { stem: format!("{}{}", to.stem, &self.stem[from.stem.len()..]), is_family: self.is_family }
    }
}

/// The keys to copy.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The keys to copy from the object's labels.
    pub labels: Vec<Pattern>,
    /// The keys to copy from the object's annotations.
    pub annotations: Vec<Pattern>,
    /// The keys to copy from the labels of the object's Namespace.
    pub namespace_labels: Vec<Pattern>,
}

impl Selection {
    fn lists(&self) -> [&[Pattern]; 3] {
        [&self.labels, &self.annotations, &self.namespace_labels]
    }

    /// The fields of the object itself that a route must watch.
    pub fn fields(&self) -> impl Iterator<Item = FieldPath> {
        fields("labels", &self.labels).chain(fields("annotations", &self.annotations))
    }

    /// The fields of the object's Namespace that a route must watch.
    pub fn namespace_fields(&self) -> impl Iterator<Item = FieldPath> {
        fields("labels", &self.namespace_labels)
    }
}

fn fields(map: &str, keys: &[Pattern]) -> impl Iterator<Item = FieldPath> {
    keys.iter().map(move |key| FieldPath::of(["metadata", map, &key.to_string()]))
}

/// A selection, and the names of its tags.
#[derive(Clone, Debug)]
pub struct Keys {
    /// The keys to copy.
    pub selection: Selection,
    rename: BTreeMap<Pattern, Pattern>,
}

/// The tags that one object asks for.
#[derive(Debug, Default, PartialEq)]
pub struct Wanted {
    pub(crate) tags: Tags,
    /// Tags that several keys give different values, each with those keys and values. These tags are left unchanged.
    pub(crate) contested: BTreeMap<String, Tags>,
}

impl Wanted {
    /// Adds each tag of `fallback` that `self` does not mention.
    #[must_use]
    pub fn or(mut self, mut fallback: Self) -> Self {
        fallback.tags.retain(|tag, _| !self.mentions(tag));
        fallback.contested.retain(|tag, _| !self.mentions(tag));
        self.tags.extend(fallback.tags);
        self.contested.extend(fallback.contested);
        self
    }

    pub(crate) fn mentions(&self, tag: &str) -> bool {
        self.tags.contains_key(tag) || self.contested.contains_key(tag)
    }

    pub(crate) fn conflicts(&self) -> Vec<Failure> {
        let conflict = |(tag, keys): (&String, &Tags)| {
            let keys: Vec<_> = keys.keys().map(String::as_str).collect();
            Failure::reject(format!("tag {tag}: {} both ask for it", keys.join(" and ")))
        };
        self.contested.iter().map(conflict).collect()
    }
}

impl Keys {
    /// Refuses settings that make no sense, or that could reach a reserved tag.
    pub fn new(selection: Selection, rename: BTreeMap<Pattern, Pattern>) -> Result<Self, String> {
        let keys = Self { selection, rename };
        if keys.selected().next().is_none() {
            return Err("give at least one key in `labels` or `annotations`".into());
        }
        for (from, to) in &keys.rename {
            if from.is_family != to.is_family {
                return Err(format!("can't rename `{from}` to `{to}`: both must end in `*`, or neither"));
            }
            if !keys.selected().any(|selected| selected.overlaps(from)) {
                return Err(format!("`{from}` is renamed but not selected; add it to `labels` or `annotations`"));
            }
        }
        for (key, tag) in keys.sources().map(|key| (key, keys.tag_of(key))) {
            let folded = Pattern { stem: tag.stem.to_lowercase(), ..tag.clone() };
            if let Some(reserved) =
                RESERVED.iter().find(|stem| folded.overlaps(&Pattern { stem: (**stem).into(), is_family: true }))
            {
                return Err(format!(
                    "the tag `{tag}` could touch `{reserved}*`, which is not ours; rename it, as in rename: {{\"{key}\": \"node.{key}\"}}"
                ));
            }
        }
        Ok(keys)
    }

    fn selected(&self) -> impl Iterator<Item = &Pattern> {
        self.selection.lists().into_iter().flatten()
    }

    /// The selected patterns, and the keys or patterns within them that `rename` lists.
    fn sources(&self) -> impl Iterator<Item = &Pattern> {
        self.selected().chain(self.rename.keys().filter(|from| self.selected().any(|selected| selected.covers(from))))
    }

    /// Every tag, or family of tags, that may be written.
    pub(crate) fn tags(&self) -> BTreeSet<Pattern> {
        self.sources().map(|key| self.tag_of(key)).collect()
    }

    /// Every tag pattern that may be written, escaped for IAM, which reads `$` as a variable and `?` as a wildcard.
    pub fn tags_in_a_policy(&self) -> Vec<String> {
        self.tags().iter().map(|tag| tag.to_string().replace('$', "${$}").replace('?', "${?}")).collect()
    }

    /// The tags that the settings name exactly, and that may be written.
    pub(crate) fn named_tags(&self) -> impl Iterator<Item = String> {
        self.tags().into_iter().filter(|tag| !tag.is_family && !is_protected_tag(&tag.stem)).map(|tag| tag.stem)
    }

    /// The tag that a key is written as. If several renames match, the most specific wins.
    fn tag_of(&self, key: &Pattern) -> Pattern {
        let renames = self.rename.iter().filter(|(from, _)| from.covers(key));
        renames
            .max_by_key(|(from, _)| (from.stem.len(), !from.is_family))
            .map_or_else(|| key.clone(), |(from, to)| key.renamed(from, to))
    }

    /// The tag for a key that one of `patterns` selects.
    fn tag_for(&self, key: &Pattern, patterns: &[Pattern]) -> Option<String> {
        let tag = patterns.iter().any(|pattern| pattern.covers(key)).then(|| self.tag_of(key).stem)?;
        let is_allowed = tag != NAME_TAG || self.sources().any(|source| source == key);
        (is_allowed && !is_protected_tag(&tag)).then_some(tag)
    }

    /// Warns of the keys in the settings that will never be written, because their tags are protected.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let protected = self.tags().into_iter().filter(|tag| is_protected_tag(&tag.stem));
        protected.map(|tag| format!("other programs rely on the tag `{tag}`, so it is left alone; rename it")).collect()
    }

    /// Whether some selected key would be written as this tag.
    pub(crate) fn manages(&self, tag: &str) -> bool {
        let named = Pattern::exactly(tag);
        let renamed_from =
            self.rename.iter().filter(|(_, to)| to.covers(&named)).map(|(from, to)| named.renamed(to, from));
        renamed_from.chain([named.clone()]).any(|key| {
            self.selection.lists().iter().any(|patterns| self.tag_for(&key, patterns).as_deref() == Some(tag))
        })
    }

    /// The tags that an object asks for. If a key is both a label and an annotation, the annotation wins.
    pub fn wanted(&self, labels: &Tags, annotations: &Tags) -> Wanted {
        self.wanted_from(&[(labels, &self.selection.labels), (annotations, &self.selection.annotations)])
    }

    /// What a Namespace asks for.
    pub fn wanted_by_namespace(&self, labels: &Tags) -> Wanted {
        self.wanted_from(&[(labels, &self.selection.namespace_labels)])
    }

    /// Each source is a map and the keys to take from it. For one key, the later source wins.
    fn wanted_from(&self, sources: &[(&Tags, &[Pattern])]) -> Wanted {
        let mut claims: BTreeMap<String, Tags> = BTreeMap::new();
        for (found, patterns) in sources {
            // Bookkeeping keys are set by tools, so a `*` pattern doesn't select them. They must be named exactly.
            for (key, value) in
                found.iter().filter(|(key, _)| !is_bookkeeping(key) || patterns.contains(&Pattern::exactly(key)))
            {
                if let Some(tag) = self.tag_for(&Pattern::exactly(key), patterns) {
                    claims.entry(tag).or_default().insert(key.clone(), value.clone());
                }
            }
        }
        let mut wanted = Wanted::default();
        for (tag, claims) in claims {
            let values: BTreeSet<_> = claims.values().collect();
            if let [agreed] = Vec::from_iter(values)[..] {
                wanted.tags.insert(tag, agreed.clone());
            } else {
                wanted.contested.insert(tag, claims);
            }
        }
        wanted
    }
}

fn is_bookkeeping(key: &str) -> bool {
    [watchpost_event::REQUESTED_AT, "kubectl.kubernetes.io/last-applied-configuration"].contains(&key)
}

#[cfg(test)]
pub(crate) mod tests;
