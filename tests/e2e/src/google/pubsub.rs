//! Pub/Sub as the queue. These tests need Google's emulator.

use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Fault, Lab, becomes, eventually,
    google::{self, Google, sets_labels},
    kube::Kube,
    pubsub::{self, PubSub},
};

use super::{config, node_event};
use crate::{
    namespace_values,
    support::{statuses, text},
};

async fn labels_follow_the_node(kube: &Kube, google: &Google) {
    let provider_id = google.launch("vm");
    google.set_label("vm", "goog-gke-node", "");
    // Another tool wrote this label, so it stays until the Node has a label of that name.
    google.set_label("vm", "example-com_tier", "old");
    let limited =
        google.proxy.inject(sets_labels, Fault::Answer(google::error(403, "rateLimitExceeded", "slow down"))).times(1);
    // The function waits out a rate limit itself, and leaves a denial to the queue.
    let denied = google.proxy.inject(sets_labels, Fault::Answer(google::error(403, "forbidden", "not yet"))).times(1);

    kube.create_node("worker", &provider_id, json!({"team": "1.2.3"})).await;
    becomes("example-com_tier=old goog-gke-node= team=1-2-3", async || google.labels("vm")).await;
    kube.label_node("worker", json!({"team": null, "example.com/tier": "Prod"})).await;
    becomes("example-com_tier=prod goog-gke-node=", async || google.labels("vm")).await;
    assert_eq!([limited.count(), denied.count()], [1, 1]);
}

#[tokio::test]
async fn labels_follow_the_node_by_push_to_serve() {
    let lab = Lab::default();
    let (kube, pubsub, google) = tokio::join!(Kube::start(&lab), PubSub::start(&lab), Google::start(&lab));
    let config = config(&pubsub.create("labels").await);
    let server = lab.start(&mut lab.watchpost_command(&config, "serve node-tagger --auth none --listen 127.0.0.1:0"));
    pubsub.subscribe("pushed", "labels", Some(&format!("http://{}/", server.address().await))).await;
    let _forwarder = lab.watchpost(&kube, &config, "forward");
    labels_follow_the_node(&kube, &google).await;

    let message = pubsub.take("labels").await.remove(0);
    let event: Value = serde_json::from_str(text(&message, "/data")).unwrap();
    assert_eq!(message["orderingKey"], "lab/Node/worker");
    for attribute in ["specversion", "id", "source", "type", "subject", "route"] {
        assert_eq!(message["attributes"][format!("ce-{attribute}")], event[attribute]);
    }
}

#[tokio::test]
async fn labels_follow_the_node_by_pull() {
    let lab = Lab::default();
    let (kube, pubsub, google) = tokio::join!(Kube::start(&lab), PubSub::start(&lab), Google::start(&lab));
    let config = config(&pubsub.create("labels").await);
    let mut worker = lab.start(&mut lab.watchpost_command(&config, "work node-tagger"));
    let _forwarder = lab.watchpost(&kube, &config, "forward");
    labels_follow_the_node(&kube, &google).await;
    worker.stop().await;
    assert_eq!(statuses(&worker.outcomes()), ["failed", "changed", "changed"]);
}

#[tokio::test]
async fn a_worker_keeps_each_keys_order_while_other_keys_move_on() {
    let lab = Lab::default();
    let (pubsub, google) = tokio::join!(PubSub::start(&lab), Google::start(&lab));
    let config = config(&pubsub.create("labels").await);
    let (slow, quick) = (google.launch("slow"), google.launch("quick"));
    let held = google.proxy.inject(|call| sets_labels(call) && call.mentions("/slow/"), Fault::Delay).times(1);
    // More than one batch, and all there before the worker starts.
    for team in 0..25 {
        pubsub.put("labels", "slow", &node_event(&slow, &team.to_string()).to_string()).await;
    }
    let _worker = lab.start(&mut lab.watchpost_command(&config, "work node-tagger"));
    held.fired(1).await;
    pubsub.put("labels", "quick", &node_event(&quick, "a").to_string()).await;
    becomes("team=a", async || google.labels("quick")).await;
    assert_eq!(google.labels("slow"), "");

    held.clear();
    becomes("team=24", async || google.labels("slow")).await;
    let written = google.proxy.calls(|call| sets_labels(call) && call.mentions("/slow/"));
    assert!(written.iter().map(|call| text(&call.json(), "/labels/team").parse::<u8>().unwrap()).is_sorted());
}

#[tokio::test]
async fn a_refused_key_resumes_and_a_missing_subscription_is_named() {
    let lab = Lab::default();
    let (kube, pubsub) = tokio::join!(Kube::start(&lab), PubSub::start(&lab));
    let config = config(&pubsub.create("labels").await);
    let lost = lab.start(
        &mut lab.watchpost_command(&config.edited("subscriptions/labels", "subscriptions/lost"), "work node-tagger"),
    );
    lost.logs(&["can't receive", "NOT_FOUND"]).await;

    pubsub.divert(&lab);
    pubsub.proxy.inject(|_| true, Fault::Answer(pubsub::error(3))).times(1);
    let forwarder = lab.watchpost(&kube, &config, "forward");
    kube.create_node("worker", "", json!({})).await;
    forwarder.logs(&["INVALID_ARGUMENT", "it stays owed"]).await;
    eventually("the event", async || pubsub.take("labels").await.pop()).await;
}

#[tokio::test]
async fn namespace_values_runs_over_pubsub_unchanged() {
    let lab = Lab::default();
    let (kube, pubsub) = tokio::join!(namespace_values::cluster(&lab), PubSub::start(&lab));
    let config = namespace_values::config(&kube, &pubsub.create("values").await, "");
    let _both = ["work namespace-values", "forward"].map(|args| lab.watchpost(&kube, &config, args));
    namespace_values::values_follow_the_namespace(&kube).await;
}
