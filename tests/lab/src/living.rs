//! Brings the lab's cluster to life: Deployments roll out, Jobs end and Namespaces go.
//!
//! kube-controller-manager and kube-scheduler are the real ones. kwok keeps the Nodes Ready and starts the healthy Pods.
//! Our own [`kubelet`] does the rest. No container runs: an image's tag says how it [behaves](container::Behaviour).

mod container;
mod kubelet;
mod status;

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::{
    Lab, Process, eventually,
    kube::{Kube, NODES},
    tool,
};
use container::Behaviour;
use kubelet::Kubelet;

pub struct Living {
    _programs: [Process; 3],
    _kubelet: Kubelet,
}

impl Living {
    /// kwok leaves a Node with this name alone, so that a test can write its status.
    pub const NODE_WITHOUT_KUBELET: &str = "lost";

    /// Starts the controllers. If the cluster has no Node, it gets one.
    pub async fn start(lab: &Lab, kube: &Kube) -> Self {
        if kube.list(NODES).await.is_empty() {
            kube.create_node("worker", "", json!({})).await;
        }
        let kubelet = Kubelet::start(kube).await;
        let kubeconfig = format!("--kubeconfig={}", lab.write("kubeconfig", kube.direct_kubeconfig()));
        let control_plane = |program| {
            let mut command = lab.command(tool(program));
            // With no port, neither program listens anywhere.
            command.args([&kubeconfig, "--secure-port=0", "--leader-elect=false"]);
            command.args(["--kube-api-qps=200", "--kube-api-burst=400"]).env("GOGC", "400");
            Process::start(lab, &mut command)
        };
        let mut kwok = lab.command(tool("kwok"));
        kwok.args([&kubeconfig, "--manage-all-nodes", "--node-lease-duration-seconds=40", "--node-ip=127.0.0.1"]);
        kwok.args(["--config", &lab.write("stages.yaml", stages(&tool("kwok-stages")))]);
        let mut programs =
            [control_plane("kube-controller-manager"), control_plane("kube-scheduler"), Process::start(lab, &mut kwok)];

        eventually("the controllers", async || {
            programs.iter_mut().for_each(Process::assert_running);
            kube.get("/api/v1/namespaces/default/serviceaccounts/default").await?;
            kube.list(NODES).await.iter().all(|node| node["spec"]["taints"].is_null()).then_some(())
        })
        .await;
        Self { _programs: programs, _kubelet: kubelet }
    }
}

/// kwok's own stages, which pass over each Pod that has a container for our kubelet to run.
fn stages(folder: &Path) -> String {
    let read = |name: &str| fs::read_to_string(folder.join(format!("{name}.yaml"))).unwrap();
    let endings = Behaviour::BY_TAG.map(|(tag, _)| tag).join("|");
    let images = ".spec.containers[].image, .spec.initContainers[]?.image";
    let only_healthy = format!(
        "matchExpressions:\n    - {{key: '{images} | select(test(\"[:-]({endings})$\"))', operator: DoesNotExist}}"
    );
    let of_nodes = ["node/fast/node-initialize", "node/heartbeat-with-lease/node-heartbeat-with-lease"].map(read);
    let only_with_kubelet = format!(
        "matchExpressions:\n    - {{key: .metadata.name, operator: NotIn, values: [{}]}}",
        Living::NODE_WITHOUT_KUBELET
    );
    let of_nodes = of_nodes.map(|stage| stage.replacen("matchExpressions:", &only_with_kubelet, 1));
    let of_pods = ["pod/fast/pod-ready", "pod/fast/pod-complete"].map(read);
    [of_nodes, of_pods.map(|stage| stage.replacen("matchExpressions:", &only_healthy, 1))].concat().join("---\n")
}

pub fn deployments(namespace: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/deployments")
}

/// A Deployment of one container, which is named like it.
pub fn deployment(name: &str, replicas: u32, image: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": name, "image": image}]}});
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    })
}

/// A Job that is tried once.
pub fn job(name: &str, image: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": name, "image": image}]});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": {"spec": pod}}})
}

/// Waits until all of a Deployment's replicas are of its latest template, and available.
pub async fn rolled_out(kube: &Kube, path: &str) {
    eventually("the rollout", async || {
        let deployment = kube.get(path).await?;
        let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
        let is_current = status["observedGeneration"] == deployment["metadata"]["generation"];
        let is_whole =
            ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == *wanted);
        (is_current && is_whole).then_some(())
    })
    .await;
}
