//! Our functions beside Flux's real controllers, under the roles that `watchpost rbac` prints. `tests/flux` runs these.

mod reports;
mod values;
mod writes;

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, Watchpost,
    flux::{self, Flux},
    kube::{Kube, helm_releases},
    living::Living,
};

use crate::support::QUICK;

/// A ConfigMap that shows the values that it was rendered with.
const RENDERED: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  host: {{ required "the chart needs _namespace.host" (.Values._namespace).host | quote }}
  colour: {{ .Values.colour | default "none" | quote }}"#;

const WORKLOAD: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec: {containers: [{name: web, image: {{ .Values.image | default "web:1" | quote }}}]}"#;

/// A hook that takes some seconds, since its first try fails.
const HOOK: &str = r#"apiVersion: batch/v1
kind: Job
metadata: {name: {{ .Release.Name }}-migrate, annotations: {helm.sh/hook: "pre-upgrade,post-install"}}
spec: {template: {spec: {restartPolicy: OnFailure, containers: [{name: migrate, image: "migrate:crash-later"}]}}}"#;

const TEST: &str = r#"apiVersion: batch/v1
kind: Job
metadata: {name: {{ .Release.Name }}-test, annotations: {helm.sh/hook: test}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: test, image: "test:1"}]}}}"#;

/// A living cluster with Flux, and the namespace `blue`.
struct World {
    flux: Flux,
    _living: Living,
    kube: Kube,
    lab: Lab,
}

impl World {
    async fn start() -> Self {
        let lab = Lab::default();
        let kube = Kube::start(&lab).await;
        let (living, flux) = tokio::join!(Living::start(&lab, &kube), Flux::start(&lab, &kube));
        flux.publish(&lab, "tenant", "1.0.0", &[("rendered.yaml", RENDERED)]).await;
        flux.publish(&lab, "hooked", "1.0.0", &[("web.yaml", WORKLOAD), ("hook.yaml", HOOK), ("test.yaml", TEST)])
            .await;
        for version in ["1.0.0", "2.0.0"] {
            flux.publish(&lab, "plain", version, &[("web.yaml", WORKLOAD)]).await;
        }
        flux.add_repository(&kube).await;
        kube.create_namespace("blue").await;
        Self { flux, _living: living, kube, lab }
    }

    async fn run(&self, functions: &str) -> Watchpost {
        let config = format!("cluster: lab\ntuning: {{{QUICK}}}\nfunctions: {{{functions}}}");
        let run = self.lab.watchpost_under_its_roles(&self.kube, &config, "run --listen 127.0.0.1:0").await;
        run.ready().await;
        run
    }

    /// Creates a HelmRelease in `blue`, with further keys in its spec.
    async fn release(&self, name: &str, chart: &str, more: Value) {
        let mut release = flux::release(name, chart, "1.0.0");
        for (key, value) in more.as_object().unwrap() {
            release["spec"][key] = value.clone();
        }
        self.kube.create(&helm_releases("blue"), release).await;
    }

    async fn set_values(&self, name: &str, values: Value) {
        self.kube.patch(&path_of(name), json!({"spec": {"values": values}})).await;
    }

    async fn ready(&self, name: &str) -> Value {
        flux::reaches(&self.kube, &path_of(name), "Ready", "True").await
    }

    /// The number of revisions that Helm has stored for a release.
    async fn revisions(&self, name: &str) -> usize {
        self.kube.list(&format!("/api/v1/namespaces/blue/secrets?labelSelector=name%3D{name}")).await.len()
    }
}

fn path_of(release: &str) -> String {
    format!("{}/{release}", helm_releases("blue"))
}

async fn assert_denied_nothing(mut run: Watchpost) {
    run.stop().await;
    assert!(!run.stderr().contains("forbidden"), "{}", run.stderr());
}
