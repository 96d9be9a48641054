//! The fault suite. Each test runs one seeded workload through the real pipeline, with one fault
//! that fires on something observed, and must end where the workload says: where a clean run does.
//!
//! `WATCHPOST_TEST_SEED` picks another workload.

mod api_server;
mod broker;
mod forwarder;
mod pipeline;
mod queue;
mod slow_answers;
mod workload;

use watchpost_lab::sqs::Sqs;

use pipeline::Pipeline;

/// This is what makes the workload's own model the reference for every faulted run.
#[tokio::test]
async fn two_clean_runs_end_alike_and_as_the_workload_asked() {
    let mut ends = Vec::new();
    for _ in 0..2 {
        let mut pipeline = Pipeline::<Sqs>::start("").await;
        pipeline.churn(30).await;
        ends.push(pipeline.settle().await);
    }
    assert_eq!(ends[0], ends[1]);
    assert!(ends[0].tags.len() > 1 && ends[0].audited.len() > 1, "the workload leaves something to compare");
}

/// The events that the audit queue must have after [`Pipeline::one_of_each`], sorted.
const ONE_OF_EACH: [&str; 5] = ["added n2", "changed n0", "deleted n1", "deleted n2", "deleted n3"];
