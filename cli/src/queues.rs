//! Opens the sink that an entry of `sinks:` describes.

use watchpost_config::Tuning;
use watchpost_queue::{Sink, http::Http, pubsub::PubSub, sqs::Sqs, stdout::Stdout};

pub async fn sink(settings: &watchpost_config::Sink, tuning: &Tuning) -> anyhow::Result<Box<dyn Sink>> {
    let timeout = *tuning.send_timeout;
    Ok(match settings {
        watchpost_config::Sink::Sqs(sqs) => Box::new(Sqs::open(sqs, timeout).await),
        watchpost_config::Sink::PubSub(pubsub) => Box::new(PubSub::open(pubsub, timeout).await?),
        watchpost_config::Sink::Http(http) => Box::new(Http::open(http, timeout).await?),
        watchpost_config::Sink::Stdout {} => Box::new(Stdout),
    })
}
