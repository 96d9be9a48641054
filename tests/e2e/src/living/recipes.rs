//! Each recipe that tells another system, through `watchpost run` and under the roles that `watchpost rbac` prints.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use watchpost_lab::{
    Call, Edit, Lab, Watchpost,
    alertmanager::Alertmanager,
    becomes,
    endpoints::{Inventory, PagerDuty, Slack},
    eventually,
    kube::{Kube, NODES, helm_release, helm_releases},
    living::{Living, deployment, job, rolled_out},
    repository,
};

use super::recording::Recording;
use crate::support::{notices, recipe, text};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const WEB: &str = "/apis/apps/v1/namespaces/default/deployments/web";
const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/default/ingresses";

/// Makes a test of each recipe's function below, and one that no recipe lacks a test.
macro_rules! test_each {
    ($($recipe:ident),*) => {
        $(mod $recipe {
            #[tokio::test]
            async fn does_its_job() {
                super::try_recipe(super::$recipe).await;
            }
        })*

        #[test]
        fn every_recipe_has_a_test() {
            let files = repository().join("cli/recipes").read_dir().unwrap();
            // The test of the getting-started page runs `node-tags`.
            let recipes = [$(stringify!($recipe)),*, "node-tags"].len() + super::writing::RECIPES.len();
            assert_eq!(files.count(), 2 * recipes, "each has a file of tests beside it");
        }
    };
}

test_each!(
    alertmanager,
    certificates,
    crashes,
    failed_jobs,
    helm_releases_fail,
    image_changes,
    inventory,
    not_ready,
    out_of_memory,
    pagerduty,
    rollouts,
    warning_events
);

async fn try_recipe(steps: impl AsyncFn(&Lab, &Kube) -> Watchpost) {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let _living = Living::start(&lab, &kube).await;
    let mut forwarder = steps(&lab, &kube).await;
    forwarder.stop().await;
    let log = forwarder.stderr();
    assert!(["hunter2", "DATABASE_URL", "rejected", "forbidden"].iter().all(|word| !log.contains(word)), "{log}");
    assert_eq!(notices(&kube).await, [""; 0]);
}

async fn run(lab: &Lab, kube: &Kube, config: &str) -> Watchpost {
    let forwarder = lab.watchpost_under_its_roles(kube, config, "run --listen 127.0.0.1:0").await;
    forwarder.ready().await;
    forwarder
}

async fn to_slack(lab: &Lab, kube: &Kube, name: &str) -> (Watchpost, Slack, Recording) {
    let slack = Slack::start().await;
    lab.set_env("SLACK_URL", &slack.url());
    let config = recipe(lab, name).await;
    let recording = Recording::start(lab, kube, &config).await;
    (run(lab, kube, &config).await, slack, recording)
}

/// Waits until the channel's messages after the first `known` are these.
async fn next_are<const N: usize>(slack: &Slack, known: usize, expected: [&str; N]) {
    becomes(expected, async || slack.messages().split_off(known)).await;
}

fn with_pod_spec(mut workload: Value, key: &str, value: Value) -> Value {
    workload["spec"]["template"]["spec"][key] = value;
    workload
}

async fn set_condition(kube: &Kube, object: &str, kind: &str, status: &str, reason: &str) {
    let time = "2026-01-01T00:00:00Z";
    let condition =
        json!({"type": kind, "status": status, "reason": reason, "message": reason, "lastTransitionTime": time});
    kube.patch(&format!("{object}/status"), json!({"status": {"conditions": [condition]}})).await;
}

async fn crashes(lab: &Lab, kube: &Kube) -> Watchpost {
    let (forwarder, slack, recording) = to_slack(lab, kube, "crashes").await;
    kube.create(DEPLOYMENTS, deployment("once", 1, "once:crash-once")).await;
    let migration = json!([{"name": "migrate", "image": "migrate:crash"}]);
    kube.create(DEPLOYMENTS, with_pod_spec(deployment("web", 1, "web:1"), "initContainers", migration)).await;
    let alert = "Deployment default/web keeps failing in my-cluster, in 1 Pod.\nContainer migrate: Error, exit code 1\n\
        ```\nstarting migrate:crash\npanic: DATABASE_URL is not set\n```";
    next_are(&slack, 0, [alert]).await;

    let sidecar = json!([{"name": "proxy", "image": "proxy:missing", "restartPolicy": "Always"}]);
    kube.create(DEPLOYMENTS, with_pod_spec(deployment("api", 2, "api:1"), "initContainers", sidecar)).await;
    let alert = "Deployment default/api keeps failing in my-cluster, in 2 Pods.\n\
        Container proxy: ImagePullBackOff: Failed to pull image \"proxy:missing\": not found";
    next_are(&slack, 1, [alert]).await;

    kube.patch(WEB, with_pod_spec(json!({}), "initContainers", Value::Null)).await;
    next_are(&slack, 2, ["Deployment default/web has no failing Pods any more in my-cluster."]).await;
    recording.sends_what_came_to(lab, &slack).await;
    forwarder
}

async fn out_of_memory(lab: &Lab, kube: &Kube) -> Watchpost {
    let sidecar = json!([{"name": "proxy", "image": "proxy:crash-later", "restartPolicy": "Always"}]);
    kube.create(DEPLOYMENTS, with_pod_spec(deployment("old", 1, "old:oom-once"), "initContainers", sidecar)).await;
    let restarts = async |list: &str| {
        let pod = kube.list("/api/v1/namespaces/default/pods?labelSelector=app=old").await.pop()?;
        pod["status"][list][0]["restartCount"].as_u64()
    };
    becomes(Some(1), async || restarts("containerStatuses").await).await;
    let (forwarder, slack, recording) = to_slack(lab, kube, "out-of-memory").await;
    becomes(Some(1), async || restarts("initContainerStatuses").await).await;

    kube.create(DEPLOYMENTS, deployment("web", 3, "web:oom-once")).await;
    next_are(&slack, 0, ["Deployment default/web ran out of memory in my-cluster, in the container web."]).await;
    recording.sends_what_came_to(lab, &slack).await;
    forwarder
}

async fn rollouts(lab: &Lab, kube: &Kube) -> Watchpost {
    kube.create(DEPLOYMENTS, deployment("web", 3, "web:1")).await;
    rolled_out(kube, WEB).await;
    let (forwarder, slack, recording) = to_slack(lab, kube, "rollouts").await;
    kube.patch(WEB, deployment("web", 5, "web:1")).await;
    rolled_out(kube, WEB).await;
    kube.patch(WEB, deployment("web", 5, "web:2")).await;
    next_are(&slack, 0, ["Deployment default/web has rolled out in my-cluster.\nweb:1 → web:2"]).await;

    let mut broken = deployment("web", 5, "web:unready");
    broken["spec"]["progressDeadlineSeconds"] = 5.into();
    kube.patch(WEB, broken).await;
    next_are(&slack, 1, ["Deployment default/web is stuck in my-cluster.\nweb:2 → web:unready"]).await;
    lab.kubectl(kube, "rollout undo deployment/web").await;
    next_are(&slack, 2, ["Deployment default/web has rolled out in my-cluster.\nweb:unready → web:2"]).await;
    recording.sends_what_came_to(lab, &slack).await;
    forwarder
}

async fn image_changes(lab: &Lab, kube: &Kube) -> Watchpost {
    let containers = |names: [&str; 2]| json!(names.map(|name| json!({"name": name, "image": format!("{name}:1")})));
    let web = with_pod_spec(deployment("web", 1, ""), "containers", containers(["app", "proxy"]));
    kube.create(DEPLOYMENTS, with_pod_spec(web, "initContainers", containers(["migrate", "seed"]))).await;
    let plan = lab.watchpost(kube, &recipe(lab, "image-changes").await, "plan --exit-code").succeeds().await.stdout();
    assert!(plan.contains("is silent until something changes") && plan.contains("nothing → app:1"), "{plan}");

    let (forwarder, slack, recording) = to_slack(lab, kube, "image-changes").await;
    kube.create(DEPLOYMENTS, deployment("new", 1, "new:1")).await;
    kube.patch(WEB, with_pod_spec(json!({"spec": {"replicas": 2}}), "containers", containers(["proxy", "app"]))).await;
    for (known, name) in ["proxy", "migrate"].into_iter().enumerate() {
        lab.kubectl(kube, &format!("set image deployment/web {name}={name}:2")).await;
        next_are(&slack, known, [&format!("Deployment default/web in my-cluster: {name}:1 → {name}:2")]).await;
    }
    recording.sends_what_came_to(lab, &slack).await;
    forwarder
}

async fn not_ready(lab: &Lab, kube: &Kube) -> Watchpost {
    let (forwarder, slack, recording) = to_slack(lab, kube, "not-ready").await;
    let node = format!("{NODES}/{}", Living::NODE_WITHOUT_KUBELET);
    let down = "Node lost in my-cluster has not been Ready for five minutes.";
    kube.create_node(Living::NODE_WITHOUT_KUBELET, "", json!({})).await;
    set_condition(kube, &node, "Ready", "Unknown", "Silent").await;
    next_are(&slack, 0, [down]).await;
    set_condition(kube, &node, "Ready", "True", "Back").await;
    next_are(&slack, 1, ["Node lost in my-cluster is Ready again."]).await;
    set_condition(kube, &node, "Ready", "False", "Broken").await;
    next_are(&slack, 2, [down]).await;
    kube.delete(&node).await;
    next_are(&slack, 3, ["Node lost in my-cluster is gone."]).await;
    recording.sends_what_came_to(lab, &slack).await;
    forwarder
}

async fn warning_events(lab: &Lab, kube: &Kube) -> Watchpost {
    let record = async |reason: &str, kind: &str, message: &str| {
        let about = json!({"kind": "Node", "name": "worker"});
        let metadata = json!({"name": reason.to_lowercase()});
        let event =
            json!({"metadata": metadata, "type": kind, "reason": reason, "message": message, "involvedObject": about});
        kube.create("/api/v1/namespaces/default/events", event).await;
    };
    record("Old", "Warning", "from before the start").await;
    let (forwarder, slack, recording) = to_slack(lab, kube, "warning-events").await;
    record("Fine", "Normal", "all is well").await;
    record("Unhealthy", "Warning", "a probe has failed once").await;
    record("Rebooted", "Warning", "<!channel> \"{{ 1 + 1 }}\"\n& more").await;
    next_are(&slack, 0, ["Rebooted on Node worker in my-cluster: &lt;!channel&gt; \"{{ 1 + 1 }}\"\n&amp; more"]).await;

    kube.create(DEPLOYMENTS, deployment("web", 5, "web:missing")).await;
    let expected = "Failed on Deployment default/web in my-cluster: Failed to pull image \"web:missing\": not found";
    next_are(&slack, 1, [expected]).await;
    recording.sends_what_came_to(lab, &slack).await;
    forwarder
}

async fn failed_jobs(lab: &Lab, kube: &Kube) -> Watchpost {
    let (forwarder, slack, recording) = to_slack(lab, kube, "failed-jobs").await;
    for (name, image) in [("good", "job:1"), ("backup", "job:crash")] {
        kube.create("/apis/batch/v1/namespaces/default/jobs", job(name, image)).await;
    }
    let expected = "Job default/backup has failed in my-cluster: Job has reached the specified backoff limit";
    next_are(&slack, 0, [expected]).await;
    recording.sends_what_came_to(lab, &slack).await;
    forwarder
}

async fn helm_releases_fail(lab: &Lab, kube: &Kube) -> Watchpost {
    kube.install_helm_releases().await;
    let (forwarder, slack, recording) = to_slack(lab, kube, "helm-releases").await;
    kube.create(&helm_releases("default"), helm_release("shop", &json!({}))).await;
    let release = format!("{}/shop", helm_releases("default"));
    set_condition(kube, &release, "Ready", "False", "UpgradeFailed").await;
    next_are(&slack, 0, ["HelmRelease default/shop is failing in my-cluster.\nUpgradeFailed"]).await;

    set_condition(kube, &release, "Ready", "Unknown", "Progressing").await;
    set_condition(kube, &release, "Ready", "False", "UpgradeFailed").await;
    forwarder.metric_reaches("events_seen", 4.0).await;
    assert!(forwarder.metric("objects_pending").await < 1.0, "it has not left and come back");
    set_condition(kube, &release, "Ready", "True", "UpgradeSucceeded").await;
    next_are(&slack, 1, ["HelmRelease default/shop in my-cluster has recovered."]).await;
    recording.sends_what_came_to(lab, &slack).await;
    forwarder
}

async fn certificates(lab: &Lab, kube: &Kube) -> Watchpost {
    const CERTIFICATES: &str = "/apis/cert-manager.io/v1/namespaces/default/certificates";
    const DAY: Duration = Duration::from_hours(24);
    kube.install(watchpost_lab::kube::crd("cert-manager.io", &["v1"], "Certificate", "certificates")).await;
    let (forwarder, slack, recording) = to_slack(lab, kube, "certificates").await;
    let expire_in = async |time: Duration| {
        let not_after = format!("{:.0}", Timestamp::now() + time);
        kube.patch(&format!("{CERTIFICATES}/shop/status"), json!({"status": {"notAfter": not_after}})).await;
        not_after
    };
    let certificate = json!({"apiVersion": "cert-manager.io/v1", "kind": "Certificate", "metadata": {"name": "shop"}});
    kube.create(CERTIFICATES, certificate).await;
    let not_after = expire_in(14 * DAY + Duration::from_secs(3)).await;
    next_are(&slack, 0, [&format!("Certificate default/shop in my-cluster expires at {not_after}.")]).await;
    assert!(not_after.parse::<Timestamp>().unwrap() - 14 * DAY <= Timestamp::now(), "it came early");
    expire_in(90 * DAY).await;
    next_are(&slack, 1, ["Certificate default/shop in my-cluster has been renewed."]).await;
    recording.sends_what_came_to(lab, &slack).await;
    forwarder
}

async fn alertmanager(lab: &Lab, kube: &Kube) -> Watchpost {
    let alertmanager = Alertmanager::start(lab).await;
    let config = recipe(lab, "alertmanager").await.edited("http://alertmanager.monitoring:9093", &alertmanager.url);
    // How often the alert is repeated depends on the machine's speed, so the recording goes without repeats.
    let recording = Recording::start(lab, kube, &config.edited("resync: 1m", "resync: 1h")).await;
    let forwarder = run(lab, kube, &config.edited("resync: 1m", "resync: 2s")).await;
    kube.create(DEPLOYMENTS, deployment("web", 2, "web:oom")).await;
    forwarder.metric_reaches("events_sent", 2.0).await;
    let [alert] = &alertmanager.alerts().await[..] else { panic!("a repeat is the same alert") };
    assert_eq!([&alert["labels"]["workload"], &alert["labels"]["cluster"]], ["Deployment/web", "my-cluster"]);
    assert_eq!(alert["annotations"]["description"], "Failing Pods: 2. Container web: OOMKilled, exit code 137");

    kube.patch(WEB, deployment("web", 2, "web:2")).await;
    becomes(0, async || alertmanager.alerts().await.len()).await;
    let description = alert["annotations"]["description"].as_str().unwrap();
    recording.sends(lab, &[vec![description.into()], vec!["endsAt".into()]]).await;
    forwarder
}

async fn pagerduty(lab: &Lab, kube: &Kube) -> Watchpost {
    let pagerduty = PagerDuty::start().await;
    lab.set_env("PAGERDUTY_KEY", PagerDuty::KEY);
    let config = recipe(lab, "pagerduty").await.edited("https://events.pagerduty.com", &pagerduty.proxy.url);
    // The flaky container is available for four seconds at a time.
    let config = config.edited("for: 1s", "for: 12s").edited("keepFor: 1s", "keepFor: 8s");
    let recording = Recording::start(lab, kube, &config).await;
    let forwarder = run(lab, kube, &config).await;
    let mut partly = deployment("partly", 3, "partly:1");
    partly["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    kube.create(DEPLOYMENTS, partly).await;
    rolled_out(kube, &format!("{DEPLOYMENTS}/partly")).await;
    lab.kubectl(kube, "set image deployment/partly partly=partly:unready").await;
    kube.create(DEPLOYMENTS, deployment("web", 1, "web:flaky")).await;

    becomes(["Deployment default/web is unavailable in my-cluster"], async || pagerduty.open_alerts()).await;
    kube.patch(WEB, deployment("web", 1, "web:2")).await;
    eventually("the alert to be resolved", async || pagerduty.open_alerts().is_empty().then_some(())).await;
    let calls = pagerduty.proxy.calls(|_| true);
    assert_eq!(calls.len(), 2);
    let texts = |call: &Call| ["/event_action", "/dedup_key"].map(|key| text(&call.json(), key).to_owned()).to_vec();
    recording.sends(lab, &calls.iter().map(texts).collect::<Vec<_>>()).await;
    forwarder
}

async fn inventory(lab: &Lab, kube: &Kube) -> Watchpost {
    let inventory = Inventory::start().await;
    lab.set_env("INVENTORY_TOKEN", Inventory::TOKEN);
    let config = recipe(lab, "inventory").await.edited("https://cmdb.example.org", &inventory.proxy.url);
    let recording = Recording::start(lab, kube, &config).await;
    let file = lab.write("watchpost.yaml", config);
    let entry = |name: &str, hosts: &[&str]| json!({"cluster": "my-cluster", "name": name, "hosts": hosts});

    let spec = json!({"rules": [{"host": "a.example.org"}, {"host": "b.example.org"}]});
    kube.create(INGRESSES, json!({"metadata": {"name": "shop"}, "spec": spec})).await;
    let mut forwarder = lab.watchpost_on(kube, &file, "run");
    becomes([entry("default/shop", &["a.example.org", "b.example.org"])], async || inventory.entries()).await;
    forwarder.stop().await;
    assert!(!forwarder.stderr().contains("hunter2"));

    kube.delete(&format!("{INGRESSES}/shop")).await;
    let spec = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    kube.create(INGRESSES, json!({"metadata": {"name": "rest"}, "spec": spec})).await;
    let forwarder = lab.watchpost_on(kube, &file, "run");
    becomes([entry("default/rest", &[])], async || inventory.entries()).await;
    let texts = |call: &Call| vec![format!("{} {}{}", call.method, inventory.proxy.url, call.path())];
    recording.sends(lab, &inventory.proxy.calls(|_| true).iter().map(texts).collect::<Vec<_>>()).await;
    forwarder
}
