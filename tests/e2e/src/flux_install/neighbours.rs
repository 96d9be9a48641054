//! An install beside what Git, Helm or `flux bootstrap` has made.

use serde_json::{Value, json};
use watchpost_lab::Edit;
use watchpost_lab::kube::{CRDS, SECRETS};

use super::{Cluster, INSTANCE, MANIFEST, OPERATOR, applied, instance};
use crate::support::{notices, text};

const PULL_SECRETS: &str = "/api/v1/namespaces/flux-system/secrets";
const PULL_SECRET: &str = "/api/v1/namespaces/flux-system/secrets/flux-system";

impl Cluster {
    /// With the operator ready, and a request that syncs from Git with these credentials.
    async fn with_operator(credentials: Value) -> Self {
        let sync = instance("sync: {kind: GitRepository, url: 'https://git.example.org/fleet'}");
        let request = json!({"artifact": null, "manifest": MANIFEST, "instance": sync, "credentialsSecret": "login"});
        let cluster = Self::asking_for(request).await;
        cluster.kube.create(SECRETS, json!({"metadata": {"name": "login"}, "stringData": credentials})).await;
        cluster.handle_until(OPERATOR).await;
        cluster.make_ready(OPERATOR).await;
        cluster
    }
}

#[tokio::test]
async fn it_stands_back_from_whatever_git_holds() {
    let cluster = Cluster::with_operator(json!({"credentials": "bot:token"})).await;
    let kube = &cluster.kube;
    cluster.handle("").await;
    let label = |key: &str| json!({"labels": {key: "fleet"}});
    let from_git = [
        (
            INSTANCE,
            json!({"metadata": label("kustomize.toolkit.fluxcd.io/name"), "spec": {"distribution": {"version": "2.7"}}}),
        ),
        (
            PULL_SECRET,
            json!({"metadata": label("kustomize.toolkit.fluxcd.io/name"), "stringData": {"password": "git"}}),
        ),
        (OPERATOR, json!({"metadata": label("helm.toolkit.fluxcd.io/name")})),
    ];
    for (path, patch) in from_git {
        kube.patch(path, patch).await;
    }
    // As when a ResourceSet of any name has a HelmRelease take the operator over.
    let by_helm = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}});
    kube.patch(&format!("{CRDS}/fluxinstances.fluxcd.controlplane.io"), by_helm).await;
    cluster.edit_request(json!({"manifest": MANIFEST.edited("operator:1", "operator:2")})).await;
    cluster.make_ready(INSTANCE).await;

    let patches = || kube.proxy.calls(|call| call.method == "PATCH").len();
    let before = patches();
    assert_eq!(cluster.handle("").await["outcome"], "unchanged");
    assert_eq!(patches(), before);
    let expected = "StandingBack: the HelmRelease fleet is in charge of Deployment/flux-operator; \
        the Kustomization fleet is in charge of Secret/flux-system; the Kustomization fleet is in charge of FluxInstance/flux";
    assert!(notices(kube).await.contains(&expected.into()));
}

#[tokio::test]
async fn an_opaque_pull_secret_keeps_its_type_where_flux_can_use_that() {
    let cluster = Cluster::with_operator(json!({"credentials": "bot:token"})).await;
    let kube = &cluster.kube;
    kube.create(PULL_SECRETS, json!({"metadata": {"name": "flux-system"}, "stringData": {"password": "old"}})).await;
    assert_eq!(applied(&cluster.handle("").await), ["Secret/flux-system configured", "FluxInstance/flux created"]);
    let secret = kube.get(PULL_SECRET).await.unwrap();
    assert_eq!([text(&secret, "/type"), text(&secret, "/data/password")], ["Opaque", "dG9rZW4="]);
    assert!(kube.get(INSTANCE).await.unwrap()["spec"]["sync"]["provider"].is_null());

    cluster.edit_request(json!({"instance": instance("sync: {url: 'oci://reg.example.org/x'}")})).await;
    let outcome = cluster.handle("").await;
    assert!(outcome["outcome"] == "rejected" && text(&outcome, "/reason").contains("delete it, or give another name"));
}

#[tokio::test]
async fn a_github_app_gets_the_provider_that_it_needs() {
    let cluster = Cluster::with_operator(json!({"githubAppID": "1", "githubAppPrivateKey": "key"})).await;
    cluster.handle("").await;
    assert_eq!(cluster.kube.get(INSTANCE).await.unwrap()["spec"]["sync"]["provider"], "github");
}
