//! Which of a Node's keys become which tags, and which tags are therefore ours.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    str::FromStr,
};

use watchpost_runtime::Failure;

use crate::protected::is_protected_tag;

pub(crate) type Tags = BTreeMap<String, String>;

/// Settings that could reach these are refused, so that the IAM policy made from them can't either.
const RESERVED: [&str; 4] = ["aws:", "kubernetes.io/cluster/", "eks:", "karpenter.sh/"];
/// The console shows it, and other tools set it.
const NAME_TAG: &str = "Name";

/// A key, or with a trailing `*` a family of keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pattern {
    pub stem: String,
    pub is_family: bool,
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

#[derive(Clone, Debug)]
pub(crate) struct Keys {
    pub labels: Vec<Pattern>,
    pub annotations: Vec<Pattern>,
    rename: BTreeMap<Pattern, Pattern>,
}

/// The tags that one Node asks for.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Wanted {
    pub tags: Tags,
    /// Tags that several keys ask for, with those keys. They are left as they are.
    pub contested: BTreeMap<String, Vec<String>>,
}

impl Wanted {
    pub fn mentions(&self, tag: &str) -> bool {
        self.tags.contains_key(tag) || self.contested.contains_key(tag)
    }

    pub fn conflicts(&self) -> Vec<Failure> {
        let conflict = |(tag, keys): (&String, &Vec<String>)| {
            Failure::reject(format!("tag {tag}: {} both ask for it", keys.join(" and ")))
        };
        self.contested.iter().map(conflict).collect()
    }
}

impl Keys {
    pub fn new(
        labels: &[Pattern],
        annotations: &[Pattern],
        rename: BTreeMap<Pattern, Pattern>,
    ) -> Result<Self, String> {
        let keys = Self { labels: labels.into(), annotations: annotations.into(), rename };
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
        self.labels.iter().chain(&self.annotations)
    }

    /// The selected patterns, and the parts of them that have a name of their own.
    fn sources(&self) -> impl Iterator<Item = &Pattern> {
        self.selected().chain(self.rename.keys().filter(|from| self.selected().any(|selected| selected.covers(from))))
    }

    /// Every tag, or family of tags, that may be written.
    pub fn tags(&self) -> BTreeSet<Pattern> {
        self.sources().map(|key| self.tag_of(key)).collect()
    }

    /// The most specific rename wins.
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

    /// The keys in the settings that will never be written.
    pub fn warnings(&self) -> Vec<String> {
        let protected = self.tags().into_iter().filter(|tag| is_protected_tag(&tag.stem));
        protected.map(|tag| format!("other programs rely on the tag `{tag}`, so it is left alone; rename it")).collect()
    }

    /// Whether some selected key would be written as this tag.
    pub fn manages(&self, tag: &str) -> bool {
        let named = Pattern::exactly(tag);
        let renamed_from =
            self.rename.iter().filter(|(_, to)| to.covers(&named)).map(|(from, to)| named.renamed(to, from));
        renamed_from.chain([named.clone()]).any(|key| {
            [&self.labels, &self.annotations]
                .iter()
                .any(|patterns| self.tag_for(&key, patterns).as_deref() == Some(tag))
        })
    }

    pub fn wanted(&self, labels: &Tags, annotations: &Tags) -> Wanted {
        // For one key, the annotation comes later and wins.
        let mut claims: BTreeMap<String, BTreeMap<&String, &String>> = BTreeMap::new();
        for (found, patterns) in [(labels, &self.labels), (annotations, &self.annotations)] {
            // Tools set these, not people, so only their exact names select them.
            for (key, value) in
                found.iter().filter(|(key, _)| !is_bookkeeping(key) || patterns.contains(&Pattern::exactly(key)))
            {
                if let Some(tag) = self.tag_for(&Pattern::exactly(key), patterns) {
                    claims.entry(tag).or_default().insert(key, value);
                }
            }
        }
        let mut wanted = Wanted::default();
        for (tag, claims) in claims {
            match claims.values().copied().collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>()[..] {
                [agreed] => drop(wanted.tags.insert(tag, agreed.clone())),
                _ => drop(wanted.contested.insert(tag, claims.into_keys().cloned().collect())),
            }
        }
        wanted
    }
}

fn is_bookkeeping(key: &str) -> bool {
    [watchpost_event::REQUESTED_AT, "kubectl.kubernetes.io/last-applied-configuration"].contains(&key)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn keys(labels: &str, annotations: &str, rename: &[(&str, &str)]) -> Result<Keys, String> {
        let list = |text: &str| text.split_whitespace().map(|key| key.parse().unwrap()).collect::<Vec<_>>();
        let rename = rename.iter().map(|(from, to)| (from.parse().unwrap(), to.parse().unwrap()));
        Keys::new(&list(labels), &list(annotations), rename.collect())
    }

    /// `a=1 b=2`
    pub fn tags(text: &str) -> Tags {
        text.split_whitespace().map(|pair| pair.split_once('=').unwrap()).map(|(k, v)| (k.into(), v.into())).collect()
    }

    #[test]
    fn listed_keys_are_wanted_and_the_annotation_wins() {
        let keys = keys("team tier", "team", &[]).unwrap();
        assert_eq!(keys.wanted(&tags("team=a tier= other=x"), &tags("team=b tier=y")).tags, tags("team=b tier="));
    }

    #[test]
    fn a_family_is_renamed_by_its_most_specific_rule() {
        let keys = keys("ex.com/*", "", &[("ex.com/*", "ex:*"), ("ex.com/tier", "Tier")]).unwrap();
        assert_eq!(keys.wanted(&tags("ex.com/a=1 ex.com/tier=2 ex.org/b=3"), &tags("")).tags, tags("ex:a=1 Tier=2"));
        assert_eq!(["ex:b", "Tier", "ex:tier", "ex.com/a"].map(|tag| keys.manages(tag)), [true, true, false, false]);
    }

    #[test]
    fn name_is_ours_only_when_named_exactly() {
        for (labels, rename, is_ours) in [
            ("N*", &[][..], false),
            ("x/*", &[("x/*", "N*")], false),
            ("Name", &[], true),
            ("x/*", &[("x/ame", "Name")], true),
        ] {
            let keys = keys(labels, "", rename).unwrap();
            assert_eq!(keys.manages("Name"), is_ours, "{labels} {rename:?}");
            assert_eq!(keys.wanted(&tags("Name=a x/ame=a"), &tags("")).tags.contains_key("Name"), is_ours);
        }
    }

    #[test]
    fn keys_that_disagree_on_one_tag_leave_it_alone() {
        let keys = keys("old new", "", &[("old", "zone"), ("new", "zone")]).unwrap();
        assert_eq!(keys.wanted(&tags("old=a new=a"), &tags("")).tags, tags("zone=a"));
        let wanted = keys.wanted(&tags("old=a new=b"), &tags(""));
        assert_eq!((wanted.tags.len(), &wanted.contested["zone"]), (0, &vec!["new".to_owned(), "old".to_owned()]));
    }

    #[test]
    fn settings_that_could_touch_reserved_tags_are_refused_until_renamed() {
        for key in ["*", "k*", "AWS:x", "eks:*", "karpenter.sh/nodepool", "kubernetes.io/*", "kubernetes.io/cluster/a"]
        {
            assert!(keys(key, "", &[]).unwrap_err().contains("rename it"), "{key}");
            assert!(keys(key, "", &[(key, &format!("node.{key}"))]).is_ok(), "{key}");
        }
        assert!(keys("team", "", &[("team", "aws:team")]).is_err());
        assert!(keys("x/*", "", &[("x/a*", "*")]).is_err());
        assert!(keys("kubernetes.io/arch eks.amazonaws.com/*", "", &[]).is_ok());
    }

    #[test]
    fn senseless_settings_are_refused() {
        assert!(keys("", "", &[]).unwrap_err().contains("at least one key"));
        assert!(keys("a", "", &[("b", "c")]).unwrap_err().contains("not selected"));
        assert!(keys("a*", "", &[("a*", "c")]).unwrap_err().contains("both must end"));
    }

    #[test]
    fn a_tag_that_a_provisioner_relies_on_is_never_ours_and_the_rest_of_its_family_is() {
        let keys = keys("karpenter.k8s.aws/* k8s.io/* x/*", "", &[("x/*", "KubernetesC*")]).unwrap();
        let labels = "karpenter.k8s.aws/ec2nodeclass=a karpenter.k8s.aws/instance-cpu=2 k8s.io/role/node= x/luster=b";
        assert_eq!(keys.wanted(&tags(labels), &tags("")).tags, tags("karpenter.k8s.aws/instance-cpu=2"));
        for tag in ["karpenter.k8s.aws/ec2nodeclass", "k8s.io/cluster-autoscaler/enabled", "KubernetesCluster"] {
            assert!(!keys.manages(tag), "{tag}");
        }
        assert!(keys.manages("karpenter.k8s.aws/instance-size") && keys.warnings().is_empty());
    }
}
