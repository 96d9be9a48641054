//! CloudEvents over HTTP, in structured mode.

mod transport;

use std::{collections::BTreeMap, env, time::Duration};

use anyhow::Context;
use async_trait::async_trait;
use futures::future::join_all;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{
    Certificate, Client, Response, StatusCode,
    header::{self, CONTENT_TYPE, HeaderMap, HeaderName, RETRY_AFTER},
    redirect,
};
use watchpost_config::{HeaderValue, HttpSink, WebUrl};

use crate::{Error, Limits, Message, Sink, Verdict};

/// How much of a failure's body is read, and how much of that goes in the log.
const READ_BYTES: usize = 8 << 10;
const QUOTED_CHARS: usize = 200;

/// Posts one event a request.
pub struct Http {
    client: Client,
    url: WebUrl,
    headers: BTreeMap<String, HeaderValue>,
    message_bytes: usize,
}

impl Http {
    /// Fails if the CA or a header's value can't be read.
    pub async fn open(settings: &HttpSink, timeout: Duration) -> Result<Self, Error> {
        let open = async {
            // A redirect would carry the headers to wherever it points.
            let mut client = Client::builder().redirect(redirect::Policy::none()).timeout(timeout);
            if let Some(path) = &settings.ca_file {
                let pem = tokio::fs::read(path).await.with_context(|| format!("can't read {}", path.display()))?;
                let roots = Certificate::from_pem_bundle(&pem)?;
                anyhow::ensure!(!roots.is_empty(), "{} holds no PEM certificate", path.display());
                client = client.tls_certs_only(roots);
            }
            let sink = Self {
                client: client.build()?,
                url: settings.url.clone(),
                headers: settings.headers.clone(),
                message_bytes: settings.max_message_bytes.unwrap_or(1 << 20),
            };
            sink.headers().await.map(|_| sink)
        };
        open.await.map_err(|error| Error(format!("{error:#}")))
    }

    async fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, source) in &self.headers {
            let text = match source {
                HeaderValue::Value(text) => text.clone(),
                HeaderValue::Env(variable) => {
                    env::var(variable).ok().with_context(|| format!("header {name}: ${variable} is not set"))?
                }
                HeaderValue::File(path) => (tokio::fs::read_to_string(path).await)
                    .with_context(|| format!("header {name}: can't read {}", path.display()))?,
            };
            let mut value = header::HeaderValue::try_from(text.trim()).with_context(|| format!("header {name}"))?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name).with_context(|| format!("header {name:?}"))?, value);
        }
        headers.insert(CONTENT_TYPE, header::HeaderValue::from_static("application/cloudevents+json; charset=utf-8"));
        Ok(headers)
    }

    async fn post(&self, message: &Message) -> anyhow::Result<Verdict> {
        let headers = self.headers().await?;
        let request = self.client.post(self.url.as_str()).headers(headers.clone()).body(message.body.clone());
        // A webhook's URL is often its password.
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        if status.is_success() {
            return Ok(Verdict::Accepted);
        }
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let retry_after = retry_after.and_then(|value| delay(value, Timestamp::now()));

        // An answer may repeat any part of the request.
        let may_repeat_a_secret = message.event().is_some_and(|event| event.object.kind == "Secret");
        let body = if may_repeat_a_secret { String::new() } else { start_of_body(response).await };
        Ok(judge(status, &quote(&body, &self.secrets(&headers)), retry_after))
    }

    /// The parts of a request that may be credentials.
    fn secrets<'a>(&'a self, headers: &'a HeaderMap) -> Vec<&'a str> {
        let values = headers.values().filter(|value| value.is_sensitive()).filter_map(|value| value.to_str().ok());
        // In `Bearer TOKEN`, it is the last word that matters.
        let tokens = values.filter_map(|value| value.rsplit(' ').next());
        let url_parts = self.url.as_str()[self.url.origin().ascii_serialization().len()..].split(['/', '?', '&', '=']);
        tokens.chain(url_parts).collect()
    }
}

async fn start_of_body(mut response: Response) -> String {
    let mut bytes = Vec::new();
    while bytes.len() < READ_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend(chunk);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// One short line, without the secrets. Anything shorter than eight bytes is taken for an ordinary word.
fn quote(body: &str, secrets: &[&str]) -> String {
    let mut body = body.to_owned();
    for secret in secrets.iter().filter(|secret| secret.len() >= 8) {
        body = body.replace(secret, "***");
    }
    let words: Vec<_> =
        body.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(QUOTED_CHARS).collect()
}

#[async_trait]
impl Sink for Http {
    fn limits(&self) -> Limits {
        Limits { batch: 1, calls: 16, message_bytes: self.message_bytes }
    }

    async fn send(&self, batch: &[Message]) -> Vec<Verdict> {
        let attempts = join_all(batch.iter().map(|message| self.post(message))).await;
        attempts
            .into_iter()
            .map(|attempt| attempt.unwrap_or_else(|error| Verdict::retry(format!("{error:#}"))))
            .collect()
    }
}

fn judge(status: StatusCode, said: &str, after: Option<Duration>) -> Verdict {
    let separator = if said.is_empty() { "" } else { ": " };
    let reason = format!("the endpoint answered {status}{separator}{said}");
    match status.as_u16() {
        300..400 => Verdict::retry(format!("{reason}; redirects are not followed, so give the final URL")),
        // These are about the message. Every other failure, 401 and 404 too, is about the endpoint.
        400 | 409 | 413 | 422 => Verdict::Refused(reason),
        _ => Verdict::Retry { reason, after },
    }
}

/// Reads `Retry-After`, which is a number of seconds or a date.
fn delay(value: &str, now: Timestamp) -> Option<Duration> {
    if let Ok(seconds) = value.parse() {
        return Some(Duration::from_secs(seconds));
    }
    DateTimeParser::new().parse_timestamp(value).ok()?.duration_since(now).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-12-25T10:00:00Z".parse().unwrap();
        assert_eq!(delay("7", now), Some(Duration::from_secs(7)));
        assert_eq!(delay("Fri, 25 Dec 2026 10:00:30 GMT", now), Some(Duration::from_secs(30)));
        assert_eq!(delay("Fri, 25 Dec 2026 09:00:00 GMT", now), None);
        assert_eq!(delay("soon", now), None);
    }
}
