use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use watchpost_lab::{
    Lab, binary,
    kube::{Kube, Method},
    repository, tool,
};

use super::{into_a_closed_pipe, snapshot, transcript};
use crate::{
    manual::{examples::is_a_named_file, pages::blocks_in},
    support::text,
};

const FLEET: &str = "cluster: prod
checkpoint: {secret: watchpost/state}
sinks: {tags: {sqs: {queueUrl: 'https://sqs.eu-west-1.amazonaws.com/111122223333/tags.fifo'}}}
functions: {node-tagger: {sink: tags, labels: [team]}}
clusters: {prod: {aws: {roleArn: 'arn:aws:iam::444455556666:role/tagger'}}}";

const MISTAKES: &str = "cluster: prod
sinks:
  tags: {sqs: {queueURL: 'https://example.org/tags.fifo'}}
functions:
  node-tager: {labels: [team]}
  node-tagger:
    sink: tags
    lables: [team]
  release-report: {grace: 5, sink: tag}
routes:
- name: images
  watch: {apiVersion: v1, kind: Pod}
  when: 'object.('
  events: [add]
  sink: tags
- name: nodes
  watch: {kind: Node}
  sink: tags
";

#[tokio::test]
async fn each_prints_what_it_always_has() {
    let lab = Lab::default();
    for (name, config, args) in [
        ("help", FLEET, "--help"),
        ("check", FLEET, "check"),
        ("check_mistakes", MISTAKES, "check"),
        ("rbac", FLEET, "rbac --leader-elect"),
        ("iam", FLEET, "iam"),
    ] {
        snapshot(name, &transcript(lab.start(&mut lab.watchpost_command(config, args))).await);
    }
}

#[tokio::test]
async fn a_file_that_watches_nothing_has_no_permissions_and_no_clean_bill_of_health() {
    let lab = Lab::default();
    for config in ["", "cluster: prod"] {
        for args in ["rbac", "iam", "doctor"] {
            let refusal = lab.start(&mut lab.watchpost_command(config, args)).fails().await;
            assert!(refusal.contains("there is nothing to watch"), "{args}: {refusal}");
        }
    }
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let lab = Lab::default();
    for args in ["check", "rbac", "iam", "schema", "completions bash"] {
        assert_eq!(into_a_closed_pipe(&lab, &lab.watchpost_command(FLEET, args)).await, "exit 0", "{args}");
    }
}

#[tokio::test]
async fn init_lists_the_recipes_writes_a_valid_file_and_overwrites_none() {
    let lab = Lab::default();
    let mut said = Vec::new();
    for args in [
        "init",
        "check",
        "init crashs",
        "init crashes",
        "check",
        "init crashes",
        "init crashes -c a.test.yaml",
        "init crashes -c rules/a.yaml",
    ] {
        said.push(transcript(lab.start(lab.command(binary("watchpost")).args(args.split(' ')))).await);
    }
    snapshot("init", &said.join("\n"));
}

#[tokio::test]
async fn init_takes_the_clusters_name_from_the_kubeconfig() {
    let lab = Lab::default();
    let contexts = "current-context: a
contexts:
- {name: a, context: {cluster: 'arn:aws:eks:eu-west-1:111122223333:cluster/prod'}}
- {name: b, context: {cluster: 'null'}}
- {name: renamed, context: {cluster: kubernetes}}";
    lab.set_env("KUBECONFIG", &lab.write("kubeconfig", contexts));
    for (flags, expected) in
        [("", "prod"), ("--context b", "null"), ("--context renamed", "renamed"), ("--cluster 1.10", "1.10")]
    {
        let file = crate::support::recipe_as_written(&lab, format!("crashes {flags}").trim()).await;
        assert_eq!(serde_saphyr::from_str::<Value>(&file).unwrap()["cluster"], expected);
    }
}

#[tokio::test]
async fn recipes_that_are_written_one_by_one_into_a_folder_share_their_channel() {
    let lab = Lab::default();
    let folder = lab.folder("rules");
    let run = async |args: &str| {
        transcript(lab.start(lab.command(binary("watchpost")).args(args.split(' ')).current_dir(&folder))).await
    };
    run("init crashes -c a.yaml").await;
    run("init rollouts -c b.yaml").await;
    assert!(run("test -c .").await.ends_with("2 passed, 0 failed\nexit 0"));

    let other = "functions: {webhook: {channels: {alerts: {slack: {env: OTHER_URL}}}}}";
    fs::write(format!("{folder}/c.yaml"), other).unwrap();
    assert!(run("check -c .").await.contains("`functions.webhook.channels.alerts` is also defined at"));
}

#[tokio::test]
async fn bash_completes_a_command() {
    let lab = Lab::default();
    let script = lab.write("completions", lab.run(&mut lab.watchpost_command("", "completions bash")).await);
    let complete = r#"source "$0"; COMP_WORDS=(watchpost d); COMP_CWORD=1; _watchpost watchpost d watchpost; echo "${COMPREPLY[@]}""#;
    assert_eq!(lab.run(lab.command("bash").args(["-c", complete, &script])).await, "doctor dlq\n");
}

fn examples_in_the_manual() -> impl Iterator<Item = String> {
    blocks_in(&["yaml"]).into_iter().map(|block| block.text)
}

fn is_an_object(example: &str) -> bool {
    example.starts_with("apiVersion:")
}

#[tokio::test]
async fn an_api_server_takes_every_object_in_the_manual() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let objects: Vec<_> = examples_in_the_manual().filter(|example| is_an_object(example)).collect();
    assert!(!objects.is_empty());
    let mut namespaces = BTreeSet::new();
    for yaml in objects {
        let object: Value = serde_saphyr::from_str(&yaml).unwrap();
        let namespace = text(&object, "/metadata/namespace");
        if namespaces.insert(namespace.to_owned()) {
            kube.create_namespace(namespace).await;
        }
        let collection = match text(&object, "/kind") {
            "NetworkPolicy" => format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies"),
            "Role" => format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/roles"),
            _ => format!("/api/v1/namespaces/{namespace}/configmaps"),
        };
        kube.send(Method::POST, &format!("{collection}?fieldValidation=Strict"), yaml).await;
    }
}

#[tokio::test]
async fn every_configuration_in_the_manual_passes_check_and_the_published_schema() {
    let (lab, schema) = (Lab::default(), repository().join("docs/watchpost.schema.json"));
    let printed = lab.run(&mut lab.watchpost_command("", "schema")).await;
    assert!(printed == fs::read_to_string(&schema).unwrap(), "run infra/generate");

    let mut files = Vec::new();
    for example in examples_in_the_manual().filter(|example| !is_an_object(example) && !is_a_named_file(example)) {
        lab.run(&mut lab.watchpost_command(&example, "check")).await;
        // The chart's values hold a configuration.
        let in_values = serde_saphyr::from_str::<Value>(&example).unwrap()["config"].as_str().map(String::from);
        files.push(lab.write("example.yaml", in_values.unwrap_or(example)));
    }
    assert!(files.len() >= 10);
    let validate = |files: &[String]| {
        lab.start(lab.command(tool("check-jsonschema")).arg("--schemafile").arg(&schema).args(files))
    };
    assert_eq!(transcript(validate(&files)).await, "ok -- validation done\nexit 0");
    let refusal = transcript(validate(&[lab.write("mistakes.yaml", MISTAKES)])).await;
    for diagnostic in ["queueURL", "node-tager", "lables", "'add'", "apiVersion"] {
        assert!(refusal.contains(diagnostic) && refusal.ends_with("exit 1"), "{diagnostic} in {refusal}");
    }
}
