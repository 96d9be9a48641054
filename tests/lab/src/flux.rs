//! Flux's real helm-, source-, kustomize- and notification-controller, with a Helm repository on loopback.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::{Call, Lab, Process, Proxy, Reply, eventually, free_port, kube::Kube, tool};

const CONTROLLERS: [&str; 4] =
    ["source-controller", "helm-controller", "kustomize-controller", "notification-controller"];

pub struct Flux {
    /// Where notification-controller takes events.
    pub events_url: String,
    /// The folder that the Helm repository serves.
    pub charts: PathBuf,
    repository: Proxy,
    _controllers: Vec<Process>,
}

fn loopback() -> String {
    format!("127.0.0.1:{}", free_port())
}

impl Flux {
    pub async fn start(lab: &Lab, kube: &Kube) -> Self {
        for controller in CONTROLLERS {
            for file in fs::read_dir(tool(&format!("{controller}-crds"))).unwrap() {
                let text = fs::read_to_string(file.unwrap().path()).unwrap();
                if text.contains("kind: CustomResourceDefinition") {
                    kube.install(text).await;
                }
            }
        }
        kube.create_namespace("flux-system").await;

        let events = loopback();
        let events_url = format!("http://{events}/");
        let storage = loopback();
        let mut started = Vec::new();
        for controller in CONTROLLERS {
            // Every listener is named, since each defaults to all interfaces.
            let health = loopback();
            let mut command = lab.command(tool(controller));
            command.args(["--metrics-addr=0", "--health-addr", &health, "--max-retry-delay=5s"]);
            match controller {
                "notification-controller" => command.args(["--events-addr", &events, "--receiverAddr", &loopback()]),
                "source-controller" => command
                    .args(["--events-addr", &events_url, "--storage-path", &lab.folder("artifacts")])
                    .args(["--storage-addr", &storage, "--storage-adv-addr", &storage]),
                _ => command.args(["--events-addr", &events_url, "--requeue-dependency=1s"]),
            };
            command.env("KUBECONFIG", lab.write("kubeconfig", kube.direct_kubeconfig()));
            command.env("RUNTIME_NAMESPACE", "flux-system").env("TMPDIR", lab.folder("tmp")).env("GOGC", "400");
            started.push((Process::start(lab, &mut command), health));
        }
        for (process, health) in &mut started {
            process.serves(&format!("http://{health}/readyz")).await;
        }

        let charts = PathBuf::from(lab.folder("charts"));
        let folder = charts.clone();
        let serve = move |call: &Call| match fs::read(folder.join(call.path().trim_start_matches('/'))) {
            Ok(file) => Reply::new(200, file),
            Err(_) => Reply::new(404, ""),
        };
        let repository = Proxy::start(serve).await;
        Self { events_url, charts, repository, _controllers: started.into_iter().map(|(process, _)| process).collect() }
    }

    /// Adds a chart to the repository. `templates` are its files, by name.
    pub async fn publish(&self, lab: &Lab, name: &str, version: &str, templates: &[(&str, &str)]) {
        let chart = PathBuf::from(lab.folder(name));
        fs::write(chart.join("Chart.yaml"), json!({"apiVersion": "v2", "name": name, "version": version}).to_string())
            .unwrap();
        fs::create_dir(chart.join("templates")).unwrap();
        for (file, text) in templates {
            fs::write(chart.join("templates").join(file), text).unwrap();
        }
        lab.run(lab.command(tool("helm")).arg("package").arg(chart).arg("--destination").arg(&self.charts)).await;
        lab.run(lab.command(tool("helm")).args(["repo", "index"]).arg(&self.charts)).await;
    }

    /// Creates the HelmRepository `flux-system/lab`, which has the charts that are published by now.
    pub async fn add_repository(&self, kube: &Kube) {
        let repositories = "/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/helmrepositories";
        let repository = json!({
            "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository",
            "metadata": {"name": "lab"}, "spec": {"url": self.repository.url, "interval": "1h"},
        });
        kube.create(repositories, repository).await;
        reaches(kube, &format!("{repositories}/lab"), "Ready", "True").await;
    }
}

/// A HelmRelease of a chart in the lab's repository, with the label `platform=tenant`.
pub fn release(name: &str, chart: &str, version: &str) -> Value {
    let source = json!({"kind": "HelmRepository", "namespace": "flux-system", "name": "lab"});
    json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
        "metadata": {"name": name, "labels": {"platform": "tenant"}},
        "spec": {"interval": "1h", "chart": {"spec": {"chart": chart, "version": version, "sourceRef": source}}},
    })
}

/// Waits until one of Flux's objects has a condition with this status, for its present generation. Returns the object.
pub async fn reaches(kube: &Kube, path: &str, condition: &str, status: &str) -> Value {
    eventually(&format!("{path} to have {condition}={status}"), async || {
        let object = kube.get(path).await?;
        let is_it = |found: &Value| {
            found["type"] == condition
                && found["status"] == status
                && found["observedGeneration"] == object["metadata"]["generation"]
        };
        object["status"]["conditions"].as_array()?.iter().any(is_it).then_some(object)
    })
    .await
}
