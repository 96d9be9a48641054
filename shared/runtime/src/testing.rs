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

use std::{fmt::Display, time::Duration};

use tokio::time::Instant;
use watchpost_cluster::Fleet;
use watchpost_event::{Change, Event};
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
    run(Box::new(function), event, false)
}

/// The same, as a dry run.
pub fn plan(function: impl Function + 'static, event: &Event) -> Outcome {
    run(Box::new(function), event, true)
}

fn run(function: Box<dyn Function>, event: &Event, dry_run: bool) -> Outcome {
    let runner = Runner::new("test", function, Context::new(Fleet::default(), dry_run));
    let deliveries = [Delivery::new("test", event.to_json())];
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    runtime.block_on(async { runner.run(&deliveries, Instant::now() + Duration::from_mins(1)).await }).remove(0)
}
