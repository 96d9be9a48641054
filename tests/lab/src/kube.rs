//! A real etcd and kube-apiserver. [`Living`](crate::living::Living) adds the controllers.

use std::{env, fmt::Display, fs, ops::Deref, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Certificate;
pub use reqwest::Method;
use serde_json::{Value, json};
use watchpost_event::Verbatim;

use crate::{Call, Lab, Process, Proxy, Reply, etcd::Etcd, eventually, free_port, http_client, proxy::Upstream, tool};

pub const NODES: &str = "/api/v1/nodes";
pub const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub const SECRETS: &str = "/api/v1/namespaces/default/secrets";
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
/// Flags for a server that lists only in pages. Otherwise it streams lists from its watch cache.
pub const PAGED: &[&str] = &["--feature-gates=WatchList=false"];

pub struct Kube {
    /// The proxy through which watchpost reaches the server. The tests' own requests bypass it.
    pub proxy: Proxy,
    admin: Admin,
    /// The server's certificate, as PEM.
    pub certificate: String,
    /// The path of an administrator's kubeconfig, which goes through the proxy.
    pub kubeconfig: String,
    /// The path of a kubeconfig for `user`, who has no permissions until [`Kube::grant`] is called.
    pub user_kubeconfig: String,
    command: Command,
    server: Process,
    etcd: Etcd,
}

/// Calls the API server directly, as its administrator.
#[derive(Clone)]
pub struct Admin {
    pub url: String,
    pub admin_token: String,
    client: reqwest::Client,
}

impl Deref for Kube {
    type Target = Admin;

    fn deref(&self) -> &Admin {
        &self.admin
    }
}

impl Kube {
    pub async fn start(lab: &Lab) -> Self {
        Self::start_with(lab, &[]).await
    }

    /// Starts a server with a token webhook, as a managed cluster has. `user_of` returns a valid token's user name.
    pub async fn start_with_webhook(
        lab: &Lab,
        user_of: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> (Self, Proxy) {
        let review = move |call: &Call| {
            let mut review = call.json();
            let user = user_of(review["spec"]["token"].as_str().unwrap());
            review["status"] = json!({"authenticated": user.is_some(), "user": {"username": user.unwrap_or_default()}});
            Reply::json(200, &review)
        };
        let webhook = Proxy::start(review).await;
        let settings = lab.write("webhook", kubeconfig(&webhook.url, None, "unused"));
        (Self::start_with(lab, &["--authentication-token-webhook-config-file", &settings]).await, webhook)
    }

    /// `flags` go to kube-apiserver.
    pub async fn start_with(lab: &Lab, flags: &[&str]) -> Self {
        let etcd = Etcd::start(lab).await;
        let (port, tls) = (free_port(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
        let (url, certificate, key) = (
            format!("https://127.0.0.1:{port}"),
            tls.cert.pem(),
            lab.write("tls.key", tls.signing_key.serialize_pem()),
        );
        let [admin_token, user_token] = [(); 2].map(|()| uuid::Uuid::new_v4().to_string());
        let tokens =
            lab.write("tokens.csv", format!("{admin_token},admin,admin,system:masters\n{user_token},user,user\n"));
        let mut command = lab.command(tool("kube-apiserver"));
        command.args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", &format!("--secure-port={port}")]);
        command.args([
            "--etcd-servers",
            &etcd.url,
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
        ]);
        let public_key = lab.write("tls.crt", &certificate);
        command.args(["--tls-cert-file", &public_key, "--tls-private-key-file", &key]);
        command.args(["--token-auth-file", &tokens, "--authorization-mode=RBAC", "--service-account-issuer", &url]);
        command.args(["--service-account-key-file", &public_key, "--service-account-signing-key-file", &key]);
        // With the default `GOGC`, the server spends most of its startup on garbage collection.
        command.env("GOGC", "400").args(flags);
        let server = Process::start(lab, &mut command);

        let client = http_client()
            .tls_certs_only([Certificate::from_pem(certificate.as_bytes()).unwrap()])
            .http1_only()
            .build()
            .unwrap();
        let proxy = Proxy::start(Upstream { client: client.clone(), url: url.clone() }).await;
        let [kubeconfig, user_kubeconfig] =
            [&admin_token, &user_token].map(|token| lab.write("kubeconfig", kubeconfig(&proxy.url, None, token)));
        let admin = Admin { url, admin_token, client };
        let mut kube = Self { proxy, admin, certificate, kubeconfig, user_kubeconfig, command, server, etcd };
        kube.ready().await;
        kube
    }

    async fn ready(&mut self) {
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            self.server.answers(|| self.admin.prepare(Method::GET, path)).await;
        }
    }

    /// An administrator's kubeconfig that goes straight to the server, over TLS.
    pub fn direct_kubeconfig(&self) -> String {
        kubeconfig(&self.url, Some(&self.certificate), &self.admin_token)
    }

    pub fn server_id(&self) -> u32 {
        self.server.id()
    }

    pub fn etcd_url(&self) -> &str {
        &self.etcd.url
    }

    /// The bytes of keys and values that etcd has been given to store, by its own count.
    pub async fn bytes_put_in_etcd(&self) -> f64 {
        let metrics = self.client.get(format!("{}/metrics", self.etcd.url)).send().await.unwrap().text().await.unwrap();
        let total = metrics.lines().find_map(|line| line.strip_prefix("etcd_debugging_mvcc_total_put_size_in_bytes "));
        total.unwrap().parse().unwrap()
    }

    pub async fn kill(&mut self) {
        self.server.kill().await;
    }

    /// Restarts the server after [`Kube::kill`], with the same port and data but no watch history.
    pub async fn restart(&mut self, lab: &Lab) {
        self.server = Process::start(lab, &mut self.command);
        self.ready().await;
    }

    /// Takes a snapshot of etcd, and returns its path.
    pub async fn back_up(&self, lab: &Lab) -> String {
        self.etcd.back_up(lab).await
    }

    /// Restores etcd from a snapshot. With `is_bumped`, the revision jumps ahead, as Kubernetes' manual advises.
    /// Without it, the resource versions issued since the snapshot are used again.
    pub async fn restore(&mut self, lab: &Lab, snapshot: &str, is_bumped: bool) {
        self.kill().await;
        self.etcd.restore(lab, snapshot, is_bumped).await;
        self.restart(lab).await;
    }
}

impl Admin {
    pub(crate) fn prepare(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.admin_token)
    }

    /// `Err` holds the server's `Status`.
    pub async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value, Value> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        self.request(method, path, content_type, body.map(|body| body.to_string()).unwrap_or_default()).await
    }

    async fn request(&self, method: Method, path: &str, content_type: &str, body: String) -> Result<Value, Value> {
        let reply = self.prepare(method, path).header("content-type", content_type).body(body).send().await.unwrap();
        if reply.status().is_success() {
            Ok(reply.json::<Verbatim>().await.unwrap().0)
        } else {
            Err(reply.json().await.unwrap_or_default())
        }
    }

    pub async fn get(&self, path: &str) -> Option<Value> {
        self.call(Method::GET, path, None).await.ok()
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path).await.unwrap()["items"].take()).unwrap()
    }

    pub async fn create(&self, collection: &str, object: Value) -> Value {
        self.call(Method::POST, collection, Some(object)).await.unwrap()
    }

    pub async fn patch(&self, path: &str, patch: Value) -> Value {
        self.call(Method::PATCH, path, Some(patch)).await.unwrap()
    }

    pub async fn delete(&self, path: &str) {
        self.call(Method::DELETE, path, None).await.unwrap();
    }

    pub async fn create_namespace(&self, name: &str) {
        self.create("/api/v1/namespaces", json!({"metadata": {"name": name}})).await;
    }

    pub async fn create_node(&self, name: &str, provider_id: &str, labels: Value) -> Value {
        self.create(NODES, json!({"metadata": {"name": name, "labels": labels}, "spec": {"providerID": provider_id}}))
            .await
    }

    /// A `null` removes a label.
    pub async fn label_node(&self, name: &str, labels: Value) -> Value {
        self.patch(&format!("{NODES}/{name}"), json!({"metadata": {"labels": labels}})).await
    }

    /// Installs a third party's CRD: the one in `$WATCHPOST_TEST_CRDS` if that is set, else a minimal one
    /// that answers to the same names.
    pub async fn install_third_party_crd(&self, api_version: &str, kind: &str, plural: &str, short_names: &[&str]) {
        let (group, version) = api_version.split_once('/').unwrap();
        let Some(folder) = env::var_os("WATCHPOST_TEST_CRDS") else {
            let mut minimal = crd(group, &[version], kind, plural);
            minimal["spec"]["names"]["shortNames"] = json!(short_names);
            return self.install(minimal).await;
        };
        let mut files = fs::read_dir(folder).unwrap().filter_map(|file| fs::read_to_string(file.unwrap().path()).ok());
        let yaml = files.find(|text| text.lines().any(|line| line.trim() == format!("name: {plural}.{group}")));
        self.install(yaml.unwrap_or_else(|| panic!("WATCHPOST_TEST_CRDS has no {plural}.{group}"))).await;
    }

    pub async fn install_helm_releases(&self) {
        self.install_third_party_crd("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases", &["hr"]).await;
    }

    /// Sends JSON or YAML as it is: a POST creates, and a PATCH is a server-side apply.
    pub async fn send(&self, method: Method, path: &str, text: String) -> Value {
        let content_type = if method == Method::PATCH { "application/apply-patch+yaml" } else { "application/yaml" };
        self.request(method, path, content_type, text).await.unwrap()
    }

    /// Creates a CRD, and waits until it is served.
    pub async fn install(&self, crd: impl Display) {
        let spec = self.send(Method::POST, CRDS, crd.to_string()).await["spec"].take();
        let served = spec["versions"].as_array().unwrap().iter().find(|version| version["storage"] == true).unwrap();
        let [group, version, plural] =
            [&spec["group"], &served["name"], &spec["names"]["plural"]].map(|part| part.as_str().unwrap());
        eventually("the CRD to be served", async || self.get(&format!("/apis/{group}/{version}/{plural}")).await).await;
    }

    /// Binds a new ClusterRole called `role` to a user.
    pub async fn grant(&self, user: &str, role: &str, rules: Value) {
        self.create(
            "/apis/rbac.authorization.k8s.io/v1/clusterroles",
            json!({"metadata": {"name": role}, "rules": rules}),
        )
        .await;
        self.bind(user, role).await;
    }

    pub async fn bind(&self, user: &str, role: &str) {
        let binding = json!({
            "metadata": {"name": role},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.create(BINDINGS, binding).await;
    }
}

/// A namespaced CRD with a status subresource and any content. Its first version is the stored one.
pub fn crd(group: &str, versions: &[&str], kind: &str, plural: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": schema, "subresources": {"status": {}}});
    json!({
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions.iter().map(version).collect::<Value>()},
    })
}

pub fn helm_releases(namespace: &str) -> String {
    format!("/apis/helm.toolkit.fluxcd.io/v2/namespaces/{namespace}/helmreleases")
}

/// A HelmRelease with the label `platform=tenant`.
pub fn helm_release(name: &str, values: &Value) -> Value {
    let mut spec = json!({"interval": "10m", "chartRef": {"kind": "OCIRepository", "name": "chart"}});
    if !values.is_null() {
        spec["values"] = values.clone();
    }
    json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
        "metadata": {"name": name, "labels": {"platform": "tenant"}}, "spec": spec,
    })
}

pub fn kubeconfig(server: &str, certificate: Option<&str>, token: &str) -> String {
    let authority = certificate.map(|pem| BASE64_STANDARD.encode(pem));
    let file = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority-data": authority}}],
        "users": [{"name": "lab", "user": {"token": token}}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab", "namespace": "default"}}],
    });
    file.to_string()
}
