//! The cases on the real API server.

use std::{fs, time::Duration};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use watchpost_lab::{Lab, binary, kube, kube::Kube, repository, tool};

use crate::{
    cloud::Cloud,
    contender::{Contender, NODES},
    objects::{Kind, Template},
    report::{Table, chart, repeat},
};

const PROBES: usize = 300;

pub async fn create_nodes(kube: &Kube, count: usize) {
    let template = &Template::of(Kind::Node);
    let create = |index| async move {
        let mut text = String::new();
        template.write(&mut text, index, 0, &format!("team-{}", index % 5));
        let mut node: Value = serde_json::from_str(&text).unwrap();
        node["metadata"]["resourceVersion"].take();
        kube.create(kube::NODES, node).await;
    };
    stream::iter(0..count).for_each_concurrent(4, create).await;
}

pub async fn sync(lab: &Lab, kube: &Kube, table: &mut Table) {
    let kubeconfig = &lab.write("kubeconfig", kube.direct_kubeconfig());
    let cost = |contender: Contender| [contender.peak_mib(), contender.cpu_seconds()];
    let peer = async |command| cost(Contender::start(lab, command, kubeconfig).synced().await);
    let figures: [_; 8] = repeat(async || {
        let mut kopf = lab.command(tool("kopf"));
        kopf.args(["run", "--standalone", "--all-namespaces", "--quiet"])
            .arg(repository().join("tests/bench/kopf/peer.py"));
        kopf.env("NODES", NODES.to_string()).env("PYTHONDONTWRITEBYTECODE", "1");
        let costs = [
            peer(kopf).await,
            peer(lab.command(binary("client-go"))).await,
            cost(Contender::for_the_tagger(lab, &Cloud::start(Duration::ZERO).await, kubeconfig).await),
            cost(Contender::bare_loop(lab, kubeconfig).await),
        ];
        costs.concat().try_into().unwrap()
    })
    .await;

    let names = ["kopf", "client-go", "watchpost", "The bare loop"];
    let [memory, cpu] = [0, 1].map(|measure| figures.iter().copied().skip(measure).step_by(2).collect::<Vec<_>>());
    let bytes = kube.get(&format!("{}?limit=1", kube::NODES)).await.unwrap()["items"][0].to_string().len();
    table.case(&format!("5,000 Nodes of {:.1} KB, on the real API server", bytes as f64 / 1000.0));
    for peer in [0, 1, 3] {
        table.row(&format!("{}: peak memory, MiB; CPU, s", names[peer]), format!("{}; {}", memory[peer], cpu[peer]));
    }
    table.at_most("Peak memory, MiB", memory[2], (memory[1].median / 6.0).min(20.0), "20, and a sixth of client-go's");
    table.at_most("CPU, s", cpu[2], cpu[1].median, "client-go's");
    let svg = chart(&names, &[("Peak memory for 5,000 Nodes, MiB", memory), ("CPU, seconds", cpu)]);
    fs::write(repository().join("docs/performance.svg"), svg).unwrap();
}

/// Thirty namespaces that are listed one by one, each with a page of 10 MB.
pub async fn pages(lab: &Lab, table: &mut Table) {
    const OBJECTS: usize = 3000;
    let kube = &Kube::start_with(lab, kube::PAGED).await;
    let namespaces: Vec<_> = (0..30).map(|number| format!("team-{number}")).collect();
    for namespace in &namespaces {
        kube.create_namespace(namespace).await;
        let path = &format!("/api/v1/namespaces/{namespace}/configmaps");
        let bulky = |number| json!({"metadata": {"name": format!("m{number}")}, "data": {"bulk": "x".repeat(100_000)}});
        stream::iter(0..100).for_each_concurrent(4, async |number| drop(kube.create(path, bulky(number)).await)).await;
    }
    let watch = format!("{{apiVersion: v1, kind: ConfigMap, namespaces: [{}]}}", namespaces.join(","));
    let config = format!(
        "routes: [{{name: maps, watch: {watch}, fields: [data.key], resync: 5s, sink: out}}], tuning: {{resyncRate: 5000}}"
    );
    let kubeconfig = &lab.write("kubeconfig", kube.direct_kubeconfig());
    let [peak] = repeat(async || {
        let cloud = Cloud::start(Duration::ZERO).await;
        let forwarder = Contender::forwarder(lab, &cloud, kubeconfig, &config);
        cloud.until(|tally| tally.messages >= 2 * OBJECTS).await;
        [forwarder.peak_mib()]
    })
    .await;
    table.case("A list and a resync of 30 namespaces, each with 100 objects of 100 kB, in pages");
    table.row("Peak memory, MiB", peak);
}

pub async fn latency(lab: &Lab, kube: &Kube, table: &mut Table) {
    let kubeconfig = &lab.write("kubeconfig", kube.direct_kubeconfig());
    let [floor, ours] = repeat(async || {
        let mut bare = Contender::bare_loop(lab, kubeconfig).await;
        let floor = p99_millis(kube, async |team| bare.prints(team).await).await;
        drop(bare);
        let cloud = Cloud::start(Duration::ZERO).await;
        let _forwarder = Contender::for_the_tagger(lab, &cloud, kubeconfig).await;
        [floor, p99_millis(kube, async |team| drop(cloud.until(|tally| tally.latest.contains(team)).await)).await]
    })
    .await;
    table.case("From the start of an API write to the sink, when idle");
    table.row("The bare loop's p99, ms", floor);
    table.at_most("p99, ms", ours, floor.median + 5.0, "5 more");
}

async fn p99_millis(kube: &Kube, mut arrives: impl AsyncFnMut(&str)) -> f64 {
    let (node, mut times) = (Template::of(Kind::Node).name(0), Vec::new());
    for _ in 0..PROBES {
        sleep(Duration::from_millis(10)).await;
        let (team, start) = (format!("probe-{:016x}", fastrand::u64(..)), Instant::now());
        let arrival = async {
            arrives(&team).await;
            start.elapsed()
        };
        times.push(tokio::join!(arrival, kube.label_node(&node, json!({"team": team}))).0);
    }
    times.sort();
    times[PROBES * 99 / 100 - 1].as_secs_f64() * 1000.0
}
