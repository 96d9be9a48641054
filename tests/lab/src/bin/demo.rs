//! The program behind `tests/demo`.

use std::process::ExitCode;

use serde_json::json;
use watchpost_lab::{Lab, Lambda, becomes, ec2::Ec2, kube::Kube, sqs::Sqs, tool};

#[tokio::main]
async fn main() -> ExitCode {
    let keep = match std::env::args().nth(1).as_deref() {
        None => false,
        Some("--keep") => true,
        Some(_) => {
            eprintln!("usage: tests/demo [--keep]");
            return ExitCode::from(2);
        }
    };
    // Dropping the demo stops its servers and removes its files.
    tokio::select! {
        () = demo(keep) => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    println!("\nThe lab is stopped.");
    ExitCode::SUCCESS
}

async fn demo(keep: bool) {
    println!("Starting etcd, kube-apiserver and emulators of SQS, Lambda and EC2, on 127.0.0.1");
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let config = format!(
        "cluster: demo
sinks:
  tags: {}
functions:
  node-tagger: {{sink: tags, labels: [team, example.com/*]}}
",
        sqs.create("tags").await
    );
    println!("\n{config}\nAPI server → watchpost forward → SQS FIFO → Lambda → target");
    let _tagger = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;
    let _forwarder = lab.watchpost(&kube, &config, "forward");

    tag_nodes(&kube, &ec2).await;

    if keep {
        println!("\nThe lab stays up until Ctrl-C. In another terminal:\n");
        println!("  export KUBECONFIG={}", lab.write("kubeconfig", kube.direct_kubeconfig()));
        println!("  export WATCHPOST_CONFIG={}", lab.write("watchpost.yaml", &config));
        for (name, value) in lab.env().iter().filter(|(name, _)| name.starts_with("AWS_")) {
            println!("  export {name}={value}");
        }
        println!("  {} label node worker-1 team=yours --overwrite", tool("kubectl").display());
        println!("  aws ec2 describe-tags --region {}", watchpost_lab::ec2::REGION);
        std::future::pending::<()>().await;
    }
}

async fn tag_nodes(kube: &Kube, ec2: &Ec2) {
    let instances = ec2.launch::<3>().await;
    let show = async |node: usize, what: &str, expected: &str| {
        let instance = &instances[node - 1];
        becomes(expected, async || ec2.tags(instance).await).await;
        println!("  worker-{node} {what:<34} {}  {}", instance.id, ec2.tags(instance).await);
    };
    println!("\nnode-tagger");
    for ((node, team), instance) in (1..).zip(["payments", "search", "data"]).zip(&instances) {
        kube.create_node(&format!("worker-{node}"), &instance.provider_id(), json!({"team": team})).await;
        show(node, &format!("joins with team={team}"), &format!("Name=vm team={team}")).await;
    }
    kube.label_node("worker-1", json!({"team": "risk"})).await;
    show(1, "is relabelled team=risk", "Name=vm team=risk").await;
    kube.label_node("worker-2", json!({"example.com/tier": "gold"})).await;
    show(2, "gains example.com/tier=gold", "Name=vm example.com/tier=gold team=search").await;
    kube.label_node("worker-3", json!({"team": null})).await;
    show(3, "loses its label", "Name=vm").await;
}
