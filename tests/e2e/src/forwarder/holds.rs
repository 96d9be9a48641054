//! A route with a wrong path or a missing secret sends nothing and loses nothing, and the others run.

use std::fs;

use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Fault, Lab, Reply, becomes,
    endpoints::Slack,
    kube::{CONFIG_MAPS, Kube, crd},
};

use super::{CONFIG_MAP_ROUTE, IN_A_SECRET, config};
use crate::support::{QUICK, config_map, printed, summary, text};

const LISTENING: &str = "forward --listen 127.0.0.1:0";

fn route(kind: &str, settings: &str) -> String {
    let api_version = if kind == "Deployment" { "apps/v1" } else { "v1" };
    format!("{{name: r, watch: {{apiVersion: {api_version}, kind: {kind}}}, {settings}, sink: out}}")
}

#[tokio::test]
async fn a_route_with_a_wrong_path_is_held_and_goes_on_from_its_state_once_that_is_mended() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for name in ["gone", "stays"] {
        kube.create_node(name, "x://y", json!({})).await;
    }
    let with = |when: &str| {
        let nodes = route("Node", &format!("fields: [spec], when: '{when}'"));
        config(&format!("{nodes}, {CONFIG_MAP_ROUTE}"), "", IN_A_SECRET)
    };
    let (right, wrong) = (with("size(object.spec.providerID) > 0"), with("size(object.spec.providerId) > 0"));
    assert_eq!(lab.watchpost(&kube, &right, "forward --once").succeeds().await.printed().len(), 2);

    let mut forwarder = lab.watchpost(&kube, &wrong, LISTENING);
    forwarder.ready().await;
    kube.delete("/api/v1/nodes/gone").await;
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    printed(&forwarder, 1).await;
    assert!(forwarder.metric(r#"route_held{route="r""#).await > 0.0);
    let fix = "has no `spec.providerId`; did you mean `spec.providerID`?";
    for args in ["status", "explain node/stays"] {
        assert!(lab.watchpost(&kube, &wrong, args).succeeds().await.stdout().contains(fix), "{args}");
    }
    forwarder.stop().await;
    assert_eq!(summary(&forwarder.printed()), ["added m"]);

    for args in ["forward --once", "plan"] {
        assert!(lab.watchpost(&kube, &wrong, args).fails().await.contains(fix), "{args}");
    }
    lab.watchpost(&kube, &wrong, "doctor").fails().await;
    let mended = lab.watchpost(&kube, &right, "forward --once").succeeds().await;
    assert_eq!(summary(&mended.printed()), ["deleted gone"]);
}

#[tokio::test]
async fn only_a_path_that_can_be_no_newer_clusters_holds_a_route_and_a_start_with_no_other_fails() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for (kind, settings, fix) in [
        ("Service", "fields: ['spec.ports[*].ports']", Some("did you mean `spec.ports[*].port`?")),
        ("Node", "fields: ['status.conditions[typ=Ready]']", Some("did you mean `status.conditions[type=Ready]`?")),
        ("Pod", "fields: [spec.containers.image]", Some("did you mean `spec.containers[*].image`?")),
        ("Pod", "fields: [spec.warpDrive]", Some("`checkPaths: false`")),
        ("Pod", "when: has(object.spec.nodename)", Some("did you mean `spec.nodeName`?")),
        ("Deployment", "when: has(object.spec.containers)", Some("did you mean `spec.template.spec.containers`?")),
        ("Pod", "fields: [spec.warpDrive], checkPaths: false", None),
        ("Pod", "when: 'has(object.spec.warpDrive) && object.spec.warpDrive.speed > 1'", None),
        ("Pod", "when: 'object.spec.?image.hasValue()'", None),
        (
            "ConfigMap",
            "when: 'object.data.exists(key, key.endsWith(\"x\")) && \"a\" in object.metadata.finalizers'",
            None,
        ),
    ] {
        let folder = lab.folder("files");
        let file = format!("{folder}/watchpost.yaml");
        fs::write(&file, config(&route(kind, settings), "", "")).unwrap();
        let Some(fix) = fix else {
            lab.watchpost_on(&kube, &file, "forward --once").succeeds().await;
            continue;
        };
        let refusal = lab.watchpost_on(&kube, &file, "forward").fails().await;
        assert!(refusal.contains("no route can run") && refusal.contains(fix), "{refusal}");
        assert_eq!(fs::read_dir(folder).unwrap().count(), 1, "a refused start leaves no checkpoint");
    }

    let _no_schema = kube.proxy.inject(|call| call.path().starts_with("/openapi"), Fault::Answer(Reply::new(503, "")));
    lab.watchpost(&kube, &config(&route("Pod", "fields: [spec.warpDrive]"), "", ""), "forward --once").succeeds().await;
}

#[tokio::test]
async fn a_held_route_runs_once_its_crd_gains_the_path() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let with_spec = |properties: Value| {
        let mut widgets = crd("example.org", &["v1"], "Widget", "widgets");
        let spec = json!({"type": "object", "properties": properties});
        widgets["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            json!({"type": "object", "properties": {"spec": spec}});
        widgets
    };
    kube.install(with_spec(json!({"size": {"type": "integer"}}))).await;
    let widget = json!({"apiVersion": "example.org/v1", "kind": "Widget", "metadata": {"name": "w"}});
    kube.create("/apis/example.org/v1/namespaces/default/widgets", widget).await;
    becomes(true, async || kube.get("/openapi/v3/apis/example.org/v1").await.is_some()).await;
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;

    let widgets =
        "{name: widgets, watch: {apiVersion: example.org/v1, kind: Widget}, fields: [spec.colour], sink: out}";
    let forwarder = lab.watchpost(&kube, &config(&format!("{widgets}, {CONFIG_MAP_ROUTE}"), "", ""), LISTENING);
    forwarder.logs(&["ERROR", "the route is held", "widgets"]).await;
    printed(&forwarder, 1).await;
    let newer = with_spec(json!({"colour": {"type": "string"}}));
    kube.patch("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.org", newer).await;
    assert_eq!(summary(&printed(&forwarder, 2).await), ["added m", "added w"]);
}

#[tokio::test]
async fn a_hook_whose_secret_is_missing_goes_on_tracking_and_stops_no_other() {
    let lab = Lab::default();
    let (kube, early, late) = tokio::join!(Kube::start(&lab), Slack::start(), Slack::start());
    let hook = |url: &str| {
        let watch = "watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}";
        format!("{{{watch}, url: {url}, slack: '{{{{ object.metadata.name }}}}'}}")
    };
    let file =
        |hooks: &str| format!("{{cluster: lab, functions: {{webhook: {{hooks: {{{hooks}}}}}}}, tuning: {{{QUICK}}}}}");
    let secret = lab.path("url");
    let lacking = format!("late: {}", hook(&format!("{{file: {secret}}}")));
    assert!(lab.watchpost(&kube, &file(&lacking), "run").fails().await.contains("no route can run"));
    let both = file(&format!("{lacking}, early: {}", hook(&format!("'{}'", early.url()))));
    assert!(
        lab.watchpost(&kube, &both, "run --once")
            .fails()
            .await
            .contains("route webhook.late is held: there is no file")
    );

    let forwarder = lab.watchpost(&kube, &both, "run --listen 127.0.0.1:0");
    forwarder.ready().await;
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    becomes(["m"], async || early.messages()).await;
    assert!(forwarder.metric("route_held").await > 0.0);
    fs::write(secret, late.url()).unwrap();
    becomes(["m"], async || late.messages()).await;
    becomes(0.0, async || forwarder.metric("route_held").await).await;
}

#[tokio::test]
async fn the_log_status_and_doctor_name_a_namespace_that_does_not_exist() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create_namespace("shop").await;
    let config = config(&CONFIG_MAP_ROUTE.edited("labelSelector: test", "namespaces: [shop, shpo]"), "", IN_A_SECRET);
    let forwarder = lab.watchpost(&kube, &config, "forward");
    forwarder.logs(&["WARN", "there is no such namespace", "shpo"]).await;
    let missing = async || {
        let mut status = lab.watchpost(&kube, &config, "status");
        status.exit().await;
        let report: Value = serde_json::from_str(&status.stdout()).unwrap_or_default();
        text(&report, "/routes/0/missingNamespaces/0").to_owned()
    };
    becomes("shpo", missing).await;
    let mut doctor = lab.watchpost(&kube, &config, "doctor");
    assert!(!doctor.exit().await.success());
    assert!(doctor.stdout().contains("there is no namespace shpo\n    hint: did you mean `shop`?"));

    kube.create_namespace("shpo").await;
    becomes("", missing).await;
}

#[tokio::test]
async fn a_misspelled_namespace_that_replaces_another_holds_the_route_until_it_exists() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("live", "1")).await;
    let within = |namespace: &str| {
        let watch = format!("{{apiVersion: v1, kind: ConfigMap, labelSelector: test, namespaces: [{namespace}]}}");
        config(&format!("{{name: r, watch: {watch}, sink: out}}"), "", IN_A_SECRET)
    };
    lab.watchpost(&kube, &within("default"), "forward --once").succeeds().await;

    let mut held = lab.watchpost(&kube, &within("defualt"), "forward --once");
    assert!(!held.exit().await.success() && held.printed().is_empty());
    assert!(held.stderr().contains("route r is held: there is no namespace defualt"), "{}", held.stderr());
    assert!(lab.watchpost(&kube, &within("default"), "forward --once").succeeds().await.printed().is_empty());

    let forwarder = lab.watchpost(&kube, &within("new"), LISTENING);
    forwarder.logs(&["the route is held"]).await;
    kube.create_namespace("new").await;
    assert_eq!(summary(&printed(&forwarder, 1).await), ["deleted live"]);
}

#[tokio::test]
async fn a_wrong_path_is_found_behind_a_sum_of_lists() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let when = "when: '(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, has(c.imag))'";
    let refusal = lab.watchpost(&kube, &config(&route("Pod", when), "", IN_A_SECRET), "forward --once").fails().await;
    assert!(refusal.contains("did you mean `spec.containers[*].image`?"), "{refusal}");
}
