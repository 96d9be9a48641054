//! An HTTP server, for Cloud Run behind Pub/Sub push, for Knative, and for our own HTTP sink.

mod binding;
mod callers;

use std::{io, sync::Arc, time::Duration};

use axum::{
    Router,
    body::to_bytes,
    extract::{Request, State},
    http::{Method, StatusCode, header::WWW_AUTHENTICATE},
    response::{IntoResponse, Response},
};
use tokio::{
    net::TcpListener,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use watchpost_queue::Delivery;

use crate::Runner;
pub use callers::Callers;

/// Pub/Sub's largest message, in base64.
const MAX_BODY_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A request that reaches no function.
#[derive(Debug)]
struct Refusal(StatusCode, String);

impl Refusal {
    fn new(status: StatusCode, reason: impl std::fmt::Display) -> Self {
        Self(status, reason.to_string())
    }
}

struct Server {
    runner: Runner,
    callers: Callers,
    timeout: Duration,
}

/// Answers each request when its work is done, since Cloud Run gives no CPU after that. On `stop`
/// it takes no more, and finishes those in hand. `timeout` is what the function has for one event.
pub async fn serve(
    runner: Runner,
    callers: Callers,
    listener: TcpListener,
    timeout: Duration,
    stop: &CancellationToken,
) -> io::Result<()> {
    let routes = Router::new().fallback(answer).with_state(Arc::new(Server { runner, callers, timeout }));
    // A caller that never finishes its request must not keep us alive.
    let overdue = async {
        stop.cancelled().await;
        sleep(timeout).await;
    };
    tokio::select! {
        served = axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned()) => served,
        () = overdue => Ok(()),
    }
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let delivery = match admit(&server.callers, request).await {
        Ok(delivery) => delivery,
        Err(Refusal(status, reason)) => {
            tracing::warn!(status = status.as_u16(), reason, "refused a request");
            let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Bearer")]);
            return (status, challenge, reason).into_response();
        }
    };
    match server.runner.run(&[delivery], Instant::now() + server.timeout).await.pop() {
        // Knative would take a body for a reply event.
        Some(outcome) if outcome.is_acknowledged() && !server.runner.is_dry_run() => {
            StatusCode::NO_CONTENT.into_response()
        }
        outcome => (StatusCode::SERVICE_UNAVAILABLE, axum::Json(outcome)).into_response(),
    }
}

/// Checks the caller before it reads a byte of the body.
async fn admit(callers: &Callers, request: Request) -> Result<Delivery, Refusal> {
    let (head, body) = request.into_parts();
    callers.check(&head.headers).await?;
    if head.method != Method::POST {
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "events come by POST"));
    }
    let body = timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES)).await;
    let body = body.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time"))?;
    let body = body.map_err(|error| {
        if error.into_inner().is::<http_body_util::LengthLimitError>() {
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is past the limit of 16 MiB")
        } else {
            Refusal::new(StatusCode::BAD_REQUEST, "the body was cut short")
        }
    })?;
    binding::delivery(&head.headers, &body).map_err(|reason| Refusal(StatusCode::BAD_REQUEST, reason))
}
