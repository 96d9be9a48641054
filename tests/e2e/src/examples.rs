//! The manual's two consumers.

use std::fs;

use serde_json::{Value, json};
use watchpost_lab::{Lab, Lambda, becomes, binary, eventually, kube::Kube, repository, sqs::Sqs};

use crate::support::{current_events, notices, statuses, text};

const EXAMPLE: &str = "pinned-images";

fn config(sink: &str) -> String {
    let route = format!(
        "{{name: {EXAMPLE}, watch: {{apiVersion: v1, kind: Pod}}, fields: ['spec.containers[*].image'], sink: out}}"
    );
    format!("{{cluster: lab, sinks: {{out: {sink}}}, routes: [{route}]}}")
}

async fn cluster_with_a_pod(lab: &Lab) -> Kube {
    let kube = Kube::start_with(lab, &["--disable-admission-plugins=ServiceAccount"]).await;
    let pod = json!({"metadata": {"name": "web"}, "spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    kube.create("/api/v1/namespaces/default/pods", pod).await;
    kube
}

#[tokio::test]
async fn the_rust_example_is_short_and_runs_on_lambda_work_and_serve() {
    let source = fs::read_to_string(repository().join("docs/examples/pinned-images/src/main.rs")).unwrap();
    assert!(source.lines().count() < 60);
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(cluster_with_a_pod(&lab), Sqs::start(&lab));
    let send_to = async |sink: &str| drop(lab.watchpost(&kube, &config(sink), "forward --once").succeeds().await);

    let sink = sqs.create("lambda").await;
    let lambda = Lambda::behind(&lab, &sqs, "lambda", EXAMPLE, &config(&sink)).await;
    send_to(&sink).await;
    becomes(json!(["rejected"]), async || json!(statuses(&lambda.outcomes()))).await;

    let sink = sqs.create("work").await;
    let mut work = lab.command(binary(EXAMPLE));
    let mut work =
        lab.start(work.arg("work").env("WATCHPOST_CONFIG_YAML", config(&sink)).env("KUBECONFIG", &kube.kubeconfig));
    send_to(&sink).await;
    becomes(["Rejected: not pinned by digest: web:1"], async || notices(&kube).await).await;
    becomes(0, async || sqs.depth("work").await).await;
    work.stop().await;

    let mut serve = lab.start(lab.command(binary(EXAMPLE)).args(["serve", "--auth=none", "--listen=127.0.0.1:0"]));
    send_to(&format!("{{http: {{url: 'http://{}'}}}}", serve.address().await)).await;
    assert_eq!(statuses(&serve.outcomes()), ["rejected"]);
    serve.stop().await;
}

#[tokio::test]
async fn the_python_example_logs_image_changes_and_keeps_a_groups_order() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(cluster_with_a_pod(&lab), Sqs::start(&lab));
    let lambda = Lambda::python_example(&lab, &sqs).await;

    let good = current_events(&lab, &kube, &config("{stdout: {}}")).await[0].to_string();
    let batch = [("a", good.clone()), ("a", "junk".into()), ("b", good.clone()), ("a", good)];
    assert_eq!(lambda.invoke(&sqs, &batch).await, [1, 3]);

    let sink = sqs.create("images").await;
    lambda.map(&sqs, "images", &["ReportBatchItemFailures"]).await;
    let _forwarder = lab.watchpost(&kube, &config(&sink), "forward");

    let mut live = kube.get("/api/v1/namespaces/default/pods/web").await.unwrap();
    live["spec"]["containers"][0]["image"] = "web:2".into();
    kube.patch("/api/v1/namespaces/default/pods/web", json!({"spec": live["spec"]})).await;
    let is_news = |line: &Value| line["images"] == json!(["web:2"]);
    let line = eventually("the new image", async || lambda.printed(&sqs).await.into_iter().find(is_news)).await;
    assert_eq!(text(&line, "/pod"), "/api/v1/namespaces/default/pods/web");
}
