use serde_json::{Value, json};
use watchpost_lab::{
    Fault, Lab, Lambda, becomes,
    burst::Burst,
    ec2::{self, Ec2, Instance},
    kube::Kube,
    sqs::Sqs,
};

use super::{STDOUT, config};
use crate::support::{current_events, sorted, text};

const KEYS: &str = "labels: [team]";

/// Ten Nodes in two teams, and their `added` events.
async fn ten_nodes(lab: &Lab, kube: &Kube, ec2: &Ec2) -> ([Instance; 10], Vec<Value>) {
    let vms = ec2.launch().await;
    for (number, vm) in vms.iter().enumerate() {
        kube.create_node(&format!("n{number}"), &vm.provider_id(), json!({"team": (number % 2).to_string()})).await;
    }
    (vms, current_events(lab, kube, &config(STDOUT, KEYS)).await)
}

fn messages(events: &[Value]) -> Vec<(&str, String)> {
    events.iter().map(|event| (text(event, "/partitionkey"), event.to_string())).collect()
}

#[tokio::test]
async fn a_batch_shares_one_read_and_one_write_for_each_set_of_tags() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let (vms, events) = ten_nodes(&lab, &kube, &ec2).await;
    let tagger = Lambda::deploy(&lab, &sqs, "node-tagger", &config(STDOUT, KEYS), 60).await;

    // More often than the SDK itself tries.
    let throttled = Fault::Answer(ec2::error(503, "RequestLimitExceeded", "slow down"));
    let throttled = ec2.proxy.inject(|_| true, throttled).times(4);
    assert_eq!(tagger.invoke(&sqs, &messages(&events)).await, [0; 0]);
    assert_eq!(ec2::numbered(&throttled.fired(4).await, "Filter.1.Value.", "").len(), 10, "it is not split");
    assert_eq!((ec2.calls("DescribeTags").len(), ec2.writes().len()), (1, 2));
    assert_eq!([ec2.tags(&vms[8]).await, ec2.tags(&vms[9]).await], ["Name=vm team=0", "Name=vm team=1"]);
}

#[tokio::test]
async fn a_shared_call_that_finds_ec2_down_is_not_split() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let (_, events) = ten_nodes(&lab, &kube, &ec2).await;
    let tagger = Lambda::deploy(&lab, &sqs, "node-tagger", &config(STDOUT, KEYS), 60).await;
    let down = ec2.proxy.inject(|_| true, Fault::Answer(ec2::error(500, "InternalError", "oops")));
    assert_eq!(tagger.invoke(&sqs, &messages(&events)).await.len(), 10);
    assert_eq!(down.count(), 3, "the SDK's own attempts, and no more");
}

#[tokio::test]
async fn a_write_that_is_throttled_until_the_deadline_fails_only_its_own_events() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let (vms, events) = ten_nodes(&lab, &kube, &ec2).await;
    let tagger = Lambda::deploy(&lab, &sqs, "node-tagger", &config(STDOUT, KEYS), 15).await;
    let odd = vms[1].id.clone();
    let throttled = Fault::Answer(ec2::error(503, "RequestLimitExceeded", "slow down"));
    ec2.proxy.inject(move |call| ec2::is_write(call) && call.mentions(&odd), throttled);
    assert_eq!(tagger.invoke(&sqs, &messages(&events)).await, [1, 3, 5, 7, 9]);
}

#[tokio::test]
async fn a_burst_past_ec2s_buckets_fails_no_event() {
    let lab = Lab::default();
    let (sqs, ec2) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab));
    let burst = Burst::of::<100>(&lab, &sqs, &ec2, || ec2.use_up_the_writes()).await;
    assert!(ec2.throttled() > 0, "the burst must meet the limit");
    assert_eq!([burst.failed_events, burst.dead_letters, burst.wrong_tags], [0; 3]);
}

#[tokio::test]
async fn one_failing_node_in_a_batch_of_ten_holds_back_only_its_own_group() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let (vms, events) = ten_nodes(&lab, &kube, &ec2).await;
    let config = config(&sqs.create("tags").await, KEYS);
    for (group, body) in messages(&events) {
        sqs.put("tags", group, &body).await;
    }
    let bad = vms[4].id.clone();
    let denied = Fault::Answer(ec2::error(403, "UnauthorizedOperation", "not this one"));
    let fault = ec2.proxy.inject(move |call| ec2::is_write(call) && call.mentions(&bad), denied).times(2);

    let tagger = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;
    becomes(0, async || sqs.depth("tags").await).await;
    assert_eq!(ec2::numbered(&fault.fired(1).await, "ResourceId.", "").len(), 5, "it spoiled a shared call");
    let outcomes =
        tagger.outcomes().iter().map(|line| format!("{} {}", text(line, "/object"), text(line, "/outcome"))).collect();
    let expected = (0..10).map(|number| format!("Node/n{number} changed")).chain(["Node/n4 failed".into()]);
    assert_eq!(sorted(outcomes), sorted(expected.collect()));
    assert_eq!(ec2.tags(&vms[4]).await, "Name=vm team=0");
}

#[tokio::test]
async fn lambda_replies_before_its_deadline_with_what_is_unfinished() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let (vms, events) = ten_nodes(&lab, &kube, &ec2).await;
    let tagger = Lambda::deploy(&lab, &sqs, "node-tagger", &config(STDOUT, KEYS), 10).await;
    let slow = vms[1].id.clone();
    let hang = ec2.proxy.inject(move |call| call.mentions(&slow), Fault::Hang);

    let one_group: Vec<_> = events[..3].iter().map(|event| ("all", event.to_string())).collect();
    assert_eq!(tagger.invoke(&sqs, &one_group).await, [1, 2]);
    hang.fired(1).await;
    assert!(tagger.log().contains("stopped at the deadline"));
}

#[tokio::test]
async fn an_unreadable_message_fails_alone_and_ends_as_a_dead_letter() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let (vms, events) = ten_nodes(&lab, &kube, &ec2).await;
    let config = config(&sqs.create("tags").await, KEYS);
    for body in [events[0].to_string(), "{not an event".into(), events[1].to_string()] {
        sqs.put("tags", "one-group", &body).await;
    }
    let tagger = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;

    becomes(0, async || sqs.depth("tags").await).await;
    assert_eq!(sqs.take("tags-dead").await, ["{not an event"]);
    assert_eq!([ec2.tags(&vms[0]).await, ec2.tags(&vms[1]).await], ["Name=vm team=0", "Name=vm team=1"]);
    assert!(tagger.log().contains("unreadable event: key must be a string"));
}

#[tokio::test]
async fn a_message_that_always_fails_or_is_anothers_becomes_a_dead_letter_alone() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let (vms, mut events) = ten_nodes(&lab, &kube, &ec2).await;
    let denied = vms[0].id.clone();
    ec2.proxy.inject(move |call| call.mentions(&denied), Fault::Answer(ec2::error(403, "UnauthorizedOperation", "no")));
    events[1]["route"] = "audit".into();
    let config = config(&sqs.create("tags").await, KEYS);
    for event in &events[..4] {
        sqs.put("tags", "one-group", &event.to_string()).await;
    }
    let tagger = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;

    becomes(0, async || sqs.depth("tags").await).await;
    assert_eq!(sqs.take("tags-dead").await, [events[0].to_string(), events[1].to_string()]);
    let tags = [ec2.tags(&vms[1]).await, ec2.tags(&vms[2]).await, ec2.tags(&vms[3]).await];
    assert_eq!(tags, ["Name=vm", "Name=vm team=0", "Name=vm team=1"]);
    assert!(tagger.log().contains("is not node-tagger's"));

    crate::support::invoke(&lab, &config, "node-tagger", None, &[&events[1]]).await;
    assert_eq!(ec2.tags(&vms[1]).await, "Name=vm team=1", "`invoke` takes any route's events");
}
