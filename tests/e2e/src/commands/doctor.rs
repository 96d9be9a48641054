use serde_json::json;
use watchpost_lab::{
    Edit, Fault, Lab, Lambda, Reply, binary,
    ec2::{self, Ec2},
    free_port,
    jenkins::{Jenkins, TOKEN},
    kube::Kube,
    sqs::Sqs,
    tool,
};

use super::{snapshot, transcript};
use crate::support::is_write;

/// Asserts that `doctor` fails with this one problem, and this fix under it.
fn assert_names(report: &str, fault: &str, fix: &str) {
    let (_, problem) = report.split_once('✗').unwrap_or_else(|| panic!("no {fault:?} in {report}"));
    let lines: Vec<_> = problem.lines().collect();
    assert!(lines[0].contains(fault) && lines[1].contains(fix), "no {fault:?} and {fix:?} in {report}");
    assert!(report.contains("\n1 problem.") && report.ends_with("exit 1"), "{report}");
}

fn route_to(sink: &str) -> String {
    format!("sinks: {{out: {sink}}}\nroutes: [{{name: r, watch: {{apiVersion: v1, kind: Node}}, sink: out}}]")
}

#[tokio::test]
async fn a_sound_pipeline_gets_only_ticks_and_is_left_as_it_was() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let config = format!(
        "cluster: lab\ncheckpoint: {{secret: default/state}}\nsinks: {{tags: {}}}\nfunctions: {{node-tagger: {{sink: tags, labels: team}}}}\nclusters: {{lab: {{api: {{kubeconfig: {{file: {}}}}}}}}}",
        sqs.create("tags").await,
        kube.kubeconfig
    );
    sqs.set("tags", json!({"VisibilityTimeout": "360"})).await;
    let _lambda = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({})).await;
    let mut forward = lab.watchpost_command(&config, "forward --leader-elect --listen 127.0.0.1:0");
    let forwarder = lab.start(forward.env("KUBECONFIG", lab.write("kubeconfig", kube.direct_kubeconfig())));
    forwarder.metric_reaches("events_sent", 1.0).await;
    watchpost_lab::becomes(0, async || sqs.depth("tags").await).await;
    ec2.set_tag(&vm, "team", "by-hand").await;

    snapshot("doctor", &transcript(lab.watchpost(&kube, &config, "doctor --leader-elect")).await);
    assert!(kube.proxy.calls(is_write).iter().all(|call| call.path().ends_with("reviews")) && ec2.writes().is_empty());
    assert_eq!(sqs.published("tags").len(), 1);
}

#[tokio::test]
async fn each_fault_of_a_cluster_or_a_target_is_named_with_its_fix() {
    let lab = Lab::default();
    let (kube, ec2, jenkins) = tokio::join!(Kube::start(&lab), Ec2::start(&lab), Jenkins::start(&lab));
    let doctor = async |rest: &str, args: &str| {
        transcript(lab.watchpost(&kube, &format!("cluster: lab\n{rest}"), &format!("doctor {args}"))).await
    };
    kube.install(watchpost_lab::kube::crd("example.org", &["v1"], "Mouse", "mice")).await;
    kube.create_node("worker", &ec2.launch::<1>().await[0].provider_id(), json!({})).await;
    ec2.proxy.inject(
        |call| call.param("Action") == "DescribeTags",
        Fault::Answer(ec2::error(403, "UnauthorizedOperation", "no")),
    );
    ec2.proxy.inject(|call| call.param("Action") == "AssumeRole", Fault::Answer(ec2::error(403, "AccessDenied", "no")));
    let libraries = |password: &str| {
        let (url, login) = (jenkins.url(), lab.write("login", format!("admin:{password}")));
        format!(
            "functions: {{jenkins-libraries: {{mode: direct, url: '{url}', credentials: {{file: {login}}}, namespaces: default}}}}"
        )
    };
    let sound = doctor(&libraries(TOKEN), "").await;
    assert!(
        sound.contains("✔ a dry run on 1 event reached its target\n\nNo problems, but there is no checkpoint"),
        "{sound}"
    );

    let (nodes, nowhere) = (route_to("{stdout: {}}"), format!("http://127.0.0.1:{}", free_port()));
    let with = |more: &str| format!("{nodes}\n{more}");
    let remote = format!("{}\nfunctions: {{node-tagger: {{sink: out, labels: a}}}}", nodes.edited("Node", "Pod"));
    let unbound = format!("{remote}\nclusters: {{other: {{api: {{kubeconfig: {{file: {}}}}}}}}}", kube.user_kubeconfig);
    for (config, args, fault, fix) in [
        (nodes.edited("Node", "Nod"), "", "no kind Nod in v1; did you mean `Node`?", "install or upgrade its CRD"),
        (nodes.edited("Node", "Node, namespaces: a"), "", "Node has no namespaces", "remove `namespaces`"),
        (
            nodes.edited("v1, kind: Node", "example.org/v1, kind: Mouse"),
            "",
            "roles would name mouses",
            "`resource: mice`",
        ),
        (
            nodes.clone(),
            "--as user",
            "user can't get namespaces, list nodes, watch nodes",
            "fix: watchpost rbac --user user |",
        ),
        (nodes.clone(), "--leader-elect", "no forwarder holds the Lease default/watchpost", "start a forwarder"),
        (nodes.clone(), "--context other", "can't use the kubeconfig", "KUBECONFIG or --context"),
        (with("checkpoint: {secret: nope/state}"), "", "namespace does not exist", "kubectl create namespace nope"),
        (with("checkpoint: {file: nope/state}"), "", "folder does not exist", "/nope"),
        (with("clusters: {lab: {api: {kubeconfig: {awsSecret: nope}}}}"), "", "AWS secret nope", "clusters.lab.api"),
        (with("clusters: {lab: {aws: {roleArn: 'arn:aws:iam::1:role/r'}}}"), "", "credentials", "role/r trust"),
        (route_to(&format!("{{http: {{url: '{nowhere}'}}}}")), "", "can't connect to 127.0.0.1", "start the endpoint"),
        ("functions: {node-tagger: {labels: a}}".into(), "", "UnauthorizedOperation", "watchpost iam"),
        (libraries("wrong"), "", "Jenkins answered 401", "functions.jenkins-libraries"),
    ] {
        assert_names(&doctor(&config, args).await, fault, fix);
    }
    assert!(
        doctor(&unbound, "")
            .await
            .contains("✗ for node-tagger, user can't create events.events.k8s.io in default, get nodes")
    );
    kube.proxy.inject(|_| true, Fault::Answer(Reply::new(401, "Unauthorized")));
    snapshot("doctor_signed_out", &doctor(&nodes, "").await);
}

#[tokio::test]
async fn pasting_each_fix_into_a_shell_mends_its_problem() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let folders = [binary("watchpost"), tool("kubectl")].map(|program| program.parent().unwrap().display().to_string());
    let kubeconfig = lab.write("kubeconfig", kube.direct_kubeconfig());
    let nodes = route_to("{stdout: {}}");
    for (checkpoint, user) in [
        ("{file: \"it's $HOME/state\"}", "system:serviceaccount:ops:watcher"),
        ("{secret: new/state}", "arn:aws:iam::1:role/a;b"),
    ] {
        let file = lab.write("my file.yaml", format!("cluster: lab\ncheckpoint: {checkpoint}\n{nodes}"));
        let doctor = async || {
            let mut command = lab.watchpost_command("", "doctor");
            command.args(["--config", &file, "--as", user]).env("KUBECONFIG", &kubeconfig);
            transcript(lab.start(&mut command)).await
        };
        let report = doctor().await;
        let fixes: Vec<_> = report.lines().filter_map(|line| line.trim().strip_prefix("fix: ")).collect();
        assert_eq!(fixes.len(), 2, "{report}");
        for fix in fixes {
            let mut shell = lab.command("bash");
            shell.env("PATH", format!("{}:{}", folders.join(":"), lab.env()["PATH"])).env("KUBECONFIG", &kubeconfig);
            lab.run(shell.args(["-o", "pipefail", "-c", fix])).await;
        }
        watchpost_lab::becomes(true, async || doctor().await.ends_with("exit 0")).await;
    }
}

#[tokio::test]
async fn each_fault_of_an_sqs_queue_is_named_with_its_fix() {
    let lab = Lab::default();
    let (sqs, account) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab));
    let doctor = async |queue: &str| {
        let config = route_to(&format!("{{sqs: {{queueUrl: '{queue}'}}}}"));
        transcript(lab.start(&mut lab.watchpost_command(&config, "doctor"))).await
    };
    for queue in ["dead", "small", "hasty", "lossy"] {
        sqs.create(queue).await;
    }
    sqs.put("dead-dead", "group", "junk").await;
    sqs.set("small", json!({"MaximumMessageSize": "262144"})).await;
    let _hasty = Lambda::behind(&lab, &sqs, "hasty", "node-tagger", "").await;
    sqs.set("lossy", json!({"VisibilityTimeout": "360"})).await;
    Lambda::deploy(&lab, &sqs, "node-tagger", "", 60).await.map(&sqs, "lossy", &[]).await;

    for (queue, fault, fix) in [
        ("missing", "missing.fifo", "create the queue"),
        ("dead", "it has 1 dead letter", "watchpost dlq list out"),
        ("dead-dead", "it has no dead-letter queue", "RedrivePolicy"),
        ("small", "smaller messages", "maxMessageBytes: 262144"),
        ("hasty", "may come back", "--attributes 'VisibilityTimeout=360'"),
        ("lossy", "deletes the messages that fail", "--function-response-types ReportBatchItemFailures"),
    ] {
        assert_names(&doctor(&sqs.url(queue)).await, fault, fix);
    }
    sqs.call("CreateQueue", json!({"QueueName": "plain"})).await;
    assert!(doctor(&sqs.url("plain").edited(".fifo", "")).await.contains("a standard queue keeps no order"));
    account.proxy.inject(|_| true, Fault::Answer(ec2::error(403, "ExpiredToken", "no")));
    assert_names(&doctor(&sqs.url("small")).await, "", "sign in");
}

mod pubsub {
    use watchpost_lab::{kube::Method, pubsub::PubSub};

    use super::*;

    #[tokio::test]
    async fn each_fault_of_a_topic_is_named_with_its_fix() {
        let lab = Lab::default();
        let pubsub = PubSub::start(&lab).await;
        let doctor = async |topic: &str| {
            let config = route_to(&format!("{{pubsub: {{topic: projects/lab/topics/{topic}}}}}"));
            transcript(lab.start(&mut lab.watchpost_command(&config, "doctor"))).await
        };
        pubsub.create_with_dead_letters("sound").await;
        snapshot("doctor_pubsub", &doctor("sound").await);

        pubsub.create("endless").await;
        for topic in ["unread", "unordered"] {
            pubsub.call(Method::PUT, &format!("topics/{topic}"), json!({})).await;
        }
        let policy = json!({"deadLetterTopic": "projects/lab/topics/sound-dead"});
        let unordered = json!({"topic": "projects/lab/topics/unordered", "deadLetterPolicy": policy});
        pubsub.call(Method::PUT, "subscriptions/unordered", unordered).await;
        for (topic, fault, fix) in [
            ("missing", "HTTP 404", "correct `topic`"),
            ("unread", "messages are dropped", "subscriptions create projects/lab/subscriptions/unread --topic"),
            ("unordered", "keeps no order", "--enable-message-ordering"),
            ("endless", "no dead-letter topic", "--dead-letter-topic"),
        ] {
            assert_names(&doctor(topic).await, fault, fix);
        }
    }
}

#[tokio::test]
async fn a_deployed_lambda_is_asked_to_check_itself() {
    let lab = Lab::default();
    let (sqs, ec2) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab));
    let config = format!(
        "sinks: {{tags: {}}}\nfunctions: {{node-tagger: {{sink: tags, labels: team}}}}\nclusters: {{lab: {{aws: {{region: {}}}}}}}",
        sqs.create("tags").await,
        ec2::REGION,
    );
    lab.set_env("AWS_ENDPOINT_URL_LAMBDA", &sqs.proxy.url);
    let doctor = async || transcript(lab.start(&mut lab.watchpost_command(&config, "doctor --deployed"))).await;
    assert_names(&doctor().await, "no Lambda reads its queue", "deploy it");

    let _lambda = Lambda::behind(&lab, &sqs, "tags", "node-tagger", &config).await;
    let [vm] = ec2.launch().await;
    ec2.set_tag(&vm, "kubernetes.io/cluster/lab", "owned").await;
    let report = doctor().await;
    assert!(report.contains("✔ it may call ec2:DeleteTags") && report.ends_with("exit 0"), "{report}");

    let denial = Fault::Answer(ec2::error(403, "UnauthorizedOperation", "no"));
    let _denied = ec2.proxy.inject(|call| call.param("Action") == "CreateTags", denial);
    assert_names(&doctor().await, "it is denied ec2:CreateTags", "watchpost iam");

    let as_the_first_release = Fault::Answer(Reply::json(200, &json!({"batchItemFailures": []})));
    let _old = sqs.proxy.inject(|call| call.path().ends_with("/invocations"), as_the_first_release);
    assert_names(&doctor().await, "it gave no self-check", "deploy the zip");
}
