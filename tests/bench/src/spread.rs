//! Measures whether unrelated routes and namespaces add to the CPU cost of a change.

use std::time::Duration;

use watchpost_lab::{Lab, kube::Kube};

use crate::{
    cloud::Cloud,
    measured::MeasuredProcess,
    objects::Kind,
    replay::{Action, Replay},
    report::{Table, repeat_in_turns},
};

/// All the Pods are in the first namespace.
const PODS: usize = 500;
const CHANGES: usize = 3000;
/// Ten times as many routes or namespaces may raise the cost by this factor, about the variation between runs.
const ALLOWANCE: f64 = 1.25;

pub async fn measure(lab: &Lab, kube: &Kube, table: &mut Table) {
    let micros = async |(routes, namespaces_each): (usize, usize)| {
        let replay = Replay::start(lab, kube, Kind::Pod, PODS).await;
        let cloud = Cloud::start(Duration::ZERO).await;
        let config = config(&cloud, routes, namespaces_each);
        let forwarder = MeasuredProcess::lean(lab, &cloud, &replay.kubeconfig, &config, "");
        cloud.until(|tally| tally.messages >= PODS).await;
        replay.resumed(routes * namespaces_each).await;

        // Send one change at a time, so that each one pays the full cost of waking the forwarder.
        let before = forwarder.cpu_seconds();
        for change in 1..=CHANGES {
            replay.play(Action::Change(change % PODS));
            cloud.until(|tally| tally.messages >= PODS + change).await;
        }
        [(forwarder.cpu_seconds() - before) * 1e6 / CHANGES as f64]
    };
    let [[few_routes], [many_routes], [few_namespaces], [many_namespaces]] =
        repeat_in_turns([(10, 1), (100, 1), (1, 100), (1, 1000)], micros).await;

    table.case("Changes one at a time, in one namespace of one route");
    table.row("CPU a change with 10 routes and sinks, µs", few_routes);
    table.at_most("With 100", many_routes, ALLOWANCE * few_routes.median, "1.25 × that");
    table.row("With 100 namespaces", few_namespaces);
    table.at_most("With 1,000", many_namespaces, ALLOWANCE * few_namespaces.median, "1.25 × that");
}

/// Each route has namespaces and a sink of its own.
fn config(cloud: &Cloud, routes: usize, namespaces_each: usize) -> String {
    let sink = |number| format!("out-{number}: {{sqs: {{queueUrl: '{}/1/out-{number}.fifo'}}}}", cloud.url);
    let route = |number| {
        let first = number * namespaces_each;
        let namespaces: Vec<_> = (first..first + namespaces_each).map(|tenant| format!("tenant-{tenant:03}")).collect();
        let watch = format!("{{apiVersion: v1, kind: Pod, namespaces: [{}]}}", namespaces.join(","));
        format!("{{name: r{number}, watch: {watch}, fields: [metadata.labels.team], sink: out-{number}}}")
    };
    let sinks: Vec<_> = (0..routes).map(sink).collect();
    let routes: Vec<_> = (0..routes).map(route).collect();
    format!("{{cluster: bench, checkpoint: none, sinks: {{{}}}, routes: [{}]}}", sinks.join(","), routes.join(","))
}
