//! Checkpoints that earlier releases wrote.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use watchpost_event::Projection;
use watchpost_lab::{
    Call, Edit, Lab,
    kube::{CONFIG_MAPS, Kube, SECRETS},
};

use super::{CONFIG_MAP_ROUTE, IN_A_SECRET, config, http_sink::hook};
use crate::{
    saved::{Saved, gunzip, gzip},
    support::{config_map, sorted, summary, text},
};

/// The uids and versions are this cluster's, so the sample in `forwarder/fixtures` can't serve here.
fn in_format_1(saved: &Saved) -> Vec<u8> {
    let header = json!({"format": 1, "cluster": "lab", "clusterUid": saved.header["clusterUid"], "clean": true});
    let mut route = saved.routes["0"].clone();
    route.as_object_mut().unwrap().remove("number");
    route["positions"] = json!({"": saved.watches.values().next().unwrap()["position"]});
    let objects =
        saved.objects.values().map(|object| json!({"object": [object["id"], object["seen"][0], object["seen"][1]]}));
    let lines: Vec<_> =
        [header, json!({"route": route})].into_iter().chain(objects).map(|line| line.to_string()).collect();
    gzip(&lines.join("\n"))
}

#[tokio::test]
async fn format_1_opens_whole_from_a_file_and_from_parts_and_nothing_is_sent_again() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for name in ["a", "b", "gone"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    let path = lab.path("state");
    let in_a_file = config(CONFIG_MAP_ROUTE, "", &format!("checkpoint: {{file: {path}}}"));
    let in_secrets = config(CONFIG_MAP_ROUTE, "", IN_A_SECRET);
    let once = async |config| lab.watchpost(&kube, config, "forward --once").succeeds().await;
    once(&in_secrets).await;
    let old = in_format_1(&Saved::in_secrets(&kube).await);

    // All that the first release would read, if it came back: it warns, and sends everything.
    let head = kube.get(&format!("{SECRETS}/state")).await.unwrap();
    assert_eq!(gunzip(&BASE64_STANDARD.decode(text(&head, "/data/checkpoint")).unwrap()), "{\"format\":2}\n");

    // As it then writes the head, around the keys that it doesn't know.
    let chunks: Vec<_> = old.chunks(old.len().div_ceil(3)).map(|chunk| BASE64_STANDARD.encode(chunk)).collect();
    let labels = json!({"watchpost/checkpoint": watchpost_event::digest(["state"])});
    for (name, chunk) in ["state.part-9", "state.part-1"].iter().zip(&chunks[1..]) {
        kube.create(SECRETS, json!({"metadata": {"name": name, "labels": labels}, "data": {"checkpoint": chunk}}))
            .await;
    }
    let keys = json!({"parts": "state.part-9\nstate.part-1", "writer": "the first release"});
    kube.patch(&format!("{SECRETS}/state"), json!({"data": {"checkpoint": chunks[0]}, "stringData": keys})).await;
    std::fs::write(&path, old).unwrap();

    kube.delete(&format!("{CONFIG_MAPS}/gone")).await;
    for config in [&in_a_file, &in_secrets] {
        let upgraded = once(config).await;
        assert_eq!(summary(&upgraded.printed()), ["deleted gone"]);
        assert!(!upgraded.stderr().contains("WARN"));
        assert!(once(config).await.printed().is_empty());
    }
    assert_eq!(kube.list(SECRETS).await.len(), 1, "the old parts are deleted");
}

#[tokio::test]
async fn hooks_from_before_their_present_defaults_post_nothing_and_keep_previous_in_both_stores() {
    const CONFIG: &str = include_str!("../../fixtures/hooks-of-an-earlier-release/watchpost.yaml");
    const CHECKPOINT: &str = include_str!("../../fixtures/hooks-of-an-earlier-release/checkpoint.jsonl");
    let lab = Lab::default();
    let (kube, endpoint) = tokio::join!(Kube::start(&lab), hook());
    lab.set_env("URL", &endpoint.url);
    let map = json!({"metadata": {"name": "a", "labels": {"test": "shop"}}, "data": {"key": "1"}});
    let map = kube.create(CONFIG_MAPS, map).await;
    let system = kube.get("/api/v1/namespaces/kube-system").await.unwrap();

    // Only the uids and versions become this cluster's, and with them the fingerprint, which covers the uid. The
    // sample's Secret is not here, as if it had been deleted.
    let fingerprint = |uid: &str| {
        let mut map = map.clone();
        map["metadata"]["uid"] = uid.into();
        let projection = Projection::new("v1", "ConfigMap", &["data".parse().unwrap()]);
        projection.apply(map.to_string().as_bytes()).unwrap().fingerprint().to_string()
    };
    let version = map["metadata"]["resourceVersion"].to_string();
    let old = CHECKPOINT
        .edited(&fingerprint("08b8ffd2-73d6-4597-8883-26c16af5918d"), &fingerprint(text(&map, "/metadata/uid")))
        .edited("04e6cb27-61d6-46f6-b8a4-e090058f0474", text(&system, "/metadata/uid"))
        .edited("08b8ffd2-73d6-4597-8883-26c16af5918d", text(&map, "/metadata/uid"))
        .edited(r#""198""#, &version)
        .edited(r#""199""#, &version);
    let path = lab.write("state", gzip(&old));
    let keys = json!({"writer": "w", "index": r#"{"writer":"w","saves":7,"series":"s","parts":0}"#});
    let data = [("checkpoint", "{\"format\":2}\n"), ("tail", &old)]
        .map(|(key, text)| (key, BASE64_STANDARD.encode(gzip(text))));
    kube.create(SECRETS, json!({"metadata": {"name": "state"}, "stringData": keys, "data": Value::from_iter(data)}))
        .await;

    let configs =
        [format!("file: {path}"), "secret: default/state".into()].map(|place| CONFIG.edited("file: state", &place));
    let posted_by = async |config| {
        let before = endpoint.calls(|_| true).len();
        lab.watchpost(&kube, config, "run --once").succeeds().await;
        endpoint.calls(|_| true).split_off(before).iter().map(Call::json).collect::<Vec<_>>()
    };
    for config in &configs {
        let posted = posted_by(config).await;
        let [deletion] = &posted[..] else { panic!("only the Secret's deletion is news: {posted:?}") };
        assert_eq!(deletion["data"]["previous"]["metadata"]["annotations"]["kapp.k14s.io/original"], "");
    }
    kube.patch(&format!("{CONFIG_MAPS}/a"), json!({"data": {"key": "2"}})).await;
    for config in &configs {
        let posted = sorted(posted_by(config).await.iter().map(Value::to_string).collect());
        let expected =
            [r#"{"key":"2"}"#, r#"{"text":"a has 2"}"#, r#"{"text":"a has a key"}"#, r#"{"text":"shop had 1"}"#];
        assert_eq!(posted, expected);
    }
}
