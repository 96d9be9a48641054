//! The least that the tagger must be allowed.

use serde_json::json;
use watchpost_cluster::Notice;
use watchpost_runtime::{Needs, Rule};

use crate::keys::{Keys, Pattern};

pub(crate) fn of(keys: &Keys, cluster: &str) -> Needs {
    let tags: Vec<_> = keys.tags().iter().map(in_a_policy).collect();
    let read = json!({"Effect": "Allow", "Action": ["ec2:DescribeTags"], "Resource": ["*"]});
    let write = json!({
        "Effect": "Allow",
        "Action": ["ec2:CreateTags", "ec2:DeleteTags"],
        "Resource": ["arn:*:ec2:*:*:instance/*"],
        "Condition": {
            "ForAllValues:StringLike": {"aws:TagKeys": tags},
            // `ForAllValues` passes a call that names no key, and such a `DeleteTags` deletes every tag.
            "Null": {"aws:TagKeys": "false", format!("aws:ResourceTag/kubernetes.io/cluster/{cluster}"): "false"},
        },
    });
    let mut needs = Needs::default();
    needs.kubernetes = vec![Rule::new("v1", "nodes", "get"), Notice::rule("create").within("default")];
    needs.aws = vec![read, write];
    needs.google = vec!["compute.instances.get", "compute.instances.setLabels", "compute.zoneOperations.get"];
    needs
}

/// IAM reads `$` as a variable and `?` as a wildcard.
fn in_a_policy(tag: &Pattern) -> String {
    tag.to_string().replace('$', "${$}").replace('?', "${?}")
}
