//! An HTTP server, for Cloud Run behind Pub/Sub push, for Knative, and for our own HTTP sink.

mod binding;
mod body;
mod callers;

use std::{io, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    http::{Method, StatusCode, header::WWW_AUTHENTICATE},
    response::{IntoResponse, Response},
};
use tokio::{
    net::TcpListener,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use watchpost_queue::Delivery;

use crate::Runner;
use body::{Budget, BufferedBody};
pub use callers::Callers;

/// Below the usual limit of 1,024 open files, with room for the function's own calls.
const MAX_CONNECTIONS: usize = 512;

/// The status and reason for a request that is refused before it reaches the function.
#[derive(Debug)]
struct BadRequest(StatusCode, String);

impl BadRequest {
    fn new(status: StatusCode, reason: impl std::fmt::Display) -> Self {
        Self(status, reason.to_string())
    }
}

struct Server {
    runner: Runner,
    callers: Callers,
    timeout: Duration,
    bodies: Budget,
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
    let server = Server { runner, callers, timeout, bodies: Budget::new() };
    let routes = Router::new().fallback(answer).with_state(Arc::new(server));
    // A caller that never finishes its request must not keep us alive.
    let overdue = async {
        stop.cancelled().await;
        sleep(timeout).await;
    };
    tokio::select! {
        () = watchpost_http::server::serve(listener, routes, MAX_CONNECTIONS, stop) => Ok(()),
        () = overdue => Ok(()),
    }
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (delivery, _counted_until_the_answer) = match admit(&server, request).await {
        Ok(admitted) => admitted,
        Err(BadRequest(status, reason)) => {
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
async fn admit(server: &Server, request: Request) -> Result<(Delivery, BufferedBody<'_>), BadRequest> {
    let (head, body) = request.into_parts();
    server.callers.check(&head.headers).await?;
    if head.method != Method::POST {
        return Err(BadRequest::new(StatusCode::METHOD_NOT_ALLOWED, "events come by POST"));
    }
    let body = server.bodies.read(body).await?;
    let delivery = binding::delivery(&head.headers, &body.bytes);
    Ok((delivery.map_err(|reason| BadRequest(StatusCode::BAD_REQUEST, reason))?, body))
}
