//! The webhook function, and the route keys that notifications need.

mod channels;
mod defaults;
mod failures;
mod hosts;
mod related;
mod reports;
mod restarts;

use serde_json::{Value, json};
use watchpost_lab::{Proxy, kube::Kube};

use crate::support::{QUICK, recipe};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";
const LISTENING: &str = "run --listen 127.0.0.1:0";

/// One hook called `h`, on the ConfigMaps that tests make. Each line of the file ends in a line break.
fn with_hook(endpoint: &Proxy, settings: &str) -> String {
    let watch = "watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}";
    let hook = format!("{{{watch}, url: '{}', {settings}}}", endpoint.url);
    format!("cluster: lab\nfunctions: {{webhook: {{hooks: {{h: {hook}}}}}}}\ntuning: {{{QUICK}}}\n")
}

/// The chat messages that an endpoint has taken.
fn texts(endpoint: &Proxy) -> Vec<String> {
    endpoint.calls(|_| true).iter().map(|call| call.json()["text"].as_str().unwrap().into()).collect()
}

fn pod_spec(image: &str) -> Value {
    json!({"containers": [{"name": "app", "image": image}]})
}

async fn create_deployment(kube: &Kube, name: &str, image: &str) {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(image)});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    kube.create(DEPLOYMENTS, json!({"metadata": {"name": name}, "spec": spec})).await;
}

async fn set_image(kube: &Kube, name: &str, image: &str) {
    kube.patch(&format!("{DEPLOYMENTS}/{name}"), json!({"spec": {"template": {"spec": pod_spec(image)}}})).await;
}

async fn set_status(kube: &Kube, object: &str, status: Value) {
    kube.patch(&format!("{object}/status"), json!({"status": status})).await;
}

async fn set_ready(kube: &Kube, node: &str, status: &str) {
    let conditions = json!([{"type": "Ready", "status": status}]);
    set_status(kube, &format!("/api/v1/nodes/{node}"), json!({"conditions": conditions})).await;
}
