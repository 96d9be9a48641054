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
