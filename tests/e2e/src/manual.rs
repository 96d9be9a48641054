//! The README and the manual are true. Here, every configuration in them starts as it stands.

mod commands;
pub mod examples;
mod fragments;
mod links;
pub mod pages;

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use regex::{Captures, Regex};
use serde_json::json;
use watchpost_lab::{
    Lab, Watchpost, becomes, binary,
    endpoints::Slack,
    eventually, free_port,
    kube::{Kube, Method, crd},
    repository, tool,
};

use examples::Example;

fn matches<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

/// Every host becomes a closed port of ours, and every secret's file one that exists.
fn pointed_at_the_lab(lab: &Lab, text: &str, nowhere: &str) -> String {
    let host = Regex::new(r"(https?://)[\w.-]+(:\d+)?").unwrap();
    let text = host.replace_all(text, |found: &Captures| format!("{}{nowhere}", &found[1]));
    let secret_file = Regex::new(r"file: /run/secrets/[\w./-]+").unwrap();
    secret_file.replace_all(&text, format!("file: {}", lab.write("secret", format!("http://{nowhere}")))).into()
}

/// A new folder with the example as `watchpost.yaml`, and the programs that it names.
async fn folder_for(lab: &Lab, example: &Example, nowhere: &str) -> String {
    let folder = lab.path("example");
    if let Some(source) = &example.folder {
        lab.run(lab.command("cp").arg("-R").arg(source).arg(&folder)).await;
    } else {
        fs::create_dir(&folder).unwrap();
        // On a page, such a program is the reader's to write.
        for program in matches(r"command: \[(?:\./|python3, )([\w.-]+)", &example.text) {
            let program = Path::new(&folder).join(program);
            fs::write(&program, "#!/bin/sh\n").unwrap();
            fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
    fs::write(format!("{folder}/watchpost.yaml"), pointed_at_the_lab(lab, &example.text, nowhere)).unwrap();
    folder
}

fn watchpost_in(lab: &Lab, kube: &Kube, folder: &str, verb: &str) -> Command {
    let mut command = lab.command(binary("watchpost"));
    command.args([verb, "--listen=127.0.0.1:0"]).current_dir(folder).env("KUBECONFIG", &kube.kubeconfig);
    command
}

/// Waits until every route is watching. `Err` holds the log of a forwarder that ended, warned or holds a route.
async fn watches_everything(forwarder: &mut Watchpost) -> Result<(), String> {
    let has_listed = |forwarder: &Watchpost| forwarder.stderr().contains("listed");
    eventually("a list or an exit", async || (has_listed(forwarder) || !forwarder.is_running()).then_some(())).await;
    if !forwarder.is_running() {
        return Err(forwarder.stderr());
    }
    forwarder.ready().await;
    // The pages on scripts explain the one warning that `local` gives.
    let is_warning =
        |line: &str| line.contains("check the configuration") && !line.contains("a `local` script can reach");
    let has_warning = forwarder.stderr().lines().any(is_warning);
    if has_warning || forwarder.metric("route_held").await > 0.0 { Err(forwarder.stderr()) } else { Ok(()) }
}

/// A cluster with what the manual's pages say that they need.
async fn cluster(lab: &Lab) -> Kube {
    let kube = Kube::start(lab).await;
    for namespace in ["watchpost", "shop", "ci", "flux-system"] {
        kube.create_namespace(namespace).await;
    }
    kube.install_helm_releases().await;
    kube.install(crd("cert-manager.io", &["v1"], "Certificate", "certificates")).await;
    for (kind, plural) in [("Jenkins", "jenkins"), ("JenkinsSharedLibrary", "jenkinssharedlibraries")] {
        kube.install_third_party_crd("v2.edp.epam.com/v1", kind, plural, &[]).await;
    }
    kube
}

#[tokio::test]
async fn every_configuration_starts_and_watches() {
    let lab = Lab::default();
    let kube = cluster(&lab).await;
    let python = tool("example-python");
    lab.set_env("PATH", &format!("{}:{}", python.parent().unwrap().display(), lab.env()["PATH"]));
    let nowhere = format!("127.0.0.1:{}", free_port());

    let examples = examples::all();
    assert!(examples.len() >= 30, "only {} were found", examples.len());
    let mut failures = Vec::new();
    for example in examples {
        // `run` keeps every function in the process, so only `forward` opens a function's sink.
        let has_sinks = !matches("(?m)^ *(sinks):", &example.text).is_empty();
        let verbs = if has_sinks { &["run", "forward"][..] } else { &["run"] };
        for verb in verbs {
            println!("{verb} {}", example.place);
            let mut command = watchpost_in(&lab, &kube, &folder_for(&lab, &example, &nowhere).await, verb);
            for variable in matches(r"\{env: (\w+)\}", &example.text) {
                command.env(variable, format!("http://{nowhere}"));
            }
            let mut forwarder = lab.start(&mut command);
            match watches_everything(&mut forwarder).await {
                Ok(()) => forwarder.stop().await,
                Err(log) => failures.push(format!("`watchpost {verb}` on {}:\n{log}", example.place)),
            }
            // Several pages name the same Secret for their checkpoint.
            kube.call(Method::DELETE, "/api/v1/namespaces/watchpost/secrets", None).await.unwrap();
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[tokio::test]
async fn the_readmes_notification_names_a_sidecars_new_image_and_is_silent_on_the_rest() {
    const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    let deployment = |name: &str, sidecar: &str| {
        let containers = json!([{"name": "web", "image": "web:1"}, {"name": "proxy", "image": sidecar}]);
        let pod = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}});
        json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": pod}})
    };
    for name in ["old", "shop"] {
        kube.create(DEPLOYMENTS, deployment(name, "proxy:1")).await;
    }
    let example = &examples::in_file(&repository().join("README.md"))[0];
    let folder = folder_for(&lab, example, &format!("127.0.0.1:{}", free_port())).await;
    let start = || lab.start(watchpost_in(&lab, &kube, &folder, "run").env("SLACK_URL", slack.url()));

    let mut first = start();
    watches_everything(&mut first).await.unwrap();
    first.stop().await;

    // The file names no checkpoint, and a change while it is stopped is still told.
    kube.delete(&format!("{DEPLOYMENTS}/old")).await;
    kube.patch(&format!("{DEPLOYMENTS}/shop"), deployment("shop", "proxy:2")).await;
    let _second = start();
    let told = "default/shop is rolling out web:1, proxy:2";
    becomes([told], async || slack.messages()).await;
    kube.patch(&format!("{DEPLOYMENTS}/shop"), deployment("shop", "proxy:3")).await;
    becomes([told, "default/shop is rolling out web:1, proxy:3"], async || slack.messages()).await;
}
