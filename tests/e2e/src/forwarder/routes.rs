use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Lab,
    kube::{CONFIG_MAPS, Kube, SECRETS, crd},
};

use super::{CONFIG_MAP_ROUTE, config};
use crate::{
    saved::gunzip,
    support::{config_map, printed, sorted, summary, text},
};

#[tokio::test]
async fn a_custom_resource_is_sent_as_a_cloud_event_with_its_chosen_fields() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.install(crd("example.org", &["v1"], "Cactus", "cacti")).await;
    let spec = json!({"spines": [{"length": 1, "hidden": true}], "hidden": true});
    let cactus = kube
        .create(
            "/apis/example.org/v1/namespaces/default/cacti",
            json!({"apiVersion": "example.org/v1", "kind": "Cactus", "metadata": {"name": "c"}, "spec": spec}),
        )
        .await;
    let route = "{name: cacti, watch: {apiVersion: example.org/v1, kind: Cactus}, fields: ['spec.spines[*].length'], sink: out}";

    let mut event = lab.watchpost(&kube, &config(route, "", ""), "forward --once").succeeds().await.printed().remove(0);
    let varying = ["id", "time", "fieldset"].map(|attribute| event.as_object_mut().unwrap().remove(attribute).unwrap());
    assert!(varying.iter().all(Value::is_string));
    let metadata = json!({"name": "c", "namespace": "default", "uid": cactus["metadata"]["uid"], "resourceVersion": cactus["metadata"]["resourceVersion"]});
    let expected = json!({
        "specversion": "1.0", "source": "/clusters/lab", "type": "watchpost.object.added", "datacontenttype": "application/json",
        "subject": "/apis/example.org/v1/namespaces/default/cacti/c", "route": "cacti", "partitionkey": "lab/Cactus/default/c",
        "data": {"apiVersion": "example.org/v1", "kind": "Cactus", "metadata": metadata, "spec": {"spines": [{"length": 1}]}},
    });
    assert_eq!(event, expected);
}

#[tokio::test]
async fn each_route_selects_and_orders_for_itself() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for namespace in ["a", "b", "c"] {
        kube.create_namespace(namespace).await;
        kube.create(&format!("/api/v1/namespaces/{namespace}/configmaps"), config_map(namespace, namespace)).await;
    }
    let maps = "apiVersion: v1, kind: ConfigMap, labelSelector: test";
    let routes = format!(
        "{{name: some, watch: {{{maps}, namespaces: [a, b]}}, orderBy: namespace, sink: out}},
         {{name: others, watch: {{{maps}, excludeNamespaces: [a, b]}}, orderBy: cluster, sink: out}},
         {{name: when, watch: {{{maps}}}, when: 'object.data.key == \"b\"', sink: out}},
         {{name: deletions, watch: {{{maps}}}, events: [deleted], sink: out}}"
    );
    let events = lab.watchpost(&kube, &config(&routes, "", ""), "forward --once").succeeds().await.printed();
    let sent =
        events.iter().map(|event| format!("{} {}", text(event, "/route"), text(event, "/partitionkey"))).collect();
    assert_eq!(sorted(sent), ["others lab", "some lab/Namespace/a", "some lab/Namespace/b", "when lab/ConfigMap/b/b"]);
}

#[tokio::test]
async fn an_object_is_sent_again_on_request_and_on_follow_up_and_leaving_is_a_deletion() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    let route = CONFIG_MAP_ROUTE.edited("sink:", "followUp: [1s], sink:");
    let (forwarder, path) = (lab.watchpost(&kube, &config(&route, "", ""), "forward"), format!("{CONFIG_MAPS}/m"));
    printed(&forwarder, 2).await;
    kube.patch(&path, json!({"metadata": {"annotations": {"watchpost/requested-at": "now"}}})).await;
    printed(&forwarder, 4).await;
    kube.patch(&path, json!({"metadata": {"labels": null}})).await;

    let events = printed(&forwarder, 5).await;
    assert_eq!(summary(&events), ["added m", "resynced m", "changed m", "resynced m", "deleted m"]);
    assert_eq!(events[1]["data"], events[0]["data"]);
}

#[tokio::test]
async fn no_secret_value_shows_in_an_event_a_checkpoint_or_a_trace_log() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let secret = |password: &str| {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": password});
        json!({"metadata": {"name": "db", "annotations": annotations}, "stringData": {"password": password}})
    };
    kube.create(SECRETS, secret("first-hunter2")).await;
    let checkpoint = lab.path("checkpoint");
    let route = "{name: secrets, watch: {apiVersion: v1, kind: Secret}, sink: out}";
    lab.set_env("RUST_LOG", "trace");
    let mut forwarder =
        lab.watchpost(&kube, &config(route, "", &format!("checkpoint: {{file: {checkpoint}}}")), "forward");
    printed(&forwarder, 1).await;
    kube.patch(&format!("{SECRETS}/db"), secret("later-hunter2")).await;
    assert_eq!(printed(&forwarder, 2).await[1]["data"]["data"], json!({"password": ""}));
    forwarder.stop().await;

    let saved = gunzip(&std::fs::read(checkpoint).unwrap());
    assert!(saved.contains("default/db/") && forwarder.stderr().contains("DEBUG"));
    let everything = [forwarder.stdout(), forwarder.stderr(), saved].concat();
    for secret in [
        "hunter2",
        &BASE64_STANDARD.encode("first-hunter2"),
        &BASE64_STANDARD.encode("later-hunter2"),
        &kube.admin_token,
    ] {
        assert!(!everything.contains(secret), "{secret}");
    }

    let revealing = config(&route.edited("sink:", "revealSecrets: true, sink:"), "", "");
    let once = lab.watchpost(&kube, &revealing, "forward --once").succeeds().await;
    assert_eq!(once.printed()[0]["data"]["data"]["password"], BASE64_STANDARD.encode("later-hunter2"));
}
