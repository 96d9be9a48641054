//! Lists and watches: streamed or paged, large, and with odd objects in them.

use std::sync::Arc;

use serde_json::json;
use watchpost_lab::{
    Call, Edit, Fault, Lab, Reply, becomes,
    kube::{CONFIG_MAPS, Kube, PAGED},
};

use super::{CONFIG_MAP_ROUTE, config, http_sink::hook};
use crate::support::{config_map, name, printed, sorted, summary, text};

const STREAMED: &[&str] = &[];

fn lists_maps(call: &Call) -> bool {
    call.path().ends_with("/configmaps")
}

#[tokio::test]
async fn a_list_is_streamed_where_the_server_can_and_paged_where_not() {
    for (flags, pages) in [(STREAMED, 0), (PAGED, 3)] {
        let lab = Lab::default();
        let kube = Kube::start_with(&lab, flags).await;
        for number in 0..5 {
            kube.create(CONFIG_MAPS, config_map(&format!("m{number}"), "1")).await;
        }
        let route = CONFIG_MAP_ROUTE.edited("[data]", "[metadata.labels]");
        let events =
            lab.watchpost(&kube, &config(&route, "pageSize: 2", ""), "forward --once").succeeds().await.printed();

        assert_eq!((events.len(), text(&events[0], "/data/kind")), (5, "ConfigMap"));
        assert_eq!(kube.proxy.calls(|call| call.param("limit") == "2").len(), pages, "{flags:?}");
        assert!(
            kube.proxy.calls(lists_maps).iter().all(|call| call.header("accept").contains("as=PartialObjectMetadata"))
        );
    }
}

#[tokio::test]
async fn an_endless_watch_line_is_refused_and_the_watch_mends() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let endless =
        Fault::Custom(Arc::new(|_, _| Box::pin(async { Reply::endless(r#"{"type":"ADDED","object":{"data":""#) })));
    let fault = kube.proxy.inject(|call| !call.param("timeoutSeconds").is_empty(), endless).times(1);
    let forwarder = lab.watchpost(&kube, &config(CONFIG_MAP_ROUTE, "", ""), "forward");
    fault.fired(1).await;
    forwarder.logs(&["maps", "past the limit of 16 MiB"]).await;

    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    assert_eq!(summary(&printed(&forwarder, 1).await), ["added m"]);
}

#[tokio::test]
async fn a_page_past_the_limit_is_asked_for_in_smaller_ones() {
    let lab = Lab::default();
    let kube = Kube::start_with(&lab, PAGED).await;
    for number in 0..18 {
        kube.create(CONFIG_MAPS, config_map(&format!("m{number}"), &"x".repeat(1_000_000))).await;
    }
    let route = CONFIG_MAP_ROUTE.edited("[data]", "[data.other]");
    assert_eq!(
        lab.watchpost(&kube, &config(&route, "pageSize: 20", ""), "forward --once").succeeds().await.printed().len(),
        18
    );
    assert_eq!(kube.proxy.calls(|call| call.param("limit") == "5").len(), 4);
}

#[tokio::test]
async fn a_key_that_our_parser_reserves_stops_no_route() {
    const PODS: &str = "/api/v1/namespaces/default/pods";
    let pod = |name: &str, key: &str| {
        let volume = json!({"name": "v", "csi": {"driver": "d", "volumeAttributes": {key: "x"}}});
        json!({"metadata": {"name": name}, "spec": {"containers": [{"name": "c", "image": "i"}], "volumes": [volume]}})
    };
    let routes =
        "{name: unchosen, watch: {apiVersion: v1, kind: Pod}, fields: ['spec.containers[*].image'], sink: out},
                  {name: chosen, watch: {apiVersion: v1, kind: Pod}, fields: [spec.volumes], sink: out}";
    for flags in [STREAMED, PAGED] {
        let lab = Lab::default();
        let kube = Kube::start_with(&lab, &[flags, &["--disable-admission-plugins=ServiceAccount"]].concat()).await;
        kube.create(PODS, pod("plain", "key")).await;
        kube.create(PODS, pod("odd", "$serde_json::private::RawValue")).await;
        let forwarder = lab.watchpost(&kube, &config(routes, "", ""), "forward");
        let listed = printed(&forwarder, 4).await;
        let truncated = listed.iter().filter(|event| event["truncated"] == true);
        let truncated: Vec<_> = truncated.map(|event| (text(event, "/route"), name(event))).collect();
        assert_eq!(truncated, [("chosen", "odd")]);
        forwarder.logs(&["Pod/default/odd", "sent without its fields"]).await;

        kube.delete(&format!("{PODS}/odd")).await;
        assert_eq!(summary(&printed(&forwarder, 6).await[4..]), ["deleted odd", "deleted odd"]);
        assert!(!forwarder.stderr().contains("can't watch"));
    }
}

#[tokio::test]
async fn the_pages_of_many_namespaces_share_one_budget() {
    let lab = Lab::default();
    let kube = Kube::start_with(&lab, PAGED).await;
    let namespaces: Vec<_> = (0..40).map(|number| format!("team-{number}")).collect();
    let route =
        CONFIG_MAP_ROUTE.edited("labelSelector", &format!("namespaces: [{}], labelSelector", namespaces.join(",")));
    let pages = kube.proxy.inject(|call| !call.param("limit").is_empty(), Fault::Delay);
    lab.set_env("RUST_LOG", "info,watchpost_forwarder=debug");
    let forwarder = lab.watchpost(&kube, &config(&route, "", ""), "forward");
    let logged = |message| forwarder.stderr().matches(message).count();

    becomes(40, async || logged("listing in pages")).await;
    pages.fired(32).await;
    assert_eq!(pages.count(), 32);
    pages.clear();
    becomes(40, async || logged(r#""listed""#)).await;
}

#[tokio::test]
async fn a_large_page_that_waits_for_a_stuck_sink_is_given_up_for_other_routes() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start_with(&lab, PAGED).await, hook().await);
    for number in 0..40 {
        kube.create(CONFIG_MAPS, config_map(&format!("m{number}"), &"x".repeat(20_000))).await;
    }
    let stuck_route = CONFIG_MAP_ROUTE.edited("name: maps", "name: stuck").edited("sink: out", "sink: hook");
    let routes = format!("{stuck_route}, {}", CONFIG_MAP_ROUTE.edited("sink:", "resync: 1s, sink:"));
    let sinks = format!("{{stdout: {{}}}}, hook: {{http: {{url: '{}'}}}}", hook.url);
    let config = config(&routes, "outboxBytes: 200000, sendTimeout: 1h", "").edited("{stdout: {}}", &sinks);
    // The first few make room, so that a page is read for the rest.
    let stuck = hook.inject(|_| true, Fault::Delay).after(8);
    let forwarder = lab.watchpost(&kube, &config, "forward");
    stuck.fired(1).await;
    printed(&forwarder, forwarder.printed().len() + 3 * 40).await;

    stuck.clear();
    let received = || sorted(hook.calls(|_| true).iter().map(|call| name(&call.json()).to_owned()).collect());
    becomes(sorted((0..40).map(|number| format!("m{number}")).collect()), async || received()).await;
}

#[tokio::test]
async fn a_quiet_route_on_events_watches_from_a_recent_version_and_misses_nothing() {
    const EVENTS: &str = "/api/v1/namespaces/default/events";
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let route = "{name: warnings, watch: {apiVersion: v1, kind: Event, fieldSelector: type=Warning}, sink: out}";
    let config =
        format!("{{cluster: lab, sinks: {{out: {{stdout: {{}}}}}}, routes: [{route}], tuning: {{watchTimeout: 1s}}}}");
    let forwarder = lab.watchpost(&kube, &config, "forward");
    forwarder.logs(&["listed"]).await;
    let event =
        |name, kind| json!({"metadata": {"name": name}, "type": kind, "involvedObject": {"namespace": "default"}});

    let normal = kube.create(EVENTS, event("normal", "Normal")).await;
    let number = |version: &str| version.parse::<u64>().unwrap_or_default();
    let unseen = number(normal["metadata"]["resourceVersion"].as_str().unwrap());
    let is_past_it = |call: &Call| call.path().ends_with("/events") && number(&call.param("resourceVersion")) >= unseen;
    becomes(true, async || !kube.proxy.calls(is_past_it).is_empty()).await;

    kube.create(EVENTS, event("warning", "Warning")).await;
    assert_eq!(summary(&printed(&forwarder, 1).await), ["added warning"]);
    assert_eq!(forwarder.stderr().matches("listed").count(), 1);
}
