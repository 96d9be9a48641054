//! Each file in `docs/examples/recipes`, through `watchpost run`.

use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Lab, Watchpost, becomes,
    endpoints::{Inventory, PagerDuty, Slack},
    kube::{Kube, NODES},
    repository,
};

use super::{DEPLOYMENTS, INGRESSES, LISTENING, create_deployment, pod_spec, recipe, set_image, set_ready, set_status};
use crate::support::notices;

const PODS: &str = "/api/v1/namespaces/default/pods";

/// Makes a test of each recipe's function below, and one that no recipe lacks a test.
macro_rules! test_each {
    ($($recipe:ident),*) => {
        mod does_its_job {$(
            #[tokio::test]
            async fn $recipe() {
                super::try_recipe(super::$recipe).await;
            }
        )*}

        #[test]
        fn every_recipe_has_a_test() {
            let files = repository().join("docs/examples/recipes").read_dir().unwrap();
            assert_eq!(files.count(), [$(stringify!($recipe)),*].len());
        }
    };
}

test_each!(image_changes, crashes, not_ready, warning_events, failed_jobs, inventory, pagerduty);

/// `steps` gives the forwarder's log.
async fn try_recipe(steps: impl AsyncFn(&Lab, &Kube) -> String) {
    let lab = Lab::default();
    let kube = Kube::start_with(&lab, &["--disable-admission-plugins=ServiceAccount"]).await;
    let log = steps(&lab, &kube).await;
    assert!(!log.contains("hunter2") && !log.contains("rejected"), "{log}");
    assert_eq!(notices(&kube).await, [""; 0]);
}

async fn run(lab: &Lab, kube: &Kube, config: &str) -> Watchpost {
    let forwarder = lab.watchpost(kube, config, LISTENING);
    forwarder.ready().await;
    forwarder
}

async fn to_slack(lab: &Lab, kube: &Kube, name: &str) -> (Watchpost, Slack) {
    let slack = Slack::start().await;
    lab.set_env("SLACK_URL", &slack.url());
    (run(lab, kube, &recipe(lab, name).await).await, slack)
}

/// Gives its log.
async fn stop(mut forwarder: Watchpost) -> String {
    forwarder.stop().await;
    forwarder.stderr()
}

async fn image_changes(lab: &Lab, kube: &Kube) -> String {
    create_deployment(kube, "web", "web:1").await;
    let (forwarder, slack) = to_slack(lab, kube, "image-changes").await;
    create_deployment(kube, "new", "new:1").await;
    kube.patch(&format!("{DEPLOYMENTS}/web"), json!({"spec": {"replicas": 3}})).await;
    set_image(kube, "web", "web:2").await;
    becomes(["default/web went from web:1 to web:2"], async || slack.messages()).await;
    set_image(kube, "new", "new:2").await;
    becomes(["default/new went from new:1 to new:2"], async || slack.messages().split_off(1)).await;

    for (sidecar, told) in [("proxy:1", "nothing to proxy:1"), ("proxy:2", "proxy:1 to proxy:2")] {
        let containers = json!([{"name": "app", "image": "web:2"}, {"name": "proxy", "image": sidecar}]);
        kube.patch(&format!("{DEPLOYMENTS}/web"), json!({"spec": {"template": {"spec": {"containers": containers}}}}))
            .await;
        becomes(Some(format!("default/web went from {told}")), async || slack.messages().pop()).await;
    }
    stop(forwarder).await
}

async fn crashes(lab: &Lab, kube: &Kube) -> String {
    let (forwarder, slack) = to_slack(lab, kube, "crashes").await;
    let report = async |pod: &str, restarts: u32, state: Value, last_state: Value| {
        let container = json!({
            "name": "app", "image": "app:1", "imageID": "", "ready": false,
            "restartCount": restarts, "state": state, "lastState": last_state,
        });
        set_status(kube, &format!("{PODS}/{pod}"), json!({"containerStatuses": [container]})).await;
    };
    let running = || json!({"running": {}});
    let looping = || json!({"waiting": {"reason": "CrashLoopBackOff"}});
    for pod in ["greedy", "loopy"] {
        kube.create(PODS, json!({"metadata": {"name": pod}, "spec": pod_spec("app:1")})).await;
    }

    report("loopy", 3, looping(), json!({})).await;
    becomes(["default/loopy keeps crashing: 3 restarts"], async || slack.messages()).await;
    forwarder.metric_reaches(r#"events_sent_total{route="webhook.crash-loops""#, 1.0).await;
    for restarts in 4..10 {
        report("loopy", restarts, running(), json!({})).await;
        report("loopy", restarts, looping(), json!({})).await;
    }
    forwarder.metric_reaches("events_cooling", 1.0).await;
    report("greedy", 1, running(), json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}})).await;
    becomes(["default/greedy ran out of memory in app"], async || slack.messages().split_off(1)).await;
    stop(forwarder).await
}

async fn not_ready(lab: &Lab, kube: &Kube) -> String {
    let (forwarder, slack) = to_slack(lab, kube, "not-ready").await;
    kube.create_node("worker", "", json!({})).await;
    let down = "Node worker has not been Ready for five minutes";
    set_ready(kube, "worker", "Unknown").await;
    becomes([down], async || slack.messages()).await;
    set_ready(kube, "worker", "True").await;
    becomes([down, "Node worker is Ready again"], async || slack.messages()).await;
    set_ready(kube, "worker", "False").await;
    becomes([down], async || slack.messages().split_off(2)).await;
    kube.delete(&format!("{NODES}/worker")).await;
    becomes([down, "Node worker is gone"], async || slack.messages().split_off(2)).await;
    stop(forwarder).await
}

async fn warning_events(lab: &Lab, kube: &Kube) -> String {
    let record = async |name: &str, kind: &str, message: &str| {
        let about = json!({"kind": "Pod", "namespace": "default", "name": "web"});
        let event = json!({"metadata": {"name": name}, "type": kind, "reason": "BackOff", "message": message, "involvedObject": about});
        kube.create("/api/v1/namespaces/default/events", event).await;
    };
    record("old", "Warning", "from before the start").await;
    let (forwarder, slack) = to_slack(lab, kube, "warning-events").await;
    record("normal", "Normal", "all is well").await;
    record("new", "Warning", "<!channel> \"{{ 1 + 1 }}\"\n& more").await;
    let expected = "BackOff on Pod default/web: &lt;!channel&gt; \"{{ 1 + 1 }}\"\n&amp; more";
    becomes([expected], async || slack.messages()).await;
    stop(forwarder).await
}

async fn failed_jobs(lab: &Lab, kube: &Kube) -> String {
    let (forwarder, slack) = to_slack(lab, kube, "failed-jobs").await;
    let jobs = "/apis/batch/v1/namespaces/default/jobs";
    let mut pod = pod_spec("backup:1");
    pod["restartPolicy"] = "Never".into();
    kube.create(jobs, json!({"metadata": {"name": "backup"}, "spec": {"template": {"spec": pod}}})).await;
    let conditions = ["FailureTarget", "Failed"]
        .map(|kind| json!({"type": kind, "status": "True", "reason": "BackoffLimitExceeded"}));
    let status = json!({"startTime": "2026-01-01T00:00:00Z", "failed": 1, "conditions": conditions});
    set_status(kube, &format!("{jobs}/backup"), status).await;
    becomes(["Job default/backup failed: BackoffLimitExceeded"], async || slack.messages()).await;
    stop(forwarder).await
}

async fn inventory(lab: &Lab, kube: &Kube) -> String {
    let inventory = Inventory::start().await;
    lab.set_env("INVENTORY_TOKEN", Inventory::TOKEN);
    let config = recipe(lab, "inventory").await.edited("https://cmdb.example.org", &inventory.proxy.url);
    let file = lab.write("watchpost.yaml", config);
    let entry = |name: &str, hosts: &[&str]| json!({"cluster": "my-cluster", "name": name, "hosts": hosts});

    let spec = json!({"rules": [{"host": "a.example.org"}, {"host": "b.example.org"}]});
    kube.create(INGRESSES, json!({"metadata": {"name": "shop"}, "spec": spec})).await;
    let forwarder = lab.watchpost_on(kube, &file, "run");
    becomes([entry("default/shop", &["a.example.org", "b.example.org"])], async || inventory.entries()).await;
    let log = stop(forwarder).await;

    kube.delete(&format!("{INGRESSES}/shop")).await;
    let spec = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    kube.create(INGRESSES, json!({"metadata": {"name": "rest"}, "spec": spec})).await;
    let forwarder = lab.watchpost_on(kube, &file, "run");
    becomes([entry("default/rest", &[])], async || inventory.entries()).await;
    log + &stop(forwarder).await
}

async fn pagerduty(lab: &Lab, kube: &Kube) -> String {
    let pagerduty = PagerDuty::start().await;
    lab.set_env("PAGERDUTY_KEY", PagerDuty::KEY);
    let config = recipe(lab, "pagerduty").await.edited("https://events.pagerduty.com", &pagerduty.proxy.url);
    let forwarder = run(lab, kube, &config).await;
    let set_available = async |status: &str| {
        let conditions = json!([{"type": "Available", "status": status}]);
        set_status(kube, &format!("{DEPLOYMENTS}/shop"), json!({"conditions": conditions})).await;
    };
    create_deployment(kube, "shop", "shop:1").await;
    set_available("False").await;
    becomes(["Deployment default/shop is unavailable"], async || pagerduty.open_alerts()).await;
    set_available("True").await;
    becomes([""; 0], async || pagerduty.open_alerts()).await;
    stop(forwarder).await
}
