use serde_json::json;
use watchpost_lab::{
    Edit, Fault, Lab, Lambda, becomes,
    ec2::{self, Ec2},
    eventually,
    kube::{Kube, NODES},
    sqs::Sqs,
};

use super::{STDOUT, config};
use crate::support::{sorted, statuses, summary, text};

async fn tags_follow_labels(kube: &Kube, ec2: &Ec2) {
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a", "other": "x"})).await;
    becomes("Name=vm team=a", async || ec2.tags(&vm).await).await;
    kube.label_node("worker", json!({"team": "b", "example.com/tier": "Gold"})).await;
    becomes("Name=vm example.com/tier=Gold team=b", async || ec2.tags(&vm).await).await;
    kube.label_node("worker", json!({"team": null, "example.com/tier": null})).await;
    becomes("Name=vm", async || ec2.tags(&vm).await).await;
}

#[tokio::test]
async fn tags_follow_labels_through_sqs_and_lambda() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let config = config(&sqs.create("tags").await, "labels: [team, example.com/*]");
    let tagger = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;
    let forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    tags_follow_labels(&kube, &ec2).await;

    for beat in 0..100 {
        let conditions = json!([{"type": "Ready", "status": "True", "message": beat.to_string()}]);
        kube.patch(&format!("{NODES}/worker/status"), json!({"status": {"conditions": conditions}})).await;
    }
    kube.label_node("worker", json!({"team": "last"})).await;
    becomes(["changed"; 4], async || statuses(&tagger.outcomes()).into_iter().map(String::from).collect::<Vec<_>>())
        .await;

    let events = sqs.published("tags");
    assert_eq!(summary(&events), ["added worker", "changed worker", "changed worker", "changed worker"]);
    assert_eq!(
        forwarder.get("/metrics").await.1.matches(r#"suppressed_total{route="node-tagger",sink="out"} 100"#).count(),
        1
    );
    let log = &tagger.outcomes()[0];
    assert_eq!((&log["id"], text(log, "/object")), (&events[0]["id"], "Node/worker"));
}

#[tokio::test]
async fn tags_follow_labels_through_watchpost_run() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let mut run =
        lab.watchpost(&kube, "cluster: lab\nfunctions: {node-tagger: {labels: 'team, example.com/*'}}", "run");
    tags_follow_labels(&kube, &ec2).await;
    run.stop().await;
}

#[tokio::test]
async fn a_quick_flip_back_ends_on_the_first_value_though_reads_lag() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let config = config(&sqs.create("tags").await, "labels: [team, tier]");
    let _tagger = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;
    let _forwarder = lab.watchpost(&kube, &config, "forward");
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "A"})).await;
    becomes("Name=vm team=A", async || ec2.tags(&vm).await).await;

    let old_read = ec2.proxy.record(&ec2.calls("DescribeTags")[0]).await;
    let lag = ec2.proxy.inject(|call| call.param("Action") == "DescribeTags", Fault::Answer(old_read));
    kube.label_node("worker", json!({"team": "B", "tier": "B"})).await;
    becomes("Name=vm team=B tier=B", async || ec2.tags(&vm).await).await;
    kube.label_node("worker", json!({"team": "A", "tier": null})).await;
    becomes("Name=vm team=A", async || ec2.tags(&vm).await).await;
    assert_eq!(lag.count(), 2);
}

#[tokio::test]
async fn a_late_provider_id_is_tagged_and_what_is_no_vm_is_skipped() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let config = config(&sqs.create("tags").await, "labels: [team]");
    let tagger = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;
    let _forwarder = lab.watchpost(&kube, &config, "forward");
    // This name is too long for a message group.
    let late = "late".repeat(40);
    for (node, provider_id) in [
        ("fargate", "aws:///eu-west-1a/0f3c/fargate-ip-10-0-0-9"),
        ("hybrid", "eks-hybrid:///eu-west-1/c/i-0a1b2c3d"),
        ("kind", "kind://docker/k/n1"),
        (&late, ""),
    ] {
        kube.create_node(node, provider_id, json!({"team": "a"})).await;
    }
    becomes((4, 0), async || (tagger.outcomes().len(), sqs.depth("tags").await)).await;
    assert_eq!(sorted(statuses(&tagger.outcomes())), ["skipped", "skipped", "skipped", "waiting"]);
    assert!(ec2.proxy.calls(|_| true).is_empty());

    let [vm] = ec2.launch().await;
    kube.patch(&format!("{NODES}/{late}"), json!({"spec": {"providerID": vm.provider_id()}})).await;
    becomes("Name=vm team=a", async || ec2.tags(&vm).await).await;
}

#[tokio::test]
async fn a_resync_writes_only_what_was_edited_by_hand() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;
    let run = lab.watchpost(&kube, &config(STDOUT, "labels: [team], resync: 300ms"), "run");
    eventually("resyncs", async || {
        (run.outcomes().iter().filter(|line| line["change"] == "resynced").count() >= 3).then_some(())
    })
    .await;
    assert_eq!(ec2.writes().len(), 1);

    ec2.set_tag(&vm, "team", "by-hand").await;
    becomes("Name=vm team=a", async || ec2.tags(&vm).await).await;
}

#[tokio::test]
async fn a_function_that_fails_inside_the_forwarder_stays_owed_and_delays_no_other() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [bad, good] = ec2.launch().await;
    let bad_id = bad.id.clone();
    let denied = ec2
        .proxy
        .inject(move |call| call.mentions(&bad_id), Fault::Answer(ec2::error(403, "UnauthorizedOperation", "no")));
    kube.create_node("bad", &bad.provider_id(), json!({"team": "a"})).await;
    kube.create_node("good", &good.provider_id(), json!({"team": "a"})).await;
    let config = config(STDOUT, "labels: [team]");

    let once = lab.watchpost(&kube, &config.edited("tuning: {", "tuning: {onceTimeout: 5s, "), "run --once");
    assert!(once.fails().await.ends_with("error: route node-tagger: 1 still owed\n"));
    assert_eq!(ec2.tags(&good).await, "Name=vm team=a");

    let run = lab.watchpost(&kube, &config, "run");
    run.logs(&["Node/bad", "UnauthorizedOperation", "will try again"]).await;
    denied.clear();
    becomes("Name=vm team=a", async || ec2.tags(&bad).await).await;
}

#[tokio::test]
async fn a_dry_run_writes_nothing_and_consumes_nothing() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;
    let config = config(&sqs.create("tags").await, "labels: [team]") + "\ncheckpoint: {secret: default/state}";
    let plan = format!(r#"{} +team="a""#, vm.id);

    let run = lab.watchpost(&kube, &config, "run --dry-run --once --leader-elect").succeeds().await;
    assert_eq!(run.outcomes()[0]["changes"], plan);
    assert_eq!(lab.watchpost(&kube, &config, "forward --dry-run --once").succeeds().await.printed().len(), 1);
    assert!(kube.proxy.calls(|call| call.method != "GET").is_empty() && sqs.published("tags").is_empty());

    lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    let work = lab.watchpost(&kube, &config, "work node-tagger --dry-run").succeeds().await;
    assert_eq!(work.outcomes()[0]["changes"], plan);
    lab.set_env("WATCHPOST_DRY_RUN", "true");
    let lambda = Lambda::deploy(&lab, &sqs, "node-tagger", &config, 60).await;
    assert_eq!(lambda.invoke(&sqs, &[("g", sqs.published("tags")[0].to_string())]).await, [0]);
    assert_eq!((ec2.writes().len(), sqs.depth("tags").await), (0, 1));

    let mut work = lab.watchpost(&kube, &config, "work node-tagger");
    becomes(("Name=vm team=a".to_owned(), 0), async || (ec2.tags(&vm).await, sqs.depth("tags").await)).await;
    work.stop().await;
}

#[tokio::test]
async fn a_throttled_local_function_slows_its_sink_and_no_message_is_blamed() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;
    let throttled = ec2.proxy.inject(|_| true, Fault::Answer(ec2::error(503, "RequestLimitExceeded", "slow down")));
    let config = "cluster: lab\nfunctions: {node-tagger: {sink: local, labels: [team]}}\ntuning: {functionTimeout: 8s}";
    let forwarder = lab.watchpost(&kube, config, "run --listen 127.0.0.1:0");
    forwarder.logs(&["not sent; will try again", "slow down"]).await;

    throttled.clear();
    becomes("Name=vm team=a", async || ec2.tags(&vm).await).await;
    assert!(forwarder.metric("events_failed").await > 0.0);
    assert!(forwarder.metric("events_refused").await == 0.0);
}
