//! The program behind `tests/demo`.

use std::process::ExitCode;

use futures::future::join_all;
use serde_json::json;
use watchpost_lab::{
    Lab, Lambda, becomes,
    ec2::Ec2,
    endpoints::Slack,
    jenkins::{Jenkins, TOKEN},
    kube::{CONFIG_MAPS, Kube, helm_release, helm_releases},
    practice::Practice,
    sqs::Sqs,
    tool,
};

/// The settings of the demo's webhook, which runs inside the forwarder with no queue.
const HOOK: &str = r#"  webhook:
    sink: local
    hooks:
      teams:
        watch: {apiVersion: v1, kind: Node}
        fields: [metadata.labels.team]
        when: has(object.metadata.labels.team)
        events: [changed]
        previous: true
        url: {env: SLACK_URL}
        slack: "{{ object.metadata.name }} moved from {{ previous.metadata.labels.team }} to {{ object.metadata.labels.team }}""#;

#[tokio::main]
async fn main() -> ExitCode {
    let keep = match std::env::args().nth(1).as_deref() {
        None => false,
        Some("--keep") => true,
        Some("--practice") => {
            practise().await;
            println!("The lab is stopped.");
            return ExitCode::SUCCESS;
        }
        Some(_) => {
            eprintln!("usage: tests/demo [--keep | --practice]");
            return ExitCode::from(2);
        }
    };
    // The lab reports by panicking, and a backtrace would only bury the reason.
    std::panic::set_hook(Box::new(|panic| eprintln!("error: {}", panic.payload_as_str().unwrap_or("the demo failed"))));
    // Dropping the demo stops its servers and removes its files.
    tokio::select! {
        () = demo(keep) => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    println!("\nThe lab is stopped.");
    ExitCode::SUCCESS
}

/// Starts the practice cluster and an interactive shell. Returns when the user leaves the shell.
async fn practise() {
    println!("Starting a cluster with its controllers, and stand-ins for its kubelets, EC2 and Slack, on 127.0.0.1");
    let lab = Lab::default();
    let practice = Practice::start(&lab).await;
    let startup = lab.write("bashrc", "PS1='practice$ '\ntrap 'kill $(jobs -p) 2>/dev/null; wait' EXIT\n");
    let mut shell = tokio::process::Command::from(practice.shell(&lab));
    shell.args(["--noprofile", "--rcfile", &startup, "-i"]).envs(std::env::var("TERM").map(|term| ("TERM", term)));
    println!("This shell has kubectl and watchpost, and none of your credentials. Leave it with `exit`.");
    println!("No container really runs. One whose image ends in :crash, :oom, :missing or :unready fails in that way.");
    tokio::select! {
        ended = shell.status() => drop(ended.expect("bash is installed")),
        never = practice.mirror() => match never {},
    }
}

async fn demo(keep: bool) {
    println!("Starting etcd, kube-apiserver and emulators of SQS, Lambda, EC2, Jenkins and Slack, on 127.0.0.1");
    let lab = Lab::default();
    let (kube, sqs, ec2, jenkins) =
        tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab), Jenkins::start(&lab));
    let slack = Slack::start().await;
    lab.set_env("SLACK_URL", &slack.url());
    kube.install_helm_releases().await;
    let config = format!(
        "cluster: demo
sinks:
  tags: {}
  values: {}
  libraries: {}
functions:
  node-tagger: {{sink: tags, labels: [team, example.com/*]}}
  namespace-values: {{sink: values, prefix: example.com/, releaseSelector: platform=tenant}}
  jenkins-libraries: {{sink: libraries, mode: direct, url: '{}', credentials: {{file: {}}}, namespaces: [default]}}
{HOOK}
clusters:
  demo: {{api: {{kubeconfig: {{file: {}}}}}}}
",
        sqs.create("tags").await,
        sqs.create("values").await,
        sqs.create("libraries").await,
        jenkins.url(),
        lab.write("login", format!("admin:{TOKEN}")),
        kube.kubeconfig,
    );
    println!("\n{config}\nAPI server → watchpost forward → SQS FIFO → Lambda → target");
    let functions = [("tags", "node-tagger"), ("values", "namespace-values"), ("libraries", "jenkins-libraries")];
    let _lambdas =
        join_all(functions.map(|(queue, function)| Lambda::behind(&lab, &sqs, queue, function, &config))).await;
    let _forwarder = lab.watchpost(&kube, &config, "forward");

    tag_nodes(&kube, &ec2).await;
    notify(&slack).await;
    patch_releases(&kube).await;
    update_libraries(&kube, &jenkins).await;

    if keep {
        println!("\nThe lab stays up until Ctrl-C. In another terminal:\n");
        println!("  export KUBECONFIG={}", lab.write("kubeconfig", kube.direct_kubeconfig()));
        println!("  export WATCHPOST_CONFIG={}", lab.write("watchpost.yaml", &config));
        for (name, value) in lab.env().iter().filter(|(name, _)| name.starts_with("AWS_") || *name == "SLACK_URL") {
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

async fn notify(slack: &Slack) {
    println!("\nwebhook");
    becomes(["worker-1 moved from payments to risk"], async || slack.messages()).await;
    println!("  worker-1 {:<34} Slack  {:?}", "was relabelled", slack.messages()[0]);
}

async fn patch_releases(kube: &Kube) {
    println!("\nnamespace-values");
    kube.create_namespace("blue").await;
    kube.create(&helm_releases("blue"), helm_release("shop", &json!({"replicas": 2}))).await;
    let values = async || kube.list(&helm_releases("blue")).await[0]["spec"]["values"].take();
    for (what, host, expected) in [
        (
            "gains example.com/host",
            Some("blue.example.org"),
            json!({"replicas": 2, "_namespace": {"host": "blue.example.org"}}),
        ),
        ("loses the annotation", None, json!({"replicas": 2})),
    ] {
        kube.patch("/api/v1/namespaces/blue", json!({"metadata": {"annotations": {"example.com/host": host}}})).await;
        becomes(expected, values).await;
        println!("  Namespace blue {what:<29}HelmRelease shop  {}", values().await);
    }
}

async fn update_libraries(kube: &Kube, jenkins: &Jenkins) {
    println!("\njenkins-libraries");
    let show = async |what: &str, expected: &str| {
        becomes(expected, async || jenkins.summary().await).await;
        println!("  ConfigMap steps {what:<28}Jenkins  [{}]", jenkins.summary().await);
    };
    let data = json!({"name": "deploy-steps", "url": "https://git.example.org/steps.git", "tag": "v3"});
    kube.create(
        CONFIG_MAPS,
        json!({"metadata": {"name": "steps", "labels": {"watchpost/jenkins-library": ""}}, "data": data}),
    )
    .await;
    show("declares a library", "deploy-steps@v3").await;
    kube.patch(&format!("{CONFIG_MAPS}/steps"), json!({"data": {"tag": "v4"}})).await;
    show("moves to v4", "deploy-steps@v4").await;
    kube.delete(&format!("{CONFIG_MAPS}/steps")).await;
    show("is deleted", "").await;
}
