use serde_json::json;
use watchpost_lab::{
    Call, Edit, Fault, Lab, Proxy, Reply, Signal, becomes,
    kube::{CONFIG_MAPS, Kube},
};

use super::http_sink::{hook, posting_to};
use crate::{
    saved::Saved,
    support::{config_map, invoke, text},
};

#[tokio::test]
async fn a_sink_outage_shows_in_metrics_fails_no_probe_and_is_saved_on_sigterm() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let outage = hook.inject(|_| true, Fault::Answer(Reply::new(503, "")));
    let config = posting_to(&format!("url: '{}'", hook.url)) + "checkpoint: {secret: default/state}";
    let mut forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    forwarder.ready().await;
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    forwarder.metric_reaches("events_failed", 2.0).await;

    let metrics = forwarder.get("/metrics").await.1;
    for (name, value) in
        [("events_seen_total", "1"), ("events_sent_total", "0"), ("backlog", "1.0"), ("objects", "1.0")]
    {
        assert!(
            metrics.contains(&format!("watchpost_{name}{{route=\"maps\",sink=\"out\"}} {value}\n")),
            "{name} in {metrics}"
        );
    }
    assert!(
        forwarder.metric("oldest_unsent_age_seconds").await > 0.0
            && forwarder.metric("watch_silence_seconds").await > 0.0
    );
    assert_eq!([forwarder.get("/healthz").await.0, forwarder.get("/readyz").await.0], [200, 200]);

    forwarder.stop().await;
    assert_eq!(Saved::in_secrets(&kube).await.names_with("owed"), ["a"]);
    outage.clear();
    let _again = lab.watchpost(&kube, &config, "forward");
    becomes(1, async || hook.calls(|call| call.json()["data"]["data"] == json!({"key": "1"})).len()).await;
}

#[tokio::test]
async fn sigterm_waits_for_what_is_in_flight() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let slow = hook.inject(|_| true, Fault::Delay);
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let config = posting_to(&format!("url: '{}'", hook.url)).edited(": 2s", ": 1h");
    let forwarder = lab.watchpost(&kube, &config, "forward");
    slow.fired(1).await;
    forwarder.signal(Signal::TERM);
    forwarder.logs(&["stopping"]).await;
    slow.clear();
    forwarder.succeeds().await.logs(&["stopped", r#""owed":0"#]).await;
}

#[tokio::test]
async fn a_trace_runs_from_the_forwarder_into_the_function() {
    let lab = Lab::default();
    let (kube, collector) = (Kube::start(&lab).await, Proxy::start(|_: &Call| Reply::new(200, "")).await);
    kube.create_node("worker", "kind://docker/k/worker", json!({})).await;
    let config = "cluster: lab\nsinks: {out: {stdout: {}}}\nfunctions: {node-tagger: {sink: out, labels: team}}";
    let send = async || lab.watchpost(&kube, config, "forward --once").succeeds().await.printed().remove(0);
    assert!(send().await["traceparent"].is_null());

    lab.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    let event = send().await;
    invoke(&lab, config, "node-tagger", None, &[&event]).await;

    let trace =
        u128::from_str_radix(text(&event, "/traceparent").split('-').nth(1).unwrap(), 16).unwrap().to_be_bytes();
    let exports =
        collector.calls(|call| call.path() == "/v1/traces" && call.body.windows(16).any(|bytes| bytes == trace));
    assert!(exports.len() == 2 && exports[0].mentions("publish") && exports[1].mentions("handle"));
}

#[tokio::test]
async fn a_sink_gets_heartbeats_only_while_its_own_watches_are_well() {
    let lab = Lab::default();
    let (kube, hook) = tokio::join!(Kube::start(&lab), Proxy::start(|_: &Call| Reply::new(204, "")));
    let sink = |name| format!("{name}: {{http: {{url: '{}/{name}', heartbeat: 100ms}}}}", hook.url);
    let routes = "{name: nodes, watch: {apiVersion: v1, kind: Node}, sink: well},
        {name: widgets, watch: {apiVersion: example.org/v1, kind: Widget}, sink: ill}";
    let config = format!(
        "{{cluster: lab, sinks: {{{}, {}}}, routes: [{routes}], tuning: {{maxBackoff: 200ms}}}}",
        sink("well"),
        sink("ill")
    );
    let _forwarder = lab.watchpost(&kube, &config, "forward");
    let beats = |path| hook.calls(|call| call.path() == path && call.json()["type"] == "watchpost.heartbeat").len();

    becomes(true, async || beats("/well") >= 5).await;
    assert_eq!(beats("/ill"), 0);
    kube.install(watchpost_lab::kube::crd("example.org", &["v1"], "Widget", "widgets")).await;
    becomes(true, async || beats("/ill") >= 1).await;
}
