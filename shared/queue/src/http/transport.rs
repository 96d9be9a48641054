use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use tokio::{net::TcpStream, time::timeout};
use watchpost_config::HttpSink;

use super::Http;
use crate::{Checkup, Error, Sink, Transport};

/// An endpoint that is slower than this to connect is as good as down.
const PATIENCE: Duration = Duration::from_secs(10);

#[async_trait]
impl Transport for HttpSink {
    async fn open(&self, timeout: Duration) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(Http::open(self, timeout).await?))
    }

    /// A request might be taken for an event, so this only connects.
    async fn examine(&self, name: &str, checkup: &mut Checkup) {
        checkup.section(format_args!("Sink {name}"), "no credentials");
        let opened = Http::open(self, PATIENCE).await.map(|_| "its headers and CA can be read");
        checkup.check(opened, "provide it here as in the forwarder's Pod, or correct the sink");

        let host = self.url.host_str().unwrap_or_default();
        let address = format!("{host}:{}", self.url.port_or_known_default().unwrap_or_default());
        let connect = async { anyhow::Ok(timeout(PATIENCE, TcpStream::connect(&address)).await??) };
        let connected = connect.await.with_context(|| format!("can't connect to {address}"));
        checkup
            .check(connected.map(|_| format!("{address} takes connections")), "correct `url`, or start the endpoint");
    }
}
