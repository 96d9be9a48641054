//! The function behind a queue, and under the commands that every function has.

use serde_json::{Value, json};
use watchpost_lab::{
    Call, Edit, Fault, Lab, Lambda, Proxy, Reply, becomes,
    endpoints::Slack,
    kube::{CONFIG_MAPS, Kube},
    sqs::Sqs,
};

use super::{LISTENING, create_deployment, recipe, set_image};
use crate::support::{QUICK, as_change, config_map, current_events, notices, sorted, statuses};

/// Hooks on the ConfigMaps that tests make, each with its name and the rest of its settings.
fn config(sink: &str, hooks: &[(&str, String)]) -> String {
    let route =
        "watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, fields: [data], events: [added, changed]";
    let hooks: Vec<_> = hooks.iter().map(|(name, rest)| format!("{name}: {{{route}, {rest}}}")).collect();
    let function = format!("webhook: {{sink: out, hooks: {{{}}}}}", hooks.join(", "));
    format!("{{cluster: lab, sinks: {{out: {sink}}}, functions: {{{function}}}, tuning: {{{QUICK}}}}}")
}

fn chat() -> (&'static str, String) {
    ("chat", "url: {env: SLACK_URL}, slack: '{{ object.data.key }}', changesOnly: false".into())
}

#[tokio::test]
async fn a_recipe_and_a_burst_pass_through_sqs_and_lambda_with_no_dead_letter() {
    let lab = Lab::default();
    let (kube, sqs, slack) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Slack::start());
    lab.set_env("SLACK_URL", &slack.url());
    let sinks = format!("sinks: {{chat: {}}}", sqs.create("chat").await);
    sqs.set("chat", json!({"VisibilityTimeout": "60"})).await;
    let config = recipe(&lab, "image-changes").await.edited("sink: local", "sink: chat") + &sinks;
    let names: Vec<_> = (0..12).map(|number| format!("app-{number:02}")).collect();
    for name in &names {
        create_deployment(&kube, name, "app:1").await;
    }
    let lambda = Lambda::behind(&lab, &sqs, "chat", "webhook", &config).await;
    let forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    forwarder.ready().await;

    for name in &names {
        set_image(&kube, name, "app:2").await;
    }
    let expected: Vec<_> =
        names.iter().map(|name| format!("Deployment default/{name} in my-cluster: app:1 → app:2")).collect();
    becomes(expected, async || slack.messages()).await;
    becomes(0, async || sqs.depth("chat").await).await;
    assert!(slack.refused() > 0, "the burst must meet the limit");
    assert_eq!(statuses(&lambda.outcomes()), ["changed"; 12]);
    assert!(!lambda.log().contains("hunter2"));
}

#[tokio::test]
async fn a_paused_hook_or_a_failing_object_holds_up_no_other() {
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    let paused = Proxy::start(|_: &Call| Reply::new(204, "")).await;
    let pause = paused.inject(|_| true, Fault::Answer(Reply::new(429, "").with("retry-after", "600")));
    let config = config("{stdout: {}}", &[chat(), ("paused", format!("url: '{}'", paused.url))]);
    let refusal = lab.watchpost(&kube, &config, "run --once").fails().await;
    assert!(refusal.contains("route webhook.chat is held") && refusal.contains("$SLACK_URL is not set"), "{refusal}");

    lab.set_env("SLACK_URL", &slack.url());
    lab.set_env("RUST_LOG", "trace");
    let forwarder = lab.watchpost(&kube, &config, LISTENING);
    kube.create(CONFIG_MAPS, json!({"metadata": {"name": "empty", "labels": {"test": "yes"}}})).await;
    pause.fired(1).await;
    forwarder.logs(&["ConfigMap/default/empty", "it stays owed", "hook chat: `object.data.key` failed"]).await;
    for name in ["a", "b"] {
        kube.create(CONFIG_MAPS, config_map(name, name)).await;
    }
    becomes(["a", "b"], async || slack.messages()).await;
    assert_eq!(pause.count(), 1, "Retry-After holds for the whole hook");
    assert_eq!(notices(&kube).await, [""; 0]);
    assert!(!forwarder.stderr().contains("hunter2"));
}

#[tokio::test]
async fn it_runs_under_work_serve_and_invoke_and_shows_no_secret_in_plan_or_doctor() {
    let lab = Lab::default();
    let (kube, sqs, slack) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Slack::start());
    kube.create(CONFIG_MAPS, config_map("a", "hello")).await;
    let run = async |config: &str, args: &str| lab.watchpost(&kube, config, args).succeeds().await;
    let on_a_queue = config(&sqs.create("out").await, &[chat()]);

    let plan = run(&on_a_queue, "plan --output json").await.stdout();
    let request = serde_json::from_str::<Value>(&plan).unwrap()["objects"][0]["changes"][0].take();
    assert_eq!(
        [&request["key"], &request["to"]],
        [&json!("chat: POST {env: SLACK_URL}"), &json!({"body": {"text": "hello"}})]
    );
    let mut doctor = lab.watchpost(&kube, &on_a_queue, "doctor");
    doctor.exit().await;
    assert!(doctor.stdout().contains("hook chat: $SLACK_URL is not set"), "{}", doctor.stdout());

    lab.set_env("SLACK_URL", &slack.url());
    let mut doctor = lab.watchpost(&kube, &on_a_queue, "doctor");
    doctor.exit().await;
    let report = doctor.stdout();
    assert!(
        report.contains("hook chat: the URL's host accepts connections") && !report.contains("hunter2"),
        "{report}"
    );
    assert_eq!(slack.messages(), [""; 0]);

    let mut work = lab.watchpost(&kube, &on_a_queue, "work webhook");
    run(&on_a_queue, "forward --once").await;
    becomes(1, async || slack.messages().len()).await;
    work.stop().await;

    let mut serve = lab.watchpost(&kube, &on_a_queue, "serve webhook --auth=none --listen=127.0.0.1:0");
    run(&config(&format!("{{http: {{url: 'http://{}'}}}}", serve.address().await), &[chat()]), "forward --once").await;
    serve.stop().await;

    let events = lab.write("events.jsonl", run(&on_a_queue, "tail configmap/a --once").await.stdout());
    assert_eq!(statuses(&run(&on_a_queue, &format!("invoke webhook {events}")).await.printed()), ["changed"]);
    assert_eq!(sorted(slack.messages()), ["hello"; 3]);
}

#[tokio::test]
async fn a_replay_does_not_report_a_live_object_deleted_though_its_hook_is_silent_at_first() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let event = current_events(&lab, &kube, &config("{stdout: {}}", &[chat()])).await.remove(0);
    let config = config(&sqs.create("out").await, &[chat()]).edited("changesOnly: false", "changesOnly: true");
    let config = config.edited("events: [added, changed]", "events: [added, changed, deleted]");
    sqs.put("out-dead", "a", &as_change(&event, "deleted").to_string()).await;

    let replay = lab.watchpost(&kube, &config, "dlq replay webhook").succeeds().await.stdout();
    assert!(replay.contains("so that the forwarder sends its present state"), "{replay}");
    assert_eq!(sqs.depth("out").await, 0);
}
