//! The cases on the real API server.

use std::{fs, process::Command, time::Duration};

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use watchpost_lab::{Lab, kube, kube::Kube, repository, tool};

use crate::{
    cloud::Cloud,
    measured::{MeasuredProcess, NODES, TAGGER, config, cpu_seconds},
    objects::{Kind, Template},
    relay::Relay,
    report::{Figure, Table, chart, repeat, repeat_in_turns},
};

const PROBES: usize = 300;

pub async fn create_nodes(kube: &Kube, count: usize) {
    let template = &Template::of(Kind::Node);
    let create = |index| async move {
        let text = template.fill(&Kind::Node.values(index, 0, &format!("team-{}", index % 5)));
        let mut node: Value = serde_json::from_str(&text).unwrap();
        node["metadata"]["resourceVersion"].take();
        kube.create(kube::NODES, node).await;
    };
    stream::iter(0..count).for_each_concurrent(4, create).await;
}

/// Measures the memory that two defaults add: the check of field paths, and the tagger's record of past labels. It is
/// read once the first list has been sent and saved.
pub async fn safe_defaults(lab: &Lab, kube: &Kube, table: &mut Table) {
    let kubeconfig = &lab.write("kubeconfig", kube.direct_kubeconfig());
    let settled = async |tagger: &str, route: &str| {
        let cloud = Cloud::start(Duration::ZERO).await;
        let watch = "watch: {apiVersion: v1, kind: Node}, fields: [spec.unschedulable], when: has(object.spec.taints)";
        let rest = format!(
            "checkpoint: null, functions: {{node-tagger: {{sink: out, labels: [team], {tagger}}}}}, routes: [{{name: r, {watch}, sink: log, {route}}}]"
        );
        let config = config(&cloud, &rest).replacen("sinks: {", "sinks: {log: {stdout: {}}, ", 1);
        let forwarder = MeasuredProcess::lean(lab, &cloud, kubeconfig, &config, "");
        cloud.until(|tally| tally.messages >= NODES).await;
        sleep(Duration::from_secs(12)).await;
        forwarder.anonymous_now()
    };
    let [without, added] = repeat(async || {
        let without = settled("prune: true", "checkPaths: false").await;
        [without, settled("", "").await - without]
    })
    .await;
    table.case("5,000 Nodes, with the tagger and a route of the user's, once settled");
    table.row("Anonymous memory with `prune: true` and `checkPaths: false`, MiB", without);
    table.at_most("What the two defaults add, MiB", added, 2.0, "2");
}

pub async fn sync(lab: &Lab, kube: &Kube, table: &mut Table) {
    // Returns the program's peak resident MiB, peak anonymous MiB and CPU seconds, the API server's CPU seconds and
    // megabytes sent, the bytes per message, and the number of calls to SQS.
    let sender = async |command: &str| {
        let (cloud, api) = (Cloud::start(Duration::ZERO).await, Relay::to(&kube.url).await);
        let kubeconfig =
            lab.write("kubeconfig", kube::kubeconfig(&api.url, Some(&kube.certificate), &kube.admin_token));
        let command = command.replace("QUEUE", &format!("{}/1/out.fifo", cloud.url));
        let server_before = cpu_seconds(kube.server_id());
        let program = MeasuredProcess::sending(lab, &cloud, &kubeconfig, &config(&cloud, TAGGER), &command);
        let tally = cloud.until(|tally| tally.messages >= NODES).await;
        let [resident, anonymous, cpu] = cost(&program);
        let server = cpu_seconds(kube.server_id()) - server_before;
        [
            resident,
            anonymous,
            cpu,
            server,
            api.bytes_answered() as f64 / 1e6,
            (tally.bytes / tally.messages) as f64,
            tally.calls as f64,
        ]
    };
    // The programs take turns, so that a slow period on the machine affects them all.
    let commands = ["watchpost-forward", "client-go QUEUE", "watchpost forward", "installed-watchpost forward"];
    let [lean, peer, full, installed] = repeat_in_turns(commands, sender).await;
    let kubeconfig = &lab.write("kubeconfig", kube.direct_kubeconfig());
    let bare = repeat(async || cost(&MeasuredProcess::bare_loop(lab, kubeconfig).await)).await;
    let kopf = repeat(async || cost(&MeasuredProcess::start(lab, kopf_command(lab), kubeconfig).synced().await)).await;

    let bytes = kube.get(&format!("{}?limit=1", kube::NODES)).await.unwrap()["items"][0].to_string().len();
    let all_three = |cost: &[Figure]| format!("{}; {}; {}", cost[0], cost[1], cost[2]);
    table.case(&format!("5,000 Nodes of {:.1} KB, on the real API server", bytes as f64 / 1000.0));
    table.row("client-go: peak resident MiB; anonymous MiB; CPU s", all_three(&peer));
    table.row("kopf, which sends nothing: the same", all_three(&kopf));
    table.row("The bare loop, which sends nothing: the same", all_three(&bare));
    table.row("The image's `watchpost forward`: the same", all_three(&full));
    table.row("`watchpost-forward`: peak resident memory, MiB", lean[0]);
    table.at_most("Its peak anonymous memory, MiB", lean[1], 8.0, "8");
    table.at_most("Its CPU, s", lean[2], peer[2].median / 3.0, "a third of client-go's");
    table.row(
        "`watchpost forward` from `cargo install`: peak resident MiB; CPU s",
        format!("{}; {}", installed[0], installed[2]),
    );
    table.at_most("Its peak anonymous memory, MiB", installed[1], 8.0, "8");
    table.row("Bytes a message: ours; client-go's", format!("{}; {}", lean[5], peer[5]));
    table.row("Calls to SQS: ours; client-go's", format!("{}; {}", lean[6], peer[6]));
    table.case("What that first sync costs the API server");
    table.row("For client-go's protobuf: CPU s; MB sent", format!("{}; {}", peer[3], peer[4]));
    table.at_most("For ours: CPU, s", lean[3], 1.1 * peer[3].median, "1.1 × that");
    table.at_most("MB sent", lean[4], 1.5 * peer[4].median, "1.5 × that");

    let names = ["watchpost-forward", "client-go", "kopf, sending nothing"];
    let titles = ["Peak resident MiB, for 5,000 Nodes", "Peak anonymous MiB", "CPU, seconds"];
    let panels = [0, 1, 2].map(|measure| (titles[measure], vec![lean[measure], peer[measure], kopf[measure]]));
    fs::write(repository().join("docs/performance.svg"), chart(&names, &panels)).unwrap();
}

fn cost(program: &MeasuredProcess) -> [f64; 3] {
    let peaks = program.peaks();
    [peaks.resident, peaks.anonymous, program.cpu_seconds()]
}

fn kopf_command(lab: &Lab) -> Command {
    let mut kopf = lab.command(tool("kopf"));
    kopf.args(["run", "--standalone", "--all-namespaces", "--quiet"])
        .arg(repository().join("tests/bench/kopf/peer.py"));
    kopf.env("NODES", NODES.to_string()).env("PYTHONDONTWRITEBYTECODE", "1");
    kopf
}

/// Measures peak memory while the forwarder lists thirty namespaces separately, each with a page of 10 MB.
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
    let [resident, anonymous] = repeat(async || {
        let cloud = Cloud::start(Duration::ZERO).await;
        let forwarder = MeasuredProcess::forwarder(lab, &cloud, kubeconfig, &config);
        cloud.until(|tally| tally.messages >= 2 * OBJECTS).await;
        let peaks = forwarder.peaks();
        [peaks.resident, peaks.anonymous]
    })
    .await;
    table.case("A list and a resync of 30 namespaces, each with 100 objects of 100 kB, in pages");
    table.row("Peak resident MiB; anonymous MiB", format!("{resident}; {anonymous}"));
}

pub async fn latency(lab: &Lab, kube: &Kube, table: &mut Table) {
    let kubeconfig = &lab.write("kubeconfig", kube.direct_kubeconfig());
    let [floor, ours] = repeat(async || {
        let mut bare = MeasuredProcess::bare_loop(lab, kubeconfig).await;
        let floor = p99_millis(kube, async |team| bare.prints(team).await).await;
        drop(bare);
        let cloud = Cloud::start(Duration::ZERO).await;
        let _forwarder = MeasuredProcess::for_the_tagger(lab, &cloud, kubeconfig).await;
        [floor, p99_millis(kube, async |team| drop(cloud.until(|tally| tally.latest.contains(team)).await)).await]
    })
    .await;
    table.case("From the start of an API write to the sink, when idle");
    table.row("The bare loop's p99, ms", floor);
    table.at_most("p99, ms", ours, floor.median + 5.0, "5 more");
}

async fn p99_millis(kube: &Kube, mut arrives: impl AsyncFnMut(&str)) -> f64 {
    let (node, mut times) = (Kind::Node.name_of(0), Vec::new());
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
