//! Channels, `watchpost notify`, and what counts as an endpoint's refusal.

use serde_json::json;
use watchpost_lab::{
    Call, Fault, Lab, Proxy, Reply, becomes,
    chats::{Chat, Service},
    endpoints::Slack,
    kube::{CONFIG_MAPS, Kube},
};

use super::{LISTENING, with_hook};
use crate::support::{QUICK, config_map, sorted};

/// One hook, which sends each ConfigMap's `key` to the channel that its name begins with.
fn config(lab: &Lab, urls: &[(&str, String)]) -> String {
    let channel = |(service, url): &(&str, String)| {
        format!("{}: {{{service}: {{file: {}}}}}", service.to_lowercase(), lab.write("url", url))
    };
    let channels = urls.iter().map(channel).collect::<Vec<_>>().join(", ");
    let hook = r#"watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, events: [added],
        to: '{{ object.metadata.name.split("-")[0] }}', fallback: slack, text: '{{ object.data.key }}'"#;
    format!(
        "{{cluster: lab, tuning: {{{QUICK}}}, functions: {{webhook: {{channels: {{{channels}}}, hooks: {{h: {{{hook}}}}}}}}}}}"
    )
}

#[tokio::test]
async fn each_service_takes_a_burst_of_hostile_and_overlong_texts_and_nobody_is_mentioned() {
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    let (teams, discord, google) =
        tokio::join!(Chat::start(Service::Teams), Chat::start(Service::Discord), Chat::start(Service::GoogleChat));
    let urls =
        [("slack", slack.url()), ("teams", teams.url()), ("discord", discord.url()), ("googleChat", google.url())];
    let config = config(&lab, &urls);
    lab.watchpost(&kube, &config, "notify").succeeds().await;
    assert_eq!(teams.messages(), ["This is watchpost's test of its channel teams."]);
    let refusal = lab.watchpost(&kube, &config, "notify tems").exit().await;
    assert!(!refusal.success());

    let forwarder = lab.watchpost(&kube, &config, LISTENING);
    forwarder.ready().await;
    let hostile = "@everyone <@1> <@&2> <users/all> <at>all</at> 😀\n".repeat(2000);
    for (name, count) in [("teams", 6), ("discord", 8), ("googlechat", 2)] {
        for number in 0..count {
            kube.create(CONFIG_MAPS, config_map(&format!("{name}-{number}"), &hostile)).await;
        }
    }
    kube.create(CONFIG_MAPS, config_map("unknown-team", "not lost")).await;

    let chats = [&teams, &discord, &google];
    becomes([7, 9, 3], async || chats.map(|chat| chat.messages().len())).await;
    assert_eq!(chats.map(Chat::mentions), [0; 3]);
    becomes(["not lost"], async || slack.messages().split_off(1)).await;
    assert!(discord.proxy.calls(|_| true).len() > 9, "the burst must meet Discord's limit");
    assert!(!forwarder.stderr().contains("hunter2"));
}

#[tokio::test]
async fn a_channel_that_hangs_or_is_gone_holds_up_no_other_and_loses_nothing() {
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    let (teams, discord) = tokio::join!(Chat::start(Service::Teams), Chat::start(Service::Discord));
    let hanging = teams.proxy.inject(|_| true, Fault::Hang);
    let gone = discord.proxy.inject(|_| true, Fault::Answer(Reply::new(404, "Unknown Webhook")));
    let config = config(&lab, &[("slack", slack.url()), ("teams", teams.url()), ("discord", discord.url())]);
    let forwarder = lab.watchpost(&kube, &config, LISTENING);
    forwarder.ready().await;

    for number in 0..20 {
        kube.create(CONFIG_MAPS, config_map(&format!("teams-{number}"), "a")).await;
    }
    kube.create(CONFIG_MAPS, config_map("discord-1", "b")).await;
    gone.fired(1).await;
    kube.create(CONFIG_MAPS, config_map("slack-1", "c")).await;
    becomes(["c"], async || slack.messages()).await;
    assert_eq!(hanging.count(), 1, "the first request to Teams has yet to time out");

    forwarder.logs(&["channel discord", "Unknown Webhook"]).await;
    gone.clear();
    hanging.clear();
    becomes([20, 1], async || [teams.messages().len(), discord.messages().len()]).await;
}

#[tokio::test]
async fn a_refusal_inside_a_200_fails_the_event_and_expect_can_take_a_409() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let slack_says_no = Reply::json(200, &json!({"ok": false, "error": "not_in_channel"}));
    let mut failures = Vec::new();
    for (reply, expect) in [
        (slack_says_no, ""),
        (Reply::new(200, "ERROR: no such room\n"), r#", expect: 'response.body == "OK"'"#),
        (Reply::new(200, "OK\n"), r#", expect: 'response.body == "OK"'"#),
        (Reply::new(409, "it exists"), ", expect: 'response.status in [201, 409]'"),
    ] {
        let endpoint = Proxy::start(move |_: &Call| reply.clone()).await;
        let config = with_hook(&endpoint, &format!("fields: [data], body: hello{expect}"));
        let event =
            lab.write("event.json", lab.watchpost(&kube, &config, "tail configmap/a --once").succeeds().await.stdout());
        let mut invoked = lab.watchpost(&kube, &config, &format!("invoke webhook {event}"));
        invoked.exit().await;
        let outcome = invoked.printed().remove(0);
        failures.extend((outcome["outcome"] == "failed").then(|| outcome["reason"].as_str().unwrap().to_owned()));
    }
    assert_eq!(
        sorted(failures),
        [
            "hook h: `expect` is false; the endpoint answered 200 OK: ERROR: no such room",
            r#"hook h: the endpoint answered 200 OK: {"error":"not_in_channel","ok":false}"#,
        ]
    );
}
