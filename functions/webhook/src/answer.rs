//! Decides what an endpoint's answer means: success, a pause, or a failure.

use std::time::Duration;

use reqwest::{Method, StatusCode, Url};
use serde_json::{Value, json};
use watchpost_expression::{Expression, Scope};
use watchpost_http::client::Reply;
use watchpost_runtime::Failure;

use crate::{chat::Service, request::Request};

pub(crate) const RESPONSE: &str = "response";
pub(crate) const RESPONSE_KEYS: [&str; 2] = ["status", "body"];
pub(crate) const EXPECT: Scope = Scope { subject: "`expect`", variables: &[RESPONSE], is_test: true };

pub(crate) fn is_throttling(reply: &Reply) -> bool {
    reply.status == StatusCode::TOO_MANY_REQUESTS || (reply.status.is_server_error() && reply.retry_after.is_some())
}

/// How long a throttling endpoint has asked us to wait.
pub(crate) fn pause_asked(request: &Request, url: &Url, reply: &Reply) -> Option<Duration> {
    let is_discord =
        request.service == Some(Service::Discord) || matches!(url.domain(), Some("discord.com" | "discordapp.com"));
    if !is_discord {
        return reply.retry_after;
    }
    // At a URL with no API version, which is what Discord gives out, `Retry-After` is in milliseconds.
    let retry_after = reply.retry_after.map(|wait| if url.path().starts_with("/api/v") { wait } else { wait / 1000 });
    let seconds = reply.headers.get("x-ratelimit-reset-after").and_then(|value| value.to_str().ok()?.parse().ok());
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or(retry_after)
}

/// Gives the status if the request has succeeded. A hook's `expect` replaces the usual rules.
pub(crate) fn judge(method: &Method, expect: Option<&Expression>, reply: &Reply) -> Result<StatusCode, Failure> {
    let body = match serde_json::from_str(&reply.body) {
        Ok(structure @ (Value::Object(_) | Value::Array(_))) => structure,
        _ => reply.body.trim().into(),
    };
    // The missing part may be what says that the request has failed.
    let is_judged_by_body = expect.is_some() || reply.body.trim_start().starts_with('{');
    if reply.is_cut_short && is_judged_by_body && body.is_string() {
        return Err(Failure::retry(format!("its answer was cut short; {reply}")));
    }
    let reason = if let Some(expect) = expect {
        match expect.holds(&[(RESPONSE, &json!({"status": reply.status.as_u16(), "body": body}))]) {
            Ok(true) => return Ok(reply.status),
            Ok(false) => format!("`expect` is false; {reply}"),
            Err(reason) => format!("`expect` failed: {reason}; {reply}"),
        }
    } else {
        let is_gone_already =
            method == Method::DELETE && matches!(reply.status, StatusCode::NOT_FOUND | StatusCode::GONE);
        // Slack's and Telegram's APIs refuse in this way, and Slack's does so inside a 200.
        let says_no = body["ok"] == false;
        if (reply.status.is_success() && !says_no) || is_gone_already {
            return Ok(reply.status);
        }
        reply.to_string()
    };
    // A 400 can mean a wrong API key as easily as a bad object, so the event is retried and not rejected.
    let blames_the_message = reply.status.is_success() || reply.blames_the_message();
    Err(if blames_the_message { Failure::of_message(reason) } else { Failure::retry(reason) })
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };
    use watchpost_http::client::{Redactions, exchange};

    use super::*;

    /// The reply of an endpoint that promises 500 bytes, sends `body` and hangs up.
    async fn cut_short(body: &str) -> Reply {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = watchpost_http::tls::client().no_proxy().build().unwrap();
        let request = client.get(format!("http://{}", listener.local_addr().unwrap()));
        let answer = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            stream.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: 500\r\n\r\n{body}").as_bytes()).await.unwrap();
        };
        let redactions = Redactions::default();
        tokio::join!(exchange(request, &redactions), answer).0.unwrap()
    }

    #[tokio::test]
    async fn half_of_a_json_answer_is_no_success_but_half_of_a_page_is() {
        let judged = async |body| judge(&Method::POST, None, &cut_short(body).await);
        assert!(judged(r#"{"ok": fal"#).await.is_err());
        assert!(judged(r#"{"ok": true}"#).await.is_ok());
        assert!(judged("<html>").await.is_ok());
    }
}
