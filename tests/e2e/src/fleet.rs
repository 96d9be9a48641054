//! One function, many clusters.

use serde_json::json;
use watchpost_lab::{
    Lab, Lambda, becomes,
    ec2::{Ec2, REGION},
    eks::Eks,
    kube::{Kube, helm_release, helm_releases},
    sqs::Sqs,
};

use crate::support::{event_for, invoke, statuses, text};

#[tokio::test]
async fn one_tagger_serves_two_clusters_in_two_accounts() {
    let lab = Lab::default();
    let (sqs, ec2) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab));
    let (private, eks) = tokio::join!(Kube::start(&lab), Eks::start(&lab, &ec2, "prod"));
    let [one, two] = ["111111111111", "222222222222"];
    let role = |account| format!("arn:aws:iam::{account}:role/watchpost");
    eks.kube.grant(&role(two), "nodes", json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}])).await;
    let config = format!(
        "sinks: {{tags: {}}}
functions: {{node-tagger: {{sink: tags, labels: [team]}}}}
clusters:
  private: {{aws: {{region: {REGION}, roleArn: '{}'}}}}
  reachable: {{aws: {{region: {REGION}, roleArn: '{}'}}, api: {{eks: {{name: prod}}}}}}",
        sqs.create("tags").await,
        role(one),
        role(two),
    );
    let _tagger = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;
    let clusters = [("private", &private, one), ("reachable", &eks.kube, two)];
    let _forwarders =
        clusters.map(|(name, kube, _)| lab.watchpost(kube, &format!("cluster: {name}\n{config}"), "forward"));

    for (name, kube, account) in clusters {
        let [vm] = ec2.launch_in(account, REGION).await;
        // With no zone in the providerID, the region is the cluster's.
        kube.create_node("worker", &format!("aws:///{}", vm.id), json!({"team": "first"})).await;
        becomes("Name=vm team=first", async || ec2.tags(&vm).await).await;
        kube.label_node("worker", json!({"team": name})).await;
        becomes(format!("Name=vm team={name}"), async || ec2.tags(&vm).await).await;
    }
    for call in ec2.calls("AssumeRole") {
        assert!(call.header("authorization").contains("/us-east-1/sts/"), "a role is assumed in our own region");
    }
    assert_eq!(eks.described.count(), 1, "the connection is reused between invocations");
    assert!(eks.described.fired(1).await.header("authorization").contains(&format!("/{REGION}/eks/")));
}

#[tokio::test]
async fn a_connection_comes_from_the_events_cluster_or_the_event_fails_by_its_name() {
    let lab = Lab::default();
    let (kube, aws) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    kube.install_helm_releases().await;
    kube.patch(
        "/api/v1/namespaces/default",
        json!({"metadata": {"annotations": {"namespace.cozystack.io/host": "a"}}}),
    )
    .await;
    kube.create(&helm_releases("default"), helm_release("shop", &json!({}))).await;
    aws.put_secret("good", &kube.direct_kubeconfig()).await;
    aws.put_secret("broken", "users: [{user: {token: hunter2}").await;
    let config = "cluster: own
functions: {namespace-values: {allReleases: true}}
clusters:
  stored: {api: {kubeconfig: {awsSecret: good}}}
  broken: {api: {kubeconfig: {awsSecret: broken}}}
  missing: {api: {kubeconfig: {awsSecret: missing}}}";

    let events = ["stored", "own", "stranger", "broken", "missing"].map(|cluster| {
        let mut event = event_for("Namespace", None, "default");
        event["source"] = format!("/clusters/{cluster}").into();
        event
    });
    let outcomes = invoke(&lab, config, "namespace-values", Some(&kube.kubeconfig), &events.each_ref()).await;
    assert_eq!(statuses(&outcomes), ["changed", "unchanged", "failed", "failed", "failed"]);
    let reasons = [
        "no connection to cluster stranger",
        "cluster broken: can't use the kubeconfig",
        "cluster missing: can't read the AWS secret missing",
    ];
    for (outcome, reason) in outcomes[2..].iter().zip(reasons) {
        assert!(text(outcome, "/reason").contains(reason) && !outcome.to_string().contains("hunter2"), "{outcome}");
    }
}
