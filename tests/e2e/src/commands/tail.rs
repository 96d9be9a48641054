use serde_json::json;
use watchpost_lab::{
    Lab, becomes,
    ec2::Ec2,
    kube::{CONFIG_MAPS, Kube, SECRETS},
};

use super::{into_a_closed_pipe, on_a_terminal, snapshot, transcript};
use crate::support::{config_map, summary};

#[tokio::test]
async fn tail_shows_the_fields_that_change_and_needs_no_file() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let tail = |args: &str| {
        let mut command = lab.watchpost_command("", &format!("tail {args}"));
        command.env_remove("WATCHPOST_CONFIG").env("KUBECONFIG", &kube.kubeconfig);
        command
    };
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let mut live = lab.start(&mut tail("cm -l test --fields data,metadata.labels -o text"));
    let has_shown = async |events| becomes(events, async || live.stdout().matches("ConfigMap/").count()).await;
    let path = format!("{CONFIG_MAPS}/a");
    has_shown(1).await;
    kube.patch(&path, json!({"metadata": {"annotations": {"not": "chosen"}}})).await;
    kube.patch(&path, json!({"data": {"key": "2", "app.yaml": "x: \u{1b}"}})).await;
    has_shown(2).await;
    kube.patch(&path, json!({"data": {"key": null}})).await;
    has_shown(3).await;
    kube.delete(&path).await;
    has_shown(4).await;
    live.stop().await;
    snapshot("tail", &transcript(live).await);

    kube.create_namespace("shop").await;
    kube.create("/api/v1/namespaces/shop/configmaps", config_map("b", "1")).await;
    for (args, expected) in
        [("configmap", vec![]), ("ConfigMap -n shop", vec!["added b"]), ("configmaps -A", vec!["added b"])]
    {
        let once = lab.start(&mut tail(&format!("{args} -l test --once"))).succeeds().await;
        assert_eq!(summary(&once.printed()), expected, "{args}");
    }
    lab.run(&mut tail("deploy.apps --once")).await;
    assert!(lab.start(&mut tail("configmapz")).fails().await.contains("did you mean `configmaps`?"));

    kube.create(SECRETS, json!({"metadata": {"name": "s"}, "stringData": {"key": "hunter2"}})).await;
    assert!(lab.run(&mut on_a_terminal(&lab, &tail("secrets --once"))).await.contains(r#"+ data.key = """#));
    for args in ["ns", "ns -o text"] {
        assert_eq!(into_a_closed_pipe(&lab, &tail(args)).await, "exit 0");
    }
}

#[tokio::test]
async fn what_tail_prints_feeds_invoke() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;
    let config = "{cluster: lab, functions: {node-tagger: {labels: team}}}";
    let mut pipeline = lab.command("bash");
    pipeline.args(["-o", "pipefail", "-c", r#""$0" tail no --once | "$0" invoke node-tagger -"#]);
    pipeline.arg(watchpost_lab::binary("watchpost")).env("WATCHPOST_CONFIG_YAML", config);
    assert!(lab.run(pipeline.env("KUBECONFIG", &kube.kubeconfig)).await.contains(r#""outcome":"changed""#));
    assert_eq!(ec2.tags(&vm).await, "Name=vm team=a");
}
