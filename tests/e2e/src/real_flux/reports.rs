//! release-report.

use serde_json::json;
use watchpost_lab::{Call, Proxy, Reply, becomes, eventually, flux::reaches};

use super::{World, assert_denied_nothing, path_of};
use crate::support::{notices, text};

/// A grace that is much shorter than a hook, so that a finding which is false for that long would be raised.
const FUNCTION: &str = "release-report: {grace: 5s, resync: 2s";

impl World {
    /// Makes a release's first revision look months old, as far as Helm's own labels go.
    async fn age(&self, name: &str) {
        let labels = json!({"createdAt": "1577836800", "modifiedAt": "1577836800"});
        let secret = format!("/api/v1/namespaces/blue/secrets/sh.helm.release.v1.{name}.v1");
        self.kube.patch(&secret, json!({"metadata": {"labels": labels}})).await;
    }

    async fn helm(&self, args: &str) {
        self.lab.helm_by_hand(&self.kube, &format!("{args} --namespace blue")).await;
    }

    fn chart(&self, version: &str) -> String {
        self.flux.charts.join(format!("plain-{version}.tgz")).display().to_string()
    }
}

#[tokio::test]
#[ignore = "tests/flux runs it"]
async fn installs_upgrades_with_hooks_tests_and_remediation_raise_nothing() {
    let world = World::start().await;
    let kube = &world.kube;
    let run = world.run(&format!("{FUNCTION}}}")).await;
    let remediated = json!({"timeout": "8s", "upgrade": {"remediation": {"remediateLastFailure": true}}});
    for name in ["new", "old"] {
        world.release(name, "hooked", json!({"test": {"enable": true}})).await;
    }
    world.release("failing", "plain", remediated).await;
    for name in ["new", "old", "failing"] {
        world.ready(name).await;
    }
    world.age("old").await;

    world.set_values("failing", json!({"image": "web:missing"})).await;
    for name in ["new", "old"] {
        world.set_values(name, json!({"image": "web:2"})).await;
    }
    for name in ["new", "old"] {
        world.ready(name).await;
        reaches(kube, &path_of(name), "TestSuccess", "True").await;
    }
    reaches(kube, &path_of("failing"), "Remediated", "True").await;
    world.set_values("failing", json!({"image": "web:3"})).await;
    world.ready("failing").await;
    assert_eq!(world.revisions("failing").await, 4, "installed, failed, rolled back and upgraded");

    let reasons = || run.outcomes().iter().map(|line| text(line, "/reason").to_owned()).collect::<Vec<_>>();
    becomes(true, async || reasons().iter().any(|reason| reason.ends_with("snapshot v4, stored v4"))).await;
    let saw_the_hook = |reason: &String| reason.starts_with("blue/old") && reason.contains("StuckPending not yet");
    assert!(reasons().iter().any(saw_the_hook), "{:?}", reasons());
    assert_eq!(notices(kube).await, [""; 0]);
    assert_denied_nothing(run).await;
}

#[tokio::test]
#[ignore = "tests/flux runs it"]
async fn each_change_by_hand_raises_its_finding_and_the_alert_reaches_a_provider() {
    const API: &str = "notification.toolkit.fluxcd.io/v1beta3";
    let world = World::start().await;
    let kube = &world.kube;
    let provider = Proxy::start(|_: &Call| Reply::new(200, "")).await;
    let sources = json!([{"kind": "HelmRelease", "name": "*"}]);
    for (kind, plural, spec) in [
        ("Provider", "providers", json!({"type": "generic", "address": provider.url})),
        ("Alert", "alerts", json!({"providerRef": {"name": "lab"}, "eventSeverity": "error", "eventSources": sources})),
    ] {
        let object = json!({"apiVersion": API, "kind": kind, "metadata": {"name": "lab"}, "spec": spec});
        kube.create(&format!("/apis/{API}/namespaces/blue/{plural}"), object).await;
    }
    let names = ["upgraded", "uninstalled", "replaced"];
    for name in names {
        world.release(name, "plain", json!({})).await;
    }
    for name in names {
        world.ready(name).await;
    }
    world.helm("uninstall replaced").await;
    world.helm(&format!("install replaced {}", world.chart("2.0.0"))).await;
    let run = world.run(&format!("release-report: {{grace: 3s, notify: {{url: '{}'}}}}", world.flux.events_url)).await;

    world.helm(&format!("upgrade upgraded {} --force-conflicts", world.chart("2.0.0"))).await;
    world.helm("uninstall uninstalled").await;
    let expected = [
        "OutOfBandChange: Helm has v2, but Flux last made v1",
        "OutOfBandChange: Helm's v1 was deployed at another time than Flux's: it has the chart version 2.0.0, and Flux's had 1.0.0",
        "ReleaseMissing: Flux deployed v1, but Helm no longer has it",
    ];
    let findings =
        async || notices(kube).await.into_iter().filter(|it| !it.starts_with("AlertPosted")).collect::<Vec<_>>();
    becomes(expected, findings).await;

    let is_about_it = |call: &Call| call.json()["involvedObject"]["name"] == "uninstalled";
    let alert = eventually("the alert", async || provider.calls(is_about_it).pop()).await.json();
    assert_eq!(json!([alert["reason"], alert["reportingController"]]), json!(["ReleaseMissing", "watchpost"]));
    assert_eq!(alert["metadata"]["revision"], "1.0.0");
    assert_denied_nothing(run).await;
}
