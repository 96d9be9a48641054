//! CloudEvents over HTTP, in structured mode.

mod transport;

use std::{env, path::Path, time::Duration};

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use futures::future::join_all;
use reqwest::{
    Client, ClientBuilder,
    header::{self, CONTENT_TYPE, HeaderMap, HeaderName},
};
use watchpost_config::{HeaderValue, HttpSink, SecretUrl, TextOr, WebUrl};
use watchpost_http::{
    client::{CLOUD_EVENT, Redactions, Reply, exchange},
    tls,
};

use crate::{Error, Limits, Message, Sink, Verdict};

/// Posts one event a request.
pub struct Http {
    client: Client,
    settings: HttpSink,
}

impl Http {
    /// Fails if the CA, the URL or a header's value can't be read.
    pub async fn open(settings: &HttpSink, timeout: Duration) -> Result<Self, Error> {
        let open = async {
            let client = match &settings.ca_file {
                Some(path) => client_trusting(path).await.with_context(|| format!("can't use {}", path.display()))?,
                None => tls::client(),
            };
            let sink = Self { client: client.timeout(timeout).build()?, settings: settings.clone() };
            url_of(settings).await?;
            sink.headers().await.map(|_| sink)
        };
        open.await.map_err(|error| Error(format!("{error:#}")))
    }

    async fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, source) in &self.settings.headers {
            let text = read(source).await.with_context(|| format!("header {name}"))?;
            let mut value = header::HeaderValue::try_from(text.trim()).with_context(|| format!("header {name}"))?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).with_context(|| format!("header {name:?}"))?, value);
        }
        headers.insert(CONTENT_TYPE, header::HeaderValue::from_static(CLOUD_EVENT));
        Ok(headers)
    }

    async fn post(&self, message: &Message) -> anyhow::Result<Verdict> {
        let url = url_of(&self.settings).await?;
        let headers = self.headers().await?;
        let mut redactions = Redactions::of_request(&url, self.settings.url.map().is_some(), &headers);
        if message.event().is_some_and(|event| event.object.kind == "Secret") {
            redactions.include_the_body();
        }
        let request = self.client.post(url.as_str()).headers(headers).body(message.body.clone());
        Ok(exchange(request, &redactions).await.map_or_else(Verdict::target_down, |reply| judge(&reply)))
    }
}

async fn url_of(settings: &HttpSink) -> anyhow::Result<WebUrl> {
    let text = match &settings.url {
        TextOr::Text(url) => return Ok(url.clone()),
        TextOr::Map(SecretUrl::Env(name)) => read_variable(name),
        TextOr::Map(SecretUrl::File(path)) => read_file(path).await,
    };
    text.context("url")?.trim().parse().map_err(|problem| anyhow!("url: {problem}"))
}

async fn read(source: &TextOr<String, HeaderValue>) -> anyhow::Result<String> {
    match source {
        TextOr::Text(text) | TextOr::Map(HeaderValue::Value(text)) => Ok(text.clone()),
        TextOr::Map(HeaderValue::Env(name)) => read_variable(name),
        TextOr::Map(HeaderValue::File(path)) => read_file(path).await,
    }
}

fn read_variable(name: &str) -> anyhow::Result<String> {
    env::var(name).ok().with_context(|| format!("${name} is not set"))
}

async fn read_file(path: &Path) -> anyhow::Result<String> {
    tokio::fs::read_to_string(path).await.with_context(|| format!("can't read {}", path.display()))
}

async fn client_trusting(ca_file: &Path) -> anyhow::Result<ClientBuilder> {
    tls::client_trusting(&tokio::fs::read(ca_file).await?)
}

#[async_trait]
impl Sink for Http {
    fn limits(&self) -> Limits {
        Limits { batch: 1, calls: 16, message_bytes: self.settings.max_message_bytes.unwrap_or(1 << 20) }
    }

    async fn send(&self, batch: &[Message]) -> Vec<Verdict> {
        let attempts = join_all(batch.iter().map(|message| self.post(message))).await;
        attempts
            .into_iter()
            .map(|attempt| attempt.unwrap_or_else(|error| Verdict::target_down(format!("{error:#}"))))
            .collect()
    }
}

fn judge(reply: &Reply) -> Verdict {
    if reply.status.is_success() {
        Verdict::Delivered
    } else if reply.blames_the_message() {
        Verdict::MessageFailed(reply.to_string())
    } else {
        Verdict::TargetDown { reason: reply.to_string(), retry_after: reply.retry_after }
    }
}
