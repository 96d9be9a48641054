//! Checkpoints that the first release wrote.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, write::GzEncoder};
use serde_json::json;
use watchpost_lab::{
    Lab,
    kube::{CONFIG_MAPS, Kube, SECRETS},
};

use super::{CONFIG_MAP_ROUTE, IN_A_SECRET, config};
use crate::{
    saved::{Saved, gunzip},
    support::{config_map, summary, text},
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
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(lines.join("\n").as_bytes()).unwrap();
    gzip.finish().unwrap()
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
