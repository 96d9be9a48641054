//! `restart`, on the living cluster, where a write to a Pod template makes a ReplicaSet.

use serde_json::{Value, json};
use watchpost_lab::{
    Fault, Lab, Lambda, Watchpost, becomes,
    kube::{CONFIG_MAPS, Kube, SECRETS},
    living::{Living, deployment, deployments},
    sqs::Sqs,
};

use crate::support::{QUICK, config_map, connection_to, invoke, is_write, sorted, statuses, text};

const DB: &str = "/api/v1/namespaces/default/secrets/db";

fn config(sink: &str, rest: &str) -> String {
    format!(
        "{{cluster: lab, tuning: {{{QUICK}}}, functions: {{restart: {{sink: {sink}, namespaces: [default]}}}}, {rest}}}"
    )
}

/// A Deployment that takes its variables from a Secret.
pub fn user_of(secret: &str, name: &str, annotations: Value) -> Value {
    let mut workload = deployment(name, 1, "web:1");
    workload["metadata"]["annotations"] = annotations;
    workload["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": secret}}]);
    workload
}

/// The owner of each ReplicaSet in `default`.
pub async fn replica_sets(kube: &Kube) -> Vec<String> {
    let all = kube.list("/apis/apps/v1/namespaces/default/replicasets").await;
    sorted(all.iter().map(|set| text(set, "/metadata/ownerReferences/0/name").into()).collect())
}

/// Each Deployment's generation, in order of name.
async fn generations(kube: &Kube) -> Vec<u64> {
    let all = kube.list(&deployments("default")).await;
    all.iter().map(|workload| workload["metadata"]["generation"].as_u64().unwrap()).collect()
}

async fn set_password(kube: &Kube, password: &str) {
    kube.patch(DB, json!({"stringData": {"password": password}})).await;
}

async fn create_db(kube: &Kube, password: &str) {
    kube.create(SECRETS, json!({"metadata": {"name": "db"}, "stringData": {"password": password}})).await;
}

async fn create_user(kube: &Kube, name: &str) {
    kube.create(&deployments("default"), user_of("db", name, json!({"watchpost/restart": "true"}))).await;
}

async fn start(lab: &Lab, kube: &Kube, config: &str) -> Watchpost {
    let forwarder = lab.watchpost(kube, config, "run --listen 127.0.0.1:0");
    forwarder.ready().await;
    forwarder
}

#[tokio::test]
async fn a_change_during_an_outage_rolls_each_user_once_with_a_crash_at_each_write() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let _living = Living::start(&lab, &kube).await;
    create_db(&kube, "first").await;
    let workloads = [
        user_of("db", "auto", json!({"reloader.stakater.com/auto": "true"})),
        user_of("other", "named", json!({"secret.reloader.stakater.com/reload": "keys,db"})),
        user_of("db", "ours", json!({"watchpost/restart": "true"})),
        user_of("db", "unasked", json!({})),
        user_of("other", "unconcerned", json!({"watchpost/restart": "true"})),
    ];
    for workload in workloads {
        kube.create(&deployments("default"), workload).await;
    }
    let config = config("local", &format!("checkpoint: {{file: {}}}", lab.path("state")));
    start(&lab, &kube, &config).await.stop().await;

    let mut expected = vec!["auto", "named", "ours", "unasked", "unconcerned"];
    for writes_before in 0..3 {
        set_password(&kube, &format!("hunter{writes_before}")).await;
        let is_restart = |call: &_| is_write(call) && watchpost_lab::Call::path(call).contains("/deployments/");
        let fault = kube.proxy.inject(is_restart, Fault::LoseReply).after(writes_before);
        let mut doomed = lab.watchpost(&kube, &config, "run");
        fault.fired(1).await;
        doomed.kill().await;
        fault.clear();

        let mut forwarder = start(&lab, &kube, &config).await;
        becomes(1, async || forwarder.outcomes().len()).await;
        forwarder.stop().await;
        assert!(!forwarder.stderr().contains("hunter"));
        expected = sorted([expected, vec!["auto", "named", "ours"]].concat());
        becomes(expected.clone(), async || replica_sets(&kube).await).await;
        assert_eq!(kube.proxy.calls(is_restart).len(), 3 * (writes_before + 1));
    }
}

#[tokio::test]
async fn a_repeat_and_a_latecomer_roll_nothing_and_no_event_has_the_data() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    create_db(&kube, "first").await;
    kube.create(CONFIG_MAPS, config_map("settings", "first")).await;
    create_user(&kube, "web").await;
    let config = config("out", "sinks: {out: {stdout: {}}}");
    let forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    forwarder.ready().await;
    kube.patch(DB, json!({"metadata": {"labels": {"not": "data"}}})).await;
    for (count, password) in [(1, "hunter2"), (2, "hunter3")] {
        set_password(&kube, password).await;
        becomes(count, async || forwarder.printed().len()).await;
    }
    kube.patch(&format!("{CONFIG_MAPS}/settings"), config_map("settings", "hunter4")).await;
    becomes(3, async || forwarder.printed().len()).await;
    assert!(["hunter", "aHVudGVy", "password"].iter().all(|word| !forwarder.stdout().contains(word)));

    let [older, newer, unused] = &forwarder.printed()[..] else { unreachable!() };
    let mut outcomes = Vec::new();
    for event in [newer, newer, older, unused] {
        outcomes.extend(invoke(&lab, &config, "restart", Some(&kube.kubeconfig), &[event]).await);
    }
    assert_eq!(statuses(&outcomes), ["changed", "unchanged", "unchanged", "skipped"]);
    assert_eq!(generations(&kube).await, [2]);
}

#[tokio::test]
async fn an_edit_between_the_read_and_the_write_survives_and_a_recreated_secret_counts_as_a_change() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    create_db(&kube, "first").await;
    create_user(&kube, "web").await;
    let web = format!("{}/web", deployments("default"));
    let forwarder = start(&lab, &kube, &config("local", "")).await;

    let fault = kube.proxy.inject(|call| is_write(call) && call.path().ends_with("/web"), Fault::Delay).times(1);
    set_password(&kube, "second").await;
    fault.fired(1).await;
    kube.patch(&web, json!({"spec": {"replicas": 7, "template": {"metadata": {"annotations": {"a": "b"}}}}})).await;
    fault.clear();
    becomes(1, async || forwarder.outcomes().len()).await;
    let template = async || kube.get(&web).await.unwrap()["spec"]["template"].take();
    let stamped = template().await;
    assert_eq!(text(&stamped, "/metadata/annotations/a"), "b");
    assert_ne!(text(&stamped, "/metadata/annotations/restart.watchpost~1secret.db"), "");
    assert_eq!(kube.get(&web).await.unwrap()["spec"]["replicas"], 7);

    kube.delete(DB).await;
    becomes(2, async || forwarder.outcomes().len()).await;
    assert_eq!(template().await, stamped, "new Pods could not start without the Secret");
    create_db(&kube, "third").await;
    becomes(3, async || forwarder.outcomes().len()).await;
    assert_ne!(template().await, stamped);
}

#[tokio::test]
async fn a_lambda_restarts_a_workload_from_sqs() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    create_db(&kube, "first").await;
    create_user(&kube, "web").await;
    let config = config("queue", &format!("sinks: {{queue: {}}}, {}", sqs.create("queue").await, connection_to(&kube)));
    let _lambda = Lambda::behind(&lab, &sqs, "queue", "restart", &config).await;
    let forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    forwarder.ready().await;
    set_password(&kube, "hunter2").await;
    becomes([2], async || generations(&kube).await).await;
}
