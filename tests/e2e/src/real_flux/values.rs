//! namespace-values.

use serde_json::{Value, json};
use watchpost_lab::{
    becomes, eventually,
    flux::{self, reaches},
    registry::{Registry, archive},
};

use super::{World, assert_denied_nothing, path_of};
use crate::support::notices;

const FUNCTION: &str = "namespace-values: {releaseSelector: platform=tenant, prefix: example.org/}";

impl World {
    async fn set_host(&self, host: &str) {
        let annotations = json!({"example.org/host": host});
        self.kube.patch("/api/v1/namespaces/blue", json!({"metadata": {"annotations": annotations}})).await;
    }

    async fn rendered(&self, name: &str) -> Value {
        self.kube.get(&format!("/api/v1/namespaces/blue/configmaps/{name}")).await.unwrap_or_default()["data"].take()
    }
}

#[tokio::test]
#[ignore = "tests/flux runs it"]
async fn one_annotation_is_one_upgrade_also_for_a_release_that_comes_from_git() {
    const SOURCES: &str = "/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/ocirepositories";
    const KUSTOMIZATIONS: &str = "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations";
    let world = World::start().await;
    let (kube, registry) = (&world.kube, Registry::start(&world.lab).await);
    let publish = async |colour: &str| {
        let mut release = flux::release("from-git", "tenant", "1.0.0");
        release["spec"]["values"] = json!({"colour": colour});
        registry.push(colour, &archive(&[("release.yaml", release.to_string().as_bytes())])).await;
        json!({"ref": {"tag": colour}, "url": registry.repository(), "insecure": true, "interval": "1h"})
    };
    let named = |group, kind, spec| json!({"apiVersion": format!("{group}.toolkit.fluxcd.io/v1"), "kind": kind, "metadata": {"name": "git"}, "spec": spec});
    world.set_host("a").await;
    let run = world.run(FUNCTION).await;

    world.release("by-hand", "tenant", json!({"values": {"colour": "red"}})).await;
    kube.create(SOURCES, named("source", "OCIRepository", publish("red").await)).await;
    let source = json!({"kind": "OCIRepository", "name": "git"});
    let spec = json!({"interval": "1s", "prune": true, "targetNamespace": "blue", "sourceRef": source});
    kube.create(KUSTOMIZATIONS, named("kustomize", "Kustomization", spec)).await;
    for (host, revisions) in [("a", 1), ("b", 2)] {
        world.set_host(host).await;
        for name in ["by-hand", "from-git"] {
            becomes(json!({"host": host, "colour": "red"}), async || world.rendered(name).await).await;
            world.ready(name).await;
            assert_eq!(world.revisions(name).await, revisions);
        }
    }

    // kustomize-controller applies every second. A commit shows that it has done so since our patch.
    kube.patch(&format!("{SOURCES}/git"), json!({"spec": publish("green").await})).await;
    becomes(json!({"host": "b", "colour": "green"}), async || world.rendered("from-git").await).await;
    let release = world.ready("from-git").await;
    assert_eq!(release["metadata"]["generation"], 4, "made, patched twice by us, and once from Git");
    assert_eq!(world.revisions("from-git").await, 3);
    assert_denied_nothing(run).await;
}

#[tokio::test]
#[ignore = "tests/flux runs it"]
async fn thirty_new_releases_are_installed_at_once_and_only_their_upgrades_are_paced() {
    let world = World::start().await;
    world.set_host("a").await;
    let run = world.run(&FUNCTION.replace('}', ", pace: {patches: 2, per: 1h}}")).await;
    let names: Vec<_> = (10..40).map(|number| format!("shop-{number}")).collect();
    for name in &names {
        world.release(name, "tenant", json!({})).await;
    }
    for name in &names {
        world.ready(name).await;
        assert_eq!(world.revisions(name).await, 1);
    }

    world.set_host("b").await;
    run.logs(&["patches are paced, and 28 must wait"]).await;
    becomes("b", async || world.rendered("shop-11").await["host"].take()).await;
    assert_eq!(world.rendered("shop-12").await["host"], "a");
    assert_denied_nothing(run).await;
}

#[tokio::test]
#[ignore = "tests/flux runs it"]
async fn a_target_path_outranks_our_value_and_is_reported() {
    let world = World::start().await;
    let kube = &world.kube;
    world.set_host("ours").await;
    let run = world.run(FUNCTION).await;
    kube.create(
        "/api/v1/namespaces/blue/configmaps",
        json!({"metadata": {"name": "hosts"}, "data": {"host": "theirs"}}),
    )
    .await;
    let reference = json!({"kind": "ConfigMap", "name": "hosts", "valuesKey": "host", "targetPath": "_namespace.host"});
    world.release("shop", "tenant", json!({"valuesFrom": [reference]})).await;

    let notice = eventually("the report", async || notices(kube).await.pop()).await;
    assert!(notice.contains("spec.valuesFrom sets _namespace.host from the ConfigMap hosts"), "{notice}");
    let release = reaches(kube, &path_of("shop"), "Ready", "True").await;
    assert_eq!(release["spec"]["values"]["_namespace"]["host"], "ours");
    assert_eq!(world.rendered("shop").await["host"], "theirs");
    assert_denied_nothing(run).await;
}
