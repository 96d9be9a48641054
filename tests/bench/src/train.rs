//! Lists the functions that a forwarder runs, as the chart starts it, for `cli/build.rs`.

use std::{collections::BTreeSet, fs, time::Duration};

use serde_json::json;
use watchpost_lab::{Lab, binary, free_port, http_client, kube, kube::Kube, repository};

use crate::{
    cloud::Cloud,
    contender::Contender,
    objects::{Kind, Template},
    real::create_nodes,
};

/// Enough for a list to pause for its sink.
const NODES: usize = 1500;

pub async fn list_hot_functions(lab: &Lab, kube: &Kube) {
    create_nodes(kube, NODES).await;
    let (cloud, kubeconfig) =
        (Cloud::start(Duration::from_millis(20)).await, lab.write("kubeconfig", kube.direct_kubeconfig()));
    let config = format!(
        "cluster: bench\ncheckpoint: {{secret: default/state}}\nsinks:\n  out:\n    sqs:\n      queueUrl: '{}/1/out.fifo'\n\
         functions:\n  node-tagger: {{sink: out, labels: [team]}}",
        cloud.url
    );
    let mut names = BTreeSet::new();
    // The second start restores the checkpoint.
    for start in 0..2 {
        let (profile, health) = (lab.path("profile"), format!("127.0.0.1:{}", free_port()));
        let mut command = lab.command("valgrind");
        command.args(["--tool=callgrind", "--demangle=no", "--compress-strings=no"]);
        command.arg(format!("--callgrind-out-file={profile}")).arg(binary("watchpost"));
        command.args(["forward", "--leader-elect", "--listen", &health]);
        command.env("WATCHPOST_CONFIG", lab.write("watchpost.yaml", &config)).env("AWS_ENDPOINT_URL", &cloud.url);
        let forwarder = Contender::start(lab, command, &kubeconfig);
        cloud.until(|tally| tally.messages >= NODES + start).await;

        kube.delete(&format!("{}/{}", kube::NODES, Template::of(Kind::Node).name(start + 2))).await;
        let node = Template::of(Kind::Node).name(start);
        kube.label_node(&node, json!({"team": "probe"})).await;
        cloud.until(|tally| tally.messages > NODES + start).await;
        for path in ["healthz", "readyz", "metrics"] {
            http_client().build().unwrap().get(format!("http://{health}/{path}")).send().await.unwrap();
        }
        forwarder.stop().await;
        names.extend(our_functions(&fs::read_to_string(profile).unwrap()));
    }
    assert!(names.contains("main"), "the program has no symbols");
    let list: String = names.into_iter().map(|name| name + "\n").collect();
    fs::write(repository().join("cli/hot-functions.txt"), list).unwrap();
}

/// Without those of the C library, or those that have no name.
fn our_functions(profile: &str) -> impl Iterator<Item = String> {
    let ours = profile.split("\nob=").filter(|part| !part.lines().next().unwrap().contains(".so"));
    let names = ours.flat_map(str::lines).filter_map(|line| line.strip_prefix("fn=")?.split('\'').next());
    names.filter(|name| !name.starts_with(['(', '0'])).map(|name| without_copy_number(name).into())
}

/// LLVM tells copies of a function apart by a number, which differs from one build to the next.
fn without_copy_number(name: &str) -> &str {
    name.rsplit_once('.').filter(|(_, number)| number.parse::<u64>().is_ok()).map_or(name, |(name, _)| name)
}
