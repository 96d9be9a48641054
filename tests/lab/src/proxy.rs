//! A loopback server that records each call, and passes it to a backend unless a fault applies.

use std::{
    convert::Infallible,
    future::pending,
    io,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use async_trait::async_trait;
use axum::{
    Router,
    body::{Body, Bytes, to_bytes},
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures::{StreamExt, future::BoxFuture, stream};
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use crate::eventually;

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// The path and the query.
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn path(&self) -> &str {
        self.uri.split('?').next().unwrap()
    }

    /// The parameters of the query and of a form.
    pub fn params(&self) -> Vec<(String, String)> {
        let query = self.uri.split_once('?').unwrap_or_default().1.as_bytes();
        let form = if self.header("content-type").contains("urlencoded") { &self.body[..] } else { &[] };
        [query, form].into_iter().flat_map(|text| url::form_urlencoded::parse(text).into_owned()).collect()
    }

    pub fn param(&self, name: &str) -> String {
        self.params().into_iter().find(|(key, _)| key == name).unwrap_or_default().1
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.uri.contains(text) || String::from_utf8_lossy(&self.body).contains(text)
    }
}

/// An HTTP response whose body is held in memory.
#[derive(Clone, Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Bytes>) -> Self {
        Self { status: status.try_into().unwrap(), headers: HeaderMap::new(), body: body.into() }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string()).with("content-type", "application/json")
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    pub async fn of(response: Response) -> Self {
        let (head, body) = response.into_parts();
        Self { status: head.status, headers: head.headers, body: to_bytes(body, usize::MAX).await.unwrap() }
    }

    /// A response whose body is `start` and then a gibibyte of filler, which is more than any client should read.
    pub fn endless(start: &'static str) -> Response {
        let filler = stream::repeat(Bytes::from(vec![b'x'; 1 << 16])).take(1 << 14);
        Body::from_stream(stream::iter([Bytes::from(start)]).chain(filler).map(Ok::<_, Infallible>)).into_response()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        (reply.status, reply.headers, reply.body).into_response()
    }
}

#[async_trait]
pub trait Backend: Send + Sync + 'static {
    async fn answer(&self, call: Call) -> Response;
}

#[async_trait]
impl<F: Fn(&Call) -> Reply + Send + Sync + 'static> Backend for F {
    async fn answer(&self, call: Call) -> Response {
        self(&call).into()
    }
}

/// Passes calls on to a real server, and streams its answers back.
#[derive(Clone)]
pub(crate) struct Upstream {
    pub client: reqwest::Client,
    pub url: String,
}

#[async_trait]
impl Backend for Upstream {
    async fn answer(&self, mut call: Call) -> Response {
        call.headers.remove(header::HOST);
        call.headers.remove(header::CONTENT_LENGTH);
        let request = self.client.request(call.method, format!("{}{}", self.url, call.uri));
        let Ok(reply) = request.headers(call.headers).body(call.body).send().await else { return hang_up() };
        let mut response = axum::http::Response::from(reply).map(Body::new);
        for name in [header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION] {
            response.headers_mut().remove(name);
        }
        response
    }
}

fn hang_up() -> Response {
    Body::from_stream(
        stream::once(async { Err::<Infallible, _>(io::Error::other("cut")) }).map(|item| item.map(|_| Bytes::new())),
    )
    .into_response()
}

type Handler = dyn Fn(Call, Arc<dyn Backend>) -> BoxFuture<'static, Response> + Send + Sync;

#[derive(Clone)]
pub enum Fault {
    /// The server never sees the call.
    Answer(Reply),
    /// The server never sees the call, and the caller hears nothing until the fault is cleared.
    Hang,
    /// The server acts, and the caller hears nothing until the fault is cleared.
    LoseReply,
    /// The server sees the call only when the fault is cleared, even if the caller has gone.
    Delay,
    Custom(Arc<Handler>),
}

struct Rule {
    applies: Box<dyn Fn(&Call) -> bool + Send + Sync>,
    fault: Fault,
    skip: AtomicUsize,
    times: AtomicUsize,
    fired: Mutex<Vec<Call>>,
    cleared: CancellationToken,
}

/// An injected fault. It lasts until it is cleared or used up.
pub struct InjectedFault(Arc<Rule>);

impl InjectedFault {
    /// Lets this many matching calls through before the fault first fires.
    pub fn after(self, calls: usize) -> Self {
        self.0.skip.store(calls, Ordering::Relaxed);
        self
    }

    pub fn times(self, calls: usize) -> Self {
        self.0.times.store(calls, Ordering::Relaxed);
        self
    }

    /// Waits until the fault has fired `times` times, and returns the call that made it fire the last of those times.
    pub async fn fired(&self, times: usize) -> Call {
        eventually("the fault to fire", async || self.0.fired.lock().unwrap().get(times - 1).cloned()).await
    }

    pub fn count(&self) -> usize {
        self.0.fired.lock().unwrap().len()
    }

    pub fn clear(&self) {
        self.0.cleared.cancel();
    }
}

struct Inner {
    backend: Box<dyn Backend>,
    rules: Mutex<Vec<Arc<Rule>>>,
    passed: Mutex<Vec<Call>>,
    /// Two tokens for the open watches. Cancelling the first closes them, and cancelling the second silences them.
    watches: Mutex<[CancellationToken; 2]>,
}

pub struct Proxy {
    pub url: String,
    inner: Arc<Inner>,
    server: JoinHandle<io::Result<()>>,
}

impl Proxy {
    pub async fn start(backend: impl Backend) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (rules, passed, watches) = Default::default();
        let inner = Arc::new(Inner { backend: Box::new(backend), rules, passed, watches });
        let server =
            tokio::spawn(axum::serve(listener, Router::new().fallback(handle).with_state(inner.clone())).into_future());
        Self { url, inner, server }
    }

    pub fn inject(&self, applies: impl Fn(&Call) -> bool + Send + Sync + 'static, fault: Fault) -> InjectedFault {
        let (skip, fired, cleared) = Default::default();
        let rule = Arc::new(Rule { applies: Box::new(applies), fault, skip, times: usize::MAX.into(), fired, cleared });
        self.inner.rules.lock().unwrap().push(rule.clone());
        InjectedFault(rule)
    }

    /// The calls that reached the backend.
    pub fn calls(&self, wanted: impl Fn(&Call) -> bool) -> Vec<Call> {
        self.inner.passed.lock().unwrap().iter().filter(|call| wanted(call)).cloned().collect()
    }

    /// Sends a call straight to the backend and returns its reply, so that a test can play it back later.
    pub async fn record(&self, call: &Call) -> Reply {
        Reply::of(self.inner.backend.answer(call.clone()).await).await
    }

    pub fn cut_watches(&self) {
        std::mem::take(&mut self.inner.watches.lock().unwrap()[0]).cancel();
    }

    /// Makes the open watches stop passing data, while their sockets stay open.
    pub fn silence_watches(&self) {
        std::mem::take(&mut self.inner.watches.lock().unwrap()[1]).cancel();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn handle(State(inner): State<Arc<Inner>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return hang_up() };
    let call =
        Call { method: head.method, uri: head.uri.path_and_query().unwrap().to_string(), headers: head.headers, body };

    let count_down = |counter: &AtomicUsize| {
        counter.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
    };
    let fires = |rule: &&Arc<Rule>| {
        !rule.cleared.is_cancelled() && (rule.applies)(&call) && !count_down(&rule.skip) && count_down(&rule.times)
    };
    let Some(rule) = inner.rules.lock().unwrap().iter().find(fires).cloned() else { return inner.answer(call).await };

    if matches!(rule.fault, Fault::LoseReply) {
        Reply::of(inner.answer(call.clone()).await).await;
    }
    rule.fired.lock().unwrap().push(call.clone());
    match rule.fault.clone() {
        Fault::Answer(reply) => reply.into(),
        Fault::Hang | Fault::LoseReply => {
            rule.cleared.cancelled().await;
            hang_up()
        }
        Fault::Delay => {
            let late = async move {
                rule.cleared.cancelled().await;
                inner.answer(call).await
            };
            tokio::spawn(late).await.unwrap_or_else(|_| hang_up())
        }
        Fault::Custom(handler) => handler(call, inner).await,
    }
}

#[async_trait]
impl Backend for Inner {
    async fn answer(&self, call: Call) -> Response {
        self.passed.lock().unwrap().push(call.clone());
        if call.param("watch").is_empty() {
            return self.backend.answer(call).await;
        }
        let [cut, silenced] = self.watches.lock().unwrap().clone();
        self.backend.answer(call).await.map(|body| {
            let is_silenced = silenced.clone();
            let hang = stream::once(async move {
                if is_silenced.is_cancelled() {
                    pending::<()>().await;
                }
            })
            .filter_map(async |()| None);
            let chunks = body.into_data_stream().take_until(silenced.cancelled_owned()).chain(hang);
            Body::from_stream(chunks.take_until(cut.cancelled_owned()))
        })
    }
}
