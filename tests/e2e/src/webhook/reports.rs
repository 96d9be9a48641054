//! Reports are true, come in order, and are not lost.

use std::{fs, os::unix::fs::PermissionsExt};

use futures::{StreamExt, stream};
use serde_json::json;
use watchpost_lab::{
    Edit, Fault, Lab, Reply, Signal, becomes, eventually,
    kube::{CONFIG_MAPS, Kube, Method},
};

use super::{LISTENING, texts, with_hook};
use crate::{
    forwarder::http_sink::hook,
    support::{QUICK, config_map, sorted},
};

const NAME: &str = "slack: '{{ object.metadata.name }}'";

fn outage() -> Fault {
    Fault::Answer(Reply::new(503, ""))
}

async fn set_key(kube: &Kube, name: &str, value: &str) {
    kube.patch(&format!("{CONFIG_MAPS}/{name}"), json!({"data": {"key": value}})).await;
}

#[tokio::test]
async fn chat_messages_keep_their_order_through_an_outage_and_past_the_outboxs_budget() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    let config = with_hook(&endpoint, NAME).edited("tuning: {", "tuning: {outboxBytes: 500, ");
    let forwarder = lab.watchpost(&kube, &config, LISTENING);
    forwarder.ready().await;
    let _outage = endpoint.inject(|_| true, outage()).after(2).times(5);
    let names: Vec<_> = (0..10).rev().map(|number| format!("m{number}")).collect();
    for name in &names {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    becomes(names, async || texts(&endpoint)).await;
}

#[tokio::test]
async fn three_thousand_reports_outlive_their_objects_an_outage_a_reload_and_a_crash() {
    const OBJECTS: u16 = 3000;
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    let message = "slack: '{{ object.metadata.name }} {{ size(object.data.key) }}', fields: [data], orderBy: object";
    let file = lab.write("watchpost.yaml", with_hook(&endpoint, message));
    let down = endpoint.inject(|_| true, outage());
    let mut forwarder = lab.watchpost_on(&kube, &file, LISTENING);
    forwarder.ready().await;
    let create =
        async |number| drop(kube.create(CONFIG_MAPS, config_map(&format!("m{number}"), &"x".repeat(1000))).await);
    stream::iter(0..OBJECTS).for_each_concurrent(8, create).await;
    // One call for each hundred, so that none runs into the server's time limit.
    while !kube.list(&format!("{CONFIG_MAPS}?labelSelector=test&limit=1")).await.is_empty() {
        kube.call(Method::DELETE, &format!("{CONFIG_MAPS}?labelSelector=test&limit=100"), None).await.unwrap();
    }
    forwarder.metric_reaches("kept_bytes", f64::from(OBJECTS) * 1000.0).await;

    fs::write(&file, with_hook(&endpoint, &format!("{message}, cooldown: 1h"))).unwrap();
    forwarder.signal(Signal::HUP);
    forwarder.logs(&["opened the checkpoint"]).await;
    forwarder.kill().await;
    down.clear();
    lab.watchpost_on(&kube, &file, "run --once").succeeds().await;
    assert_eq!(sorted(texts(&endpoint)), sorted((0..OBJECTS).map(|number| format!("m{number} 1000")).collect()));
}

#[tokio::test]
async fn after_a_crash_a_return_to_the_old_value_is_reported() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    kube.create(CONFIG_MAPS, config_map("web", "1")).await;
    let settings =
        "events: [changed], previous: true, fields: [data], slack: '{{ previous.data.key }} to {{ object.data.key }}'";
    let file = lab.write("watchpost.yaml", with_hook(&endpoint, settings));
    let mut forwarder = lab.watchpost_on(&kube, &file, LISTENING);
    forwarder.ready().await;

    // The request is held, so that the crash comes before its answer can be saved.
    let held = endpoint.inject(|_| true, Fault::Delay).times(1);
    set_key(&kube, "web", "2").await;
    assert_eq!(held.fired(1).await.json()["text"], "1 to 2");
    forwarder.kill().await;
    set_key(&kube, "web", "1").await;
    lab.watchpost_on(&kube, &file, "run --once").succeeds().await;
    assert_eq!(texts(&endpoint).last().unwrap(), "2 to 1");
}

#[tokio::test]
async fn an_event_that_if_skips_starts_no_cooldown() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    let config = with_hook(&endpoint, &format!("{NAME}, fields: [data], if: object.data.key == 'down', cooldown: 1h"));
    let forwarder = lab.watchpost(&kube, &config, LISTENING);
    forwarder.ready().await;
    kube.create(CONFIG_MAPS, config_map("web", "up")).await;
    forwarder.metric_reaches("events_skipped", 1.0).await;
    set_key(&kube, "web", "down").await;
    becomes(["web"], async || texts(&endpoint)).await;
}

#[tokio::test]
async fn no_edit_of_a_chat_hook_posts_anything_and_an_object_that_leaves_a_selector_has_its_true_cause() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    for (name, value) in [("narrowed", "1"), ("relabelled", "2"), ("deleted", "2"), ("excluded", "2")] {
        kube.create(CONFIG_MAPS, config_map(name, value)).await;
    }
    let messages =
        format!("{NAME}, onDeleted: {{slack: '{{{{ object.metadata.name }}}} left: {{{{ event.cause }}}}'}}");
    let config = with_hook(&endpoint, &format!("when: object.data.key != '', {messages}"))
        + "checkpoint: {secret: default/state}";
    let posted_by = async |config: &str| {
        let before = texts(&endpoint).len();
        lab.watchpost(&kube, config, "run --once").succeeds().await;
        sorted(texts(&endpoint).split_off(before))
    };
    assert_eq!(posted_by(&config).await.len(), 4);

    let reworded = config.edited("name }}',", "name }} is broken',");
    let narrowed = reworded.edited("!= ''", "== '2'");
    assert!(reworded != config && narrowed != reworded);
    assert!(posted_by(&reworded).await.is_empty() && posted_by(&narrowed).await.is_empty());

    kube.patch(&format!("{CONFIG_MAPS}/relabelled"), json!({"metadata": {"labels": null}})).await;
    kube.delete(&format!("{CONFIG_MAPS}/deleted")).await;
    assert_eq!(posted_by(&narrowed).await, ["deleted left: ", "relabelled left: unselected"]);
    let excluding = narrowed.edited("labelSelector: test", "labelSelector: test, excludeNamespaces: [default]");
    assert!(posted_by(&excluding).await.is_empty());
}

#[tokio::test]
async fn a_script_for_deletions_runs_for_nothing_else_and_is_told_the_cause_and_the_uid() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let runs = lab.write("runs", "");
    let program =
        lab.write("note.sh", format!("#!/bin/sh\necho \"$WATCHPOST_TYPE $WATCHPOST_UID $WATCHPOST_CAUSE\" >>{runs}\n"));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let with_env = |value: &str| {
        let watch = "watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, events: [deleted]";
        let script = format!("{{{watch}, command: [{program}], env: {{MODE: {value}}}}}");
        let functions = format!("{{script: {{scripts: {{s: {script}}}}}}}");
        format!("{{cluster: lab, checkpoint: {{secret: default/state}}, functions: {functions}, tuning: {{{QUICK}}}}}")
    };
    let map = kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    for (value, args) in [("old", "run --once"), ("new", "run --once"), ("new", "run --once --all")] {
        lab.watchpost(&kube, &with_env(value), args).succeeds().await;
    }
    kube.patch(&format!("{CONFIG_MAPS}/a"), json!({"metadata": {"labels": null}})).await;
    lab.watchpost(&kube, &with_env("new"), "run --once").succeeds().await;
    let uid = map["metadata"]["uid"].as_str().unwrap();
    assert_eq!(fs::read_to_string(runs).unwrap(), format!("deleted {uid} unselected\n"));
}

#[tokio::test]
async fn status_notices_an_edit_of_for_and_plan_shows_a_pending_object_as_waiting() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    kube.create(CONFIG_MAPS, config_map("web", "1")).await;
    let config = with_hook(&endpoint, &format!("{NAME}, for: 1h")) + "checkpoint: {secret: default/state}";
    let _forwarder = lab.watchpost(&kube, &config, "run");
    let said = async |config: &str, args: &str| {
        let mut run = lab.watchpost(&kube, config, args);
        run.exit().await;
        run.stdout()
    };
    let waits = async || said(&config, "plan").await.contains("the `for` of webhook.h began").then_some(());
    eventually("a plan that says so", waits).await;

    let warning = "does not run route webhook.h as this file has it";
    assert!(!said(&config, "status").await.contains(warning));
    assert!(said(&config.edited("for: 1h", "for: 2h"), "status").await.contains(warning));
}

#[tokio::test]
async fn a_few_objects_of_many_that_reach_the_end_of_their_for_are_read_by_name() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    let create = async |number: u16| {
        kube.create(CONFIG_MAPS, config_map(&format!("m{number}"), &(number / 30).to_string())).await;
    };
    stream::iter(0..400).for_each_concurrent(8, create).await;
    let _forwarder = lab.watchpost(&kube, &with_hook(&endpoint, "when: object.data.key == '0', for: 1s"), "run");
    becomes(30, async || endpoint.calls(|_| true).len()).await;

    let is_a_list = |call: &watchpost_lab::Call| call.path().ends_with("/configmaps") && call.param("watch").is_empty();
    let reads = kube.proxy.calls(is_a_list);
    assert!(reads.len() >= 30 && reads.iter().all(|call| call.param("fieldSelector").starts_with("metadata.name=")));
}

#[tokio::test]
async fn a_thousand_equal_requests_to_resend_count_as_one() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    kube.create(CONFIG_MAPS, config_map("web", "1")).await;
    let path = lab.path("state");
    let config = with_hook(&endpoint, "fields: [data]") + &format!("checkpoint: {{file: {path}}}");
    lab.watchpost(&kube, &config, "run --once").succeeds().await;

    fs::create_dir(format!("{path}.resend")).unwrap();
    for id in 0..1000 {
        fs::write(format!("{path}.resend/{id}.json"), r#"{"route":"webhook.h"}"#).unwrap();
    }
    let run = lab.watchpost(&kube, &config, "run --once").succeeds().await;
    assert_eq!((run.stderr().matches("sending again, as requested").count(), endpoint.calls(|_| true).len()), (1, 2));
}
