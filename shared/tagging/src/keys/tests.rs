use super::*;

pub fn keys(labels: &str, annotations: &str, rename: &[(&str, &str)]) -> Result<Keys, String> {
    let list = |text: &str| text.split_whitespace().map(|key| key.parse().unwrap()).collect::<Vec<_>>();
    let rename = rename.iter().map(|(from, to)| (from.parse().unwrap(), to.parse().unwrap()));
    Keys::new(
        Selection { labels: list(labels), annotations: list(annotations), ..Selection::default() },
        rename.collect(),
    )
}

/// Parses tags that are written like `a=1 b=2`.
pub fn tags(text: &str) -> Tags {
    text.split_whitespace().map(|pair| pair.split_once('=').unwrap()).map(|(k, v)| (k.into(), v.into())).collect()
}

#[test]
fn listed_keys_are_wanted_and_the_annotation_wins() {
    let keys = keys("team tier", "team", &[]).unwrap();
    assert_eq!(keys.wanted(&tags("team=a tier= other=x"), &tags("team=b tier=y")).tags, tags("team=b tier="));
}

#[test]
fn for_one_tag_an_object_wins_over_its_namespace() {
    let mut keys = keys("team cc", "", &[("cc", "centre")]).unwrap();
    keys.selection.namespace_labels = ["team", "centre", "tier"].map(Pattern::exactly).into();
    let namespace = keys.wanted_by_namespace(&tags("team=theirs centre=theirs tier=theirs other=x"));
    let wanted = keys.wanted(&tags("team= cc=own tier=unselected"), &tags("")).or(namespace);
    assert_eq!(wanted.tags, tags("team= centre=own tier=theirs"));
    assert!(keys.manages("tier"));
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
    assert_eq!((wanted.tags.len(), &wanted.contested["zone"]), (0, &tags("new=b old=a")));
}

#[test]
fn settings_that_could_touch_reserved_tags_are_refused_until_renamed() {
    for key in ["*", "k*", "AWS:x", "eks:*", "karpenter.sh/nodepool", "kubernetes.io/*", "kubernetes.io/cluster/a"] {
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
