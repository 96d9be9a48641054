//! The state that a hook keeps through an edit, a restart and a crash.

use std::time::{Duration, Instant};

use serde_json::json;
use watchpost_lab::{
    Edit, Lab, becomes,
    endpoints::Slack,
    eventually,
    kube::{CONFIG_MAPS, Kube},
};

use super::{LISTENING, recipe, set_ready};
use crate::support::{QUICK, config_map};

#[tokio::test]
async fn an_edit_of_a_hook_posts_only_what_has_changed() {
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    let config = |fields: &str, verb: &str| {
        let watch = "watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, changesOnly: true";
        let message = format!("{{{{ object.metadata.name }}}} {verb} {{{{ object.data.key }}}}");
        let hook = format!("{{{watch}, fields: [{fields}], url: '{}', slack: '{message}'}}", slack.url());
        let checkpoint = "checkpoint: {secret: default/state}";
        format!(
            "{{cluster: lab, {checkpoint}, functions: {{webhook: {{hooks: {{maps: {hook}}}}}}}, tuning: {{{QUICK}}}}}"
        )
    };
    let set = async |name: &str, value: &str| {
        kube.patch(&format!("{CONFIG_MAPS}/{name}"), json!({"data": {"key": value}})).await
    };
    for name in ["quiet", "busy"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    let mut first = lab.watchpost(&kube, &config("data", "is"), LISTENING);
    first.ready().await;
    first.stop().await;

    set("busy", "2").await;
    kube.create(CONFIG_MAPS, config_map("new", "1")).await;
    lab.watchpost(&kube, &config("data", "has"), "run --once").succeeds().await;
    assert_eq!(slack.messages(), ["busy has 2", "new has 1"]);

    let wider = config("data, metadata.labels", "holds");
    lab.watchpost(&kube, &wider, "run --once").succeeds().await;
    set("busy", "3").await;
    lab.watchpost(&kube, &wider, "run --once").succeeds().await;
    assert_eq!(slack.messages()[2..], ["busy holds 3"]);
}

#[tokio::test]
async fn a_crash_in_the_middle_of_a_for_neither_resets_nor_skips_it() {
    const WAIT: Duration = Duration::from_secs(6);
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    lab.set_env("SLACK_URL", &slack.url());
    let path = lab.path("state");
    let config =
        recipe(&lab, "not-ready").await.edited("for: 1s", "for: 6s") + &format!("checkpoint: {{file: {path}}}");
    let mut first = lab.watchpost(&kube, &config, LISTENING);
    first.ready().await;

    let began = Instant::now();
    for node in ["recovers", "stays"] {
        kube.create_node(node, "", json!({})).await;
        set_ready(&kube, node, "False").await;
    }
    let saved = async || lab.run(lab.command("sh").args(["-c", "zcat \"$0\" || true", &path])).await;
    eventually("both clocks to be saved", async || {
        saved().await.lines().any(|line| line.contains("stays") && line.contains("pendingSince")).then_some(())
    })
    .await;
    first.kill().await;
    set_ready(&kube, "recovers", "True").await;

    // Each run lasts far less than the wait, so a clock that a restart resets would never run out.
    eventually("the alert", async || {
        lab.watchpost(&kube, &config, "run --once").succeeds().await;
        (!slack.messages().is_empty()).then_some(())
    })
    .await;
    assert!(began.elapsed() >= WAIT, "it came early");
    becomes(["Node stays in my-cluster has not been Ready for five minutes."], async || slack.messages()).await;
}
