//! The configuration reaches the forwarder as it was typed, or is refused.

use std::{fs, process::Command};

use serde_json::{Value, json};
use watchpost_lab::{Lab, chart::Release, kube::Kube, repository};

use super::{assert_refused, objects};
use crate::support::text;

const OUR_CHECKPOINT: &str = "checkpoint: {secret: watchpost/watchpost-state}\n";

/// A file with one hook, which has these further keys.
fn with_hook(keys: &str) -> String {
    let hook = format!("{{watch: {{apiVersion: v1, kind: Node}}, url: 'http://127.0.0.1:9', {keys}}}");
    format!("cluster: lab\nfunctions: {{webhook: {{sink: local, hooks: {{a: {hook}}}}}}}\n")
}

/// Values that have `file` pasted under `config:` or `config: |`.
fn pasted(heading: &str, file: &str) -> String {
    file.lines().fold(format!("{heading}\n"), |values, line| values + "  " + line + "\n")
}

fn with_set_file(lab: &Lab, file: &str) -> Command {
    let mut helm = lab.helm("template", "");
    helm.arg(format!("--set-file=config={}", lab.write("watchpost.yaml", file)));
    helm
}

pub async fn rendered(lab: &Lab, helm: &mut Command) -> String {
    let objects = objects(&lab.run(helm).await);
    text(objects.iter().find(|object| object["kind"] == "ConfigMap").unwrap(), "/data/watchpost.yaml").into()
}

#[tokio::test]
async fn text_reaches_the_forwarder_as_it_was_typed() {
    let lab = Lab::default();
    let file = with_hook("body: {account: 012345678901, version: 1.10, x: no, y: '$(A) <é>'}, when: ");
    let expected = format!("{file}{OUR_CHECKPOINT}");
    assert_eq!(rendered(&lab, &mut with_set_file(&lab, &file)).await, expected);
    assert_eq!(rendered(&lab, &mut lab.helm("template", &pasted("config: |", &file))).await, expected);

    let unended = file.trim_end();
    assert_eq!(rendered(&lab, &mut with_set_file(&lab, unended)).await, format!("{OUR_CHECKPOINT}{unended}"));
}

#[tokio::test]
async fn what_helm_may_have_misread_is_refused() {
    let lab = Lab::default();
    for (keys, reason) in [
        ("body: {account: 012345678901}", "hooks.a.body.account as 12345678901"),
        ("body: {versions: [1.10]}", "hooks.a.body.versions[0] as 1.1"),
        ("onDeleted: {body: {previous: no}}", "hooks.a.onDeleted.body.previous as false"),
        ("body: {y: a}", "a key of config.functions.webhook.hooks.a.body as true"),
        ("body: {007: a}", "a key of config.functions.webhook.hooks.a.body as 7"),
        ("slack: 1.10", "hooks.a.slack as 1.1"),
        ("when: ", "hooks.a.when has no value"),
        ("when: !has(object.spec) ", "hooks.a.when is empty"),
    ] {
        assert_refused(&lab, &mut lab.helm("template", &pasted("config:", &with_hook(keys))), reason).await;
    }
    let quoted = with_hook("previous: true, body: {account: '012345678901', version: '1.10', x: 'no'}");
    let file = rendered(&lab, &mut lab.helm("template", &pasted("config:", &quoted))).await;
    let functions = |file: &str| serde_saphyr::from_str::<Value>(file).unwrap()["functions"].take();
    assert_eq!(functions(&file), functions(&quoted));

    // The chart reads text too, for the roles.
    for (file, reason) in [
        ("cluster: lab\nfunctions: {release-report: {sink: local, namespaces: [007]}}\n", "`namespaces` as 7"),
        ("cluster: lab\nfunctions: {release-report: {}}\n", "release-report has no `sink`"),
        ("cluster: lab\nfunctions: {tagger: {sink: local}}\n", "tagger is unknown"),
        ("cluster: lab\nroutes: [{name: a, sink: b}]\n", "lacks `watch.apiVersion`"),
        ("{cluster: lab, functions: {release-report: {sink: local}}}\n", "write `checkpoint: {secret: "),
        ("cluster: [", "config is not valid YAML"),
    ] {
        assert_refused(&lab, &mut with_set_file(&lab, file), reason).await;
    }
}

#[tokio::test]
async fn a_checkpoint_in_a_file_lies_on_a_volume_or_gives_way_to_the_secret() {
    let lab = Lab::default();
    let ours = json!({"secret": "watchpost/watchpost-state"});
    let mount = "volumeMounts: [{name: data, mountPath: /data/}]";
    let claim = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
    for (checkpoint, other_values, expected) in [
        ("{file: watchpost.checkpoint}  # a comment", "", Ok(ours.clone())),
        ("\n  file: watchpost.checkpoint", "", Ok(ours)),
        ("{secret: state/mine}", "", Ok(json!({"secret": "state/mine"}))),
        ("{file: /data/state}", mount, Ok(json!({"file": "/data/state"}))),
        ("{file: /database/state}", mount, Err("on no writable volume")),
        ("{file: state}", claim, Err("give its whole path")),
    ] {
        let file = format!("checkpoint: {checkpoint}\n{}", with_hook("slack: hello"));
        for heading in ["config:", "config: |"] {
            let mut helm = lab.helm("template", &(pasted(heading, &file) + other_values));
            match &expected {
                Ok(expected) => {
                    let file: Value = serde_saphyr::from_str(&rendered(&lab, &mut helm).await).unwrap();
                    assert_eq!(&file["checkpoint"], expected, "{heading} {checkpoint}");
                }
                Err(reason) => assert_refused(&lab, &mut helm, reason).await,
            }
        }
    }
}

#[tokio::test]
async fn every_recipe_can_be_pasted_in_and_check_is_quiet() {
    let lab = Lab::default();
    let files = repository().join("cli/recipes").read_dir().unwrap().map(|file| file.unwrap().path());
    for recipe in files.filter(|file| !file.to_string_lossy().ends_with(".test.yaml")) {
        let recipe = fs::read_to_string(recipe).unwrap();
        for values in ["config:", "config: |"].map(|heading| pasted(heading, &recipe)) {
            for file in [&rendered(&lab, &mut lab.helm("template", &values)).await, &values] {
                let check = lab.start(&mut lab.watchpost_command(file, "check")).succeeds().await;
                assert_eq!(check.stderr(), "", "{file}");
            }
        }
    }
}

#[tokio::test]
async fn a_file_from_a_laptop_runs_with_its_checkpoint_in_the_secret() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let file = format!("checkpoint: {{file: watchpost.checkpoint}}\n{}", with_hook("slack: hello"));
    let release = Release::install(&lab, &kube, &pasted("config: |", &file)).await;
    release.assert_least_privilege(release.run().await, &["get /secrets"]).await;
}
