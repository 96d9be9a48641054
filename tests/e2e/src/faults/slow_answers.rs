//! An answer that is slow on purpose is no fault.

use watchpost_lab::{Lab, eventually, sqs::Sqs};

/// The SDK gives up on an upload that has stalled for five seconds, and a long poll is silent for twenty.
#[tokio::test]
async fn a_worker_waits_out_a_long_poll_on_a_quiet_queue() {
    let lab = Lab::default();
    let sqs = Sqs::start(&lab).await;
    let sink = sqs.create("quiet").await;
    let config = format!("{{sinks: {{out: {sink}}}, functions: {{node-tagger: {{sink: out, labels: [team]}}}}}}");
    let _worker = lab.start(&mut lab.watchpost_command(&config, "work node-tagger"));

    let polls = || sqs.proxy.calls(|call| call.header("x-amz-target").ends_with(".ReceiveMessage"));
    let second = eventually("a second poll", async || polls().into_iter().nth(1)).await;
    assert!(second.header("amz-sdk-request").contains("attempt=1"), "the first poll was cut off and tried again");
}
