//! Converts tags to GCE labels, whose syntax is stricter, and plans the full set of labels for a VM or a disk.

use std::collections::{BTreeMap, BTreeSet};

use watchpost_runtime::Failure;

use crate::{
    Kind, Prune, Request,
    keys::{Keys, Tags},
    protected::is_protected_label,
};

const MAX_LABELS: usize = 64;
const MAX_CHARS: usize = 63;

fn fold(tag: &str) -> String {
    tag.to_lowercase().replace('/', "_").replace('.', "-")
}

fn cut(text: &str) -> String {
    text.chars().take(MAX_CHARS).collect()
}

/// Converts a tag's name to a label's, exactly as k8s-node-tagger does, so that the labels it wrote are recognised.
fn label_key(tag: &str) -> String {
    cut(fold(tag).trim_end_matches(['-', '_']))
}

fn is_allowed(c: char) -> bool {
    (c.is_alphanumeric() && !c.is_uppercase()) || matches!(c, '_' | '-')
}

fn label_value(value: &str) -> String {
    cut(&fold(value).replace(|c| !is_allowed(c), "-"))
}

/// Says why `label` can't be written, if it can't. `tags` are the tags that convert to it.
fn problem(label: &str, tags: &BTreeSet<String>) -> Option<String> {
    let problem = if tags.len() > 1 {
        "they convert to the same label"
    } else if !label.starts_with(char::is_alphabetic) || !label.chars().all(is_allowed) {
        "a label starts with a letter, and holds only letters, digits, `_` and `-`"
    } else if is_protected_label(label) {
        "Google or a node provisioner relies on such labels"
    } else {
        return None;
    };
    Some(format!("{} (as {label}): {problem}", Vec::from_iter(tags.clone()).join(" and ")))
}

/// The tags that the settings name exactly, and `more`, by the label that each converts to.
fn by_label<'a>(keys: &Keys, more: impl Iterator<Item = &'a String>) -> BTreeMap<String, BTreeSet<String>> {
    let mut claims = BTreeMap::<_, BTreeSet<_>>::new();
    for tag in keys.named_tags().chain(more.cloned()) {
        claims.entry(label_key(&tag)).or_default().insert(tag);
    }
    claims
}

/// Warns of the keys in the settings that can't be written as GCE labels.
pub(crate) fn warnings(keys: &Keys) -> Vec<String> {
    let claims = by_label(keys, [].into_iter());
    claims
        .iter()
        .filter_map(|(label, tags)| problem(label, tags))
        .map(|problem| format!("left out on GCE: {problem}"))
        .collect()
}

#[derive(Debug, PartialEq)]
pub(super) struct LabelPlan {
    /// All of the resource's labels, including those that aren't ours, since `setLabels` replaces the whole map.
    pub labels: Tags,
    pub left_out: Vec<Failure>,
    /// The labels that only `prune: true` would delete, by their tags' names where those are known.
    pub kept: Tags,
}

pub(super) fn plan(keys: &Keys, request: &Request, kind: Kind, current: &Tags) -> LabelPlan {
    let Request { wanted, past, prune, .. } = request;
    let claims = by_label(keys, wanted.tags.keys().chain(wanted.contested.keys()));
    let families: Vec<_> = keys.tags().iter().filter(|tag| tag.is_family).map(|tag| cut(&fold(&tag.stem))).collect();
    let is_stale = |label: &String| match claims.get(label) {
        Some(tags) => problem(label, tags).is_none() && !tags.iter().any(|tag| wanted.mentions(tag)),
        None => !is_protected_label(label) && families.iter().any(|prefix| label.starts_with(prefix)),
    };
    let was_asked_for = |label: &str, value: &str| {
        let its_tags = past.0.iter().filter(|(tag, _)| label_key(tag) == label);
        its_tags.flat_map(|(_, values)| values).any(|asked| label_value(asked) == value)
    };
    let mut plan = LabelPlan { labels: current.clone(), left_out: wanted.conflicts(), kept: Tags::new() };
    for (label, value) in current.iter().filter(|(label, _)| is_stale(label)) {
        match prune {
            Prune::Never => {}
            Prune::WhenItsLabelGoes if !was_asked_for(label, value) => {
                let tag = claims.get(label).and_then(BTreeSet::first).unwrap_or(label);
                plan.kept.insert(tag.clone(), value.clone());
            }
            Prune::WhenItsLabelGoes | Prune::Always => _ = plan.labels.remove(label),
        }
    }

    for (label, tags) in &claims {
        let Some(value) = tags.iter().find_map(|tag| wanted.tags.get(tag)) else { continue };
        let is_full = plan.labels.len() >= MAX_LABELS && !plan.labels.contains_key(label);
        if let Some(problem) = problem(label, tags) {
            plan.left_out.push(Failure::reject(problem));
        } else if is_full {
            let noun = if kind == Kind::Instance { "VM" } else { "disk" };
            plan.left_out.push(Failure::reject(format!("{label}: the {noun} already has {MAX_LABELS} labels")));
        } else {
            plan.labels.insert(label.clone(), label_value(value));
        }
    }
    plan
}

/// Whether each tag, by its name before conversion, has a value among these labels.
pub(super) fn covered(keys: &Keys, request: &Request, plan: &LabelPlan) -> BTreeMap<String, String> {
    let with_value = |tag: String| {
        let value = plan.labels.get(&label_key(&tag)).cloned().unwrap_or_default();
        (tag, value)
    };
    keys.named_tags().chain(request.wanted.tags.keys().chain(plan.kept.keys()).cloned()).map(with_value).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        job::tests::request,
        keys::tests::{keys, tags},
    };

    fn planned(settings: &str, labels: &str, current: &str) -> (Tags, Vec<String>) {
        let keys = keys(settings, "", &[]).unwrap();
        let request = request(&keys, Prune::Always, &[], labels);
        let LabelPlan { labels, left_out, .. } = plan(&keys, &request, Kind::Instance, &tags(current));
        (labels, left_out.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn keys_are_stripped_and_then_cut_and_values_made_valid() {
        assert_eq!(label_key("Example.com/Tier._"), "example-com_tier");
        assert_eq!(label_key(&format!("{}.b", "a".repeat(62))), format!("{}-", "a".repeat(62)));
        for (value, expected) in
            [("Prod", "prod"), ("1.2.3", "1-2-3"), ("a/b c:É", "a_b-c-é"), ("", ""), ("ok_-", "ok_-")]
        {
            assert_eq!(label_value(value), expected);
        }
        assert_eq!(label_value(&"é".repeat(70)), "é".repeat(63));
    }

    #[test]
    fn managed_labels_follow_the_node_and_others_are_copied_through() {
        let (labels, left_out) = planned(
            "team example.com/* g* gone",
            "example.com/tier=Gold team=1.2.3",
            "goog-gke-node= example-com_old=1 gone=1 theirs=1",
        );
        assert_eq!((labels, left_out.len()), (tags("example-com_tier=gold team=1-2-3 goog-gke-node= theirs=1"), 0));
    }

    #[test]
    fn by_default_a_label_goes_only_if_it_has_the_value_that_was_asked_for() {
        let keys = keys("Team ex.com/*", "", &[]).unwrap();
        let by_default = Prune::WhenItsLabelGoes;
        for (prune, past, current, left, kept) in [
            (by_default, &[][..], "team=finance ex-com_a=1", "team=finance ex-com_a=1", "Team=finance ex-com_a=1"),
            (by_default, &["Team=Prod ex.com/a=1.2"], "team=prod ex-com_a=1-2 theirs=1", "theirs=1", ""),
            (by_default, &["Team=a", "Team=b"], "team=b", "", ""),
            (by_default, &["Team=a"], "team=finance", "team=finance", "Team=finance"),
            (Prune::Never, &["Team=a"], "team=a", "team=a", ""),
        ] {
            let plan = plan(&keys, &request(&keys, prune, past, ""), Kind::Instance, &tags(current));
            assert_eq!((plan.labels, plan.kept), (tags(left), tags(kept)), "{past:?} on {current}");
        }
    }

    #[test]
    fn keys_that_collide_or_make_no_label_are_named_and_left_as_they_are() {
        let settings = "a.b a-b 3scale.net/x team x*";
        let (labels, left_out) = planned(settings, "a.b=1 3scale.net/x=1 team=a x.y=1 x-y=2", "a-b=old x-y=old");
        assert_eq!(labels, tags("a-b=old x-y=old team=a"));
        let named: Vec<_> = left_out.iter().map(|problem| problem.split(" (").next().unwrap()).collect();
        assert_eq!(named, ["3scale.net/x", "a-b and a.b", "x-y and x.y"]);
        assert_eq!(warnings(&keys(settings, "", &[]).unwrap()).len(), 2);
    }

    #[test]
    fn a_full_vm_takes_new_labels_only_in_place_of_old_ones() {
        let others: Vec<_> = (0..62).map(|n| format!("other{n}=1")).collect();
        let (labels, left_out) = planned("x*", "x1=new x3=1 x4=1", &format!("{} x1=old x2=1", others.join(" ")));
        assert_eq!((labels.len(), labels["x1"].as_str(), labels["x3"].as_str()), (64, "new", "1"));
        assert_eq!(left_out, ["x4: the VM already has 64 labels"]);
    }

    #[test]
    fn a_family_spares_the_labels_of_a_provisioner() {
        let theirs = "karpenter-k8s-gcp_gcenodeclass=default k8s-io-cluster-name=prod";
        let (labels, _) = planned("karpenter.k8s.gcp/* k8s*", "", &format!("{theirs} karpenter-k8s-gcp_old=1"));
        assert_eq!(labels, tags(theirs));
    }
}
