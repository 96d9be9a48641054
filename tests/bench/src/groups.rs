//! Measures what the recipe `crashes` costs when many Pods fail at once.

use std::{fs, time::Duration};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use watchpost_lab::{Call, Lab, becomes, endpoints::Slack, kube::Kube, repository};

use crate::{
    measured::MeasuredProcess,
    report::{Table, repeat},
};

const PODS: &str = "/api/v1/namespaces/default/pods";
const WORKLOADS: usize = 50;
const REPLICAS: usize = 100;

async fn for_each_pod<F: Future<Output = Value>>(write: impl Fn(usize, String) -> F) {
    let pods = (0..WORKLOADS * REPLICAS).map(|number| write(number % WORKLOADS, format!("p{number}")));
    stream::iter(pods).buffer_unordered(8).count().await;
}

pub async fn measure(lab: &Lab, table: &mut Table) {
    let kube = &Kube::start_with(lab, &["--disable-admission-plugins=ServiceAccount"]).await;
    for_each_pod(|workload, name| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": format!("w{workload}"), "uid": "1", "controller": true});
        let spec = json!({"containers": [{"name": "app", "image": "app:1"}]});
        kube.create(PODS, json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec}))
    })
    .await;
    let set_state = async |state: &Value| {
        let status = &json!({"status": {"containerStatuses": [{"name": "app", "image": "app:1", "state": state}]}});
        for_each_pod(|_, name| async move { kube.patch(&format!("{PODS}/{name}/status"), status.clone()).await }).await;
    };
    let recipe = fs::read_to_string(repository().join("cli/recipes/crashes.yaml")).unwrap();

    let [reads, memory] = repeat(async || {
        set_state(&json!({"running": {}})).await;
        let slack = Slack::start().await;
        lab.set_env("SLACK_URL", &slack.url());
        let forwarder = MeasuredProcess::start(lab, lab.watchpost_command(&recipe, "run"), &kube.kubeconfig);
        tokio::time::sleep(Duration::from_secs(12)).await;
        let is_read = |call: &Call| call.method == "GET" && call.param("watch").is_empty();
        let (reads_before, memory_before) = (kube.proxy.calls(is_read).len(), forwarder.anonymous_now());

        set_state(&json!({"terminated": {"exitCode": 1, "reason": "Error"}})).await;
        becomes(WORKLOADS, async || slack.messages().len()).await;
        [(kube.proxy.calls(is_read).len() - reads_before) as f64, forwarder.peaks().anonymous - memory_before]
    })
    .await;
    table.case("5,000 Pods in 50 workloads begin to fail, under the recipe `crashes`");
    table.at_most("Reads from the API server, logs included", reads, 200.0, "200");
    table.at_most("Anonymous memory that is added, at its peak, MiB", memory, 5.0, "5");
}
