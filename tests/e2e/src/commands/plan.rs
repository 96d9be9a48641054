use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Fault, Lab, Reply,
    ec2::{self, Ec2, Instance},
    kube::{Kube, Method, helm_release, helm_releases},
};

use super::{into_a_closed_pipe, on_a_terminal, snapshot, transcript};
use crate::{
    namespace_values::{cluster, tenant},
    support::is_write,
};

const CONFIG: &str = "cluster: lab
checkpoint: {secret: default/state}
functions:
  node-tagger: {labels: [team, tier, old], prune: true}
  namespace-values: {releaseSelector: platform=tenant}";

/// A VM and two tenants that have drifted, and a Node that waits for its VM.
async fn drifted(lab: &Lab) -> (Kube, Ec2, Instance) {
    let (kube, ec2) = tokio::join!(cluster(lab), Ec2::start(lab));
    let [vm] = ec2.launch().await;
    ec2.set_tag(&vm, "tier", "silver").await;
    ec2.set_tag(&vm, "old", "\u{9b}2J").await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a", "tier": "gold"})).await;
    kube.create_node("young", "", json!({})).await;
    tenant(&kube, "blue", &["shop"]).await;
    tenant(&kube, "green", &["blog"]).await;
    (kube, ec2, vm)
}

#[tokio::test]
async fn plan_shows_the_drift_that_a_run_mends_and_writes_nothing() {
    let lab = Lab::default();
    let (kube, ec2, _) = drifted(&lab).await;
    let plan = async |args: &str| transcript(lab.watchpost(&kube, CONFIG, &format!("plan {args}"))).await;
    snapshot("plan", &plan("").await);
    snapshot("plan_json", &plan("node-tagger -o json --exit-code").await);
    snapshot("plan_namespace", &plan("-n green").await);
    let mut named = Vec::new();
    for args in [
        "node/worker",
        "namespace-values ns/green hr/shop -n blue",
        "ns/default",
        "node-tagger ns/green",
        "node/wroker",
    ] {
        named.push(format!("$ plan {args}\n{}", plan(args).await));
    }
    snapshot("plan_objects", &named.join("\n\n"));
    assert!(plan("tagger").await.contains("has no function `tagger`"));

    let mut command = lab.watchpost_command(CONFIG, "plan --exit-code");
    command.env("KUBECONFIG", &kube.kubeconfig);
    assert_eq!(into_a_closed_pipe(&lab, &command).await, "exit 2");
    let shown = lab.run(&mut on_a_terminal(&lab, &command)).await;
    assert!(shown.contains("\u{1b}[32m+ team = \"a\"") && shown.contains(" 0/2"), "colours and a bar: {shown:?}");
    assert!(!lab.run(on_a_terminal(&lab, &command).env("NO_COLOR", "1")).await.contains("\u{1b}[32m"));
    assert!(kube.proxy.calls(|call| call.method != "GET").is_empty() && ec2.writes().is_empty());

    lab.watchpost(&kube, CONFIG, "run --once").succeeds().await;
    let mended = plan("--exit-code").await;
    assert!(
        mended.contains("Plan: 1 waiting. 10 objects checked, 4 skipped.\n") && mended.ends_with("exit 0"),
        "{mended}"
    );
    ec2.proxy.inject(|_| true, Fault::Answer(ec2::error(403, "UnauthorizedOperation", "no")));
    snapshot("plan_failed", &plan("node-tagger --exit-code").await);
}

#[tokio::test]
async fn cleanup_takes_back_what_was_written_only_when_asked_and_nothing_else() {
    let lab = Lab::default();
    let (kube, ec2, vm) = drifted(&lab).await;
    lab.watchpost(&kube, CONFIG, "run --once").succeeds().await;
    let from_git = helm_release("blog", &json!({"_namespace": {"region": "eu"}})).to_string();
    kube.send(Method::PATCH, &format!("{}/blog?fieldManager=git&force=true", helm_releases("green")), from_git).await;
    let values = async |namespace| kube.list(&helm_releases(namespace)).await[0]["spec"]["values"].clone();
    let cleanup =
        async |config: &str, args: &str| transcript(lab.watchpost(&kube, config, &format!("cleanup {args}"))).await;

    let writes = || (ec2.writes().len(), kube.proxy.calls(is_write).len());
    let before = writes();
    let harmless = [
        cleanup(CONFIG, "node-tagger").await,
        cleanup(CONFIG, "namespace-values --purge --dry-run").await,
        cleanup(&CONFIG.edited("prune: true", "prune: false"), "node-tagger --purge --dry-run").await,
    ];
    snapshot("cleanup_harmless", &harmless.join("\n"));
    assert_eq!(writes(), before);

    snapshot("cleanup", &cleanup(CONFIG, "node-tagger --purge").await);
    assert_eq!(ec2.tags(&vm).await, "Name=vm");
    let denied = kube.proxy.inject(is_write, Fault::Answer(Reply::new(403, "no")));
    assert!(cleanup(CONFIG, "namespace-values --purge").await.ends_with("2 failed. 8 objects checked.\nexit 1"));
    denied.clear();
    cleanup(CONFIG, "namespace-values --purge").await;
    assert_eq!(
        Value::from([values("blue").await, values("green").await]),
        json!([{}, {"_namespace": {"region": "eu"}}])
    );
}
