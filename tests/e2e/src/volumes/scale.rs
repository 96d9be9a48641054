use futures::{StreamExt, stream};
use serde_json::json;
use watchpost_lab::{
    Call, Fault, Lab,
    google::{self, Google, ZONE, sets_labels},
    kube::Kube,
};

use super::{bound_claim, config, create_claim, csi, label_namespace};
use crate::support::{event_for, invoke, statuses};

#[tokio::test]
async fn the_next_try_for_a_large_namespace_goes_on_from_the_page_that_failed() {
    let lab = Lab::default();
    let (kube, google) = tokio::join!(Kube::start(&lab), Google::start(&lab));
    // Claims that are not bound fill the first page, so that the two disks are on different ones.
    let fillers: Vec<_> = (0..400).map(|number| format!("filler-{number}")).collect();
    stream::iter(&fillers).for_each_concurrent(8, |name| create_claim(&kube, name, json!({}))).await;
    for name in ["a-first", "z-last"] {
        bound_claim(&kube, name, json!({}), csi("pd.csi.storage.gke.io", &google.create_disk(ZONE, name, ""))).await;
    }
    label_namespace(&kube, json!({"centre": "1"})).await;
    let is_on_last = |call: &Call| sets_labels(call) && call.mentions("z-last");
    google.proxy.inject(is_on_last, Fault::Answer(google::error(503, "backendError", "down"))).times(1);

    let event = event_for("Namespace", None, "default");
    let outcomes = invoke(&lab, &config(&kube, "{stdout: {}}"), "volume-tagger", None, &[&event; 3]).await;
    assert_eq!(statuses(&outcomes), ["failed", "changed", "unchanged"]);
    assert_eq!([google.labels("a-first"), google.labels("z-last")], ["centre=1"; 2]);
    let reads_of_first = google.proxy.calls(|call| call.method == "GET" && call.mentions("a-first"));
    assert_eq!(reads_of_first.len(), 2, "the second try skipped it, and the third began anew");
}
