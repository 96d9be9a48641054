//! A null endpoint for SQS and EC2: it accepts whatever comes, and counts it.

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State, http::StatusCode};
use serde_json::{Value, json};
use tokio::{
    net::TcpListener,
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Default)]
pub struct Tally {
    pub calls: usize,
    pub messages: usize,
    pub first_call: Option<Instant>,
    /// The body of the last call to SQS.
    pub latest: String,
    is_down: bool,
}

pub struct Cloud {
    pub url: String,
    tally: Arc<watch::Sender<Tally>>,
    _server: AbortOnDropHandle<()>,
}

/// Serves on a free port of loopback, until the handle is dropped.
pub async fn serve(router: Router) -> (String, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let listener = axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap());
    (url, AbortOnDropHandle::new(tokio::spawn(async { axum::serve(listener, router).await.unwrap() })))
}

impl Cloud {
    /// Each call takes `delay` longer.
    pub async fn start(delay: Duration) -> Self {
        let tally = Arc::new(watch::Sender::default());
        let (url, server) = serve(Router::new().fallback(answer).with_state((tally.clone(), delay))).await;
        Self { url, tally, _server: server }
    }

    pub fn set_down(&self, is_down: bool) {
        self.tally.send_modify(|tally| tally.is_down = is_down);
    }

    pub async fn until(&self, holds: impl FnMut(&Tally) -> bool) -> Tally {
        timeout(Duration::from_mins(5), self.tally.subscribe().wait_for(holds)).await.unwrap().unwrap().clone()
    }

    pub fn tally(&self) -> Tally {
        self.tally.borrow().clone()
    }
}

async fn answer(
    State((tally, delay)): State<(Arc<watch::Sender<Tally>>, Duration)>,
    body: String,
) -> Result<String, StatusCode> {
    let arrived = Instant::now();
    if tally.borrow().is_down {
        return Err(StatusCode::SERVICE_UNAVAILABLE);
    }
    if !delay.is_zero() {
        sleep(delay).await;
    }
    let request: Value = serde_json::from_str(&body).unwrap_or_default();
    let accept = |entry: &Value| json!({"Id": entry["Id"], "MessageId": "m", "MD5OfMessageBody": ""});
    let accepted: Vec<_> = request["Entries"].as_array().into_iter().flatten().map(accept).collect();
    let reply = if body.starts_with("Action=") {
        "<DescribeTagsResponse><tagSet/></DescribeTagsResponse>".into()
    } else {
        json!({"Successful": accepted, "Failed": []}).to_string()
    };
    tally.send_modify(|tally| {
        tally.calls += 1;
        tally.messages += accepted.len();
        tally.first_call.get_or_insert(arrived);
        tally.latest = body;
    });
    Ok(reply)
}
