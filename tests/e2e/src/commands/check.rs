//! Mistakes in the file show before production: offline where they can, else against the cluster's schema.

use serde_json::json;
use watchpost_lab::{
    Lab,
    kube::{CONFIG_MAPS, Kube, crd},
};

use super::transcript;
use crate::support::{config_map, printed, summary};

const SINKS: &str = "cluster: lab
sinks:
  out: {stdout: {}}
  queue: {sqs: {queueUrl: 'http://127.0.0.1:9/1/q.fifo'}}
  same: {sqs: {queueUrl: 'http://127.0.0.1:9/1/q.fifo'}}
  first: {pubsub: {topic: projects/p/topics/t, subscription: projects/p/subscriptions/a}}
  second: {pubsub: {topic: projects/p/topics/t, subscription: projects/p/subscriptions/b}}
";

fn route(watch: &str, settings: &str) -> String {
    format!("{SINKS}routes: [{{name: r, watch: {{{watch}}}, sink: out, {settings}}}]")
}

fn on_pods(settings: &str) -> String {
    route("apiVersion: v1, kind: Pod", settings)
}

async fn check(lab: &Lab, config: &str) -> String {
    transcript(lab.start(&mut lab.watchpost_command(config, "check"))).await
}

#[tokio::test]
async fn check_refuses_what_would_go_wrong_in_production() {
    let lab = Lab::default();
    let nested = |open: &str, close: &str| on_pods(&format!("when: '{}object.a{}'", open.repeat(90), close.repeat(90)));
    let tagger = |sink: &str| format!("{SINKS}functions:\n  node-tagger: {{sink: {sink}, labels: a}}\n");
    let mine = |sink: &str| format!("routes: [{{name: mine, watch: {{apiVersion: v1, kind: Pod}}, sink: {sink}}}]");
    for (config, expected) in [
        (on_pods(r#"when: 'object.metadata.name.startswith("x")'"#), "did you mean `startsWith`?"),
        (nested("(", ")"), "limit of 32 levels"),
        (nested("[", "]"), "limit of 32 levels"),
        (nested("size(", ")"), "limit of 32 levels"),
        (on_pods(&format!("when: 'object{}'", ".a".repeat(2000))), "limit of 32 levels"),
        (on_pods(&format!("when: '{}object.a'", "1 + ".repeat(2000))), "limit of 32 levels"),
        (on_pods("events: []"), "`events` is empty"),
        (on_pods("events: [resynced]"), "`events` names no change"),
        (on_pods("events: [deleted], resync: 1h"), "`events` asks only for deletions"),
        (on_pods("fields: []"), "leave the key out to mean the whole object"),
        (route("apiVersion: v1, kind: Pod, namespaces: []", ""), "leave the key out to mean all namespaces"),
        (on_pods("when: has(object.metadata.lables.a)"), "no object has `metadata.lables`; did you mean `labels`?"),
        (format!("{SINKS}functions: {{jenkins-libraries: {{mode: relay}}}}"), "give the trusted `namespaces`"),
        (tagger("queue") + "  release-report: {sink: queue}", "node-tagger and release-report share a queue"),
        (tagger("queue") + &mine("same"), "node-tagger and route mine share a queue"),
        (tagger("first") + &mine("first"), "node-tagger and route mine share a queue"),
    ] {
        let said = check(&lab, &config).await;
        assert!(said.contains(expected) && said.ends_with("exit 1"), "{expected}: {said}");
    }
    let deepest = on_pods(&format!("when: '{}object.a{}'", "(".repeat(28), ")".repeat(28)));
    for config in [deepest, tagger("out") + &mine("out")] {
        assert_eq!(check(&lab, &config).await, "the configuration is valid\nexit 0");
    }
    assert!(
        check(&lab, &(tagger("first") + &mine("second"))).await.contains("filter its subscription by route\nexit 0")
    );
}

#[tokio::test]
async fn what_is_probably_unmeant_gets_a_warning_from_check_doctor_and_the_log() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = format!("{SINKS}functions: {{node-tagger: {{labels: [kops.k8s.io/instancegroup]}}}}");
    let expected = "other programs rely on the tag `kops.k8s.io/instancegroup`";
    let said = check(&lab, &config).await;
    assert!(said.contains(expected) && said.ends_with("exit 0"), "{said}");
    assert!(transcript(lab.watchpost(&kube, &config, "doctor")).await.contains(expected));
    lab.watchpost(&kube, &config, "run").logs(&["WARN", expected]).await;
}

#[tokio::test]
async fn a_path_that_the_kind_lacks_is_named_with_the_right_one() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.install(crd("example.org", &["v1"], "Widget", "widgets")).await;
    let deployments = |settings: &str| route("apiVersion: apps/v1, kind: Deployment", settings);
    for (path, right) in [
        ("spec.containers[*].image", "spec.template.spec.containers[*].image"),
        ("spec.template.spec.containers.image", "spec.template.spec.containers[*].image"),
        ("spec.replica", "spec.replicas"),
        ("spec.readyReplicas", "status.readyReplicas"),
    ] {
        let config = deployments(&format!("fields: ['{path}']"));
        for (args, code) in [("doctor", 1), ("plan", 1), (&format!("tail deploy --once --fields {path}"), 0)] {
            let said = transcript(lab.watchpost(&kube, &config, args)).await;
            let parts = [
                format!("the kind Deployment has no `{path}`"),
                format!("did you mean `{right}`?"),
                format!("exit {code}"),
            ];
            assert!(parts.iter().all(|part| said.contains(part)), "{args}: {said}");
        }
    }
    let in_when = deployments("when: 'object.spec.template.spec.containers.exists(c, c.imag == \"a\")'");
    assert!(transcript(lab.watchpost(&kube, &in_when, "doctor")).await.contains("containers[*].image`?"));

    let sound = r#"fields: ['metadata.labels["a/*"]', 'status.conditions[type=Available].status', spec.strategy.rollingUpdate.maxSurge,
        'spec.template.spec.containers[0].resources.limits.cpu'], when: '"a" in object.metadata.finalizers && object.metadata.labels.all(k, k != "")'"#;
    for config in [deployments(sound), route("apiVersion: example.org/v1, kind: Widget", "fields: [spec.any.thing]")] {
        lab.watchpost(&kube, &config, "doctor").succeeds().await;
    }
}

#[tokio::test]
async fn a_kind_that_cannot_be_watched_is_named_as_such() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = route("apiVersion: authentication.k8s.io/v1, kind: TokenReview", "");
    for args in ["doctor", "forward --once", "tail tokenreviews", "tail componentstatuses"] {
        let said = transcript(lab.watchpost(&kube, &config, args)).await;
        assert!(said.contains("this kind can't be watched") && said.ends_with("exit 1"), "{args}: {said}");
    }
    let forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    forwarder.logs(&["this kind can't be watched", "giving up"]).await;
    assert_eq!(forwarder.get("/readyz").await.0, 503);
}

#[tokio::test]
async fn a_flux_that_is_too_old_is_told_the_least_version() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.install(crd("helm.toolkit.fluxcd.io", &["v2beta1"], "HelmRelease", "helmreleases")).await;
    let config = "{cluster: lab, functions: {namespace-values: {allReleases: true}}, tuning: {onceTimeout: 1s}}";
    let event = lab.write("event", crate::support::event_for("Namespace", None, "default").to_string());
    for args in ["doctor", "run --once", "releases", &format!("invoke namespace-values {event}")] {
        let said = transcript(lab.watchpost(&kube, config, args)).await;
        assert!(
            said.contains("only in helm.toolkit.fluxcd.io/v2beta1, so it needs Flux 2.3 or later"),
            "{args}: {said}"
        );
    }
}

#[tokio::test]
async fn a_condition_on_a_field_that_is_not_sent_selects_and_a_costly_one_holds_nothing_up() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let watch = "apiVersion: v1, kind: ConfigMap, labelSelector: test";
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let forwarder =
        lab.watchpost(&kube, &route(watch, "fields: [metadata.labels], when: object.data.key == '1'"), "forward");
    assert!(printed(&forwarder, 1).await[0]["data"]["data"].is_null());
    kube.patch(&format!("{CONFIG_MAPS}/a"), json!({"data": {"key": "2"}})).await;
    assert_eq!(summary(&printed(&forwarder, 2).await), ["added a", "deleted a"]);

    let many: serde_json::Map<_, _> = (0..3000).map(|n| (format!("k{n}"), json!(""))).collect();
    kube.patch(&format!("{CONFIG_MAPS}/a"), json!({"data": many})).await;
    let quadratic = route(watch, r#"when: 'object.data.exists(a, object.data.exists(b, a + b == "never"))'"#);
    let once = lab.watchpost(&kube, &quadratic, "forward --once").fails().await;
    assert!(
        ["ConfigMap/default/a", "limit of 400000 steps", "stays as it was"].iter().all(|part| once.contains(part)),
        "{once}"
    );
}
