//! A Namespace's annotations become Helm values.

use serde_json::{Value, json};
use watchpost_lab::{
    Fault, Lab, Lambda, Reply, becomes,
    chart::Release,
    eventually,
    kube::{Kube, Method, helm_release, helm_releases},
    sqs::Sqs,
};

use crate::support::{QUICK, connection_to, dies_after_write, event_for, invoke, is_write, notices, statuses, text};

const HOST: &str = "namespace.cozystack.io/host";

pub async fn cluster(lab: &Lab) -> Kube {
    let kube = Kube::start(lab).await;
    kube.install_helm_releases().await;
    kube
}

pub fn config(kube: &Kube, sink: &str, settings: &str) -> String {
    let function = format!("namespace-values: {{sink: out, releaseSelector: platform=tenant, {settings}}}");
    format!(
        "cluster: lab\nsinks: {{out: {sink}}}\nfunctions: {{{function}}}\ntuning: {{{QUICK}}}\n{}",
        connection_to(kube)
    )
}

fn local(kube: &Kube, settings: &str) -> String {
    config(kube, "{stdout: {}}", settings)
}

async fn set_host(kube: &Kube, namespace: &str, host: Option<&str>) {
    kube.patch(&format!("/api/v1/namespaces/{namespace}"), json!({"metadata": {"annotations": {HOST: host}}})).await;
}

/// A namespace whose host is `a`, with these releases, which have no values.
pub async fn tenant(kube: &Kube, namespace: &str, releases: &[&str]) {
    kube.create_namespace(namespace).await;
    set_host(kube, namespace, Some("a")).await;
    for name in releases {
        kube.create(&helm_releases(namespace), helm_release(name, &Value::Null)).await;
    }
}

/// Like [`tenant`], with the history that helm-controller writes for a release that it has installed.
async fn installed_tenant(kube: &Kube, namespace: &str, releases: &[&str]) {
    const LONG_AGO: &str = "2020-01-01T00:00:00Z";
    tenant(kube, namespace, releases).await;
    for name in releases {
        let snapshot = json!({
            "name": name, "namespace": namespace, "version": 1, "status": "deployed", "chartName": name, "chartVersion": "1.0.0",
            "digest": "sha256:d", "configDigest": "sha256:c", "firstDeployed": LONG_AGO, "lastDeployed": LONG_AGO,
        });
        let path = format!("{}/{name}/status?fieldManager=helm-controller", helm_releases(namespace));
        kube.patch(&path, json!({"status": {"history": [snapshot]}})).await;
    }
}

/// The value at a JSON pointer in each release, in order of name.
async fn each(kube: &Kube, namespace: &str, pointer: &str) -> Value {
    kube.list(&helm_releases(namespace)).await.iter().map(|release| release.pointer(pointer).cloned()).collect()
}

async fn hosts(kube: &Kube, namespace: &str) -> Value {
    each(kube, namespace, "/spec/values/_namespace/host").await
}

async fn handle(lab: &Lab, kube: &Kube, args: &str, namespace: &str) -> Value {
    let event = event_for("Namespace", None, namespace);
    invoke(lab, &local(kube, ""), &format!("namespace-values {args}"), None, &[&event]).await.remove(0)
}

/// For any running pipeline. Three changes make three patches, so the loop through our own ends.
pub async fn values_follow_the_namespace(kube: &Kube) {
    tenant(kube, "blue", &[]).await;
    let mut unselected = helm_release("other", &json!({"n": 1}));
    unselected["metadata"]["labels"] = Value::Null;
    kube.create(&helm_releases("blue"), unselected).await;
    kube.create(
        &helm_releases("blue"),
        helm_release("shop", &json!({"id": 9_007_199_254_740_993_u64, "key": "hunter2"})),
    )
    .await;

    becomes(json!([null, "a"]), async || hosts(kube, "blue").await).await;
    set_host(kube, "blue", Some("b")).await;
    becomes(json!([null, "b"]), async || hosts(kube, "blue").await).await;
    set_host(kube, "blue", None).await;
    let as_made = json!([{"n": 1}, {"id": 9_007_199_254_740_993_u64, "key": "hunter2"}]);
    becomes(as_made, async || each(kube, "blue", "/spec/values").await).await;
    assert_eq!(each(kube, "blue", "/metadata/generation").await, json!([1, 4]));
}

#[tokio::test]
async fn values_follow_the_namespace_through_sqs_and_lambda() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(cluster(&lab), Sqs::start(&lab));
    let config = config(&kube, &sqs.create("values").await, "");
    let _lambda = Lambda::behind(&lab, &sqs, "values", "namespace-values", &config).await;
    let _forwarder = lab.watchpost(&kube, &config, "forward");
    values_follow_the_namespace(&kube).await;

    assert!(kube.proxy.calls(is_write).iter().all(|call| call.param("fieldManager") == "watchpost"));
    assert!(!json!(sqs.published("values")).to_string().contains("hunter2"), "values stay out of the queue");
}

#[tokio::test]
async fn only_a_release_that_differs_is_patched_and_a_dry_run_only_says_so() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    tenant(&kube, "blue", &["absent"]).await;
    let before = [
        ("right", json!({"n": 2, "_namespace": {"host": "a"}})),
        ("stale", json!({"n": 2, "_namespace": {"host": "b", "etcd": "e"}})),
        ("text", json!({"_namespace": "text"})),
    ];
    for (name, values) in before {
        let mut release = helm_release(name, &values);
        release["spec"]["suspend"] = true.into();
        kube.create(&helm_releases("blue"), release).await;
    }
    let mut leaving = helm_release("zombie", &Value::Null);
    leaving["metadata"]["finalizers"] = json!(["example.org/hold"]);
    kube.create(&helm_releases("blue"), leaving).await;
    kube.delete(&format!("{}/zombie", helm_releases("blue"))).await;

    let planned = handle(&lab, &kube, "--dry-run", "blue").await;
    assert_eq!(
        planned["changes"][1],
        json!({"target": "HelmRelease/blue/stale", "key": "spec.values._namespace.etcd", "from": "e", "to": null})
    );
    assert!(kube.proxy.calls(is_write).is_empty());

    assert_eq!(handle(&lab, &kube, "", "blue").await, planned);
    let (ours, with_theirs) = (json!({"_namespace": {"host": "a"}}), json!({"n": 2, "_namespace": {"host": "a"}}));
    assert_eq!(each(&kube, "blue", "/spec/values").await, json!([ours, with_theirs, with_theirs, ours, null]));
    assert_eq!(handle(&lab, &kube, "", "blue").await["outcome"], "unchanged");

    set_host(&kube, "blue", Some("late")).await;
    kube.delete("/api/v1/namespaces/blue").await;
    assert_eq!(
        statuses(&[handle(&lab, &kube, "", "blue").await, handle(&lab, &kube, "", "missing").await]),
        ["skipped"; 2]
    );
    assert_eq!(kube.proxy.calls(is_write).len(), 3);
}

#[tokio::test]
async fn in_a_namespace_with_no_annotation_only_our_own_entries_are_removed() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    tenant(&kube, "blue", &["mixed", "ours"]).await;
    handle(&lab, &kube, "", "blue").await;
    set_host(&kube, "blue", None).await;
    let by_hand = json!({"_namespace": {"region": "eu"}});
    kube.patch(&format!("{}/mixed", helm_releases("blue")), json!({"spec": {"values": by_hand}})).await;
    kube.create(&helm_releases("blue"), helm_release("theirs", &by_hand)).await;

    let run = lab.watchpost(&kube, &local(&kube, ""), "run --once").succeeds().await;
    assert_eq!(each(&kube, "blue", "/spec/values").await, json!([by_hand, {}, by_hand]));
    let logged = r#"HelmRelease/blue/mixed -spec.values._namespace.host (was "a")"#;
    assert!(run.outcomes().iter().any(|line| text(line, "/changes").contains(logged)));
    assert_eq!(handle(&lab, &kube, "", "blue").await["outcome"], "unchanged");
}

#[tokio::test]
async fn one_failing_release_stops_no_neighbour_and_the_retry_writes_only_that_one() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    tenant(&kube, "blue", &["a", "b", "c"]).await;
    let fault = kube
        .proxy
        .inject(|call| is_write(call) && call.path().ends_with("/b"), Fault::Answer(Reply::new(500, "oops")))
        .times(1);

    let outcome = handle(&lab, &kube, "", "blue").await;
    assert_eq!(
        (text(&outcome, "/outcome"), text(&outcome, "/reason")),
        ("failed", "HelmRelease/blue/b: oops (HTTP 500)")
    );
    assert_eq!((hosts(&kube, "blue").await, fault.count()), (json!(["a", null, "a"]), 1));
    handle(&lab, &kube, "", "blue").await;
    assert_eq!((hosts(&kube, "blue").await, kube.proxy.calls(is_write).len()), (json!(["a", "a", "a"]), 3));
}

#[tokio::test]
async fn upgrades_are_paced_and_finish_by_themselves() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    for namespace in ["blue", "green"] {
        installed_tenant(&kube, namespace, &["a", "b", "c"]).await;
    }
    tenant(&kube, "new", &["a", "b", "c"]).await;
    // However often and however many at once: a process has no allowance of its own.
    let slow = local(&kube, "pace: {patches: 2, per: 1h}");
    for once in [(); 3].map(|()| lab.watchpost(&kube, &slow, "run --once")) {
        assert!(statuses(&once.succeeds().await.outcomes()).contains(&"waiting"));
    }
    assert_eq!(
        [hosts(&kube, "blue").await, hosts(&kube, "green").await],
        [json!(["a", "a", null]), json!([null, null, null])]
    );
    assert_eq!(hosts(&kube, "new").await, json!(["a", "a", "a"]), "an install neither waits nor takes a turn");

    let _run = lab.watchpost(&kube, &local(&kube, "pace: {patches: 1, per: 2s}"), "run");
    becomes(json!(["a", "a", "a"]), async || hosts(&kube, "green").await).await;
    assert_eq!(each(&kube, "blue", "/metadata/generation").await, json!([2, 2, 2]));
}

#[tokio::test]
async fn releases_that_cannot_be_patched_keep_no_place_in_the_line() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    installed_tenant(&kube, "blue", &["a", "b"]).await;
    installed_tenant(&kube, "green", &["a", "b", "c"]).await;
    kube.proxy
        .inject(|call| is_write(call) && call.mentions("/blue/"), Fault::Answer(Reply::new(403, "a webhook says no")));
    let config = local(&kube, "pace: {patches: 2, per: 1h}");
    let outcomes = invoke(&lab, &config, "namespace-values", None, &[&event_for("Namespace", None, "green")]).await;
    assert_eq!((statuses(&outcomes), hosts(&kube, "green").await), (vec!["waiting"], json!(["a", "a", null])));
}

#[tokio::test]
async fn when_git_keeps_setting_the_key_it_stops_and_names_the_owner() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    tenant(&kube, "blue", &[]).await;
    let _run = lab.watchpost(&kube, &local(&kube, ""), "run");
    let path = format!("{}/shop?fieldManager=kustomize-controller&force=true", helm_releases("blue"));
    let apply = async || {
        kube.send(Method::PATCH, &path, helm_release("shop", &json!({"_namespace": {"host": "git"}})).to_string()).await
    };
    for _ in 0..2 {
        apply().await;
        becomes(json!(["a"]), async || hosts(&kube, "blue").await).await;
    }
    apply().await;

    let notice = eventually("the report", async || notices(&kube).await.pop()).await;
    assert!(notice.contains("spec.values._namespace.host is owned by kustomize-controller"), "{notice}");
    assert_eq!(handle(&lab, &kube, "", "blue").await["outcome"], "rejected");
    assert_eq!(hosts(&kube, "blue").await, json!(["git"]));
}

#[tokio::test]
async fn fault_11_after_dying_at_any_write_the_retry_patches_nothing_twice() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    for write in 0..=3 {
        let namespace = format!("n{write}");
        tenant(&kube, &namespace, &["a", "b", "c"]).await;
        let event = event_for("Namespace", None, &namespace);
        assert_eq!(
            dies_after_write(&lab, &local(&kube, ""), "namespace-values", &event, &[&kube.proxy], write).await,
            write < 3
        );
        handle(&lab, &kube, "", &namespace).await;
        assert_eq!(
            [hosts(&kube, &namespace).await, each(&kube, &namespace, "/metadata/generation").await],
            [json!(["a", "a", "a"]), json!([2, 2, 2])]
        );
    }
}

#[tokio::test]
async fn fault_15_edits_between_our_read_and_our_write_survive() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    tenant(&kube, "blue", &["shop"]).await;
    let shop = format!("{}/shop", helm_releases("blue"));
    let [first, second] = [(); 2].map(|()| kube.proxy.inject(is_write, Fault::Delay).times(1));
    let edit_meanwhile = async {
        first.fired(1).await;
        kube.patch(&shop, json!({"spec": {"values": {"theirs": 1}}})).await;
        first.clear();
        second.fired(1).await;
        set_host(&kube, "blue", Some("b")).await;
        second.clear();
    };
    tokio::join!(handle(&lab, &kube, "", "blue"), edit_meanwhile);
    assert_eq!(each(&kube, "blue", "/spec/values").await, json!([{"theirs": 1, "_namespace": {"host": "b"}}]));

    let own_write = event_for("HelmRelease", Some("blue"), "shop");
    assert_eq!(
        statuses(&invoke(&lab, &local(&kube, ""), "namespace-values", None, &[&own_write]).await),
        ["unchanged"]
    );
}

#[tokio::test]
async fn under_the_chart_it_may_patch_releases_and_no_more() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    let release = Release::with_local(&lab, &kube, "namespace-values", "releaseSelector: platform=tenant").await;
    let forwarder = release.run().await;
    values_follow_the_namespace(&kube).await;
    let beyond = ["delete helm.toolkit.fluxcd.io/helmreleases", "patch /namespaces", "get /secrets"];
    release.assert_least_privilege(forwarder, &beyond).await;
}
