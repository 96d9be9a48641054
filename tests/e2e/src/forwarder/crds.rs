//! A kind that goes away while the forwarder is stopped.

use serde_json::json;
use watchpost_lab::{
    Edit, Fault, Lab, Reply, Watchpost, becomes,
    kube::{CRDS, Kube, crd},
};

use super::config;
use crate::support::{sorted, summary};

const CRD: &str = "cacti.example.org";

/// A configuration whose checkpoint is still to be made, for a cluster with two cacti.
async fn plant(lab: &Lab, kube: &Kube) -> String {
    kube.install(crd("example.org", &["v2", "v1"], "Cactus", "cacti")).await;
    for name in ["a", "b"] {
        let cactus = json!({"apiVersion": "example.org/v1", "kind": "Cactus", "metadata": {"name": name}});
        kube.create("/apis/example.org/v1/namespaces/default/cacti", cactus).await;
    }
    let route = "{name: cacti, watch: {apiVersion: example.org/v1, kind: Cactus}, sink: out}";
    config(route, "", &format!("checkpoint: {{file: {}}}", lab.path("state")))
}

async fn sent(mut once: Watchpost) -> Vec<String> {
    once.exit().await;
    sorted(summary(&once.printed()))
}

#[tokio::test]
async fn objects_are_reported_deleted_once_their_crd_is_certainly_gone() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = plant(&lab, &kube).await;
    let once = async || sent(lab.watchpost(&kube, &config, "forward --once")).await;
    let is_served = async || kube.get("/apis/example.org/v1").await.is_some();
    assert_eq!(once().await, ["added a", "added b"]);

    let mut unserved = crd("example.org", &["v2", "v1"], "Cactus", "cacti");
    unserved["spec"]["versions"][1]["served"] = false.into();
    kube.patch(&format!("{CRDS}/{CRD}"), unserved).await;
    becomes(false, is_served).await;
    assert!(once().await.is_empty(), "only the version is gone");

    kube.delete(&format!("{CRDS}/{CRD}")).await;
    becomes(None, async || kube.get(&format!("{CRDS}/{CRD}")).await).await;
    let denied = kube.proxy.inject(|call| call.mentions(CRD), Fault::Answer(Reply::new(403, "no")));
    assert!(once().await.is_empty(), "an error proves nothing");
    denied.clear();

    assert_eq!(once().await, ["deleted a", "deleted b"]);
    assert!(once().await.is_empty());
}

#[tokio::test]
async fn without_the_right_to_read_the_crd_there_is_only_a_warning() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = plant(&lab, &kube).await;
    kube.grant(
        "user",
        "cacti",
        json!([{"apiGroups": ["example.org"], "resources": ["cacti"], "verbs": ["list", "watch"]}]),
    )
    .await;
    let forwarder = lab.start(lab.watchpost_command(&config, "forward").env("KUBECONFIG", &kube.user_kubeconfig));
    forwarder.logs(&["WARN", "can't read the kind's CRD", CRD]).await;
    becomes(["added a", "added b"], async || sorted(summary(&forwarder.printed()))).await;

    // Offline, an irregular plural can't be guessed.
    let config = config.edited("kind: Cactus", "kind: Cactus, resource: cacti");
    let rbac = lab.watchpost(&kube, &config, "rbac").succeeds().await.stdout();
    assert!(rbac.contains("customresourcedefinitions") && rbac.contains(CRD), "{rbac}");
}
