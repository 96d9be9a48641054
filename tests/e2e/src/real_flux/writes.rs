//! `apply` and `restart`, beside a HelmRelease whose drift is corrected.

use watchpost_lab::{becomes, living::deployments};

use super::*;
use crate::{
    apply::at,
    support::{config_map, is_write},
};

/// One rule adds a field, and the other wants one that the chart sets too.
const FUNCTIONS: &str = "restart: {sink: local, namespaces: [blue]}, apply: {sink: local, rules: {
    owner: {watch: {apiVersion: apps/v1, kind: Deployment, namespaces: [blue]}, patch: {metadata: {labels: {owner: us}}}},
    image: {watch: {apiVersion: apps/v1, kind: Deployment, namespaces: [blue]},
        patch: {spec: {template: {spec: {containers: [{name: web, image: 'web:ours'}]}}}}}}}";

#[tokio::test]
#[ignore = "tests/flux runs it"]
async fn neither_function_starts_a_fight_with_drift_correction() {
    let world = World::start().await;
    let kube = &world.kube;
    let web = format!("{}/web", deployments("blue"));
    world.release("web", "plain", json!({"interval": "1s", "driftDetection": {"mode": "enabled"}})).await;
    world.ready("web").await;
    kube.create("/api/v1/namespaces/blue/configmaps", config_map("settings", "1")).await;
    kube.patch(&web, json!({"metadata": {"annotations": {"configmap.reloader.stakater.com/reload": "settings"}}}))
        .await;

    let run = world.run(FUNCTIONS).await;
    run.logs(&["rejected", "another manager has the field"]).await;
    kube.patch("/api/v1/namespaces/blue/configmaps/settings", config_map("settings", "2")).await;
    let stamp =
        async || at(kube, &web, "/spec/template/metadata/annotations/restart.watchpost~1configmap.settings").await;
    becomes(true, async || stamp().await.is_string()).await;
    let stamped = stamp().await;

    // Each correction of real drift shows that Flux has compared the Deployment once more.
    let image = async || at(kube, &web, "/spec/template/spec/containers/0/image").await;
    let restarts = || kube.proxy.calls(|call| is_write(call) && call.mentions("restart.watchpost")).len();
    for _ in 0..3 {
        world.lab.kubectl(kube, "set image --namespace blue deployment/web web=web:drift").await;
        becomes(json!("web:1"), image).await;
    }
    assert_eq!(json!([stamp().await, at(kube, &web, "/metadata/labels/owner").await]), json!([stamped, "us"]));
    assert_eq!((restarts(), world.revisions("web").await), (1, 1));
    assert_denied_nothing(run).await;
}
