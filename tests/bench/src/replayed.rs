//! The cases that are too large for the real API server, and so use the fake one in `replay.rs`.

use std::time::Duration;

use tokio::time::sleep;
use watchpost_lab::{
    Lab, eventually,
    kube::{Kube, SECRETS},
};

use crate::{
    cloud::Cloud,
    measured::{MeasuredProcess, NODES},
    objects::Kind,
    replay::{Action, Replay},
    report::{Table, repeat},
};

pub const IMAGES: &str =
    "routes: [{name: images, watch: {apiVersion: v1, kind: Pod}, fields: ['spec.containers[*].image'], sink: out}]";
/// About what a call to SQS takes from inside its region.
const ROUND_TRIP: Duration = Duration::from_millis(20);

/// Measures a first sync, a relist, a stop, and a restart that must list again.
pub async fn many_pods(lab: &Lab, table: &mut Table) {
    const PODS: usize = 150_000;
    // This case has its own API server, since a shared one would keep every run's checkpoint in memory afterwards.
    let kube = &Kube::start(lab).await;
    let measure = async |pods: usize, is_sink_down: bool| {
        let replay = Replay::start(lab, kube, Kind::Pod, pods).await;
        let cloud = Cloud::start(ROUND_TRIP).await;
        cloud.set_down(is_sink_down);
        let config = format!("{IMAGES}, checkpoint: {{secret: default/state-{}}}", fastrand::u32(..));
        let first = MeasuredProcess::forwarder(lab, &cloud, &replay.kubeconfig, &config);
        if !is_sink_down {
            cloud.until(|tally| tally.messages >= pods).await;
        }
        replay.play(Action::Expire);
        replay.resumed(2).await;
        let mut cpu = first.cpu_seconds();
        let peaks = first.stop().await;

        replay.play(Action::Expire);
        let second = MeasuredProcess::forwarder(lab, &cloud, &replay.kubeconfig, &config);
        replay.resumed(4).await;
        cpu += second.cpu_seconds();
        let peaks = peaks.max(second.stop().await);
        assert_eq!(cloud.tally().messages, if is_sink_down { 0 } else { pods }, "nothing is sent twice");
        kube.delete(SECRETS).await;
        [peaks.resident, peaks.anonymous, cpu * 1e6 / pods as f64]
    };
    let [.., few_micros] = repeat(async || measure(PODS / 10, false).await).await;
    let [resident, anonymous, micros] = repeat(async || measure(PODS, false).await).await;
    table.case("150,000 Pods, with a checkpoint, a relist and a restart");
    table.row("Peak resident memory, MiB", resident);
    table.at_most("Peak anonymous memory, MiB", anonymous, 28.0, "28");
    table.at_most("CPU a Pod, µs", micros, few_micros.median, &format!("{few_micros} at 15,000"));

    let [resident, anonymous, ..] = repeat(async || measure(PODS, true).await).await;
    table.case("The same, with the sink down from the start");
    table.row("Peak resident memory, MiB", resident);
    table.at_most("Peak anonymous memory, MiB", anonymous, 48.0, "48");
}

pub async fn ignored_updates(lab: &Lab, kube: &Kube, table: &mut Table) {
    const UPDATES: usize = 200_000;
    let noisy = async |replay: &Replay, program: &MeasuredProcess| {
        let before = program.cpu_seconds();
        replay.play(Action::VersionBumps(UPDATES));
        replay.play(Action::Probe);
        before
    };
    let [floor, ours, messages] = repeat(async || {
        let replay = Replay::start(lab, kube, Kind::Node, NODES).await;
        let mut bare = MeasuredProcess::bare_loop(lab, &replay.kubeconfig).await;
        let before = noisy(&replay, &bare).await;
        bare.prints("probe").await;
        let floor = bare.cpu_seconds() - before;

        let (replay, cloud) = (Replay::start(lab, kube, Kind::Node, NODES).await, Cloud::start(Duration::ZERO).await);
        let forwarder = MeasuredProcess::for_the_tagger(lab, &cloud, &replay.kubeconfig).await;
        let before = noisy(&replay, &forwarder).await;
        let sent = cloud.until(|tally| tally.latest.contains("probe")).await.messages;
        let micros = |seconds: f64| seconds * 1e6 / UPDATES as f64;
        [micros(floor), micros(forwarder.cpu_seconds() - before), (sent - NODES - 1) as f64]
    })
    .await;
    table.case("200,000 updates that change no chosen field");
    table.row("The bare loop's CPU an event, µs", floor);
    table.at_most("CPU an event, µs", ours, floor.median / 2.0, "half of that");
    table.at_most("Messages", messages, 0.0, "0");
}

pub async fn outage(lab: &Lab, kube: &Kube, table: &mut Table) {
    let [halfway, growth, resident, messages] = repeat(async || {
        let (replay, cloud) = (Replay::start(lab, kube, Kind::Node, NODES).await, Cloud::start(Duration::ZERO).await);
        let forwarder = MeasuredProcess::for_the_tagger(lab, &cloud, &replay.kubeconfig).await;
        let normal = forwarder.peaks();
        cloud.set_down(true);
        replay.play(Action::Changes(1_000_000));
        eventually("half of the updates", async || (replay.updates() >= 500_000).then_some(())).await;
        let halfway = forwarder.peaks().anonymous - normal.anonymous;
        // The forwarder reaches the 410 only after all earlier updates, so its next watch shows that it has read them.
        replay.play(Action::Expire);
        replay.resumed(2).await;

        cloud.set_down(false);
        cloud.until(|tally| tally.messages >= 2 * NODES).await;
        // Leave time for any duplicates to arrive.
        sleep(Duration::from_secs(1)).await;
        let peaks = forwarder.peaks();
        let messages = (cloud.tally().messages - NODES) as f64 / NODES as f64;
        [halfway, peaks.anonymous - normal.anonymous, peaks.resident - normal.resident, messages]
    })
    .await;
    table.case("The sink down for 1,000,000 updates to 5,000 Nodes");
    table.row("Peak anonymous memory above normal halfway, MiB", halfway);
    table.at_most("The same after the sink is back, MiB", growth, 10.0, "10");
    table.row("Peak resident memory above normal by then, MiB", resident);
    table.at_most("Messages a Node afterwards", messages, 1.0, "1");
}

pub async fn backlog(lab: &Lab, kube: &Kube, table: &mut Table) {
    const PODS: usize = 30_000;
    let [batch, rate] = repeat(async || {
        let (replay, cloud) = (Replay::start(lab, kube, Kind::Pod, PODS).await, Cloud::start(ROUND_TRIP).await);
        let _forwarder = MeasuredProcess::forwarder(lab, &cloud, &replay.kubeconfig, IMAGES);
        let tally = cloud.until(|tally| tally.messages >= PODS).await;
        [PODS as f64 / tally.calls as f64, PODS as f64 / tally.first_call.unwrap().elapsed().as_secs_f64()]
    })
    .await;
    table.case("A backlog of 30,000 to SQS, at 20 ms a call");
    table.at_least("Messages a call", batch, 9.0);
    table.at_least("Messages a second", rate, 3000.0);
}
