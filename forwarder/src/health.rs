//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, atomic::AtomicU64},
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    ids::{RouteId, WatchId},
    leader::RightToSend,
    shared::Shared,
    tracker::Counts,
};

/// Far more than a kubelet and a few scrapers need.
const MAX_CONNECTIONS: usize = 64;

type Labels = Vec<(&'static str, String)>;

pub(crate) async fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    TcpListener::bind(&in_order_of_preference(address)[..]).await
}

/// On Linux, `[::]` takes IPv4 callers too. A kernel with IPv6 turned off refuses it, and so gets `0.0.0.0`.
fn in_order_of_preference(address: SocketAddr) -> Vec<SocketAddr> {
    if address.ip() == Ipv6Addr::UNSPECIFIED {
        vec![address, (Ipv4Addr::UNSPECIFIED, address.port()).into()]
    } else {
        vec![address]
    }
}

pub(crate) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    // A restart fixes no outage, so liveness asks only whether this process still answers.
    let routes =
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).route("/metrics", get(metrics));
    // The token is never cancelled: the server answers until the process exits, even while it drains.
    watchpost_http::server::serve(listener, routes.with_state(shared), MAX_CONNECTIONS, &CancellationToken::new())
        .await;
}

async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, String) {
    if !shared.health().has_started {
        return (StatusCode::SERVICE_UNAVAILABLE, "starting\n".into());
    }
    if shared.state().right_to_send == RightToSend::None {
        return (StatusCode::OK, "standing by\n".into());
    }
    // A namespace that is missing has no Role, so its watch is denied. That is one team's problem while others run.
    let watches = shared.health().watches.clone();
    let do_others_run = watches.iter().any(|watch| watch.watch_error.is_none() && !watch.given_up);
    let is_of_one_namespace = |watch: WatchId| shared.plan.watches[watch].selection.namespace.is_some();
    let is_excused = |watch: WatchId| do_others_run && watches[watch].is_denied && is_of_one_namespace(watch);
    match shared.watch_problems(|watch| !is_excused(watch)).as_slice() {
        [] => (StatusCode::OK, "ok\n".into()),
        problems => (StatusCode::SERVICE_UNAVAILABLE, problems.join("\n") + "\n"),
    }
}

async fn metrics(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let mut text = String::new();
    encode(&mut text, &measure(&shared)).expect("writing to a string can't fail");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

/// Reads everything from the state when asked, so that the hot path keeps plain integers.
#[expect(clippy::cast_precision_loss, reason = "counts are far below 2^52")]
fn measure(shared: &Shared) -> Registry {
    let plan = &shared.plan;
    let now = shared.clock.now();
    let leader = shared.is_leader();
    let state = shared.state();
    let health = shared.health();
    let mut registry = Registry::with_prefix("watchpost");
    let routes = || {
        let all = plan.senders();
        all.map(|(id, route)| (id, vec![("route", route.name.clone()), ("sink", plan.sinks[route.sink].clone())]))
    };

    register_counts(&mut registry, &state, &routes().collect::<Vec<_>>());
    let failed_saves: Counter = Counter::default();
    failed_saves.inc_by(health.failed_saves);
    registry.register("checkpoint_failures", "Saves of the checkpoint that failed", failed_saves);

    let mut gauge = |name: &str, help: &str, values: Vec<(Labels, f64)>| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in values {
            family.get_or_create(&labels).set(value);
        }
        registry.register(name, help, family);
    };
    let by_route = |read: &dyn Fn(RouteId) -> f64| routes().map(|(route, labels)| (labels, read(route))).collect();
    let tally = |route| state.tracker.tally(route);
    let age = |time: Option<_>| time.map_or(0.0, |time| now.since(time).as_secs_f64());
    let watch_healths = |route| {
        let is_watching = leader && !state.held.contains(&route);
        (plan.watches.iter().zip(&health.watches))
            .filter(move |(watch, _)| is_watching && watch.routes.contains(&plan.watcher(route)))
            .map(|(_, watch_health)| watch_health)
    };
    gauge(
        "route_held",
        "Whether the route sends nothing, for a wrong path or a missing secret",
        by_route(&|route| health.problems.hold(route).is_some().into()),
    );
    gauge("objects", "Objects that the route selects", by_route(&|route| tally(route).objects as f64));
    gauge(
        "objects_pending",
        "Objects or groups that wait for their `for` or `at`",
        by_route(&|route| tally(route).pending as f64),
    );
    gauge(
        "objects_unanswered",
        "Objects on which the route's `when` fails",
        by_route(&|route| tally(route).unanswered as f64),
    );
    gauge("events_cooling", "Events that wait for a cooldown to end", by_route(&|route| tally(route).cooling as f64));
    gauge("backlog", "Objects whose latest state is unsent", by_route(&|route| tally(route).backlog as f64));
    gauge(
        "events_failing",
        "Of those, the ones that failed by their own fault",
        by_route(&|route| tally(route).failing as f64),
    );
    gauge(
        "oldest_unsent_age_seconds",
        "Age of the oldest unsent change",
        by_route(&|route| age(state.tracker.table(route).oldest_due())),
    );
    gauge(
        "watch_silence_seconds",
        "Time since the API server last answered the route's watch",
        by_route(&|route| age(watch_healths(route).map(|watch_health| watch_health.last_answer).min())),
    );
    let by_encoding = routes().flat_map(|(route, labels)| {
        [("protobuf", true), ("json", false)].map(|(encoding, is_protobuf)| {
            let watches = watch_healths(route).filter(|watch_health| watch_health.is_protobuf == is_protobuf);
            ([&labels[..], &[("encoding", encoding.into())]].concat(), watches.count() as f64)
        })
    });
    gauge("watches", "The route's watches, by the encoding that the API server sends", by_encoding.collect());
    let sinks = plan
        .sinks
        .iter_enumerated()
        .map(|(id, name)| (vec![("sink", name.clone())], state.tracker.outboxes[id].bytes as f64));
    let kept = |route| {
        let table = state.tracker.table(route);
        table.bytes().stranded + if table.policy().reports() { table.bytes().cached } else { 0 }
    };
    gauge(
        "kept_bytes",
        "Bytes of unsent reports, and of departed objects' events",
        by_route(&|route| kept(route) as f64),
    );
    gauge("outbox_bytes", "Bytes of unsent payloads in memory", sinks.collect());

    let leading: Gauge = Gauge::default();
    leading.set(leader.into());
    registry.register("leader", "Whether this process is the one that sends", leading);
    registry
}

fn register_counts(registry: &mut Registry, state: &crate::state::State, routes: &[(RouteId, Labels)]) {
    let mut counter = |name: &str, help: &str, read: fn(&Counts) -> u64| {
        let family = Family::<Labels, Counter>::default();
        for (route, labels) in routes {
            family.get_or_create(labels).inc_by(read(&state.tracker.routes[*route].counts));
        }
        registry.register(name, help, family);
    };
    counter("events_seen", "Watch events and list items examined", |counts| counts.seen);
    counter("events_suppressed", "Those that changed no chosen field", |counts| counts.suppressed);
    counter("events_sent", "Events that the sink accepted", |counts| counts.sent);
    counter("events_rejected", "Events that a local function rejected", |counts| counts.rejected);
    counter("events_skipped", "Events that a local function skipped", |counts| counts.skipped);
    counter("events_truncated", "Sent events that carried only an identity", |counts| counts.truncated);
    counter("events_failed", "Attempts that the sink did not accept", |counts| counts.failed);
    counter("events_refused", "Failed attempts that were the message's fault", |counts| counts.refused);
    counter("objects_let_go", "Events of departed objects that were dropped unsent", |counts| counts.let_go);
    counter("births_unsaved", "Births and reports sent before the checkpoint held them", |counts| counts.sent_unsaved);
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_ipv6_wildcard_has_a_second_choice() {
        let choices = |address: &str| format!("{:?}", super::in_order_of_preference(address.parse().unwrap()));
        assert_eq!(choices("[::]:8080"), "[[::]:8080, 0.0.0.0:8080]");
        assert_eq!(choices("[::1]:8080"), "[[::1]:8080]");
    }
}
