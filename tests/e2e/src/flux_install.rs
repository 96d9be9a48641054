//! One ConfigMap installs Flux. The tests play the kubelet and the operator by writing status.

mod bad_input;
mod neighbours;
mod steps;

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, Lambda, becomes,
    chart::Release,
    eventually,
    kube::{CONFIG_MAPS, Kube, SECRETS},
    registry::{Registry, archive},
    sqs::Sqs,
};

use crate::support::{QUICK, connection_to, event_for, invoke, notices, text};

const MANIFEST: &str = include_str!("flux_install/operator.yaml");
const OPERATOR: &str = "/apis/apps/v1/namespaces/flux-system/deployments/flux-operator";
const INSTANCE: &str = "/apis/fluxcd.controlplane.io/v1/namespaces/flux-system/fluxinstances/flux";

struct Cluster {
    kube: Kube,
    registry: Registry,
    lab: Lab,
}

fn artifact(manifest: &str) -> Vec<u8> {
    archive(&[("flux/other.yaml", b"not: needed"), ("flux-operator/install.yaml", manifest.as_bytes())])
}

fn instance(more_spec: &str) -> String {
    let head =
        "apiVersion: fluxcd.controlplane.io/v1\nkind: FluxInstance\nmetadata: {name: flux, namespace: elsewhere}";
    format!("{head}\nspec: {{distribution: {{version: 2.x, registry: ghcr.io/fluxcd}}, {more_spec}}}")
}

impl Cluster {
    /// With the operator published as `latest`, and a request for it that has these keys too.
    async fn asking_for(data: Value) -> Self {
        let lab = Lab::default();
        let (kube, registry) = tokio::join!(Kube::start(&lab), Registry::start(&lab));
        registry.push("latest", &artifact(MANIFEST)).await;
        let keys = json!({"instance": instance(""), "artifact": format!("{}:latest", registry.repository())});
        kube.create(CONFIG_MAPS, json!({"metadata": {"name": "flux"}, "data": keys})).await;
        let cluster = Self { kube, registry, lab };
        cluster.edit_request(data).await;
        cluster
    }

    /// With credentials for an OCI source as well.
    async fn asking_for_everything() -> Self {
        let sync = instance("sync: {kind: OCIRepository, url: 'oci://reg.example.org/x'}");
        let cluster = Self::asking_for(json!({"instance": sync, "credentialsSecret": "login"})).await;
        cluster
            .kube
            .create(SECRETS, json!({"metadata": {"name": "login"}, "stringData": {"credentials": "bot:hunter2"}}))
            .await;
        cluster
    }

    async fn edit_request(&self, data: Value) {
        self.kube.patch(&format!("{CONFIG_MAPS}/flux"), json!({"data": data})).await;
    }

    fn config(&self, sink: &str, more: &str) -> String {
        let settings = format!(
            "sink: out, request: default/flux, repositories: ['{}'], plainHttp: true, {more}",
            self.registry.repository()
        );
        format!(
            "cluster: lab\nsinks: {{out: {sink}}}\nfunctions: {{flux-install: {{{settings}}}}}\ntuning: {{{QUICK}}}\n{}",
            connection_to(&self.kube)
        )
    }

    fn local(&self) -> String {
        self.config("{stdout: {}}", "")
    }

    fn event() -> Value {
        event_for("ConfigMap", Some("default"), "flux")
    }

    async fn handle(&self, args: &str) -> Value {
        invoke(&self.lab, &self.local(), &format!("flux-install {args}"), None, &[&Self::event()]).await.remove(0)
    }

    /// Handles the request until `object` exists. The API server establishes a CRD in its own time.
    async fn handle_until(&self, object: &str) -> Value {
        eventually(object, async || {
            let outcome = self.handle("").await;
            assert_eq!(outcome["outcome"], "waiting", "{outcome}");
            self.kube.get(object).await.map(|_| outcome)
        })
        .await
    }

    /// Makes an object ready, if it exists, and says whether it does.
    async fn make_ready(&self, path: &str) -> bool {
        let Some(object) = self.kube.get(path).await else { return false };
        let generation = &object["metadata"]["generation"];
        let status = if path == OPERATOR {
            json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1})
        } else {
            json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": generation}]})
        };
        self.kube.patch(&format!("{path}/status"), json!({"status": status})).await;
        true
    }
}

/// An outcome's changes, as in `Service/flux-operator created`.
fn applied(outcome: &Value) -> Vec<String> {
    outcome["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|edit| format!("{} {}", text(edit, "/target"), text(edit, "/to")))
        .collect()
}

#[tokio::test]
async fn an_empty_cluster_gets_a_ready_flux_through_sqs_and_lambda_driven_by_events_alone() {
    let cluster = Cluster::asking_for_everything().await;
    let (Cluster { kube, lab, .. }, sqs) = (&cluster, Sqs::start(&cluster.lab).await);
    let config = cluster.config(&sqs.create("flux").await, "deadline: 1s");
    let forwarder = lab.watchpost(kube, &config, "forward --listen 127.0.0.1:0");
    // Though the FluxInstance's CRD doesn't exist yet.
    forwarder.ready().await;
    let lambda = Lambda::behind(lab, &sqs, "flux", "flux-install", &config).await;
    let has_notice = async |start: &str| {
        becomes(true, async || notices(kube).await.iter().any(|notice| notice.starts_with(start))).await;
    };

    has_notice("Stalled: Deployment/flux-operator is not available").await;
    assert!(kube.get(INSTANCE).await.is_none() && cluster.make_ready(OPERATOR).await);
    has_notice("Applied: Secret/flux-system created, FluxInstance/flux created").await;
    assert!(cluster.make_ready(INSTANCE).await);
    has_notice("Ready: Flux is ready").await;

    becomes(0, async || sqs.depth("flux").await).await;
    assert_eq!(sqs.depth("flux-dead").await, 0);
    assert_eq!(kube.get(INSTANCE).await.unwrap()["spec"]["sync"]["pullSecret"], "flux-system");
    assert_eq!(
        kube.get("/api/v1/namespaces/flux-system/secrets/flux-system").await.unwrap()["type"],
        "kubernetes.io/dockerconfigjson"
    );
    let said = format!("{}{}{:?}", json!(sqs.published("flux")), lambda.log(), notices(kube).await);
    assert!(!said.contains("hunter2") && !said.contains("Ym90Omh1bnRlcjI"));
}

#[tokio::test]
async fn under_the_chart_it_may_install_flux() {
    let cluster = Cluster::asking_for_everything().await;
    let Cluster { kube, lab, registry } = &cluster;
    let settings = format!("request: default/flux, repositories: ['{}'], plainHttp: true", registry.repository());
    let release = Release::with_local(lab, kube, "flux-install", &settings).await;
    let forwarder = release.run().await;
    for object in [OPERATOR, INSTANCE] {
        becomes(true, async || cluster.make_ready(object).await).await;
    }
    becomes(true, async || notices(kube).await.iter().any(|notice| notice.starts_with("Ready: Flux is ready"))).await;
    release.assert_least_privilege(forwarder, &[]).await;
}
