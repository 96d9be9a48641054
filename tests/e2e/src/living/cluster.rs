//! The living cluster itself, since other tests rely on its behaving as a real one does.

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, becomes, eventually,
    kube::Kube,
    living::{Living, deployment, deployments, job, rolled_out},
};

use crate::support::text;

#[tokio::test]
async fn deployments_roll_out_jobs_end_and_namespaces_go() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let _living = Living::start(&lab, &kube).await;
    kube.create_namespace("shop").await;
    kube.create(&deployments("shop"), deployment("web", 3, "web:1")).await;
    let web = format!("{}/web", deployments("shop"));
    rolled_out(&kube, &web).await;
    kube.patch(&web, deployment("web", 3, "web:2")).await;
    rolled_out(&kube, &web).await;
    becomes(3, async || kube.list("/api/v1/namespaces/shop/pods").await.len()).await;
    assert_eq!(lab.kubectl(&kube, "logs --namespace shop deploy/web").await, "starting web:2\nready\n");

    let jobs = "/apis/batch/v1/namespaces/shop/jobs";
    for (name, image, condition) in [("good", "job:1", "Complete"), ("bad", "job:crash", "Failed")] {
        kube.create(jobs, job(name, image)).await;
        lab.kubectl(&kube, &format!("wait --namespace shop job/{name} --for=condition={condition} --timeout=2m")).await;
    }

    kube.delete("/api/v1/namespaces/shop").await;
    becomes(None, async || kube.get("/api/v1/namespaces/shop").await).await;
}

/// Such as `1 running, after Error`.
fn summary(status: &Value) -> String {
    let (state, details) = status["state"].as_object().unwrap().iter().next().unwrap();
    let last = text(status, "/lastState/terminated/reason");
    let last = if last.is_empty() { String::new() } else { format!(", after {last}") };
    format!("{} {}{last}", status["restartCount"], details["reason"].as_str().unwrap_or(state))
}

#[tokio::test]
async fn containers_fail_as_a_kubelet_reports_it() {
    const PODS: &str = "/api/v1/namespaces/default/pods";
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let _living = Living::start(&lab, &kube).await;
    let container = |name, image| json!({"name": name, "image": image});
    let sidecar = json!({"name": "proxy", "image": "proxy:oom-once", "restartPolicy": "Always"});
    for (name, inits, image) in [
        ("looping", json!([sidecar]), "app:crash"),
        ("blocked", json!([container("migrate", "migrate:crash")]), "app:1"),
        ("absent", json!([]), "app:missing"),
    ] {
        let spec = json!({"initContainers": inits, "containers": [container("app", image)]});
        kube.create(PODS, json!({"metadata": {"name": name}, "spec": spec})).await;
    }
    let state = async |pod: &str, list: &str| {
        let status = async || kube.get(&format!("{PODS}/{pod}")).await?["status"][list].get(0).cloned();
        summary(&eventually("a status", status).await)
    };

    becomes("1 Error, after Error", async || state("looping", "containerStatuses").await).await;
    becomes("1 running, after OOMKilled", async || state("looping", "initContainerStatuses").await).await;
    assert_eq!(lab.kubectl(&kube, "logs looping -c proxy --previous --tail=1").await, "loading the whole catalogue\n");
    becomes("0 ImagePullBackOff", async || state("absent", "containerStatuses").await).await;
    becomes("2 CrashLoopBackOff, after Error", async || state("blocked", "initContainerStatuses").await).await;
    assert_eq!(state("blocked", "containerStatuses").await, "0 PodInitializing");
    assert_eq!(lab.kubectl(&kube, "logs blocked -c migrate --tail=1").await, "panic: DATABASE_URL is not set\n");

    lab.kubectl(&kube, "set image pod/looping app=app:2").await;
    becomes("0 running", async || state("looping", "containerStatuses").await).await;

    let back_off = kube.get("/api/v1/namespaces/default/events/blocked.migrate.backoff").await.unwrap();
    assert_eq!(json!([back_off["type"], back_off["count"]]), json!(["Warning", 2]));
}
