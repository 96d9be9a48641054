//! A claim's labels become its disk's tags. With no controllers, the tests do the binding.

mod ebs;
mod gce;
mod removal;
mod scale;
mod self_check;

use serde_json::{Value, json};
use watchpost_lab::kube::Kube;

use crate::support::{QUICK, connection_to, event_for};

const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
const VOLUMES: &str = "/api/v1/persistentvolumes";
const KEYS: &str = "labels: [team, centre], namespaceLabels: [centre]";

fn config(kube: &Kube, sink: &str) -> String {
    config_with(kube, sink, KEYS)
}

fn config_with(kube: &Kube, sink: &str, settings: &str) -> String {
    let function = format!("functions: {{volume-tagger: {{sink: out, {settings}}}}}");
    format!("cluster: lab\nsinks: {{out: {sink}}}\n{function}\ntuning: {{{QUICK}}}\n{}", connection_to(kube))
}

fn csi(driver: &str, handle: &str) -> Value {
    let rule = json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["eu-west-1b"]});
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}});
    json!({"csi": {"driver": driver, "volumeHandle": handle}, "nodeAffinity": affinity})
}

async fn create_claim(kube: &Kube, name: &str, labels: Value) {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    kube.create(CLAIMS, json!({"metadata": {"name": name, "labels": labels}, "spec": spec})).await;
}

/// Makes a PersistentVolume of the claim's name, and binds the two.
async fn bind(kube: &Kube, name: &str, mut source: Value) {
    let claim = kube.get(&format!("{CLAIMS}/{name}")).await.unwrap();
    source["accessModes"] = json!(["ReadWriteOnce"]);
    source["capacity"] = json!({"storage": "1Gi"});
    source["claimRef"] = json!({"namespace": "default", "name": name, "uid": claim["metadata"]["uid"]});
    kube.create(VOLUMES, json!({"metadata": {"name": name}, "spec": source})).await;
    point_at(kube, name, name).await;
}

/// Has a claim say that it is bound to a volume.
async fn point_at(kube: &Kube, claim: &str, volume: &str) {
    kube.patch(&format!("{CLAIMS}/{claim}"), json!({"spec": {"volumeName": volume}})).await;
    kube.patch(&format!("{CLAIMS}/{claim}/status"), json!({"status": {"phase": "Bound"}})).await;
}

async fn bound_claim(kube: &Kube, name: &str, labels: Value, source: Value) {
    create_claim(kube, name, labels).await;
    bind(kube, name, source).await;
}

async fn label_claim(kube: &Kube, name: &str, labels: Value) {
    kube.patch(&format!("{CLAIMS}/{name}"), json!({"metadata": {"labels": labels}})).await;
}

async fn label_namespace(kube: &Kube, labels: Value) {
    kube.patch("/api/v1/namespaces/default", json!({"metadata": {"labels": labels}})).await;
}

fn claim_event(name: &str) -> Value {
    event_for("PersistentVolumeClaim", Some("default"), name)
}
