//! The benchmark. `tests/bench/run` builds and starts it, and `docs/performance.md` describes each case.
#![allow(clippy::unwrap_used, clippy::cast_precision_loss, reason = "a panic is the report, and counts are small")]

mod churn;
mod cloud;
mod encodings;
mod functions;
mod groups;
mod lambdas;
mod live;
mod measured;
mod objects;
mod protobuf;
mod real;
mod relay;
mod replay;
mod replayed;
mod report;
mod rules;
mod saves;
mod scripts;
mod spread;
mod targets;
mod tls;

use watchpost_lab::{Lab, kube::Kube};

use report::Table;

#[tokio::main]
async fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let wants = |case: &str| chosen.is_empty() || chosen.iter().any(|name| name == case);
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    tls::trust_in(&lab);
    let mut table = Table::start();

    // The cases that fill the real API server with Nodes come late, since the Nodes would keep it busy during the
    // others.
    if wants("pods") {
        replayed::many_pods(&lab, &mut table).await;
    }
    if wants("saves") {
        saves::measure(&lab, &mut table).await;
    }
    if wants("pages") {
        real::pages(&lab, &mut table).await;
    }
    if wants("ignored") {
        replayed::ignored_updates(&lab, &kube, &mut table).await;
    }
    if wants("spread") {
        spread::measure(&lab, &kube, &mut table).await;
    }
    if wants("outage") {
        replayed::outage(&lab, &kube, &mut table).await;
    }
    if wants("backlog") {
        replayed::backlog(&lab, &kube, &mut table).await;
    }
    if wants("hook") {
        targets::outage_of_a_hook(&lab, &kube, &mut table).await;
    }
    if wants("reports") {
        targets::saves_of_reports(&lab, &kube, &mut table).await;
    }
    if wants("groups") {
        groups::measure(&lab, &mut table).await;
    }
    if wants("rules") {
        rules::measure(&lab, &mut table).await;
    }
    if wants("calls") {
        functions::ec2_calls(&lab, &mut table).await;
    }
    if wants("lambda") {
        lambdas::cold_starts(&lab, &mut table).await;
    }
    if wants("script") {
        scripts::overhead(&lab, &kube, &mut table).await;
    }
    if wants("churn") {
        churn::measure(&lab, &mut table).await;
    }
    if wants("live") {
        live::measure(&lab, &mut table).await;
    }
    if wants("sync") || wants("defaults") || wants("latency") {
        real::create_nodes(&kube, measured::NODES).await;
    }
    if wants("sync") {
        real::sync(&lab, &kube, &mut table).await;
    }
    if wants("defaults") {
        real::safe_defaults(&lab, &kube, &mut table).await;
    }
    if wants("latency") {
        real::latency(&lab, &kube, &mut table).await;
    }
    if wants("burst") {
        functions::burst(&mut table).await;
    }
}
