//! A function tries its own rights when a heartbeat comes.

use serde_json::{Value, json};
use watchpost_lab::{
    Fault, Lab, Watchpost,
    ec2::{self, Ec2, REGION},
    google::Google,
    http_client,
    jenkins::{Jenkins, TOKEN},
    kube::Kube,
};

use crate::support::{is_write, text};

const CLUSTER_TAG: &str = "kubernetes.io/cluster/prod";

pub fn serve(lab: &Lab, function: &str, settings: &str, cluster: &str) -> Watchpost {
    let config = format!("{{functions: {{{function}: {{{settings}}}}}, clusters: {{lab: {cluster}}}}}");
    lab.start(&mut lab.watchpost_command(&config, &format!("serve {function} --auth none --listen 127.0.0.1:0")))
}

/// Sends a heartbeat, and gives every problem that has been logged, as `FAULT => FIX`.
pub async fn beat(server: &Watchpost) -> Vec<String> {
    let heartbeat = watchpost_event::Heartbeat::new("lab", "out", "2026-12-25T10:00:00Z".parse().unwrap());
    let request = http_client().build().unwrap().post(format!("http://{}/", server.address().await));
    let request = request.header("content-type", "application/cloudevents+json").body(heartbeat.to_json());
    assert_eq!(request.send().await.unwrap().status(), 204, "a heartbeat is taken, whatever the check finds");

    let log = server.stderr();
    assert!(!log.contains("hunter2"), "{log}");
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let failures: Vec<_> = lines.filter(|line| line["message"] == "self-check failed").collect();
    assert_eq!(failures.is_empty(), log.contains("self-check passed"), "{log}");
    failures.iter().map(|line| format!("{} => {}", text(line, "/fault"), text(line, "/fix"))).collect()
}

#[track_caller]
pub fn assert_only(problems: &[String], fault: &str, fix: &str) {
    let [problem] = problems else { panic!("{problems:?}") };
    assert!(problem.split_once(" => ").is_some_and(|said| said.0.contains(fault) && said.1.contains(fix)), "{problem}");
}

#[tokio::test]
async fn the_tagger_has_ec2_judge_its_writes_once_an_hour() {
    let lab = Lab::default();
    let ec2 = Ec2::start(&lab).await;
    let cluster = format!("{{aws: {{region: {REGION}, clusterName: prod}}}}");
    let tagger = || serve(&lab, "node-tagger", "labels: [team, example.com/*]", &cluster);
    let [vm] = ec2.launch().await;
    assert_only(&beat(&tagger()).await, "no instance has the tag kubernetes.io/cluster/prod", "tag the cluster's");

    ec2.set_tag(&vm, CLUSTER_TAG, "owned").await;
    ec2.set_tag(&vm, "team", "a").await;
    assert_eq!(beat(&tagger()).await, [""; 0]);
    let tried = ec2.proxy.calls(ec2::is_write_or_dry_run);
    assert_eq!(tried.len(), 2);
    assert_eq!(ec2::numbered(&tried[0], "Tag.", ".Key"), ["example.com/watchpost-check", "team"]);
    assert_eq!(ec2.tags(&vm).await, "Name=vm kubernetes.io/cluster/prod=owned team=a");

    let denial = Fault::Answer(ec2::error(403, "UnauthorizedOperation", "no"));
    let denied = ec2.proxy.inject(|call| call.param("Action") == "DeleteTags", denial);
    let tagger = tagger();
    beat(&tagger).await;
    assert_only(&beat(&tagger).await, "it is denied ec2:DeleteTags", "watchpost iam");
    assert_eq!(denied.count(), 1, "the second heartbeat started no check");
    assert_eq!(tagger.stderr().matches(r#""failed_checks":1"#).count(), 2, "but it keeps the alarm up");
}

#[tokio::test]
async fn the_tagger_passes_over_a_departed_instance_and_finds_one_that_auto_mode_hides() {
    let lab = Lab::default();
    let ec2 = Ec2::start(&lab).await;
    let [departed, hidden] = ec2.launch().await;
    for vm in [&departed, &hidden] {
        ec2.set_tag(vm, CLUSTER_TAG, "owned").await;
    }
    ec2.require_tag(CLUSTER_TAG);
    ec2.terminate(&departed).await;
    ec2.manage_by_auto_mode(&hidden);
    let cluster = format!("{{aws: {{region: {REGION}, clusterName: prod}}}}");
    assert_eq!(beat(&serve(&lab, "node-tagger", "labels: [team]", &cluster)).await, [""; 0]);
    assert!(
        ec2.proxy.calls(|call| call.param("Action") == "DescribeInstanceStatus" && call.mentions(&departed.id)).len()
            == 1
    );
    assert_eq!(ec2::numbered(&ec2.proxy.calls(ec2::is_write_or_dry_run)[0], "ResourceId.", ""), [hidden.id]);
}

#[tokio::test]
async fn the_tagger_asks_google_for_its_permissions() {
    let lab = Lab::default();
    let google = Google::start(&lab).await;
    let tagger = || serve(&lab, "node-tagger", "labels: [team]", "{google: {project: lab}}");
    google.grant("compute.instances.get");
    google.grant("compute.zoneOperations.get");
    assert_only(&beat(&tagger()).await, "it lacks compute.instances.setLabels in the project lab", "grant");
    google.grant("compute.instances.setLabels");
    assert_eq!(beat(&tagger()).await, [""; 0]);
}

#[tokio::test]
async fn a_function_tries_its_connection_its_rules_its_secret_and_its_login() {
    let lab = Lab::default();
    let (kube, jenkins, aws) = tokio::join!(Kube::start(&lab), Jenkins::start(&lab), Ec2::start(&lab));
    aws.put_secret("good", &format!("admin:{TOKEN}")).await;
    aws.put_secret("stale", "admin:old-hunter2").await;
    jenkins.add_by_hand("theirs", "").await;
    let libraries = jenkins.summary().await;
    let check = async |secret: &str, kubeconfig: Option<&str>| {
        let settings = format!(
            "mode: direct, url: '{}', namespaces: default, credentials: {{awsSecret: {secret}}}",
            jenkins.url()
        );
        let api = kubeconfig.map(|path| format!("api: {{kubeconfig: {{file: {path}}}}}"));
        beat(&serve(&lab, "jenkins-libraries", &settings, &format!("{{{}}}", api.unwrap_or_default()))).await
    };
    let user = Some(kube.user_kubeconfig.as_str());

    assert_only(&check("good", None).await, "no connection", "set clusters.lab.api");
    let stranger = lab.write("kubeconfig", watchpost_lab::kube::kubeconfig(&kube.proxy.url, None, "unknown"));
    assert_only(&check("good", Some(&stranger)).await, "does not know its identity", "access entry");
    kube.grant("user", "maps", json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}])).await;
    assert_only(&check("good", user).await, "user can't create events.events.k8s.io in default", "rbac.subjects");

    kube.grant("user", "events", json!([{"apiGroups": ["*"], "resources": ["events"], "verbs": ["create"]}])).await;
    assert_only(&check("stale", user).await, "Jenkins answered 401", "correct `url` and `credentials`");
    assert_only(&check("absent", user).await[..1], "can't read the AWS secret absent", "secretsmanager:GetSecretValue");
    assert_eq!(check("good", user).await, [""; 0]);

    assert_eq!(jenkins.summary().await, libraries);
    assert!(kube.proxy.calls(is_write).iter().all(|call| call.path().ends_with("reviews")));
}
