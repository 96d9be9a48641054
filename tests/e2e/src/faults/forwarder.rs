//! The forwarder dies or freezes.

use watchpost_lab::{
    Fault, Signal, eventually,
    sqs::{self, Sqs},
};

use super::{ONE_OF_EACH, Pipeline};
use crate::{
    saved::Saved,
    support::{name, sorted, summary, text},
};

#[tokio::test]
async fn fault_02_changes_while_it_is_down_are_all_reported() {
    let mut pipeline = Pipeline::<Sqs>::start("").await;
    pipeline.workload.delete(&pipeline.kube, "n4").await;
    pipeline.settle().await;
    pipeline.saved().await;
    let tagger_events = pipeline.published("tags").len();

    pipeline.forwarder.kill().await;
    pipeline.one_of_each().await;
    pipeline.workload.create(&pipeline.kube, "n4", "new").await;
    pipeline.forwarder = pipeline.another_forwarder();
    pipeline.settle().await;

    assert_eq!(sorted(summary(&pipeline.news()[1..])), sorted([&ONE_OF_EACH[..], &["added n4"]].concat()));
    assert_eq!(sorted(summary(&pipeline.published("tags")[tagger_events..])), ["added n2", "added n4", "changed n0"]);
}

#[tokio::test]
async fn fault_02_a_flip_back_that_the_checkpoint_missed_is_sent_though_the_history_is_gone() {
    let mut pipeline = Pipeline::<Sqs>::start("").await;
    let no_saves = pipeline.kube.proxy.inject(|call| call.method == "PUT", Fault::Hang);
    pipeline.set_team("n0", "unsaved").await;
    pipeline.settle().await;
    no_saves.fired(1).await;
    pipeline.forwarder.kill().await;
    no_saves.clear();

    pipeline.set_team("n0", "first").await;
    pipeline.kube.kill().await;
    pipeline.kube.restart(&pipeline.lab).await;
    pipeline.forwarder = pipeline.another_forwarder();
    pipeline.forwarder.logs(&["the watch history has expired"]).await;
    pipeline.settle().await;
    assert_eq!(summary(pipeline.news()), ["changed n0", "resynced n0"]);
}

#[tokio::test]
async fn fault_10_a_frozen_leader_stands_down_and_undoes_nothing() {
    let mut pipeline = Pipeline::<Sqs>::start_with("leaseDuration: 9s", "--leader-elect", &[]).await;
    let standby = pipeline.another_forwarder();
    standby.logs(&["standing by"]).await;
    let late_send = pipeline.broker.proxy.inject(sqs::publishes_to("tags"), Fault::Delay).times(1);
    let late_save =
        pipeline.kube.proxy.inject(|call| call.method == "PUT" && call.mentions("/secrets/"), Fault::Delay).times(1);
    pipeline.set_team("n0", "older").await;
    let late_event = sqs::events_in(&late_send.fired(1).await).remove(0);
    late_save.fired(1).await;

    pipeline.forwarder.signal(Signal::STOP);
    let frozen = std::mem::replace(&mut pipeline.forwarder, standby);
    pipeline.forwarder.logs(&["opened the checkpoint"]).await;
    pipeline.settle().await;
    pipeline.set_team("n0", "newer").await;
    pipeline.settle().await;
    pipeline.saved().await;
    let handled = |pipeline: &Pipeline<Sqs>| {
        pipeline.worker.outcomes().iter().filter(|line| line["id"] == late_event["id"]).count()
    };
    let (saved, audited, handled_before) =
        (Saved::in_secrets(&pipeline.kube).await, pipeline.published("audit").len(), handled(&pipeline));

    late_send.clear();
    late_save.clear();
    frozen.signal(Signal::CONT);
    frozen.logs(&["lost the Lease"]).await;
    frozen.logs(&["standing by"]).await;
    eventually("the late event", async || (handled(&pipeline) > handled_before).then_some(())).await;
    pipeline.settle().await;

    assert_eq!((name(&late_event), text(&late_event, "/data/metadata/labels/team")), ("n0", "older"));
    assert_eq!(pipeline.published("audit").len(), audited, "the old leader sent more");
    assert_eq!(Saved::in_secrets(&pipeline.kube).await.objects, saved.objects);
}
