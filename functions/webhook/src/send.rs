//! Makes the requests of one hook or one channel, and waits out its endpoint's throttling for as long as the deadline allows.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use reqwest::{
    Client, RequestBuilder, StatusCode,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use tokio::{sync::OnceCell, time::sleep};
use watchpost_config::{TextOr, WebUrl};
use watchpost_expression::Expression;
use watchpost_http::client::{self, CLOUD_EVENT};
use watchpost_runtime::{Context, Failure, entries::SecretSource};

use crate::{
    answer,
    chat::Service,
    hook::Url,
    pace::{self, PATIENCE, Pace, Turns},
    request::Request,
    secrets::Secrets,
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// The time that must be left after a pause. A request cut off by the deadline may still arrive, and then be sent
/// twice.
const TIME_FOR_A_REQUEST: Duration = Duration::from_secs(2);
/// The gap between messages to a chat service that has recently throttled us.
const CHAT_GAP: Duration = Duration::from_secs(1);

pub(crate) struct Sender {
    /// The HTTP client that all of a function's hooks share. It is created on first use.
    client: Arc<OnceCell<Client>>,
    pace: Pace,
    turns: Turns,
    is_chat: bool,
}

impl Sender {
    pub fn new(client: &Arc<OnceCell<Client>>, is_chat: bool) -> Self {
        Self { client: client.clone(), pace: Pace::default(), turns: Turns::default(), is_chat }
    }

    /// Like [`Sender::send`], for a hook whose other messages go to other channels. So that those go on, it waits
    /// little.
    pub async fn send_briefly(
        &self,
        request: &Request,
        secrets: &Secrets,
        expect: Option<&Expression>,
    ) -> Result<StatusCode, Failure> {
        let _turn = self.turns.take().await.ok_or_else(|| Failure::of_message("it is busy with earlier messages"))?;
        let began = Instant::now();
        let time_left = || (PATIENCE + TIME_FOR_A_REQUEST).saturating_sub(began.elapsed());
        self.send(request, secrets, expect, time_left).await
    }

    /// Sends a request, and sends it again while it is throttled and time remains. Returns the status on success.
    pub async fn send(
        &self,
        request: &Request,
        secrets: &Secrets,
        expect: Option<&Expression>,
        time_left: impl Fn() -> Duration,
    ) -> Result<StatusCode, Failure> {
        let url = parse_url(&request.url).map_err(Failure::retry)?;
        let client = self.client.get_or_try_init(async || new_client()).await.map_err(Failure::retry)?;
        let mut turn = None;
        let mut refusals = 0;
        let mut reason = "the endpoint has asked for a pause".to_owned();
        loop {
            if turn.is_none() {
                turn = self.pace.turn().await;
            }
            let pause = self.pace.pause_left();
            if !pause.is_zero() {
                if pause + TIME_FOR_A_REQUEST > time_left() {
                    return Err(Failure::throttled_for(pause, reason));
                }
                sleep(pause).await;
                // Another answer may have made the pause longer meanwhile.
                continue;
            }

            let (prepared, to_hide) = prepare(client, request, &url, secrets)?;
            let reply = client::exchange(prepared, &to_hide).await.map_err(Failure::retry)?;
            if !answer::is_throttling(&reply) {
                if self.is_chat && turn.is_some() {
                    self.pace.pause(CHAT_GAP);
                }
                return answer::judge(&request.method, expect, &reply);
            }
            self.pace.pause(pace::pause_after_refusal(answer::pause_asked(request, &url, &reply), refusals));
            refusals += 1;
            reason = reply.to_string();
        }
    }
}

fn new_client() -> reqwest::Result<Client> {
    watchpost_http::tls::client().timeout(REQUEST_TIMEOUT).user_agent("watchpost").build()
}

fn prepare(
    client: &Client,
    request: &Request,
    url: &WebUrl,
    secrets: &Secrets,
) -> Result<(RequestBuilder, client::Redactions), Failure> {
    let mut headers = HeaderMap::new();
    for (name, text) in &request.headers {
        let invalid = |_| Failure::retry(format!("the secret for the header {name} holds a line break"));
        let mut value = HeaderValue::try_from(text).map_err(invalid)?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }

    let mut to_hide = client::Redactions::of_request(url, request.is_url_secret, &headers);
    secrets.all().into_iter().for_each(|secret| to_hide.include(secret));
    if request.is_body_secret {
        to_hide.include_the_body();
    }

    let mut url = reqwest::Url::clone(url);
    // Otherwise Discord answers before it has saved the message, and reports no failure to do so.
    if request.service == Some(Service::Discord) && url.query_pairs().all(|(name, _)| name != "wait") {
        url.query_pairs_mut().append_pair("wait", "true");
    }
    let mut prepared = client.request(request.method.clone(), url);
    if let Some(body) = &request.body {
        let content_type = if request.is_event { CLOUD_EVENT } else { "application/json" };
        headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(content_type));
        prepared = prepared.body(request.format.write(body));
    }
    Ok((prepared.headers(headers), to_hide))
}

/// Parses a URL. The error does not quote it, since the URL may be a secret.
fn parse_url(text: &str) -> Result<WebUrl, String> {
    text.parse().map_err(|problem| format!("url: {problem}"))
}

/// Reads some secrets and connects to a URL's host, and sends nothing.
pub(crate) async fn examine(sources: &[&SecretSource], url: &Url, context: &Context) -> Result<String, String> {
    let secrets = Secrets::read(sources, &context.fleet).await.map_err(|failure| failure.to_string())?;
    match url {
        TextOr::Text(address) => client::connects(address.start(), false).await,
        TextOr::Map(source) => client::connects(&*parse_url(secrets.get(source).unwrap_or_default())?, true).await,
    }
}
