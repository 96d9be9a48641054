//! Bad input gets an error that names its cause.

use serde_json::json;
use watchpost_lab::{Edit, Lab, Process, binary, kube::Kube, sqs::Sqs};

const TAGGER: &str =
    "cluster: lab\nsinks:\n  tags: {stdout: {}}\nfunctions:\n  node-tagger:\n    sink: tags\n    labels: [team]\n";

#[tokio::test]
async fn a_mistake_in_the_file_stops_the_start_with_its_line_and_a_fix() {
    let lab = Lab::default();
    let route = "routes:\n  - {name: r, watch: {apiVersion: v1, kind: Pod}, sink: tags,";
    for (config, args, expected) in [
        (
            TAGGER.edited("labels", "lables"),
            "check",
            "watchpost.yaml:7:5: unknown key `lables`; did you mean `labels`?",
        ),
        (
            TAGGER.edited("sink: tags", "sink: tag"),
            "forward",
            "watchpost.yaml:6:11: there is no sink `tag`; did you mean `tags`?",
        ),
        (TAGGER.edited("    sink: tags\n", ""), "forward", "functions.node-tagger has no `sink`"),
        (
            TAGGER.edited("node-tagger", "node-tager"),
            "run",
            "watchpost.yaml:5:3: unknown function `node-tager`; did you mean `node-tagger`?",
        ),
        (TAGGER.edited("team", "'eks:*'"), "run", "could touch `eks:*`, which is not ours; rename it"),
        (TAGGER.edited("cluster: lab", ""), "run", "`cluster` is missing"),
        (format!("{TAGGER}{route} when: 'object.('}}"), "check", "watchpost.yaml:9:69: bad CEL"),
        (format!("{TAGGER}{route} fields: [spec..x]}}"), "forward", "watchpost.yaml:9:72: bad field path `spec..x`"),
        (String::new(), "check", "watchpost.yaml: there is nothing to watch"),
        (TAGGER.into(), "run", "there is no cluster to watch"),
        (TAGGER.into(), "work node-tagger", "sink tags: it is no queue"),
        (TAGGER.into(), "invoke tagger -", "has no function `tagger`"),
        (TAGGER.into(), "check -c missing.yaml", "can't read missing.yaml"),
    ] {
        let error = lab.start(&mut lab.watchpost_command(&config, args)).fails().await;
        assert!(error.contains(expected), "{args}: expected {expected:?} in {error}");
    }
}

#[tokio::test]
async fn a_lambda_with_bad_settings_says_so_and_ends() {
    let lab = Lab::default();
    let mut command = lab.command(binary("node-tagger"));
    command.env("AWS_LAMBDA_RUNTIME_API", format!("127.0.0.1:{}", watchpost_lab::free_port()));
    let mut lambda = Process::start(
        &lab,
        command.env("WATCHPOST_CONFIG_YAML", "functions: {other: {x: 1}, node-tagger: {labels: []}}"),
    );
    assert_eq!(lambda.exit().await.code(), Some(1));
    assert!(lambda.stderr().contains("WATCHPOST_CONFIG_YAML:1:") && lambda.stderr().contains("give at least one key"));
}

#[tokio::test]
async fn an_unknown_kind_or_denied_access_names_the_route_and_spares_the_others() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.grant("user", "reader", json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list", "watch"]}]))
        .await;
    let config = "cluster: lab
sinks: {out: {stdout: {}}}
routes:
- {name: typo, watch: {apiVersion: v1, kind: Nod}, sink: out}
- {name: denied, watch: {apiVersion: v1, kind: Node}, sink: out}
- {name: scoped, watch: {apiVersion: v1, kind: Namespace, namespaces: [a]}, sink: out}
- {name: fine, watch: {apiVersion: v1, kind: Namespace, fieldSelector: metadata.name=default}, sink: out}";
    let mut once = lab.start(lab.watchpost_command(config, "forward --once").env("KUBECONFIG", &kube.user_kubeconfig));

    assert_eq!(once.exit().await.code(), Some(1));
    assert_eq!(once.printed().len(), 1);
    for expected in [
        "route typo: the cluster serves no kind Nod in v1; did you mean `Node`?",
        r#"route denied: nodes is forbidden: User "user" cannot list resource "nodes""#,
        "route scoped: this kind has no namespaces",
    ] {
        assert!(once.stderr().contains(expected), "{expected}");
    }
}

#[tokio::test]
async fn a_standard_queue_is_refused_unless_its_lack_of_order_is_accepted() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    kube.create_node("worker", "", json!({})).await;
    let url = sqs.call("CreateQueue", json!({"QueueName": "plain"})).await["QueueUrl"].take();
    let once = |unordered: bool| {
        let sink = json!({"sqs": {"queueUrl": url, "unordered": unordered}});
        lab.watchpost(&kube, &TAGGER.edited("{stdout: {}}", &sink.to_string()), "forward --once")
    };

    assert!(once(false).fails().await.contains("a standard queue keeps no order"));
    once(true).succeeds().await;
    let received = sqs.call("ReceiveMessage", json!({"QueueUrl": url})).await;
    assert!(received["Messages"][0]["Body"].as_str().unwrap().contains("/api/v1/nodes/worker"));
}
