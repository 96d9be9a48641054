//! A sign of life, since a dead forwarder and a quiet cluster both leave the queue empty.

use std::{convert::Infallible, time::Duration};

use jiff::Timestamp;
use tokio::time::sleep;
use watchpost_event::Heartbeat;
use watchpost_queue::{Sink, Verdict};

use crate::{
    ids::{SinkId, WatchId},
    shared::Shared,
};

/// How soon to check again when a heartbeat is due, but we don't lead, a route is held or a watch is failing.
const RECHECK: Duration = Duration::from_secs(1);

/// Sends a sink its heartbeats. One that fails is not retried, since the next replaces it.
pub(crate) async fn beat(shared: &Shared, sink_id: SinkId, sink: &dyn Sink, every: Duration) -> Infallible {
    let plan = &shared.plan;
    let name = &shared.plan.sinks[sink_id];
    let feeds_this_sink =
        |watch: WatchId| plan.watches[watch].routes.iter().any(|&route| plan.routes[route].sink == sink_id);
    let has_held_route = || {
        let mut its_routes = plan.routes.keys().filter(|&route| plan.routes[route].sink == sink_id);
        its_routes.any(|route| shared.health().problems.hold(route).is_some())
    };
    loop {
        if !shared.is_leader() || has_held_route() || !shared.watch_problems(feeds_this_sink).is_empty() {
            sleep(every.min(RECHECK)).await;
            continue;
        }
        let verdicts = sink.send(&[Heartbeat::new(&plan.cluster, name, Timestamp::now()).into()]).await;
        if let [Verdict::TargetDown { reason, .. } | Verdict::MessageFailed(reason)] = &verdicts[..] {
            tracing::warn!(sink = name, reason, "a heartbeat was not sent");
        }
        sleep(every).await;
    }
}
