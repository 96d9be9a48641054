//! An event that fails past the sink shows as stuck, and arrives as it was once the cause is mended.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use watchpost_lab::{
    Call, Edit, Fault, Lab, Proxy, Reply, becomes,
    endpoints::PagerDuty,
    eventually,
    kube::{CONFIG_MAPS, Kube},
    sqs::Sqs,
};

use super::{LISTENING, create_deployment, recipe, texts, with_hook};
use crate::{
    forwarder::http_sink::hook,
    support::{QUICK, as_change, comes_to_say, config_map, current_events, summary, text},
};

const CHANGES: &str = "events: [changed], previous: true, fields: [data]";

fn in_a_secret(config: &str) -> String {
    format!("{config}checkpoint: {{secret: default/state}}\n")
}

async fn set_key(kube: &Kube, name: &str, value: &str) {
    kube.patch(&format!("{CONFIG_MAPS}/{name}"), json!({"data": {"key": value}})).await;
}

#[tokio::test]
async fn a_page_that_meets_a_wrong_key_shows_everywhere_and_goes_once_the_key_is_right() {
    let lab = Lab::default();
    let (kube, pagerduty) = tokio::join!(Kube::start(&lab), PagerDuty::start());
    lab.set_env("PAGERDUTY_KEY", "wrong");
    let config = recipe(&lab, "pagerduty").await.edited("https://events.pagerduty.com", &pagerduty.proxy.url);
    let config = in_a_secret(&config);
    create_deployment(&kube, "shop", "shop:1").await;

    let mut forwarder = lab.watchpost(&kube, &config, LISTENING);
    forwarder.metric_reaches("events_failing", 1.0).await;
    let failure = ["Deployment/default/shop", "400"];
    for args in ["status -o text", "explain deployment/shop", "dlq list webhook"] {
        assert!(comes_to_say(|| lab.watchpost(&kube, &config, args), &failure).await, "{args}");
    }
    assert!(!comes_to_say(|| lab.watchpost(&kube, &config, "doctor"), &failure).await, "doctor must exit with 1");
    assert!(forwarder.metric("events_sent").await < 1.0);
    forwarder.stop().await;

    lab.set_env("PAGERDUTY_KEY", PagerDuty::KEY);
    lab.watchpost(&kube, &config, "run --once").succeeds().await;
    assert_eq!(pagerduty.open_alerts().len(), 1);
    lab.watchpost(&kube, &config, "doctor").succeeds().await;
}

#[tokio::test]
async fn a_report_whose_template_fails_arrives_as_it_was_once_that_is_mended_though_its_object_has_gone() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    kube.create(CONFIG_MAPS, config_map("web", "1")).await;
    let saying = |team: &str| {
        let message = format!("{{{{ {team} }}}}: {{{{ previous.data.key }}}} -> {{{{ object.data.key }}}}");
        in_a_secret(&with_hook(&endpoint, &format!("{CHANGES}, slack: '{message}'")))
    };
    let mut forwarder = lab.watchpost(&kube, &saying("object.metadata.labels.team"), LISTENING);
    forwarder.ready().await;
    set_key(&kube, "web", "2").await;
    forwarder.metric_reaches("events_failing", 1.0).await;
    kube.delete(&format!("{CONFIG_MAPS}/web")).await;
    forwarder.stop().await;

    let mended = saying(r#"object.metadata.?labels.?team.orValue("nobody")"#);
    lab.watchpost(&kube, &mended, "run --once").succeeds().await;
    assert_eq!(texts(&endpoint), ["nobody: 1 -> 2"]);
}

#[tokio::test]
async fn dlq_lists_shows_replays_and_drops_a_local_hooks_failing_events() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    for name in ["kept", "dropped"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    let message = "{{ object.metadata.name }}: {{ previous.data.key }} -> {{ object.data.key }}";
    let config = in_a_secret(&with_hook(&endpoint, &format!("{CHANGES}, slack: '{message}'")));
    let dlq = async |args: &str| lab.watchpost(&kube, &config, &format!("dlq {args}")).succeeds().await;
    let refuse = || endpoint.inject(|_| true, Fault::Answer(Reply::new(422, "not today")));
    let mut refusal = refuse();
    let forwarder = lab.watchpost(&kube, &config, LISTENING);
    forwarder.ready().await;
    for name in ["kept", "dropped"] {
        set_key(&kube, name, "2").await;
    }

    let both = async || Some(dlq("list h").await.printed()).filter(|listed| listed.len() == 2);
    let listed = eventually("two dead letters", both).await;
    assert!(text(&listed[1], "/why/text").contains("not today"), "{listed:?}");
    let shown = dlq(&format!("show webhook {}", text(&listed[0], "/id"))).await.printed();
    assert_eq!((summary(&shown), text(&shown[0], "/data/previous/data/key")), (vec!["changed kept".into()], "1"));

    // A drop that comes in the middle of a try takes effect once that has failed.
    let hang = endpoint.inject(|call| call.mentions("dropped"), Fault::Hang).times(1);
    let earlier = std::mem::replace(&mut refusal, refuse());
    earlier.clear();
    hang.fired(1).await;
    let drop = format!("drop webhook.h {} --yes", text(&listed[1], "/id"));
    let end_the_try = async {
        forwarder.logs(&["acting on a failing event", "Drop"]).await;
        hang.clear();
    };
    let (dropped, ()) = tokio::join!(dlq(&drop), end_the_try);
    assert_eq!(dropped.stdout(), "1 dead letter dropped\n");
    assert_eq!(dlq("replay webhook").await.stdout(), "the forwarder is trying 1 dead letter again\n");
    refusal.clear();
    becomes(["kept: 1 -> 2"], async || texts(&endpoint)).await;
    becomes(0, async || dlq("list webhook").await.printed().len()).await;
    set_key(&kube, "dropped", "3").await;
    becomes(["kept: 1 -> 2", "dropped: 2 -> 3"], async || texts(&endpoint)).await;
}

#[tokio::test]
async fn a_deletion_that_is_refused_once_still_goes_before_the_object_that_took_its_name() {
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    let _forwarder = lab.watchpost(&kube, &with_hook(&endpoint, "method: PUT, onDeleted: {method: DELETE}"), "run");
    let methods = async || endpoint.calls(|_| true).iter().map(|call| call.method.to_string()).collect::<Vec<_>>();
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    becomes(["PUT"], methods).await;

    let conflict = endpoint.inject(|call| call.method == "DELETE", Fault::Answer(Reply::new(409, "")));
    kube.delete(&format!("{CONFIG_MAPS}/a")).await;
    kube.create(CONFIG_MAPS, config_map("a", "2")).await;
    conflict.fired(2).await;
    conflict.clear();
    becomes(["PUT", "DELETE", "PUT"], methods).await;
}

#[tokio::test]
async fn a_scripts_rejection_is_shown_through_a_restart_until_its_object_is_corrected() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let program = lab.write("check.sh", "#!/bin/sh\ngrep -q '\"good\"' || { echo 'a bad key' >&2; exit 65; }\n");
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    let script = format!("{{watch: {{apiVersion: v1, kind: ConfigMap, labelSelector: test}}, command: [{program}]}}");
    let config = format!("cluster: lab\nfunctions: {{script: {{scripts: {{s: {script}}}}}}}\ntuning: {{{QUICK}}}\n");
    let config = in_a_secret(&config);
    kube.create(CONFIG_MAPS, config_map("a", "bad")).await;
    assert!(lab.watchpost(&kube, &config, "run --once").fails().await.contains("1 rejected"));

    let _forwarder = lab.watchpost(&kube, &config, "run");
    let rejection = ["ConfigMap/default/a", "rejected", "a bad key"];
    eventually("a running forwarder", async || {
        comes_to_say(|| lab.watchpost(&kube, &config, "status -o text"), &rejection).await.then_some(())
    })
    .await;
    comes_to_say(|| lab.watchpost(&kube, &config, "explain configmap/a"), &rejection).await;
    assert!(!comes_to_say(|| lab.watchpost(&kube, &config, "doctor"), &rejection).await, "doctor must exit with 1");
    set_key(&kube, "a", "good").await;
    comes_to_say(|| lab.watchpost(&kube, &config, "doctor"), &["No problems"]).await;
}

/// The hook of [`with_hook`], behind the queue `out`.
async fn behind_a_queue(sqs: &Sqs, endpoint: &Proxy, settings: &str) -> String {
    let config = with_hook(endpoint, settings).edited("webhook: {", "webhook: {sink: out, ");
    in_a_secret(&format!("{config}sinks: {{out: {}}}\n", sqs.create("out").await))
}

#[tokio::test]
async fn behind_a_queue_a_refused_report_fails_and_is_replayed_as_it_was() {
    let lab = Lab::default();
    let refusing = Proxy::start(|_: &Call| Reply::new(400, "a wrong key"));
    let (kube, sqs, endpoint) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), refusing);
    kube.create(CONFIG_MAPS, config_map("web", "1")).await;
    let config = behind_a_queue(&sqs, &endpoint, CHANGES).await;
    for value in ["2", "3"] {
        lab.watchpost(&kube, &config, "forward --once").succeeds().await;
        set_key(&kube, "web", value).await;
    }
    let letter = sqs.take("out").await.remove(0);
    let mut invoke = lab.watchpost(&kube, &config, &format!("invoke webhook {}", lab.write("letter.json", &letter)));
    invoke.exit().await;
    assert_eq!(invoke.printed()[0]["outcome"], "failed", "so a queue delivers it again, and then keeps it");

    sqs.put("out-dead", "web", &letter).await;
    lab.watchpost(&kube, &config, "dlq replay webhook").succeeds().await;
    assert_eq!(sqs.published("out").pop().unwrap(), serde_json::from_str::<Value>(&letter).unwrap());
    assert_eq!(sqs.depth("out").await, 1);
}

#[tokio::test]
async fn a_resolve_is_replayed_while_its_object_is_pending_again() {
    let lab = Lab::default();
    let (kube, sqs, endpoint) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), hook());
    kube.create(CONFIG_MAPS, config_map("web", "down")).await;
    let config = behind_a_queue(&sqs, &endpoint, "when: object.data.key == 'down', for: 1h").await;
    let unhurried =
        config.edited(", for: 1h", "").edited(&format!("{{sqs: {{queueUrl: '{}'}}}}", sqs.url("out")), "{stdout: {}}");
    let event = current_events(&lab, &kube, &unhurried.edited("{secret: default/state}", "none")).await.remove(0);
    lab.watchpost(&kube, &config, "forward --once").succeeds().await;

    sqs.put("out-dead", "web", &as_change(&event, "deleted").to_string()).await;
    lab.watchpost(&kube, &config, "dlq replay webhook").succeeds().await;
    assert_eq!(summary(&sqs.published("out")), ["deleted web"]);
}

#[tokio::test]
async fn behind_a_queue_an_if_with_a_cooldown_is_refused() {
    let lab = Lab::default();
    let (sqs, endpoint) = tokio::join!(Sqs::start(&lab), hook());
    let config = behind_a_queue(&sqs, &endpoint, "if: object.data.key == 'down', cooldown: 1h").await;
    let refusal = lab.start(&mut lab.watchpost_command(&config, "check")).fails().await;
    assert!(refusal.contains("move the condition to `when`"), "{refusal}");
}
