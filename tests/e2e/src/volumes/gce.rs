use serde_json::json;
use watchpost_lab::{
    Fault, Lab,
    google::{Google, REGION, ZONE, sets_labels},
    kube::Kube,
};

use super::{bound_claim, claim_event, config, csi};
use crate::support::{invoke, statuses};

const DRIVER: &str = "pd.csi.storage.gke.io";

#[tokio::test]
async fn fault_15_a_label_written_between_our_read_and_our_write_survives_on_a_regional_disk() {
    let lab = Lab::default();
    let (kube, google) = tokio::join!(Kube::start(&lab), Google::start(&lab));
    bound_claim(&kube, "data", json!({"team": "A"}), csi(DRIVER, &google.create_disk(REGION, "disk", ""))).await;
    let config = config(&kube, "{stdout: {}}");
    let event = claim_event("data");
    let held = google.proxy.inject(sets_labels, Fault::Delay).times(1);
    let edit_meanwhile = async {
        held.fired(1).await;
        google.set_label("disk", "theirs", "1");
        held.clear();
    };
    let twice = [&event; 2];
    let (outcomes, ()) = tokio::join!(invoke(&lab, &config, "volume-tagger", None, &twice), edit_meanwhile);
    assert_eq!(statuses(&outcomes), ["changed", "unchanged"]);
    assert_eq!(google.labels("disk"), "team=a theirs=1");
}

/// These tests need Google's emulator.
mod pubsub {
    use watchpost_lab::{becomes, pubsub::PubSub};

    use super::*;
    use crate::volumes::{KEYS, VOLUMES, label_claim, label_namespace};

    #[tokio::test]
    async fn both_taggers_label_disks_and_a_persistent_volume_never_gets_its_nodes() {
        let lab = Lab::default();
        let (kube, pubsub, google) = tokio::join!(Kube::start(&lab), PubSub::start(&lab), Google::start(&lab));
        let config = format!(
            "cluster: lab
clusters: {{lab: {{google: {{project: lab}}}}}}
sinks: {{nodes: {}, volumes: {}}}
functions:
  node-tagger: {{sink: nodes, labels: [team], also: [volumes, networkInterfaces]}}
  volume-tagger: {{sink: volumes, {KEYS}}}",
            pubsub.create("nodes").await,
            pubsub.create("volumes").await,
        );
        let provider_id = google.launch("vm");
        google.attach("vm", Some(&google.create_disk(ZONE, "boot", "")), true);
        google.attach("vm", None, true);
        let zonal = google.create_disk(ZONE, "zonal", r#"{"kubernetes.io/created-for/pv/name": "zonal"}"#);
        let regional = google.create_disk(REGION, "regional", "");
        google.attach("vm", Some(&zonal), true);
        google.attach("vm", Some(&regional), false);
        google.create_disk(ZONE, "in-tree", "");
        bound_claim(&kube, "zonal", json!({}), csi(DRIVER, &zonal)).await;
        bound_claim(&kube, "regional", json!({"team": "Claim"}), csi(DRIVER, &regional)).await;
        bound_claim(&kube, "in-tree", json!({"team": "old"}), json!({"gcePersistentDisk": {"pdName": "in-tree"}}))
            .await;
        let zone = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "europe-west1-b"}}});
        kube.patch(&format!("{VOLUMES}/in-tree"), zone).await;
        kube.create_node("worker", &provider_id, json!({"team": "node"})).await;

        let _all =
            ["work node-tagger", "work volume-tagger", "forward"].map(|args| lab.watchpost(&kube, &config, args));
        let labels = async || ["vm", "boot", "zonal", "regional", "in-tree"].map(|name| google.labels(name));
        becomes(["team=node", "team=node", "", "team=claim", "team=old"], labels).await;
        label_claim(&kube, "regional", json!({"team": null})).await;
        becomes(["team=node", "team=node", "", "", "team=old"], labels).await;
        label_namespace(&kube, json!({"centre": "1"})).await;
        becomes(["team=node", "team=node", "centre=1", "centre=1", "centre=1 team=old"], labels).await;
        assert!(
            google
                .proxy
                .calls(|call| sets_labels(call) && call.mentions("/zonal/") && call.mentions("node"))
                .is_empty()
        );
    }
}
