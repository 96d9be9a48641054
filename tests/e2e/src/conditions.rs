//! Conditions, with the API server's own CEL as the judge, and what a user sees of one that fails.

mod oracle;

use serde_json::json;
use watchpost_lab::{
    Edit, Lab,
    kube::{CONFIG_MAPS, Kube},
};

use crate::support::{comes_to_say, config_map};

#[tokio::test]
async fn an_object_on_which_when_fails_is_not_sent_and_shows_everywhere_until_it_is_mended() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = "
cluster: c
checkpoint: {secret: default/state}
tuning: {checkpointInterval: 1s}
sinks: {out: {stdout: {}}}
routes:
  - {name: old, watch: {apiVersion: v1, kind: ConfigMap, namespaces: [default]}, when: int(object.data.key) > 30, sink: out}
";
    kube.create(CONFIG_MAPS, config_map("kept", "never")).await;
    kube.create(CONFIG_MAPS, config_map("stale", "40")).await;
    let once = lab.watchpost(&kube, &config.edited("{secret: default/state}", "none"), "forward --once").fails().await;
    assert!(once.contains("`when` has no answer for 1 of its objects"), "{once}");
    let mut forwarder = lab.watchpost(&kube, config, "forward");

    let failure = ["ConfigMap/default/kept", "`int(object.data.key)` fails"];
    assert!(comes_to_say(|| lab.watchpost(&kube, config, "status -o text"), &failure).await);
    assert!(!comes_to_say(|| lab.watchpost(&kube, config, "doctor"), &failure).await, "doctor must exit with 1");
    comes_to_say(|| lab.watchpost(&kube, config, "explain configmap/kept"), &failure[1..]).await;

    kube.patch(&format!("{CONFIG_MAPS}/kept"), json!({"data": {"key": "1"}})).await;
    assert!(comes_to_say(|| lab.watchpost(&kube, config, "doctor"), &["no event was stuck"]).await);
    forwarder.stop().await;
    let sent = forwarder.stdout();
    assert!(sent.contains("stale") && !sent.contains("kept"), "{sent}");
}
