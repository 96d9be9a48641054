//! Measures what saving the checkpoint costs: bytes written to etcd, stalls of the watch, and a new object's delay.

use std::time::Duration;

use axum::http::Method;
use tokio::time::{Instant, interval, sleep};
use watchpost_lab::{
    Lab, free_port, http_client,
    kube::{Kube, SECRETS},
};

use crate::{
    cloud::Cloud,
    measured::{self, MeasuredProcess},
    objects::Kind,
    replay::{Action, Replay, Write},
    report::{Table, repeat},
};

const PODS: usize = 150_000;
const CHURN_SECONDS: usize = 30;
const ROUTE: &str = "{name: teams, watch: {apiVersion: v1, kind: Pod}, fields: [metadata.labels.team], sink: out}";

pub async fn measure(lab: &Lab, table: &mut Table) {
    // This case has its own API server, so that etcd's byte count covers only the checkpoint.
    let kube = &Kube::start(lab).await;
    let [first_megabytes, stored_gigabytes, gigabytes, stall, writes, delay, write] = repeat(async || {
        let (replay, cloud) = (Replay::start(lab, kube, Kind::Pod, PODS).await, Cloud::start(Duration::ZERO).await);
        let config = format!("routes: [{ROUTE}], checkpoint: {{secret: default/state-{}}}", fastrand::u32(..));
        let address = format!("127.0.0.1:{}", free_port());
        let flags = format!("--listen {address}");
        let put_at_start = kube.bytes_put_in_etcd().await;
        let forwarder =
            MeasuredProcess::lean(lab, &cloud, &replay.kubeconfig, &measured::config(&cloud, &config), &flags);

        // The first list's journal is folded into a snapshot of every object as soon as the watch begins.
        replay.resumed(1).await;
        replay.take_writes();
        let stall = longest_stall_until_tidy(&address, &replay).await;
        let put_when_tidy = kube.bytes_put_in_etcd().await;
        let gigabytes = gigabytes_a_day(&replay).await;
        let stored_gigabytes = scaled_to_a_day(kube.bytes_put_in_etcd().await - put_when_tidy);

        sleep(Duration::from_secs(2)).await;
        replay.take_writes();
        let (sent, began) = (cloud.tally().messages, Instant::now());
        replay.play(Action::Birth);
        cloud.until(|tally| tally.messages > sent).await;
        let (delay, writes) = (began.elapsed(), replay.take_writes());
        drop(forwarder);
        kube.delete(SECRETS).await;
        let first_megabytes = (put_when_tidy - put_at_start) / 1e6;
        [
            first_megabytes,
            stored_gigabytes,
            gigabytes,
            millis(stall),
            writes.len() as f64,
            millis(delay),
            millis(writes[0].took),
        ]
    })
    .await;
    table.case("A checkpoint of 150,000 Pods, with ten changes a second, one of them a birth");
    table.at_most("Written to Secrets, GB a day", gigabytes, 1.0, "1");
    table.row("Put into etcd between snapshots, GB a day", stored_gigabytes);
    table.row("Put into etcd for the first list and its snapshot, MB", first_megabytes);
    table.at_most("The longest stall during a snapshot, ms", stall, 50.0, "50");
    table.at_most("Writes before an idle `added` is sent", writes, 1.0, "1");
    table.row("Its whole delay, and that write, ms", format!("{delay}; {write}"));
}

fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

/// Polls `/healthz` until the checkpoint writes stop, and returns the slowest reply. The thread that answers also reads
/// the watch, so a slow reply means that the watch stalled too.
async fn longest_stall_until_tidy(address: &str, replay: &Replay) -> Duration {
    let client = http_client().build().unwrap();
    let mut longest = Duration::ZERO;
    let mut writes: Vec<Write> = Vec::new();
    let mut last_write = Instant::now();
    while last_write.elapsed() < Duration::from_secs(2) {
        let began = Instant::now();
        client.get(format!("http://{address}/healthz")).send().await.unwrap();
        longest = longest.max(began.elapsed());
        sleep(Duration::from_millis(1)).await;
        for write in replay.take_writes() {
            writes.push(write);
            last_write = Instant::now();
        }
    }
    assert!(writes.iter().any(|write| write.bytes > 250_000), "no snapshot was written meanwhile");
    longest
}

async fn gigabytes_a_day(replay: &Replay) -> f64 {
    let mut ticks = interval(Duration::from_millis(100));
    for tick in 0..CHURN_SECONDS * 10 {
        ticks.tick().await;
        replay.play(if tick % 10 == 0 { Action::Birth } else { Action::Change(fastrand::usize(..PODS)) });
    }
    // A POST creates a part of the journal. It counts twice, because compaction later writes a snapshot that is at most
    // as large as the journal it replaces.
    let weigh = |write: &Write| if write.method == Method::POST { 2 * write.bytes } else { write.bytes };
    let bytes: usize = replay.take_writes().iter().map(weigh).sum();
    scaled_to_a_day(bytes as f64)
}

/// Converts the bytes written in `CHURN_SECONDS` to gigabytes a day.
fn scaled_to_a_day(bytes: f64) -> f64 {
    bytes / CHURN_SECONDS as f64 * 86_400.0 / 1e9
}
