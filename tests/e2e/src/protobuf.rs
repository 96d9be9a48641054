//! Protobuf changes nothing: for every stable kind, a route reads what it would read from JSON.

mod fixtures;

use serde_json::{Value, json};
use watchpost_lab::{
    Call, Fault, Lab, Reply, becomes,
    kube::{CONFIG_MAPS, Kube},
    repository,
};
use watchpost_protobuf::MEDIA_TYPE;

use crate::support::{QUICK, config_map, printed, summary, text};

fn config(routes: &Value, checkpoint: &str, tuning: &str) -> String {
    let sinks = "sinks: {out: {stdout: {}}}";
    format!("{{cluster: lab, checkpoint: {checkpoint}, {sinks}, routes: {routes}, tuning: {{{QUICK}, {tuning}}}}}")
}

fn route(name: &str, api_version: &str, kind: &str, fields: &[&str]) -> Value {
    let watch = json!({"apiVersion": api_version, "kind": kind, "labelSelector": "!apiserver.kubernetes.io/identity"});
    json!({"name": name, "watch": watch, "fields": fields, "checkPaths": false, "revealSecrets": true, "sink": "out"})
}

/// A route for each kind that the server can watch, with all the fields that its objects have in JSON.
async fn routes_for_everything(kube: &Kube) -> Vec<Value> {
    let groups = kube.get("/apis").await.unwrap();
    let versions = groups["groups"].as_array().unwrap().iter().flat_map(|group| group["versions"].as_array().unwrap());
    let mut routes = Vec::new();
    for api_version in versions.map(|version| text(version, "/groupVersion")).chain(["v1"]) {
        let root = format!("/{}/{api_version}", if api_version == "v1" { "api" } else { "apis" });
        for resource in kube.get(&root).await.unwrap()["resources"].as_array().unwrap() {
            if !resource["verbs"].as_array().unwrap().contains(&json!("watch")) {
                continue;
            }
            let objects = kube.list(&format!("{root}/{}", text(resource, "/name"))).await;
            let keys = objects.iter().flat_map(|object| object.as_object().unwrap().keys().map(String::as_str));
            let mut fields: Vec<_> = keys.chain(["metadata", "metadata.managedFields"]).collect();
            if resource["kind"] == "StatefulSet" {
                fields.retain(|field| *field != "spec");
                fields.extend(["spec.template", "spec.volumeClaimTemplates[*].spec"]);
            }
            routes.push(route(&format!("r{}", routes.len()), api_version, text(resource, "/kind"), &fields));
        }
    }
    routes
}

/// The fixtures fill every field, so only a real server can show what becomes of the zeros.
#[tokio::test]
async fn on_sparse_objects_of_every_kind_a_checkpoint_from_one_encoding_sends_nothing_under_the_other() {
    let lab = Lab::default();
    let kube = Kube::start_with(&lab, &["--disable-admission-plugins=ServiceAccount"]).await;
    lab.kubectl(
        &kube,
        &format!("create --filename {}", repository().join("tests/e2e/src/protobuf/sparse.yaml").display()),
    )
    .await;
    let routes = json!(routes_for_everything(&kube).await);
    // Only lists count, since a watch request may arrive after its forwarder has ended.
    let asks_for_protobuf = |call: &Call| {
        call.header("accept").starts_with(MEDIA_TYPE)
            && call.param("timeoutSeconds").is_empty()
            && call.param("limit") != "1"
    };

    for (first, second, streams) in [(false, true, true), (true, false, true), (true, false, false)] {
        let no_streams = Fault::Answer(Reply::new(400, "no streaming lists"));
        let fault = kube.proxy.inject(move |call| !streams && !call.param("sendInitialEvents").is_empty(), no_streams);
        let checkpoint = format!("{{file: {}}}", lab.path("checkpoint"));
        let once = async |protobuf: bool| {
            let before = kube.proxy.calls(asks_for_protobuf).len();
            let config = config(&routes, &checkpoint, &format!("protobuf: {protobuf}"));
            let forwarder = lab.watchpost(&kube, &config, "forward --once").succeeds().await;
            assert!(!forwarder.stderr().contains("protobuf"), "{}", forwarder.stderr());
            let requests = kube.proxy.calls(asks_for_protobuf).len() - before;
            assert!(if protobuf { requests >= 45 } else { requests == 0 }, "{requests}");
            forwarder.printed()
        };
        let sent = once(first).await;
        assert!(sent.len() > 200, "{}", sent.len());
        // The server's own controllers may still be at work, and what they write has a new version.
        let is_same_version = |again: &Value| {
            let version = |event: &Value| ["uid", "resourceVersion"].map(|key| event["data"]["metadata"][key].clone());
            sent.iter().find(|event| event["route"] == again["route"] && version(event) == version(again))
        };
        for again in once(second).await {
            assert_eq!(is_same_version(&again), None, "it was sent again as {again}");
        }
        fault.clear();
    }
}

#[tokio::test]
async fn a_metric_shows_each_watchs_encoding_and_a_custom_kinds_metadata_is_protobuf_too() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.install(watchpost_lab::kube::crd("example.org", &["v1"], "Widget", "widgets")).await;
    kube.install(watchpost_lab::kube::crd("example.org", &["v1"], "Gadget", "gadgets")).await;
    let mut routes = json!([
        route("built-in", "v1", "Node", &["spec"]),
        route("metadata", "example.org/v1", "Widget", &["metadata.labels"]),
        route("custom", "example.org/v1", "Gadget", &["spec"]),
        route("whole", "v1", "Pod", &[]),
    ]);
    routes[3].as_object_mut().unwrap().remove("fields");
    let forwarder = lab.watchpost(&kube, &config(&routes, "none", ""), "forward --listen 127.0.0.1:0");
    forwarder.ready().await;
    for (route, encoding) in [("built-in", "protobuf"), ("metadata", "protobuf"), ("custom", "json"), ("whole", "json")]
    {
        let series = format!(r#"watches{{route="{route}",sink="out",encoding="{encoding}""#);
        assert!(forwarder.metric(&series).await > 0.0, "{series}");
    }
    let widget =
        json!({"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"name": "w", "labels": {"a": "b"}}});
    kube.create("/apis/example.org/v1/namespaces/default/widgets", widget).await;
    assert_eq!(printed(&forwarder, 1).await[0]["data"]["metadata"]["labels"], json!({"a": "b"}));
}

#[tokio::test]
async fn a_frame_that_is_cut_short_too_long_or_garbled_deletes_nothing_and_loses_nothing() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("m0", "")).await;
    let mut maps = route("maps", "v1", "ConfigMap", &["data"]);
    maps["watch"]["labelSelector"] = "test".into();
    let forwarder = lab.watchpost(&kube, &config(&json!([maps]), "none", ""), "forward --listen 127.0.0.1:0");
    forwarder.ready().await;

    let frames: [(&[u8], &str); 3] = [
        (b"\0\0\0\x20\x0a\x07DELETED", "cut short"),
        (b"\xff\xff\xff\xff", "past the limit"),
        (b"\0\0\0\x0b\x0a\x07DELETED\x12\x7f", "asking for JSON"),
    ];
    let mut expected = vec!["added m0".to_owned()];
    for (number, (frame, complaint)) in (1..).zip(frames) {
        let reply = Reply::new(200, frame.to_vec()).with("content-type", &format!("{MEDIA_TYPE};stream=watch"));
        let is_a_watch = |call: &Call| !call.param("timeoutSeconds").is_empty();
        let _fault = kube.proxy.inject(is_a_watch, Fault::Answer(reply)).times(1);
        kube.proxy.cut_watches();
        forwarder.logs(&[complaint]).await;
        kube.create(CONFIG_MAPS, config_map(&format!("m{number}"), "")).await;
        expected.push(format!("added m{number}"));
        becomes(expected.clone(), async || summary(&forwarder.printed())).await;
    }
    becomes(1.0, async || forwarder.metric(r#"watches{route="maps",sink="out",encoding="json""#).await).await;
}
