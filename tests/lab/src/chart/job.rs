//! Stands in for the Job controller and the kubelet, to run the Job that checks a release's configuration.

use serde_json::{Value, json};

use super::{mounted_config, program_of};
use crate::{
    Lab,
    kube::{Kube, Method},
};

/// The API server requires timestamps in a Job's status, but Helm reads none of them.
const ANY_TIME: &str = "2026-01-01T00:00:00Z";

/// Runs a Job that has not run yet, writes its status, and gives its log.
pub async fn run_if_waiting(lab: &Lab, kube: &Kube) -> Option<String> {
    let jobs = kube.list("/apis/batch/v1/jobs").await;
    let job = jobs.iter().find(|job| job["status"]["startTime"].is_null())?;
    let [namespace, name] = ["namespace", "name"].map(|key| job["metadata"][key].as_str().unwrap());
    let pod = &job["spec"]["template"];
    assert_it_would_be_admitted(kube, namespace, pod).await;

    let config = mounted_config(kube, namespace, pod).await.expect("the Job's file is made before the Job");
    let mut container = lab.start(&mut program_of(lab, pod, &config));
    let condition = |name| json!({"type": name, "status": "True", "lastTransitionTime": ANY_TIME});
    let mut status = if container.exit().await.success() {
        let conditions = ["SuccessCriteriaMet", "Complete"].map(condition);
        json!({"succeeded": 1, "completionTime": ANY_TIME, "conditions": conditions})
    } else {
        let conditions = ["FailureTarget", "Failed"].map(condition);
        json!({"failed": 1, "conditions": conditions})
    };
    status["startTime"] = ANY_TIME.into();
    kube.patch(&format!("/apis/batch/v1/namespaces/{namespace}/jobs/{name}/status"), json!({"status": status})).await;
    Some(container.stderr())
}

/// Creates the Pod as a dry run, so that the API server checks its security settings and its service account.
async fn assert_it_would_be_admitted(kube: &Kube, namespace: &str, template: &Value) {
    let namespace = format!("/api/v1/namespaces/{namespace}");
    // In a real cluster, a controller creates the `default` account in every namespace.
    if kube.get(&format!("{namespace}/serviceaccounts/default")).await.is_none() {
        kube.create(&format!("{namespace}/serviceaccounts"), json!({"metadata": {"name": "default"}})).await;
    }
    let mut pod = template.clone();
    pod["metadata"]["name"] = "check".into();
    kube.call(Method::POST, &format!("{namespace}/pods?dryRun=All"), Some(pod)).await.unwrap();
}
