//! A hook's behaviour where its file says nothing.

use std::fs;

use serde_json::json;
use watchpost_lab::{
    Edit, Fault, Lab, Reply, becomes,
    endpoints::{Inventory, PagerDuty, Slack},
    kube::{CONFIG_MAPS, Kube, SECRETS},
};

use super::{DEPLOYMENTS, INGRESSES, LISTENING, create_deployment, recipe};
use crate::{
    forwarder::http_sink::hook,
    saved::gunzip,
    support::{QUICK, config_map},
};

const MAPS: &str = "watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}";

fn with_hook(settings: &str) -> String {
    format!("cluster: lab\nfunctions: {{webhook: {{hooks: {{h: {{{settings}}}}}}}}}\ntuning: {{{QUICK}}}\n")
}

#[tokio::test]
async fn a_plain_chat_hook_is_silent_on_old_objects_and_deletions_and_carries_what_it_reads() {
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    kube.create(CONFIG_MAPS, config_map("old", "1")).await;
    let message = "{{ object.metadata.name }} of {{ object.metadata.labels.test }} has {{ object.data.key }}";
    let config = with_hook(&format!("{MAPS}, fields: [data], url: '{}', slack: '{message}'", slack.url()));
    let forwarder = lab.watchpost(&kube, &config, LISTENING);
    forwarder.ready().await;

    kube.patch(&format!("{CONFIG_MAPS}/old"), json!({"metadata": {"labels": {"test": "no-trigger"}}})).await;
    kube.delete(&format!("{CONFIG_MAPS}/old")).await;
    kube.create(CONFIG_MAPS, config_map("new", "2")).await;
    becomes(["new of yes has 2"], async || slack.messages()).await;
}

#[tokio::test]
async fn a_field_that_a_template_reads_triggers_a_hook_that_keeps_a_copy() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    let body = "body: {label: '{{ object.metadata.labels.test }}'}";
    let _forwarder =
        lab.watchpost(&kube, &with_hook(&format!("{MAPS}, fields: [data], url: '{}', {body}", endpoint.url)), "run");
    let labels = async || endpoint.calls(|_| true).iter().map(|call| call.json()["label"].take()).collect::<Vec<_>>();
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    becomes(["yes"], labels).await;
    kube.patch(&format!("{CONFIG_MAPS}/m"), json!({"metadata": {"labels": {"test": "no"}}})).await;
    becomes(["yes", "no"], labels).await;
}

#[tokio::test]
async fn an_alert_that_is_open_when_its_hook_is_renamed_is_resolved() {
    let lab = Lab::default();
    let (kube, pagerduty) = tokio::join!(Kube::start(&lab), PagerDuty::start());
    lab.set_env("PAGERDUTY_KEY", PagerDuty::KEY);
    let config = recipe(&lab, "pagerduty").await.edited("https://events.pagerduty.com", &pagerduty.proxy.url);
    create_deployment(&kube, "shop", "shop:1").await;
    let file = lab.write("watchpost.yaml", &config);
    let mut first = lab.watchpost_on(&kube, &file, "run");
    becomes(1, async || pagerduty.open_alerts().len()).await;
    first.stop().await;

    kube.delete(&format!("{DEPLOYMENTS}/shop")).await;
    fs::write(&file, config.edited("      unavailable:", "      down:")).unwrap();
    let renamed = lab.watchpost_on(&kube, &file, "run --once").succeeds().await;
    assert!(renamed.stderr().contains("only renamed") && pagerduty.open_alerts().is_empty());
}

#[tokio::test]
async fn a_deletion_that_meets_an_outage_still_goes_before_the_object_that_took_its_name() {
    let lab = Lab::default();
    let (kube, inventory) = tokio::join!(Kube::start(&lab), Inventory::start());
    lab.set_env("INVENTORY_TOKEN", Inventory::TOKEN);
    let config = recipe(&lab, "inventory").await.edited("https://cmdb.example.org", &inventory.proxy.url);
    let _forwarder = lab.watchpost(&kube, &config.edited("metadata.uid", "metadata.name"), "run");
    let create = async |host| {
        kube.create(INGRESSES, json!({"metadata": {"name": "shop"}, "spec": {"rules": [{"host": host}]}})).await
    };
    create("old.example.org").await;
    becomes(1, async || inventory.entries().len()).await;

    let outage = inventory.proxy.inject(|call| call.method == "DELETE", Fault::Answer(Reply::new(503, ""))).times(4);
    kube.delete(&format!("{INGRESSES}/shop")).await;
    outage.fired(1).await;
    create("new.example.org").await;
    let methods =
        async || inventory.proxy.calls(|_| true).iter().map(|call| call.method.to_string()).collect::<Vec<_>>();
    becomes(["PUT", "DELETE", "PUT"], methods).await;
    assert_eq!(outage.count(), 4, "the deletion was refused before it was taken");
    becomes(Some(json!(["new.example.org"])), async || Some(inventory.entries().pop()?["hosts"].take())).await;
}

#[tokio::test]
async fn a_secrets_copy_of_itself_and_a_written_token_show_nowhere() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    let annotations = json!({"kapp.k14s.io/original": r#"{"stringData": {"password": "hunter2"}}"#});
    let secret = json!({"metadata": {"name": "db", "annotations": annotations}, "stringData": {"password": "hunter2"}});
    kube.create(SECRETS, secret).await;
    let request = format!("url: '{}/T0K3N?key=T0K3N', headers: {{X-Api-Key: T0K3N}}", endpoint.url);
    let path = lab.path("state");
    let config = with_hook(&format!("watch: {{apiVersion: v1, kind: Secret}}, previous: true, {request}"))
        + &format!("checkpoint: {{file: {path}}}");

    let mut shown = String::new();
    for args in ["plan", "run --once --dry-run", "run --once", "explain secret/db", "tail --route h --once"] {
        let run = lab.watchpost(&kube, &config, args).succeeds().await;
        shown.extend([run.stdout(), run.stderr()]);
    }
    shown += &gunzip(&fs::read(path).unwrap());
    let [posted] = &endpoint.calls(|_| true)[..] else { panic!("one request") };
    assert_eq!(posted.header("x-api-key"), "T0K3N");
    shown += &posted.json().to_string();
    assert!(
        shown.contains("kapp.k14s.io/original") && !shown.contains("hunter2") && !shown.contains("T0K3N"),
        "{shown}"
    );
}

#[tokio::test]
async fn plan_for_one_namespace_needs_rights_only_there() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "list", "watch"]}]);
    let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";
    kube.create(&format!("{rbac}/roles"), json!({"metadata": {"name": "r"}, "rules": rules})).await;
    let binding = json!({"metadata": {"name": "r"}, "roleRef": {"kind": "Role", "name": "r"}, "subjects": [{"kind": "User", "name": "user"}]});
    kube.create(&format!("{rbac}/rolebindings"), binding).await;

    let mut command = lab.watchpost_command(&super::with_hook(&endpoint, "fields: [data]"), "plan -n default");
    let plan = lab.start(command.env("KUBECONFIG", &kube.user_kubeconfig)).succeeds().await;
    assert!(plan.stdout().contains("ConfigMap/default/a"), "{}", plan.stdout());
}

#[tokio::test]
async fn doctor_reaches_a_hooks_host_through_the_proxy_that_requests_would_use() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let tunnel = watchpost_lab::tunnel::Tunnel::to(&kube.url).await;
    lab.set_env("HTTPS_PROXY", &format!("http://{}", tunnel.address));
    let hook = "{watch: {apiVersion: v1, kind: Node}, url: 'https://chat.invalid/'}";
    let config = format!("{{cluster: lab, functions: {{webhook: {{hooks: {{h: {hook}}}}}}}}}");
    let doctor = lab.watchpost(&kube, &config, "doctor").succeeds().await;
    assert!(
        doctor.stdout().contains(&format!("its proxy {} accepts connections", tunnel.address)),
        "{}",
        doctor.stdout()
    );
}
