use watchpost_lab::{
    Call, Edit, Fault, Lab, Proxy, Reply, becomes, free_port,
    kube::{CONFIG_MAPS, Kube},
};

use super::{CONFIG_MAP_ROUTE, config};
use crate::support::{config_map, summary};

pub async fn hook() -> Proxy {
    Proxy::start(|_: &Call| Reply::new(204, "")).await
}

pub fn posting_to(settings: &str) -> String {
    config(CONFIG_MAP_ROUTE, "sendTimeout: 2s, onceTimeout: 3s", "")
        .edited("{stdout: {}}", &format!("{{http: {{{settings}}}}}"))
}

pub fn received(hook: &Proxy) -> Vec<String> {
    summary(&hook.calls(|_| true).iter().map(Call::json).collect::<Vec<_>>())
}

#[tokio::test]
async fn each_event_is_one_structured_request_with_headers_from_their_sources() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let token = lab.write("token", "Bearer first-hunter2\n");
    let headers =
        format!("{{Authorization: {{file: {token}}}, X-Key: {{env: HOOK_KEY}}, X-Team: {{value: platform}}}}");
    let config = posting_to(&format!("url: '{}/k8s?code=hunter2', headers: {headers}", hook.url));
    assert!(
        lab.watchpost(&kube, &config, "forward").fails().await.contains("sink out: header X-Key: $HOOK_KEY is not set")
    );

    lab.set_env("HOOK_KEY", "key-hunter2");
    lab.set_env("RUST_LOG", "trace");
    let forwarder = lab.watchpost(&kube, &config, "forward");
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    becomes(["added a"], async || received(&hook)).await;
    std::fs::write(&token, "Bearer later-hunter2").unwrap();
    kube.create(CONFIG_MAPS, config_map("b", "1")).await;
    becomes(["added a", "added b"], async || received(&hook)).await;

    let calls = hook.calls(|_| true);
    let sent = ["content-type", "authorization", "x-key", "x-team"].map(|name| calls[0].header(name));
    assert_eq!(
        sent,
        ["application/cloudevents+json; charset=utf-8", "Bearer first-hunter2", "key-hunter2", "platform"]
    );
    assert_eq!(calls[1].header("authorization"), "Bearer later-hunter2");
    assert!(!forwarder.stderr().contains("hunter2"));
}

#[tokio::test]
async fn a_timeout_or_a_redirect_is_retried_at_the_same_address_and_retry_after_is_honoured() {
    let lab = Lab::default();
    let (kube, hook, elsewhere) = (Kube::start(&lab).await, hook().await, hook().await);
    let faults = [Fault::Hang, Fault::Answer(Reply::new(307, "").with("location", &elsewhere.url))]
        .map(|fault| hook.inject(|_| true, fault).times(1));
    let mut forwarder =
        lab.watchpost(&kube, &posting_to(&format!("url: '{}'", hook.url)), "forward --listen 127.0.0.1:0");
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    becomes(["added a"], async || received(&hook)).await;
    assert!(faults.iter().all(|fault| fault.count() == 1) && received(&elsewhere).is_empty());

    hook.inject(|_| true, Fault::Answer(Reply::new(429, "").with("retry-after", "600"))).times(1);
    kube.create(CONFIG_MAPS, config_map("b", "1")).await;
    // Four times the longest backoff.
    forwarder.metric_reaches("oldest_unsent_age_seconds", 2.0).await;
    forwarder.stop().await;
    assert_eq!(received(&hook), ["added a"]);
}

#[tokio::test]
async fn a_custom_ca_is_trusted_only_when_given() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    // The API server is a TLS server that answers a POST here with 200.
    let endpoint =
        format!("url: '{}/livez/ping', headers: {{Authorization: {{value: Bearer {}}}}}", kube.url, kube.admin_token);
    assert!(
        lab.watchpost(&kube, &posting_to(&endpoint), "forward --once")
            .fails()
            .await
            .contains("invalid peer certificate")
    );
    let trusting = posting_to(&format!("{endpoint}, caFile: {}", lab.write("ca.pem", &kube.certificate)));
    lab.watchpost(&kube, &trusting, "forward --once").succeeds().await;
}

#[tokio::test]
async fn a_stuck_sink_or_a_refused_message_delays_no_other() {
    let lab = Lab::default();
    let (kube, stuck, picky) = (Kube::start(&lab).await, hook().await, hook().await);
    let (hang, refusal) = (
        stuck.inject(|_| true, Fault::Hang),
        picky.inject(|call| call.mentions("/bad"), Fault::Answer(Reply::new(422, ""))),
    );
    let routes = ["stuck", "picky"].map(|sink| {
        CONFIG_MAP_ROUTE
            .edited("name: maps", &format!("name: {sink}, orderBy: cluster"))
            .edited("sink: out", &format!("sink: {sink}"))
    });
    let sinks = format!("stuck: {{http: {{url: '{}'}}}}, picky: {{http: {{url: '{}'}}}}", stuck.url, picky.url);
    let config = config(&routes.join(","), "sendTimeout: 1h", "").edited("out: {stdout: {}}", &sinks);
    let forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");

    kube.create(CONFIG_MAPS, config_map("bad", "1")).await;
    tokio::join!(hang.fired(1), refusal.fired(2));
    kube.create(CONFIG_MAPS, config_map("good", "1")).await;
    becomes(["added good"], async || received(&picky)).await;
    forwarder.logs(&["ConfigMap/default/bad", "422", "it stays owed"]).await;
    forwarder.metric_reaches(r#"events_refused_total{route="picky""#, 2.0).await;

    refusal.clear();
    hang.clear();
    becomes(["added good", "added bad"], async || received(&picky)).await;
    becomes(["added bad", "added good"], async || received(&stuck)).await;
}

#[tokio::test]
async fn a_failure_is_logged_with_the_start_of_its_body_and_no_secret_that_it_repeats() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let hook = Proxy::start(|call: &Call| {
        let echo = format!("{} at {}", call.header("authorization"), call.uri);
        Reply::new(400, format!("the field\n  `team` is missing; {echo} {}", "and so on ".repeat(10_000)))
    })
    .await;
    let settings = format!(
        "url: '{}/path-hunter2?code=query-hunter2', headers: {{Authorization: {{value: Bearer token-hunter2}}}}",
        hook.url
    );
    let forwarder = lab.watchpost(&kube, &posting_to(&settings), "forward");
    let line =
        forwarder.logs(&["400 Bad Request: the field `team` is missing; Bearer *** at /***?code=*** and so on"]).await;
    assert!(line.len() < 600, "{line}");
}

#[tokio::test]
async fn a_deletion_that_always_fails_holds_back_its_namesake_and_not_its_namespace() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let failing = hook.inject(|call| call.mentions("object.deleted"), Fault::Answer(Reply::new(500, "")));
    let config = posting_to(&format!("url: '{}'", hook.url)).edited("sink: out", "orderBy: namespace, sink: out");
    let _forwarder = lab.watchpost(&kube, &config, "forward");
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    becomes(["added a"], async || received(&hook)).await;

    kube.delete(&format!("{CONFIG_MAPS}/a")).await;
    kube.create(CONFIG_MAPS, config_map("a", "2")).await;
    kube.create(CONFIG_MAPS, config_map("b", "1")).await;
    becomes(["added a", "added b"], async || received(&hook)).await;
    failing.clear();
    becomes(["added a", "added b", "deleted a", "added a"], async || received(&hook)).await;
}

#[tokio::test]
async fn a_healthy_change_does_not_wait_for_300_objects_that_always_fail() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    for number in 0..300 {
        kube.create(CONFIG_MAPS, config_map(&format!("bad{number}"), "1")).await;
    }
    let failing = hook.inject(|call| call.mentions("/bad"), Fault::Answer(Reply::new(500, "")));
    // With backoffs this long, its turn in the queue would not come before the test gives up.
    let config = posting_to(&format!("url: '{}'", hook.url)).edited("maxBackoff: 500ms", "maxBackoff: 1h");
    let _forwarder = lab.watchpost(&kube, &config, "forward");
    failing.fired(50).await;
    kube.create(CONFIG_MAPS, config_map("healthy", "1")).await;
    becomes(["added healthy"], async || received(&hook)).await;
}

#[tokio::test]
async fn a_url_from_a_secret_can_be_rotated_and_shows_in_no_log_or_report() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let unset = lab.watchpost(&kube, &posting_to("url: {env: HOOK_URL}"), "forward").fails().await;
    assert!(unset.contains("sink out: url: $HOOK_URL is not set"), "{unset}");

    lab.set_env("RUST_LOG", "trace");
    let url = lab.write("url", format!("http://127.0.0.1:{}/old-hunter2\n", free_port()));
    let config = posting_to(&format!("url: {{file: {url}}}"));
    let mut doctor = lab.watchpost(&kube, &config, "doctor");
    doctor.exit().await;
    assert!(doctor.stdout().contains("can't connect to the URL's host"), "{}", doctor.stdout());

    let forwarder = lab.watchpost(&kube, &config, "forward");
    forwarder.logs(&["not sent", "refused"]).await;
    std::fs::write(&url, format!("{}/new-hunter2", hook.url)).unwrap();
    becomes(["added a"], async || received(&hook)).await;
    assert_eq!(hook.calls(|_| true)[0].uri, "/new-hunter2");
    assert!(![forwarder.stderr(), doctor.stdout(), doctor.stderr()].concat().contains("hunter2"));
}
