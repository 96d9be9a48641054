//! Opens the sink or the subscription that an entry of `sinks:` describes.

use std::time::Duration;

use watchpost_config::Tuning;
use watchpost_queue::{
    Sink, Subscription,
    http::Http,
    pubsub::{PubSub, PubSubSubscription},
    sqs::{Sqs, SqsSubscription},
    stdout::Stdout,
};

pub async fn sink(settings: &watchpost_config::Sink, tuning: &Tuning) -> anyhow::Result<Box<dyn Sink>> {
    let timeout = *tuning.send_timeout;
    Ok(match settings {
        watchpost_config::Sink::Sqs(sqs) => Box::new(Sqs::open(sqs, timeout).await),
        watchpost_config::Sink::PubSub(pubsub) => Box::new(PubSub::open(pubsub, timeout).await?),
        watchpost_config::Sink::Http(http) => Box::new(Http::open(http, timeout).await?),
        watchpost_config::Sink::Stdout {} => Box::new(Stdout),
    })
}

pub async fn subscription(settings: &watchpost_config::Sink, tuning: &Tuning) -> anyhow::Result<Box<dyn Subscription>> {
    // Long enough to finish a batch and say so.
    let hold = *tuning.function_timeout + Duration::from_secs(10);
    Ok(match settings {
        watchpost_config::Sink::Sqs(sqs) => Box::new(SqsSubscription::open(sqs, hold).await?),
        watchpost_config::Sink::PubSub(pubsub) => Box::new(PubSubSubscription::open(pubsub).await?),
        _ => anyhow::bail!("it is no queue, so there is nothing to pull from"),
    })
}
