//! One request to a user's endpoint, and an account of it that is safe to log.

use std::{fmt, mem, time::Duration};

use hyper_util::client::proxy::matcher::Matcher;
use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use reqwest::{
    RequestBuilder, Response, StatusCode, Url,
    header::{HeaderMap, RETRY_AFTER},
};
use tokio::{net::TcpStream, time::timeout};

/// The content type of an event in structured mode.
pub const CLOUD_EVENT: &str = "application/cloudevents+json; charset=utf-8";

/// How much of a response's body is read, and how much of that goes in the log.
const READ_BYTES: usize = 256 << 10;
const QUOTED_CHARS: usize = 200;
/// A shorter text is taken for an ordinary word, and isn't redacted.
const SHORTEST_SECRET: usize = 8;
/// The status has come by then, so a body that trickles is not waited for.
const BODY_TIMEOUT: Duration = Duration::from_secs(2);
/// An endpoint that is slower than this to connect is as good as down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The default for the one scheme whose port the `url` crate doesn't know.
const SOCKS_PORT: u16 = 1080;

/// An endpoint's response.
pub struct Reply {
    pub status: StatusCode,
    /// The wait that the endpoint asked for in `Retry-After`.
    pub retry_after: Option<Duration>,
    pub headers: HeaderMap,
    /// The start of the body, which may repeat a secret.
    pub body: String,
    /// The connection broke or stalled before the body's end.
    pub is_cut_short: bool,
    /// A short line of the body, without secrets.
    said: String,
}

/// The secret parts of a request. A response or an error may repeat them, so they are masked before logging.
#[derive(Default)]
pub struct Redactions {
    texts: Vec<String>,
    has_secret_body: bool,
}

impl Redactions {
    /// Collects a request's secrets. A webhook's URL is often its password, so the path and query always count. With
    /// `is_url_secret`, the host does too.
    pub fn of_request(url: &Url, is_url_secret: bool, headers: &HeaderMap) -> Self {
        let mut redactions = Self::default();
        let path_and_query = [url.path(), url.query().unwrap_or_default()];
        path_and_query.iter().flat_map(|part| part.split(['/', '&', '='])).for_each(|part| redactions.include(part));
        if is_url_secret {
            redactions.include(url.host_str().unwrap_or_default());
        }
        for value in headers.values().filter(|value| value.is_sensitive()).filter_map(|value| value.to_str().ok()) {
            // In `Bearer TOKEN`, it is the last word that matters.
            redactions.include(value.rsplit(' ').next().unwrap_or_default());
        }
        redactions
    }

    /// Adds a text to redact, unless it is too short to be a secret.
    pub fn include(&mut self, text: &str) {
        if text.len() >= SHORTEST_SECRET {
            self.texts.push(text.into());
        }
    }

    /// Marks the request's body as secret. The response's body may repeat it, so none of that is quoted.
    pub fn include_the_body(&mut self) {
        self.has_secret_body = true;
    }

    fn hide_in(&self, text: &str) -> String {
        self.texts.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
    }
}

impl Reply {
    /// Whether the status means that this message is at fault. Any other failure, even 401 or 404, is the endpoint's.
    pub fn blames_the_message(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 409 | 413 | 422)
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the endpoint answered {}", self.status)?;
        if !self.said.is_empty() {
            write!(f, ": {}", self.said)?;
        }
        if self.status.is_redirection() {
            f.write_str("; redirects are not followed, so give the final URL")?;
        }
        Ok(())
    }
}

/// Sends a request. `Err` says why there was no answer.
pub async fn exchange(request: RequestBuilder, redactions: &Redactions) -> Result<Reply, String> {
    let describe =
        |error: reqwest::Error| redactions.hide_in(&format!("{:#}", anyhow::Error::from(error.without_url())));
    let mut response = request.send().await.map_err(describe)?;
    let status = response.status();
    let retry_after = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
    let retry_after = retry_after.and_then(|value| delay(value, Timestamp::now()));
    let headers = mem::take(response.headers_mut());
    let mut bytes = Vec::new();
    let has_read = timeout(BODY_TIMEOUT, read_start_of_body(response, &mut bytes)).await;
    let is_cut_short = !matches!(has_read, Ok(Ok(())));
    let body = String::from_utf8_lossy(&bytes).into_owned();
    let said = if redactions.has_secret_body { String::new() } else { one_short_line(&redactions.hide_in(&body)) };
    Ok(Reply { status, retry_after, headers, body, is_cut_short, said })
}

/// Tests a TCP connection to a URL's host, or to the proxy for it. No request is sent, since the endpoint might take
/// one for an event.
pub async fn connects(url: &Url, is_url_secret: bool) -> Result<String, String> {
    let proxy = url.as_str().parse().ok().and_then(|uri| Matcher::from_env().intercept(&uri));
    let proxy: Option<Url> = proxy.and_then(|proxy| proxy.uri().to_string().parse().ok());
    let peer = proxy.as_ref().unwrap_or(url);
    let address =
        format!("{}:{}", peer.host_str().unwrap_or_default(), peer.port_or_known_default().unwrap_or(SOCKS_PORT));
    let shown = match proxy {
        Some(_) => format!("its proxy {address}"),
        None if is_url_secret => "the URL's host".into(),
        None => address.clone(),
    };
    match timeout(CONNECT_TIMEOUT, TcpStream::connect(&address)).await {
        Ok(Ok(_)) => Ok(format!("{shown} accepts connections")),
        Ok(Err(error)) => Err(format!("can't connect to {shown}: {error}")),
        Err(elapsed) => Err(format!("can't connect to {shown}: {elapsed}")),
    }
}

async fn read_start_of_body(mut response: Response, bytes: &mut Vec<u8>) -> reqwest::Result<()> {
    while bytes.len() < READ_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        bytes.extend(chunk);
    }
    Ok(())
}

fn one_short_line(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    words.join(" ").chars().take(QUOTED_CHARS).collect()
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
