//! The queue fails, repeats itself or carries poison. Those that hold for any broker run on each.

use std::collections::BTreeSet;

use serde_json::json;
use watchpost_lab::{
    Edit, Fault, becomes, ec2, eventually,
    kube::NODES,
    sqs::{self, Sqs},
};

use super::{Pipeline, api_server::cut_off, broker::Broker};
use crate::support::{name, summary, text};

macro_rules! on_each_broker {
    ($($test:ident),+) => {
        mod on_sqs {
            $(#[tokio::test] async fn $test() { super::$test::<watchpost_lab::sqs::Sqs>().await })+
        }
        mod on_pubsub {
            $(#[tokio::test] async fn $test() { super::$test::<watchpost_lab::pubsub::PubSub>().await })+
        }
    };
}

on_each_broker!(
    fault_01_a_change_arrives_though_the_forwarder_dies_mid_publish,
    fault_08_an_outage_past_the_watch_history_loses_nothing,
    fault_12_repeats_and_latecomers_change_nothing,
    fault_14_a_value_that_flips_back_is_three_events
);

async fn fault_01_a_change_arrives_though_the_forwarder_dies_mid_publish<B: Broker>() {
    let mut pipeline = Pipeline::<B>::start("").await;
    for (fault, team, copies) in [(Fault::Hang, "before", 1), (Fault::LoseReply, "after", 2)] {
        let held = pipeline.broker.proxy().inject(|call| B::publishes_to("audit", call), fault).times(1);
        pipeline.set_team("n0", team).await;
        let id = B::events_in(&held.fired(1).await)[0]["id"].clone();
        pipeline.forwarder.kill().await;
        pipeline.forwarder = pipeline.another_forwarder();

        becomes(copies, async || pipeline.published("audit").iter().filter(|event| event["id"] == id).count()).await;
        pipeline.settle().await;
        pipeline.saved().await;
    }
}

async fn fault_08_an_outage_past_the_watch_history_loses_nothing<B: Broker>() {
    // Room for three or four payloads in each of the two outboxes.
    let mut pipeline = Pipeline::<B>::start("outboxBytes: 2000, sendTimeout: 2s").await;
    let publishes = |call: &_| B::publishes_to("tags", call) || B::publishes_to("audit", call);
    let [down, throttled] = B::refusals().map(Fault::Answer);
    let faults = [down, throttled, Fault::Hang].map(|fault| pipeline.broker.proxy().inject(publishes, fault));
    for (round, fault) in faults.iter().enumerate() {
        pipeline.churn(40).await;
        fault.fired(2).await;
        let objects_ever = pipeline.workload.ever_left.len() + pipeline.workload.live().count();
        let backlog = pipeline.forwarder.metric("backlog").await;
        assert!(
            (5.0..=2.0 * f64::from(u8::try_from(objects_ever).unwrap())).contains(&backlog),
            "a backlog of {backlog}"
        );
        assert!(pipeline.forwarder.metric("outbox_bytes").await <= 2000.0);
        if round < 2 {
            fault.clear();
        }
    }
    let away = cut_off(&pipeline.kube).await;
    pipeline.churn(10).await;
    pipeline.kube.kill().await;
    pipeline.kube.restart(&pipeline.lab).await;
    away.clear();
    pipeline.forwarder.logs(&["the watch history has expired"]).await;

    faults[2].clear();
    pipeline.settle().await;
}

#[tokio::test]
async fn fault_09_a_failed_entry_is_not_overtaken_and_an_oversized_one_blocks_nothing() {
    let mut pipeline = Pipeline::<Sqs>::start("").await;
    let spoils = |call: &_| sqs::publishes_to("audit")(call) && watchpost_lab::Call::mentions(call, "deleted");
    let partial = pipeline.broker.proxy.inject(spoils, sqs::fail_entries("deleted", "InternalError"));
    pipeline.one_of_each().await;
    pipeline.set_team("n5", "last").await;
    partial.fired(6).await;
    eventually("the other groups", async || {
        summary(&pipeline.published("audit")).contains(&"changed n5".into()).then_some(())
    })
    .await;
    partial.clear();
    pipeline.settle().await;

    pipeline.forwarder.stop().await;
    pipeline.config = pipeline.config.edited("audit.fifo'", "audit.fifo', maxMessageBytes: 4096");
    pipeline.forwarder = pipeline.another_forwarder();
    let note = async |pipeline: &Pipeline<Sqs>, note| {
        pipeline.kube.patch(&format!("{NODES}/n4"), json!({"metadata": {"annotations": {"note": note}}})).await
    };
    note(&pipeline, Some("x".repeat(5000))).await;
    pipeline.forwarder.logs(&["Node/n4", "sent without its fields"]).await;
    pipeline.forwarder.metric_reaches("events_truncated", 1.0).await;
    let oversized = pipeline.published("audit").pop().unwrap();
    assert!(oversized["truncated"] == true && oversized["data"]["metadata"]["labels"].is_null(), "{oversized}");
    note(&pipeline, None).await;
    pipeline.settle().await;
}

async fn fault_12_repeats_and_latecomers_change_nothing<B: Broker>() {
    let mut pipeline = Pipeline::<B>::start("").await;
    pipeline.churn(20).await;
    let end = pipeline.settle().await;
    // Everything again, and then the oldest events last, as a redrive would.
    let (events, first_events) = (pipeline.published("tags"), super::workload::NAMES.len());
    for event in events.iter().chain(&events[..first_events]) {
        let handled = pipeline.worker.outcomes().len();
        pipeline.broker.put("tags", text(event, "/partitionkey"), &event.to_string()).await;
        let outcome = eventually("the repeat", async || pipeline.worker.outcomes().get(handled).cloned()).await;
        assert!(["unchanged", "skipped"].contains(&text(&outcome, "/outcome")), "{outcome}");
    }
    assert_eq!(pipeline.settle().await, end);
}

#[tokio::test]
async fn fault_13_passing_errors_are_retried_and_poison_and_lasting_ones_become_dead_letters() {
    let mut pipeline = Pipeline::<Sqs>::start("").await;
    let passing = [(429, "RequestLimitExceeded"), (500, "InternalError")].map(|(status, code)| {
        pipeline.ec2.proxy.inject(ec2::is_write, Fault::Answer(ec2::error(status, code, "for now"))).times(3)
    });
    pipeline.set_team("n0", "retried").await;
    pipeline.settle().await;
    assert_eq!(passing.map(|fault| fault.count()), [3, 3]);

    let vm = pipeline.workload.vms["n1"].id.clone();
    let lasting = pipeline
        .ec2
        .proxy
        .inject(move |call| call.mentions(&vm), Fault::Answer(ec2::error(403, "UnauthorizedOperation", "no")));
    pipeline.set_team("n1", "denied").await;
    pipeline.broker.put("tags", "lab/Node/n2", "poison").await;
    pipeline.set_team("n2", "behind-poison").await;
    becomes(2, async || pipeline.broker.depth("tags-dead").await).await;
    assert!(lasting.count() >= sqs::MAX_RECEIVES);
    lasting.clear();

    let mut dead = pipeline.broker.take("tags-dead").await;
    dead.sort();
    assert_eq!((dead[0].as_str(), name(&serde_json::from_str(&dead[1]).unwrap())), ("poison", "n1"));
    pipeline.broker.put("tags", "lab/Node/n1", &dead[1]).await;
    pipeline.settle().await;
}

async fn fault_14_a_value_that_flips_back_is_three_events<B: Broker>() {
    let mut pipeline = Pipeline::<B>::start("").await;
    for team in ["A", "B", "A"] {
        pipeline.set_team("n0", team).await;
        pipeline.settle().await;
    }
    assert_eq!(pipeline.news().iter().map(|event| text(event, "/id")).collect::<BTreeSet<_>>().len(), 3);
}
