//! A long-lived process that pulls from a queue.

use std::{collections::HashSet, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use futures::future::join_all;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::warn;
use watchpost_config::Tuning;
use watchpost_queue::{Error, Subscription};

use crate::{Outcome, Runner};

/// How many batches are handled at once, so that one slow group doesn't stall the others.
const POLLERS: usize = 4;
/// A queue may answer a long poll at once, and would otherwise be asked again as fast as it can answer.
const AFTER_AN_EMPTY_ANSWER: Duration = Duration::from_millis(100);

/// Handles messages until `stop`, and finishes those in hand.
///
/// A dry run looks once at what the queue will hand out, gives it all back, and returns.
pub async fn work(
    runner: &Runner,
    queue: &dyn Subscription,
    tuning: &Tuning,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let worked = if runner.is_dry_run() {
        peek(runner, queue, tuning, stop).await
    } else {
        join_all((0..POLLERS).map(|_| poll(runner, queue, tuning, stop))).await;
        Ok(())
    };
    queue.close().await;
    worked
}

async fn poll(runner: &Runner, queue: &dyn Subscription, tuning: &Tuning, stop: &CancellationToken) {
    let backoff = ExponentialBuilder::new().with_jitter().with_max_delay(*tuning.max_backoff / 2).without_max_times();
    let receive = || {
        (|| queue.receive(Duration::from_secs(20)))
            .retry(backoff.with_min_delay(Duration::from_millis(100)))
            .notify(|error, _| warn!(%error, "can't receive; will try again"))
    };
    while let Some(Ok((deliveries, receipt))) = stop.run_until_cancelled(receive()).await {
        if deliveries.is_empty() {
            sleep(AFTER_AN_EMPTY_ANSWER).await;
        }
        let outcomes = runner.run(&deliveries, Instant::now() + *tuning.function_timeout).await;
        let done: Vec<_> = outcomes.iter().map(Outcome::is_acknowledged).collect();
        if let Err(error) = receipt.settle(&done).await {
            warn!(%error, "can't acknowledge, so the messages will come again");
        }
    }
}

/// The dry run. Each receive brings a message nearer to the dead-letter queue, so this stops at the first repeat.
async fn peek(
    runner: &Runner,
    queue: &dyn Subscription,
    tuning: &Tuning,
    stop: &CancellationToken,
) -> Result<(), Error> {
    let mut seen = HashSet::new();
    let mut receipts = Vec::new();
    let looked = stop.run_until_cancelled(async {
        loop {
            let (deliveries, receipt) = queue.receive(Duration::from_secs(2)).await?;
            receipts.push(receipt);
            if deliveries.is_empty() || !deliveries.iter().all(|delivery| seen.insert(delivery.id.clone())) {
                return Ok(());
            }
            runner.run(&deliveries, Instant::now() + *tuning.function_timeout).await;
        }
    });
    let looked = looked.await.unwrap_or(Ok(()));
    join_all(receipts.into_iter().map(watchpost_queue::Receipt::release)).await.into_iter().chain([looked]).collect()
}
