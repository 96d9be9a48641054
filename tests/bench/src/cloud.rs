//! A stub of SQS and EC2, over TLS, which accepts and counts every call.

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State, http::StatusCode};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::tls;

#[derive(Clone, Default)]
pub struct Tally {
    pub calls: usize,
    pub messages: usize,
    /// The calls that were answered with 503 while the stub was down.
    pub refusals: usize,
    /// The total size of the message bodies.
    pub bytes: usize,
    pub first_call: Option<Instant>,
    /// The body of the last accepted call.
    pub latest: String,
    is_down: bool,
}

pub struct Cloud {
    pub url: String,
    tally: Arc<watch::Sender<Tally>>,
    _server: AbortOnDropHandle<()>,
}

impl Cloud {
    /// Starts the stub, which waits for `delay` before it answers each call.
    pub async fn start(delay: Duration) -> Self {
        Self::start_with(delay, json!({})).await
    }

    /// Like [`Cloud::start`]. `otherwise` is the reply to any call that is for neither SQS nor EC2.
    pub async fn start_with(delay: Duration, otherwise: Value) -> Self {
        let tally = Arc::new(watch::Sender::default());
        let (url, server) =
            tls::serve(Router::new().fallback(answer).with_state((tally.clone(), delay, otherwise))).await;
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
    State((tally, delay, otherwise)): State<(Arc<watch::Sender<Tally>>, Duration, Value)>,
    body: String,
) -> Result<String, StatusCode> {
    let arrived = Instant::now();
    if tally.borrow().is_down {
        tally.send_modify(|tally| tally.refusals += 1);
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
    } else if accepted.is_empty() {
        otherwise.to_string()
    } else {
        json!({"Successful": accepted, "Failed": []}).to_string()
    };
    let bodies = request["Entries"].as_array().into_iter().flatten().filter_map(|entry| entry["MessageBody"].as_str());
    tally.send_modify(|tally| {
        tally.bytes += bodies.map(str::len).sum::<usize>();
        tally.calls += 1;
        tally.messages += accepted.len();
        tally.first_call.get_or_insert(arrived);
        tally.latest = body;
    });
    Ok(reply)
}
