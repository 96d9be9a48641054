use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Fault, Reply,
    kube::crd,
    registry::{archive, digest},
};

use super::{Cluster, MANIFEST, OPERATOR, artifact, instance};
use crate::support::{is_write, notices, text};

impl Cluster {
    /// Edits the request, which must then be rejected for this cause, with only that Event written.
    async fn rejects(&self, data: Value, cause: &str) {
        self.edit_request(data).await;
        let outcome = self.handle("").await;
        assert!(outcome["outcome"] == "rejected" && text(&outcome, "/reason").contains(cause), "{cause}: {outcome}");
        assert!(notices(&self.kube).await.iter().any(|notice| notice.contains(cause)));
        assert!(
            self.kube.proxy.calls(|call| is_write(call) && !call.path().ends_with("/events")).is_empty(),
            "{cause}"
        );
    }
}

#[tokio::test]
async fn a_bad_artifact_is_named_and_nothing_is_written() {
    let cluster = Cluster::asking_for(json!({})).await;
    let (registry, repository) = (&cluster.registry, cluster.registry.repository());
    for (tag, layer, cause) in [
        ("empty", archive(&[("other.yaml", b"")]), "it has no file flux-operator/install.yaml"),
        ("plain", b"not an archive".to_vec(), "can't unpack its layer"),
        ("long", artifact(&" ".repeat(9 << 20)), "past the limit of 8 MiB"),
        ("bomb", archive(&[("zeros", &vec![0; 129 << 20])]), "unpacks past the limit of 128 MiB"),
    ] {
        registry.push(tag, &layer).await;
        cluster.rejects(json!({"artifact": format!("{repository}:{tag}")}), cause).await;
    }
    cluster
        .rejects(json!({"artifact": format!("{repository}@{}", digest(b"unknown"))}), registry.unknown_manifest)
        .await;
    cluster
        .rejects(json!({"artifact": format!("{repository}-other:latest")}), "is not in any of the `repositories`")
        .await;

    let tampered =
        registry.proxy.inject(|call| call.mentions("/blobs/"), Fault::Answer(Reply::new(200, artifact("evil"))));
    cluster.rejects(json!({"artifact": format!("{repository}:latest")}), "Invalid digest").await;
    assert_eq!(tampered.count(), 1);
    let overriding =
        instance("").edited("version: 2.x", &format!("version: 2.x, artifact: '{repository}-evil:latest'"));
    cluster.rejects(json!({"instance": overriding}), "-evil:latest is not in any of").await;
}

#[tokio::test]
async fn a_bad_request_is_named_and_nothing_is_written() {
    let cluster = Cluster::asking_for(json!({})).await;
    cluster.rejects(json!({"manifest": MANIFEST}), "give `artifact` or `manifest`, not both").await;
    for (manifest, cause) in [
        ("a: [".into(), "the manifest is not valid YAML"),
        ("# nothing".into(), "the manifest holds no objects"),
        (MANIFEST.edited("containers:", "initContainers:"), "Deployment/flux-operator has no container"),
        (MANIFEST.edited("metadata: {name: flux-system}", "metadata: {name: Not_A_Name}"), "Namespace/Not_A_Name"),
    ] {
        cluster.rejects(json!({"artifact": null, "manifest": manifest}), cause).await;
    }
    cluster.rejects(json!({"manifest": MANIFEST, "instance": "kind: Other"}), "must hold one FluxInstance").await;
    cluster
        .rejects(json!({"instance": instance(""), "credentialSecret": "x"}), "did you mean `credentialsSecret`?")
        .await;

    let mut helms = crd("fluxcd.controlplane.io", &["v1"], "FluxInstance", "fluxinstances");
    helms["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "Helm"});
    cluster.kube.install(helms).await;
    cluster.rejects(json!({"credentialSecret": null}), "Helm manages this Flux Operator").await;
}

#[tokio::test]
async fn one_refusal_in_the_dry_run_stops_its_whole_stage() {
    let cluster =
        Cluster::asking_for(json!({"artifact": null, "manifest": MANIFEST.edited("image:", "imagge:")})).await;
    let outcome = watchpost_lab::eventually("the last stage", async || {
        Some(cluster.handle("").await).filter(|outcome| outcome["outcome"] != "waiting")
    })
    .await;
    assert!(outcome["outcome"] == "rejected" && text(&outcome, "/reason").contains("imagge"), "{outcome}");
    assert!(
        cluster.kube.get(OPERATOR).await.is_none()
            && cluster.kube.list("/api/v1/namespaces/flux-system/services").await.is_empty()
    );
}
