use std::{
    fs::File,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use watchpost_lab::{
    Call, Edit, Fault, Lab, Proxy, Reply,
    kube::{CONFIG_MAPS, Kube},
    sqs::{self, Sqs},
};

use super::{snapshot, transcript};
use crate::support::{as_change, config_map, current_events, is_write, name, sorted, summary, text};

fn config(lab: &Lab, sink: &str) -> String {
    let route = "{name: maps, watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, fields: [data], when: object.data.key != 'off', sink: out}";
    format!("{{cluster: lab, checkpoint: {{file: {}}}, sinks: {{out: {sink}}}, routes: [{route}]}}", lab.path("state"))
}

/// A dead letter for each thing that can have become of an object. The forwarder of `config` is up to date.
async fn letters(lab: &Lab, kube: &Kube, live: &str) -> Vec<Value> {
    let names = ["back", "edited", "gone", "late", "reborn", "relabelled", "switched-off"];
    for name in names {
        kube.create(CONFIG_MAPS, config_map(name, "old")).await;
    }
    let events = current_events(lab, kube, &config(lab, "{stdout: {}}")).await;
    let path = |name| format!("{CONFIG_MAPS}/{name}");
    kube.patch(&path("edited"), json!({"data": {"key": "new"}})).await;
    kube.patch(&path("relabelled"), json!({"metadata": {"labels": null}})).await;
    kube.patch(&path("switched-off"), json!({"data": {"key": "off"}})).await;
    for name in ["gone", "late", "reborn"] {
        kube.delete(&path(name)).await;
    }
    kube.create(CONFIG_MAPS, config_map("reborn", "new")).await;
    lab.watchpost(kube, live, "forward --once").succeeds().await;
    let letter =
        |event: &Value| as_change(event, if ["edited", "late"].contains(&name(event)) { "changed" } else { "deleted" });
    events.iter().map(letter).collect()
}

/// The events that reached the queue after a replay and a run of the forwarder. A live object comes as `change`.
fn assert_is_the_present(sent: &[Value], change: &str) {
    let expected = [
        &format!("{change} back"),
        &format!("{change} edited"),
        "deleted gone",
        "deleted reborn",
        "deleted relabelled",
        "deleted switched-off",
    ];
    assert_eq!(sorted(summary(sent)), sorted(expected.to_vec()));
    assert_eq!(text(sent.iter().find(|event| name(event) == "edited").unwrap(), "/data/data/key"), "new");
}

#[tokio::test]
async fn a_replay_sends_the_present_and_removes_a_letter_only_once_it_has() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    let config = config(&lab, &sqs.create("out").await);
    let letters = letters(&lab, &kube, &config).await;
    for letter in &letters {
        sqs.put("out-dead", name(letter), &letter.to_string()).await;
    }
    sqs.put("out-dead", "junk", "not \"json\"").await;
    sqs.take("out").await;
    // As on a laptop, where the forwarder's file is out of reach, so that objects must be annotated.
    let elsewhere = config.edited("{file: ", "{file: /elsewhere");
    let dlq = |args: &str| lab.watchpost(&kube, &elsewhere, &format!("dlq {args}"));

    snapshot("dlq_list", &transcript(dlq("list out -o text")).await);
    let listed = dlq("list out").succeeds().await.printed();
    assert_eq!(dlq(&format!("show out {}", text(&listed[1], "/id"))).succeeds().await.printed(), letters[1..2]);
    assert!(dlq("show out 42").fails().await.contains("there is no dead letter 42"));

    let faults = [
        kube.proxy.inject(is_write, Fault::Answer(Reply::new(403, "no"))),
        sqs.proxy.inject(sqs::is_publish, Fault::Answer(sqs::error(403, "AccessDenied"))),
    ];
    assert!(dlq("replay out").fails().await.contains("1 replayed, and 7 kept"));
    assert_eq!(sqs.depth("out-dead").await, 7);
    faults.iter().for_each(watchpost_lab::InjectedFault::clear);

    snapshot("dlq_replay", &transcript(dlq("replay out")).await);
    lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    let sent: Vec<_> = sqs.take("out").await.iter().map(|body| serde_json::from_str(body).unwrap()).collect();
    assert_is_the_present(&sent, "changed");
    assert_eq!(sqs.take("out-dead").await, ["not \"json\""]);
}

#[tokio::test]
async fn a_replay_asks_the_forwarder_and_touches_no_object_unless_it_may_not_ask() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    let route =
        "{name: maps, watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, fields: [data], sink: out}";
    let sink = sqs.create("out").await;
    let config =
        format!("{{cluster: lab, checkpoint: {{secret: default/state}}, sinks: {{out: {sink}}}, routes: [{route}]}}");
    let created = kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let run = async |args: &str| lab.watchpost(&kube, &config, args).succeeds().await.stdout();
    run("forward --once").await;
    let letter = sqs.take("out").await.remove(0);

    sqs.put("out-dead", "a", &letter).await;
    let said = transcript(lab.watchpost(&kube, &config, "dlq replay maps")).await;
    assert!(said.contains("asked the forwarder") && said.contains("warning: no forwarder is running"), "{said}");
    run("forward --once").await;
    assert_eq!(kube.get(&format!("{CONFIG_MAPS}/a")).await.unwrap(), created);

    sqs.put("out-dead", "a", &letter).await;
    kube.proxy.inject(|call| is_write(call) && call.path().ends_with(".resend"), Fault::Answer(Reply::new(403, "no")));
    assert!(run("dlq replay maps").await.contains("annotated it"));
    run("forward --once").await;
    assert_eq!(summary(&sqs.published("out")), ["added a", "resynced a", "changed a"]);
}

#[tokio::test]
async fn a_replay_is_sent_on_a_route_that_sends_only_additions() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    let config = config(&lab, &sqs.create("out").await).edited("fields:", "events: [added], fields:");
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    sqs.put("out-dead", "a", &sqs.take("out").await[0]).await;

    lab.watchpost(&kube, &config.edited("{file: ", "{file: /elsewhere"), "dlq replay out").succeeds().await;
    lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    assert_eq!(summary(&sqs.published("out")), ["added a", "resynced a"]);
}

#[tokio::test]
async fn one_empty_pull_is_not_taken_for_an_empty_subscription() {
    let lab = Lab::default();
    let pulls = AtomicUsize::new(0);
    let google = Proxy::start(move |call: &Call| {
        let letter = |id: usize| json!({"receivedMessages": [{"ackId": "a", "message": {"messageId": id.to_string(), "data": "e30="}}]});
        let answer = match call.path().trim_start_matches("/v1/projects/p/") {
            "topics/t/subscriptions" => json!({"subscriptions": ["projects/p/subscriptions/s"]}),
            "topics/dead/subscriptions" => json!({"subscriptions": ["projects/p/subscriptions/dead"]}),
            "subscriptions/s" => json!({"name": "projects/p/subscriptions/s", "deadLetterPolicy": {"deadLetterTopic": "projects/p/topics/dead"}}),
            "subscriptions/dead" => json!({"name": "projects/p/subscriptions/dead"}),
            "subscriptions/dead:pull" => match pulls.fetch_add(1, Ordering::Relaxed) {
                pull @ (2 | 4) => letter(pull),
                _ => json!({}),
            },
            _ => json!({}),
        };
        Reply::json(200, &answer)
    })
    .await;
    lab.set_env("PUBSUB_EMULATOR_HOST", google.url.trim_start_matches("http://"));
    let config = config(&lab, "{pubsub: {topic: projects/p/topics/t}}");
    assert_eq!(lab.start(&mut lab.watchpost_command(&config, "dlq list out")).succeeds().await.printed().len(), 2);
}

#[tokio::test]
async fn drop_asks_first_and_reaches_the_whole_of_a_long_group() {
    let lab = Lab::default();
    let sqs = Sqs::start(&lab).await;
    let config = config(&lab, &sqs.create("out").await);
    let dlq = async |args: &str, answer: &str| {
        let mut command = lab.watchpost_command(&config, &format!("dlq {args}"));
        transcript(lab.start(command.stdin(File::open(lab.write("answer", answer)).unwrap()))).await
    };
    sqs.put("out-dead", "a", "junk").await;
    snapshot(
        "dlq_drop",
        &[dlq("drop out", "").await, dlq("drop out", "y\n").await, dlq("drop out", "").await].join("\n"),
    );

    for _ in 0..25 {
        sqs.put("out-dead", "a", "junk").await;
    }
    assert!(dlq("list out", "").await.contains("about 15 more can't be seen yet"));
    assert_eq!(dlq("drop out --yes", "").await, "25 dead letters dropped\nexit 0");
    assert_eq!(sqs.depth("out-dead").await, 0);
}

mod pubsub {
    use watchpost_lab::pubsub::PubSub;

    use super::*;

    /// The emulator makes no dead letter on an ordered subscription, so the test puts them there.
    #[tokio::test]
    async fn dead_letters_are_listed_replayed_and_dropped() {
        let lab = Lab::default();
        let (kube, pubsub) = tokio::join!(Kube::start(&lab), PubSub::start(&lab));
        let config = config(&lab, &pubsub.create_with_dead_letters("out").await);
        for letter in letters(&lab, &kube, &config).await {
            pubsub.put("out-dead", "", &letter.to_string()).await;
        }
        pubsub.put("out-dead", "", "junk").await;
        pubsub.take("out").await;
        let dlq = |args: &str| lab.watchpost(&kube, &config, &format!("dlq {args}"));

        assert_eq!(dlq("list out").succeeds().await.printed().len(), 8);
        assert!(dlq("replay out").fails().await.contains("7 replayed, and 1 kept"));
        lab.watchpost(&kube, &config, "forward --once").succeeds().await;
        let body = |message: &Value| serde_json::from_str(text(message, "/data")).unwrap();
        assert_is_the_present(&pubsub.take("out").await.iter().map(body).collect::<Vec<_>>(), "resynced");
        assert_eq!(dlq("show out").succeeds().await.printed(), ["junk"]);
        dlq("drop out --yes").succeeds().await;
        assert!(pubsub.take("out-dead").await.is_empty());
    }
}
