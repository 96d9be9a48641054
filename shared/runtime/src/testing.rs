//! For a function's unit tests: events from plain JSON, handled as any host would.
//!
//! ```
//! use watchpost_runtime::{Change, Context, Event, Failure, Function, Outcome, Status, async_trait, testing};
//!
//! struct NoLatest;
//!
//! #[async_trait]
//! impl Function for NoLatest {
//!     async fn handle(&self, event: &Event, _: &Context) -> Result<Outcome, Failure> {
//!         Err(Failure::reject(format!("{} is not pinned", event.object)))
//!     }
//! }
//!
//! let pod = testing::event(Change::Added, r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}"#);
//! let outcome = testing::handle(NoLatest, &pod);
//! assert_eq!((outcome.status, outcome.reason.as_str()), (Status::Rejected, "Pod/web is not pinned"));
//! ```

#[cfg(test)]
mod tests;

use std::{fmt::Display, sync::Arc, time::Duration};

use http::{Request, Response};
use serde_json::{Value, json};
use tokio::time::Instant;
use tower::BoxError;
use watchpost_cloud::Fleet;
use watchpost_event::{Change, Event};
use watchpost_kubernetes::{
    Connection,
    kube::{self, client::Body},
};
use watchpost_queue::Delivery;

use crate::{Context, Function, Outcome, Runner};

/// An event from the cluster `test`.
///
/// # Panics
/// Unless `object` is JSON with an `apiVersion`, a `kind` and a `metadata.name`.
pub fn event(change: Change, object: impl Display) -> Event {
    let head = r#""specversion": "1.0", "id": "test", "source": "/clusters/test""#;
    let json = format!(r#"{{{head}, "type": "watchpost.object.{}", "data": {object}}}"#, change.as_str());
    Event::parse(json.as_bytes()).expect("a Kubernetes object")
}

/// Handles one event, with no connection to any cluster.
pub fn handle(function: impl Function + 'static, event: &Event) -> Outcome {
    block_on(run(function, event, Context::default()))
}

/// Like [`handle`], as a dry run.
pub fn plan(function: impl Function + 'static, event: &Event) -> Outcome {
    block_on(run(function, event, Context::new(Fleet::default(), true)))
}

/// Handles one event, with this client as the connection to its cluster.
pub async fn handle_with(client: kube::Client, function: impl Function + 'static, event: &Event) -> Outcome {
    run(function, event, Context::new(fleet_of(client, event), false)).await
}

/// Like [`handle_with`], as a dry run.
pub async fn plan_with(client: kube::Client, function: impl Function + 'static, event: &Event) -> Outcome {
    run(function, event, Context::new(fleet_of(client, event), true)).await
}

/// A client whose API server is the closure `answer`. The closure gets a call such as `GET /api/v1/nodes/a`, without
/// its query, and the body or null. It returns an object, or an HTTP status to refuse with.
///
/// # Panics
/// Outside a Tokio runtime.
pub fn mock_client(answer: impl Fn(&str, Value) -> Result<Value, u16> + Send + Sync + 'static) -> kube::Client {
    let answer = Arc::new(answer);
    let service = tower::service_fn(move |request: Request<Body>| {
        let answer = answer.clone();
        async move {
            let call = format!("{} {}", request.method(), request.uri().path());
            let sent = request.into_body().collect_bytes().await?;
            let (code, reply) = match answer(&call, serde_json::from_slice(&sent).unwrap_or_default()) {
                Ok(object) => (200, object),
                Err(code) => (code, refusal(code, &call)),
            };
            Ok::<_, BoxError>(Response::builder().status(code).body(Body::from(reply.to_string().into_bytes()))?)
        }
    });
    kube::Client::new(service, "default")
}

/// The `Status` body of a refusal. kube recognizes a 404 and a 409 by their `reason`, so those two have one.
fn refusal(code: u16, call: &str) -> Value {
    let reason = match code {
        404 => "NotFound",
        409 => "Conflict",
        _ => "",
    };
    json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": format!("the mock refused {call}")})
}

fn fleet_of(client: kube::Client, event: &Event) -> Fleet {
    Fleet::default().with_own(&event.cluster, Connection::from_client(client))
}

async fn run(function: impl Function + 'static, event: &Event, context: Context) -> Outcome {
    let runner = Runner::new("test", Box::new(function), context);
    let deliveries = [Delivery::new("test", event.to_json())];
    runner.run(&deliveries, Instant::now() + Duration::from_mins(1)).await.remove(0)
}

fn block_on<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    runtime.block_on(work)
}
