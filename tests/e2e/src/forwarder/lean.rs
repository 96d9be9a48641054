//! `watchpost-forward`

use std::fs;

use regex::bytes::Regex;
use serde_json::json;
use watchpost_lab::{Edit, Lab, binary, kube::Kube};

use crate::support::summary;

#[tokio::test]
async fn it_takes_the_same_file_flags_and_checkpoint_and_refuses_a_local_function() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = "cluster: lab\ncheckpoint: {secret: default/state}\nsinks: {out: {stdout: {}}}
functions:
  node-tagger: {sink: out, labels: [team]}
  webhook: {sink: out, hooks: {nodes: {watch: {apiVersion: v1, kind: Node}, fields: [metadata.labels], url: {env: UNSET}}}}";
    let lean = |config: &str, args: &[&str]| {
        let mut command = lab.command(binary("watchpost-forward"));
        command.args(["--config", &lab.write("watchpost.yaml", config)]).args(args);
        lab.start(command.env("KUBECONFIG", &kube.kubeconfig))
    };
    kube.create_node("old", "", json!({})).await;
    assert_eq!(lab.watchpost(&kube, config, "forward --once").succeeds().await.printed().len(), 2);
    kube.create_node("new", "", json!({})).await;
    let sent = lean(config, &["--once", "--leader-elect"]).succeeds().await.printed();
    assert_eq!(summary(&sent), ["added new", "added new"]);

    let local = lean(&config.replacen("sink: out", "sink: local", 1), &[]).fails().await;
    assert!(local.contains("node-tagger has the sink `local`") && local.contains("use `watchpost forward`"), "{local}");
    assert!(lean(&config.edited("labels:", "lables:"), &[]).fails().await.contains("did you mean `labels`?"));

    let flags = |help: String| {
        let words = help.lines().filter_map(|line| line.split_whitespace().take(2).find(|word| word.starts_with("--")));
        crate::support::sorted(words.filter(|flag| *flag != "--version").map(String::from).collect())
    };
    let of_forward = flags(lab.watchpost(&kube, config, "forward --help").succeeds().await.stdout());
    assert!(of_forward.len() > 6);
    assert_eq!(flags(lean(config, &["--help"]).succeeds().await.stdout()), of_forward);
}

#[test]
fn it_holds_no_client_of_a_function_and_no_other_command() {
    let [full, lean] = ["watchpost", "watchpost-forward"].map(|name| fs::read(binary(name)).unwrap());
    // Each is a text that only such code has.
    for (of, text) in [
        ("EC2", "https://ec2\\."),
        ("EKS", "https://eks\\."),
        ("Lambda", "/2015-03-31/event-source-mappings"),
        ("Secrets Manager", "https://secretsmanager\\."),
        ("Compute Engine", "setLabels"),
        ("Jenkins", "crumbIssuer"),
        ("a registry", "Docker-Content-Digest"),
        ("doctor", "the API server answers"),
    ] {
        let text = Regex::new(text).unwrap();
        assert!(text.is_match(&full), "watchpost has no such text for {of}");
        assert!(!text.is_match(&lean), "watchpost-forward has the code for {of}");
    }
}
