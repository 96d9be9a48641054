use serde_json::{Value, json};
use watchpost_lab::{
    Fault, Lab,
    ec2::{self, Ec2, numbered},
    kube::{Kube, NODES},
};

use super::{STDOUT, config};
use crate::support::{as_change, current_events, invoke, notices, statuses, text};

/// Without a connection, as on Lambda.
async fn tag(lab: &Lab, settings: &str, event: &Value) -> Value {
    invoke(lab, &config(STDOUT, settings), "node-tagger", None, &[event]).await.remove(0)
}

async fn event(lab: &Lab, kube: &Kube, settings: &str) -> Value {
    current_events(lab, kube, &config(STDOUT, settings)).await.remove(0)
}

#[tokio::test]
async fn tags_are_read_first_and_only_the_difference_is_written() {
    const KEYS: &str = "labels: 'team,example.com/tier', annotations: team, prune: true";
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [vm] = ec2.launch().await;
    let counts = || ["DescribeTags", "CreateTags", "DeleteTags"].map(|action| ec2.calls(action).len());
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;

    let added = event(&lab, &kube, KEYS).await;
    let changes = json!([{"target": vm.id, "key": "team", "from": null, "to": "a"}]);
    assert_eq!(
        tag(&lab, KEYS, &added).await,
        json!({"id": added["id"], "object": "Node/worker", "outcome": "changed", "reason": "", "changes": changes})
    );
    assert_eq!((ec2.tags(&vm).await.as_str(), counts()), ("Name=vm team=a", [1, 1, 0]));

    for repeat in [&added, &as_change(&added, "resynced")] {
        assert_eq!(tag(&lab, KEYS, repeat).await["outcome"], "unchanged");
    }
    assert_eq!(tag(&lab, KEYS, &as_change(&added, "deleted")).await["outcome"], "skipped");
    assert_eq!((ec2.tags(&vm).await.as_str(), counts()), ("Name=vm team=a", [3, 1, 0]));

    for (metadata, expected) in [
        (json!({"annotations": {"team": "b ünï"}}), "Name=vm team=b ünï"),
        (json!({"annotations": null, "labels": {"team": ""}}), "Name=vm team="),
        (json!({"labels": null}), "Name=vm"),
    ] {
        kube.patch(&format!("{NODES}/worker"), json!({"metadata": metadata})).await;
        tag(&lab, KEYS, &event(&lab, &kube, KEYS).await).await;
        assert_eq!(ec2.tags(&vm).await, expected);
    }
    assert_eq!(numbered(&ec2.calls("DeleteTags")[0], "Tag.", ""), ["team"], "a key, and no value");

    kube.label_node("worker", json!({"team": "c"})).await;
    invoke(&lab, &config(STDOUT, KEYS), "node-tagger", Some(&kube.kubeconfig), &[&added]).await;
    assert_eq!(ec2.tags(&vm).await, "Name=vm team=c", "with a connection, the live Node outranks a late event");
    kube.delete(&format!("{NODES}/worker")).await;
    assert_eq!(
        statuses(&invoke(&lab, &config(STDOUT, KEYS), "node-tagger", Some(&kube.kubeconfig), &[&added]).await),
        ["skipped"]
    );
}

#[tokio::test]
async fn changing_the_keys_on_one_side_first_deletes_no_tag() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a", "tier": "b"})).await;
    let (short, long) = ("labels: [team], prune: true", "labels: [team, tier], prune: true");
    tag(&lab, long, &event(&lab, &kube, long).await).await;

    for (forwarder, function) in [(short, long), (long, short), (short, short)] {
        tag(&lab, function, &as_change(&event(&lab, &kube, forwarder).await, "changed")).await;
        assert_eq!(ec2.tags(&vm).await, "Name=vm team=a tier=b", "forwarder {forwarder}, function {function}");
    }

    kube.label_node("worker", json!({"tier": null})).await;
    let mut unlabelled = as_change(&event(&lab, &kube, long).await, "changed");
    tag(&lab, "labels: [team, tier], prune: false", &unlabelled).await;
    unlabelled["truncated"] = true.into();
    assert_eq!(tag(&lab, long, &unlabelled).await["outcome"], "rejected");
    unlabelled["gone"] = true.into();
    assert_eq!(tag(&lab, long, &unlabelled).await["outcome"], "skipped");
    assert!(ec2.calls("DeleteTags").is_empty());
}

#[tokio::test]
async fn a_tag_that_cannot_be_written_is_named_and_stops_no_other() {
    const KEYS: &str = "labels: [team, a.io/zone, x*], annotations: [long]";
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [vm] = ec2.launch().await;
    ec2.expose_tags_in_metadata(&vm);
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a", "a.io/zone": "z"})).await;
    kube.patch(&format!("{NODES}/worker"), json!({"metadata": {"annotations": {"long": "v".repeat(257)}}})).await;

    for _ in 0..2 {
        let run = lab.watchpost(&kube, &config(STDOUT, KEYS), "run --once");
        assert!(run.fails().await.ends_with("error: route node-tagger: 1 rejected\n"));
    }
    let reason =
        "tag long: its value is longer than 256 characters; tag a.io/zone: InvalidParameterValue: A tag is not valid";
    assert_eq!(notices(&kube).await, [format!("Rejected: {reason}")]);
    assert_eq!(ec2.tags(&vm).await, "Name=vm team=a");

    let renamed = "labels: [team, a.io/zone, x*], rename: {a.io/zone: zone}, prune: true";
    assert_eq!(tag(&lab, renamed, &event(&lab, &kube, renamed).await).await["outcome"], "changed");
    assert_eq!(ec2.tags(&vm).await, "Name=vm team=a zone=z");

    for number in 0..47 {
        ec2.set_tag(&vm, &format!("theirs{number}"), "").await;
    }
    kube.label_node("worker", json!({"team": "b", "a.io/zone": null, "x1": "1", "x2": "2"})).await;
    let outcome = tag(&lab, renamed, &event(&lab, &kube, renamed).await).await;
    assert_eq!(outcome["reason"], "tag x2: the instance already has 50 tags");
    assert_eq!(
        ec2.tags(&vm).await.split(' ').filter(|tag| !tag.starts_with("theirs")).collect::<Vec<_>>(),
        ["Name=vm", "team=b", "x1=1"]
    );
}

#[tokio::test]
async fn an_error_is_retried_only_where_a_retry_can_help() {
    const KEYS: &str = "labels: [team]";
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    kube.create_node("worker", "aws:///eu-west-1a/i-0123456789abcdef0", json!({"team": "a"})).await;
    let mut event = event(&lab, &kube, KEYS).await;

    let outcome = tag(&lab, KEYS, &event).await;
    assert!(
        outcome["outcome"] == "failed" && text(&outcome, "/reason").contains("InvalidInstanceID.NotFound"),
        "{outcome}"
    );
    event["data"]["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z".into();
    assert_eq!(tag(&lab, KEYS, &event).await["outcome"], "skipped", "an old Node's instance is gone, not late");

    ec2.require_tag("kubernetes.io/cluster/lab");
    assert_eq!(tag(&lab, KEYS, &event).await["outcome"], "skipped", "it is gone, though EC2 now says denied");
    let [vm] = ec2.launch().await;
    ec2.remove_tag(&vm, "Name").await;
    event["data"]["spec"]["providerID"] = vm.provider_id().into();
    let outcome = tag(&lab, KEYS, &event).await;
    assert!(outcome["outcome"] == "failed" && text(&outcome, "/reason").contains("UnauthorizedOperation"), "{outcome}");

    for (status, code, expected) in [
        (500, "InternalError", "failed"),
        (403, "UnauthorizedOperation", "failed"),
        (400, "InvalidParameterValue", "rejected"),
    ] {
        let fault = ec2.proxy.inject(ec2::is_write, Fault::Answer(ec2::error(status, code, "from the lab")));
        let outcome = tag(&lab, KEYS, &event).await;
        assert!(outcome["outcome"] == expected && text(&outcome, "/reason").contains(code), "{outcome}");
        fault.clear();
    }
}

#[tokio::test]
async fn karpenters_own_tag_outlives_a_family_that_covers_it() {
    const KEYS: &str = "labels: ['karpenter.k8s.aws/*'], prune: true";
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [vm] = ec2.launch().await;
    ec2.set_tag(&vm, "karpenter.k8s.aws/ec2nodeclass", "default").await;
    ec2.set_tag(&vm, "karpenter.k8s.aws/stale", "x").await;
    kube.create_node("worker", &vm.provider_id(), json!({"karpenter.k8s.aws/instance-cpu": "2"})).await;
    for node_class in [Value::Null, json!("forged")] {
        kube.label_node("worker", json!({"karpenter.k8s.aws/ec2nodeclass": node_class})).await;
        tag(&lab, KEYS, &as_change(&event(&lab, &kube, KEYS).await, "changed")).await;
        let expected = "Name=vm karpenter.k8s.aws/ec2nodeclass=default karpenter.k8s.aws/instance-cpu=2";
        assert_eq!(ec2.tags(&vm).await, expected);
    }
}
