use std::time::Duration;

use async_trait::async_trait;
use watchpost_config::HttpSink;

use watchpost_http::client::connects;

use super::Http;
use crate::{Error, Sink, Transport};
use watchpost_checkup::Checkup;

#[async_trait]
impl Transport for HttpSink {
    async fn open(&self, timeout: Duration) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(Http::open(self, timeout).await?))
    }

    async fn examine(&self, name: &str, checkup: &mut Checkup) {
        checkup.section(format_args!("Sink {name}"), "no credentials");
        // Nothing is sent, so the timeout doesn't matter.
        let opened = Http::open(self, Duration::ZERO).await.map(|_| "its headers and CA can be read");
        checkup.check(opened, "provide it here as in the forwarder's Pod, or correct the sink");

        if let Ok(url) = super::url_of(self).await {
            checkup.check(connects(&url, self.url.map().is_some()).await, "correct `url`, or start the endpoint");
        }
    }
}
