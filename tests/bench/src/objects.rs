//! Nodes and Pods of the size and shape that a managed cluster has.

use serde_json::{Value, json};
use uuid::Uuid;

const TIME: &str = "2026-01-05T09:30:00Z";

/// In a template, this is on both sides of a placeholder's name.
pub const PLACEHOLDER: char = '§';

#[derive(Clone, Copy)]
pub enum Kind {
    Node,
    Pod,
}

/// What sets one object apart from the others of its kind.
pub struct Values {
    name: String,
    namespace: String,
    uid: String,
    instance: String,
    version: String,
    /// The label that the cases change to cause an event.
    team: String,
}

/// A text, split at its placeholders.
pub struct Template(Vec<String>);

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "Node",
            Self::Pod => "Pod",
        }
    }

    /// An object with placeholders.
    pub fn object(self) -> Value {
        match self {
            Self::Node => node(),
            Self::Pod => pod(),
        }
    }

    /// The name of object number `index`. Every twenty Pods belong to one ReplicaSet.
    pub fn name_of(self, index: usize) -> String {
        let mut random = fastrand::Rng::with_seed(index as u64 / 20);
        match self {
            Self::Node => format!("ip-10-0-{}-{}.eu-west-1.compute.internal", index / 250, index % 250),
            Self::Pod => format!("checkout-api-{:010x}-{:05x}", random.u64(..1 << 40), index * 7919 % (1 << 20)),
        }
    }

    pub fn values(self, index: usize, version: u64, team: &str) -> Values {
        let mut random = fastrand::Rng::with_seed(index as u64);
        Values {
            name: self.name_of(index),
            namespace: format!("tenant-{:03}", index / 500),
            uid: Uuid::from_u128(random.u128(..)).to_string(),
            instance: format!("{:017x}", random.u64(..)),
            version: version.to_string(),
            team: team.into(),
        }
    }
}

impl Template {
    /// The template of a kind's JSON.
    pub fn of(kind: Kind) -> Self {
        Self::of_text(&kind.object().to_string())
    }

    pub fn of_text(text: &str) -> Self {
        Self(text.split(PLACEHOLDER).map(Into::into).collect())
    }

    pub fn fill<'a>(&'a self, values: &'a Values) -> String {
        let filled = |(position, part): (usize, &'a String)| match part.as_str() {
            text if position % 2 == 0 => text,
            "name" => &values.name,
            "namespace" => &values.namespace,
            "uid" => &values.uid,
            "instance" => &values.instance,
            "version" => &values.version,
            "team" => &values.team,
            other => panic!("there is no placeholder `{other}`"),
        };
        self.0.iter().enumerate().map(filled).collect::<Vec<_>>().concat()
    }
}

/// The fields of `value` in the notation of `managedFields`.
fn owned(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (format!("f:{key}"), owned(value))).collect(),
        Value::Array(items) => {
            let keyed = |item: &Value| Some((format!(r#"k:{{"type":{}}}"#, item.get("type")?), owned(item)));
            Value::Object(items.iter().filter_map(keyed).collect())
        }
        _ => json!({}),
    }
}

fn managed(manager: &str, fields: &Value) -> Value {
    json!({"manager": manager, "operation": "Update", "apiVersion": "v1", "time": TIME, "fieldsType": "FieldsV1", "fieldsV1": owned(fields)})
}

fn node() -> Value {
    let labels = json!({
        "team": "§team§", "kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "kubernetes.io/hostname": "§name§",
        "node.kubernetes.io/instance-type": "m6i.2xlarge", "eks.amazonaws.com/nodegroup": "general",
        "eks.amazonaws.com/capacityType": "ON_DEMAND", "topology.kubernetes.io/region": "eu-west-1",
        "topology.kubernetes.io/zone": "eu-west-1b",
    });
    let condition = |kind: &str| json!({"type": kind, "status": "False", "lastHeartbeatTime": TIME, "lastTransitionTime": TIME, "reason": format!("KubeletHasNo{kind}"), "message": "kubelet has enough to spare"});
    let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(condition);
    let image = |number: u64| {
        let repository = format!("registry.example.org/platform/service-{number}");
        json!({"names": [format!("{repository}@sha256:{:064x}", u128::MAX / u128::from(number + 2)), format!("{repository}:v1.{number}.0")], "sizeBytes": 31_457_280 + number})
    };
    let resources = json!({"cpu": "8", "memory": "32329700Ki", "pods": "110", "ephemeral-storage": "104779756Ki"});
    let spec = json!({"providerID": "aws:///eu-west-1b/i-§instance§"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {
            "name": "§name§", "uid": "§uid§", "resourceVersion": "§version§", "creationTimestamp": TIME, "labels": labels,
            "annotations": {"node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true"},
            "managedFields": [
                managed("kubelet", &json!({"metadata": {"labels": labels}, "spec": spec})),
                managed("kubelet-status", &json!({"status": {"conditions": conditions, "allocatable": resources, "images": {}}})),
            ],
        },
        "spec": spec,
        "status": {
            "capacity": resources, "allocatable": resources, "conditions": conditions, "images": (0..8).map(image).collect::<Value>(),
            "addresses": [{"type": "InternalIP", "address": "10.0.1.1"}, {"type": "Hostname", "address": "§name§"}],
            "nodeInfo": {
                "machineID": "§instance§", "systemUUID": "§uid§", "bootID": "§uid§", "kernelVersion": "6.1.112", "osImage": "Amazon Linux 2023",
                "containerRuntimeVersion": "containerd://1.7.27", "kubeletVersion": "v1.34.3", "operatingSystem": "linux", "architecture": "amd64",
            },
        },
    })
}

fn pod() -> Value {
    let labels = json!({"team": "§team§", "app.kubernetes.io/name": "checkout-api", "pod-template-hash": "7d9f8b6c5d"});
    let container = |name: &str| {
        let variable = |number| json!({"name": format!("SETTING_{number}"), "value": "https://service.example.org"});
        json!({
            "name": name, "image": format!("registry.example.org/shop/{name}:v2.14.3"), "env": (0..5).map(variable).collect::<Value>(),
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "512Mi"}},
            "readinessProbe": {"httpGet": {"path": "/ready", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10},
            "volumeMounts": [{"name": "kube-api-access", "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        })
    };
    let running = |name: &str| json!({"name": name, "ready": true, "restartCount": 0, "state": {"running": {"startedAt": TIME}}, "containerID": "containerd://§instance§§instance§", "imageID": format!("registry.example.org/shop/{name}@sha256:{:064x}", u128::MAX / 7)});
    let condition =
        |kind: &str| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": TIME});
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"].map(condition);
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": "§name§", "namespace": "§namespace§", "uid": "§uid§", "resourceVersion": "§version§", "creationTimestamp": TIME, "labels": labels,
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "checkout-api-7d9f8b6c5d", "uid": "§uid§", "controller": true}],
            "managedFields": [
                managed("kube-controller-manager", &json!({"metadata": {"labels": labels}, "spec": {"api": container("api"), "proxy": container("proxy")}})),
                managed("kubelet", &json!({"status": {"conditions": conditions}})),
            ],
        },
        "spec": {"containers": [container("api"), container("proxy")], "nodeName": "ip-10-0-1-1.eu-west-1.compute.internal", "serviceAccountName": "default"},
        "status": {"phase": "Running", "podIP": "10.0.1.17", "conditions": conditions, "containerStatuses": [running("api"), running("proxy")]},
    })
}
