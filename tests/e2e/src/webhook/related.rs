//! Related objects: through a queue, and when a tenant writes the reference.

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, Lambda, becomes,
    endpoints::Slack,
    kube::{CONFIG_MAPS, Kube, SECRETS},
    sqs::Sqs,
};

use super::{LISTENING, create_deployment};
use crate::support::{QUICK, config_map, sorted};

/// A hook on Warning Events, which says whose the involved object is.
fn config(sink: &str, rest: &str) -> String {
    let hook = r#"watch: {apiVersion: v1, kind: Event, fieldSelector: type=Warning}, events: [added],
        to: '{{ namespaceObject.metadata.annotations["alerts/channel"] }}', fallback: platform,
        text: '{{ object.metadata.name }}: {{ involvedObject.?metadata.?labels.?team.orValue("nobody") }}'"#;
    let channels = "platform: {slack: {env: PLATFORM_URL}}, payments: {slack: {env: PAYMENTS_URL}}";
    let webhook = format!("sink: {sink}, channels: {{{channels}}}, hooks: {{h: {{{hook}}}}}");
    format!("{{cluster: lab, tuning: {{{QUICK}}}, functions: {{webhook: {{{webhook}}}}}, {rest}}}")
}

async fn chats(lab: &Lab) -> (Slack, Slack) {
    let (platform, payments) = tokio::join!(Slack::start(), Slack::start());
    lab.set_env("PLATFORM_URL", &platform.url());
    lab.set_env("PAYMENTS_URL", &payments.url());
    (platform, payments)
}

async fn warn(kube: &Kube, namespace: &str, name: &str, about: Value) {
    // Unlike the core API, this one lets an Event name an object in any namespace.
    let event = json!({
        "metadata": {"name": name}, "type": "Warning", "regarding": about, "reason": "Odd", "action": "None",
        "eventTime": "2026-01-01T00:00:00.000000Z", "reportingController": "example.org/test", "reportingInstance": "a",
    });
    kube.create(&format!("/apis/events.k8s.io/v1/namespaces/{namespace}/events"), event).await;
}

async fn labelled_deployment(kube: &Kube) -> Value {
    create_deployment(kube, "web", "web:1").await;
    let labels = json!({"metadata": {"labels": {"team": "checkout"}}});
    let uid = kube.patch("/apis/apps/v1/namespaces/default/deployments/web", labels).await["metadata"]["uid"].take();
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "default", "name": "web", "uid": uid})
}

#[tokio::test]
async fn a_lambda_reads_the_namespace_and_the_involved_object_of_an_event_from_sqs() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    let (platform, payments) = chats(&lab).await;
    let kubeconfig = lab.write("kubeconfig", kube.direct_kubeconfig());
    let rest = format!(
        "sinks: {{chat: {}}}, clusters: {{lab: {{api: {{kubeconfig: {{file: {kubeconfig}}}}}}}}}",
        sqs.create("chat").await
    );
    let config = config("chat", &rest);
    let _lambda = Lambda::behind(&lab, &sqs, "chat", "webhook", &config).await;
    kube.patch("/api/v1/namespaces/default", json!({"metadata": {"annotations": {"alerts/channel": "payments"}}}))
        .await;
    let forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    forwarder.ready().await;

    warn(&kube, "default", "e", labelled_deployment(&kube).await).await;
    becomes(["e: checkout"], async || payments.messages()).await;
    assert_eq!(platform.messages(), [""; 0]);
}

#[tokio::test]
async fn a_reference_reaches_no_secret_no_other_namespace_no_namesake_and_no_kind_that_was_not_granted() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let (platform, _) = chats(&lab).await;
    // The administrator's rights, which would allow every read.
    let forwarder = lab.watchpost(&kube, &config("local", ""), LISTENING);
    forwarder.ready().await;
    kube.create_namespace("tenant").await;
    kube.create(SECRETS, json!({"metadata": {"name": "keys", "labels": {"team": "secret"}}})).await;
    kube.create(CONFIG_MAPS, config_map("settings", "1")).await;
    kube.create_node("worker", "", json!({"team": "infra"})).await;
    let web = labelled_deployment(&kube).await;
    let mut namesake = web.clone();
    namesake["uid"] = "earlier".into();
    let in_default = |kind, name| json!({"apiVersion": "v1", "kind": kind, "namespace": "default", "name": name});

    warn(&kube, "default", "denied", in_default("ConfigMap", "settings")).await;
    warn(&kube, "default", "secret", in_default("Secret", "keys")).await;
    warn(&kube, "default", "namesake", namesake).await;
    warn(&kube, "default", "node", json!({"kind": "Node", "name": "worker", "uid": "worker"})).await;
    warn(&kube, "tenant", "stranger", web).await;
    let expected = ["namesake: nobody", "node: infra", "secret: nobody", "stranger: nobody"];
    becomes(expected, async || sorted(platform.messages())).await;
    forwarder.logs(&["may not read a ConfigMap", "permissions"]).await;
    assert_eq!(kube.proxy.calls(|call| call.path().ends_with("/keys") || call.path().ends_with("/settings")).len(), 0);
}

#[tokio::test]
async fn an_all_clear_follows_its_alert_though_the_related_object_has_changed_or_gone() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let (platform, payments) = chats(&lab).await;
    let hook = "watch: {apiVersion: apps/v1, kind: Deployment}, when: has(object.metadata.labels.team),
        events: [added, deleted], if: workloadObject.metadata.labels.team == 'payments', fallback: platform,
        to: '{{ workloadObject.metadata.labels.team }}', text: '{{ object.metadata.name }} {{ event.type }}'";
    let channels = "platform: {slack: {env: PLATFORM_URL}}, payments: {slack: {env: PAYMENTS_URL}}";
    let config =
        format!("{{cluster: lab, functions: {{webhook: {{channels: {{{channels}}}, hooks: {{h: {{{hook}}}}}}}}}}}");
    let file = lab.write("watchpost.yaml", config);
    let mut forwarder = lab.watchpost_on(&kube, &file, LISTENING);
    forwarder.ready().await;
    let path = |name| format!("/apis/apps/v1/namespaces/default/deployments/{name}");
    for (name, team) in [("a", "quiet"), ("b", "payments"), ("c", "payments")] {
        create_deployment(&kube, name, "web:1").await;
        kube.patch(&path(name), json!({"metadata": {"labels": {"team": team}}})).await;
    }
    becomes(3, async || forwarder.outcomes().len()).await;

    // A read is shared for some seconds, and the deletions must not meet one from before.
    tokio::time::sleep(std::time::Duration::from_secs(5)).await;
    kube.delete(&path("a")).await;
    kube.delete(&path("b")).await;
    becomes(5, async || forwarder.outcomes().len()).await;
    assert_eq!(sorted(payments.messages()), ["b added", "b deleted", "c added"]);

    // The next process doesn't know where the alert went, and still ends it.
    forwarder.stop().await;
    kube.delete(&path("c")).await;
    let _forwarder = lab.watchpost_on(&kube, &file, LISTENING);
    becomes(["c deleted"], async || platform.messages()).await;
}
