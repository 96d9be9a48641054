use serde_json::json;
use watchpost_lab::{
    Lab, becomes,
    ec2::Ec2,
    kube::{CONFIG_MAPS, Kube, SECRETS},
    tool,
};

use super::{into_a_closed_pipe, on_a_terminal, snapshot, transcript};
use crate::support::{config_map, event_for, name, sorted, statuses, summary};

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

#[tokio::test]
async fn kinds_and_objects_are_spelled_as_kubectl_takes_them() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for name in ["n1", "n2", "n3"] {
        kube.create_node(name, "", json!({})).await;
    }
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let class = json!({"metadata": {"name": "fast"}, "provisioner": "example.org/disk"});
    kube.create("/apis/storage.k8s.io/v1/storageclasses", class).await;
    let kubeconfig = lab.write("kubeconfig", kube.direct_kubeconfig());

    for typed in [
        "node/n3",
        "no n1 n2",
        "Node/n1 cm/a",
        "NODES",
        "no,cm",
        "nodes.v1.",
        "sc.storage.k8s.io",
        "storageclass.storage",
        "storageclasses.v1.storage.k8s.io/fast",
        "StorageClass.v1.storage.k8s.io",
        "all",
    ] {
        let mut get = lab.command(tool("kubectl"));
        get.arg("get").args(typed.split(' ')).args(["--no-headers", "--output=custom-columns=:metadata.name"]);
        let listed = lab.run(get.env("KUBECONFIG", &kubeconfig)).await;
        let expected = sorted(listed.split_whitespace().collect());
        let events = lab.watchpost(&kube, "{}", &format!("tail {typed} --once")).succeeds().await.printed();
        assert!(!expected.is_empty() && sorted(events.iter().map(name).collect()) == expected, "{typed}: {events:?}");
    }
    assert!(lab.watchpost(&kube, "{}", "tail cm/default/a").fails().await.contains("give a namespace with -n"));
}

#[tokio::test]
async fn invoke_takes_an_array_of_events_and_says_when_there_are_none() {
    let lab = Lab::default();
    let invoke = async |input: &str| {
        let args = format!("invoke node-tagger {}", lab.write("events.json", input));
        lab.start(&mut lab.watchpost_command("functions: {node-tagger: {labels: team}}", &args)).succeeds().await
    };
    let events = json!([event_for("Node", None, "a"), event_for("Pod", None, "b")]);
    assert_eq!(statuses(&invoke(&format!("{events:#}")).await.printed()), ["waiting", "skipped"]);
    for nothing in ["", "\n", "[]\n"] {
        assert_eq!(invoke(nothing).await.stderr(), "warning: the input holds no events\n");
    }
}

#[tokio::test]
async fn tail_tries_a_route_or_a_condition_and_other_commands_point_to_it() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let watch = "watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, fields: [data]";
    let config = format!(
        "cluster: lab\nsinks: {{out: {{http: {{url: 'http://127.0.0.1:{}'}}}}}}
routes: [{{name: maps, {watch}, when: object.data.key == 'on', sink: out}}]
functions: {{webhook: {{hooks: {{edits: {{{watch}, events: [changed], url: {{env: UNSET}}}}}}}}}}",
        watchpost_lab::free_port()
    );
    for (name, value) in [("a", "on"), ("b", "off")] {
        kube.create(CONFIG_MAPS, config_map(name, value)).await;
    }
    let mut shown = Vec::new();
    for args in [
        "tail --route maps --once -o text",
        "tail --route maps --when object.data.key=='off' --once -o text",
        "tail cm -l test --fields metadata.labels --when object.data.key=='off' --once -o text",
        "tail --route edits --once",
        "tail --route mapz",
        "tail cm --when objekt.data",
        "plan maps",
        "invoke maps -",
        "work maps",
        "plan webhook.edits",
        "work edits",
    ] {
        shown.push(format!("$ {args}\n{}", transcript(lab.watchpost(&kube, &config, args)).await));
    }
    snapshot("tail_route", &shown.join("\n\n"));

    let invoked =
        crate::support::invoke(&lab, &config, "webhook --dry-run", None, &[&event_for("ConfigMap", Some("n"), "a")])
            .await;
    assert_eq!(invoked[0]["object"], "ConfigMap/n/a");
}
