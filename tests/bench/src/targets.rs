//! Measures what reliable delivery costs: retries while a webhook is down, and checkpoint saves before a report.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use watchpost_lab::{
    Lab,
    kube::{Kube, SECRETS},
};

use crate::{
    cloud::Cloud,
    measured::MeasuredProcess,
    objects::Kind,
    replay::{Action, Replay},
    report::{Table, repeat, repeat_in_turns},
};

const TEAMS: &str = "watch: {apiVersion: v1, kind: Pod}, fields: [metadata.labels.team]";

pub async fn outage_of_a_hook(lab: &Lab, kube: &Kube, table: &mut Table) {
    const PODS: usize = 14_000;
    const OUTAGE: Duration = Duration::from_secs(10);
    const CALL: Duration = Duration::from_millis(20);
    let sink = format!("sinks: {{out: {{http: {{url: 'URL'}}}}}}, routes: [{{name: r, {TEAMS}, sink: out}}]");
    let hook = format!("functions: {{webhook: {{hooks: {{h: {{{TEAMS}, url: 'URL'}}}}}}}}");
    let measure = async |rest: &str| {
        let (replay, endpoint) = (Replay::start(lab, kube, Kind::Pod, PODS).await, Cloud::start(CALL).await);
        endpoint.set_down(true);
        let config = format!("{{cluster: bench, checkpoint: none, {}}}", rest.replace("URL", &endpoint.url));
        let _forwarder = MeasuredProcess::sending(lab, &endpoint, &replay.kubeconfig, &config, "watchpost run");
        sleep(OUTAGE).await;
        endpoint.set_down(false);
        let back = Instant::now();
        let tally = endpoint.until(|tally| tally.calls >= PODS).await;
        [tally.refusals as f64, back.elapsed().as_secs_f64()]
    };
    let [sink, hook] = repeat_in_turns([sink.as_str(), hook.as_str()], measure).await;
    table.case("An endpoint that is down for 10 s, with 14,000 Pods to send");
    table.row(
        "The `http` sink: requests while it is down; seconds from its return to the last event",
        format!("{}; {}", sink[0], sink[1]),
    );
    table.at_most("A hook: requests while it is down", hook[0], 2.0 * sink[0].median, "2 × that");
    table.at_most("Seconds from its return to the last event", hook[1], 1.1 * sink[1].median, "1.1 × that");
}

pub async fn saves_of_reports(lab: &Lab, kube: &Kube, table: &mut Table) {
    const PODS: usize = 10_000;
    let [when_idle, in_a_burst] = repeat(async || {
        let (replay, cloud) = (Replay::start(lab, kube, Kind::Pod, PODS).await, Cloud::start(Duration::ZERO).await);
        let route = format!("{{name: r, {TEAMS}, changesOnly: true, previous: true, sink: out}}");
        let config = format!("routes: [{route}], checkpoint: {{secret: default/state-{}}}", fastrand::u32(..));
        let forwarder = MeasuredProcess::forwarder(lab, &cloud, &replay.kubeconfig, &config);
        replay.resumed(1).await;
        let writes_until_sent = async |action, messages| {
            let mut quiet_since = Instant::now();
            while quiet_since.elapsed() < Duration::from_secs(2) {
                sleep(Duration::from_millis(100)).await;
                if !replay.take_writes().is_empty() {
                    quiet_since = Instant::now();
                }
            }
            replay.play(action);
            cloud.until(|tally| tally.messages >= messages).await;
            replay.take_writes().len() as f64
        };
        let writes =
            [writes_until_sent(Action::Change(0), 1).await, writes_until_sent(Action::Changes(PODS), PODS + 1).await];
        drop(forwarder);
        kube.delete(SECRETS).await;
        writes
    })
    .await;
    table.case("A reporting route, with a checkpoint in Secrets");
    table.at_most("Writes before an idle report is sent", when_idle, 1.0, "1");
    table.at_most("Writes for a burst of 10,000", in_a_burst, 100.0, "100");
}
