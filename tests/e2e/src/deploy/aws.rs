//! The checks that Terraform's and SAM's deployments must both pass.

mod sam;
mod terraform;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::PermissionsExt,
};

use serde_json::{Value, json};
use watchpost_lab::{Lab, becomes, chart::Release, ec2::Ec2, eventually, kube::Kube, sqs::Sqs, stack::Stack};

use super::{each, texts};
use crate::support::{event_for, text};

const CLUSTER_TAG: &str = "kubernetes.io/cluster/lab";
/// A boundary and a key of the user's. The emulator enforces neither, and its CloudFormation drops a boundary.
const BOUNDARY: &str = "arn:aws:iam::000000000000:policy/boundary";
const KEY: &str = "arn:aws:kms:us-east-1:000000000000:key/lab";

/// A policy as the set of things that it allows, however its statements group them.
fn grants(policy: &Value) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for mut statement in each(&policy["Statement"]).into_iter().cloned() {
        if let Some(Value::Array(keys)) = statement.pointer_mut("/Condition/ForAllValues:StringLike/aws:TagKeys") {
            keys.sort_by_key(Value::to_string);
        }
        for action in texts(&statement["Action"]) {
            let grant = |resource| format!("{} {action} {resource} {}", statement["Effect"], statement["Condition"]);
            all.extend(texts(&statement["Resource"]).into_iter().map(grant));
        }
    }
    assert!(!all.is_empty());
    all
}

/// Installs the chart with a deployment's output, and follows a label and a heartbeat through it.
/// `alarms` names the tagger's alarms for heartbeats and for its self-check.
async fn the_pipeline_works(lab: &Lab, stack: &Stack<'_>, ec2: &Ec2, account: &str, values: &str, alarms: [&str; 2]) {
    let kube = Kube::start(lab).await;
    let mut values: Value = serde_saphyr::from_str(values).unwrap();
    // The others watch kinds that this cluster lacks.
    values["config"]["functions"].as_object_mut().unwrap().retain(|name, _| name == "node-tagger");
    let release = Release::install(lab, &kube, &values.to_string()).await;
    let _forwarder = release.run().await;

    // No instance has the cluster's tag yet, so the first self-check fails.
    for (alarm, metric) in alarms.into_iter().zip(["Heartbeats", "FailedChecks"]) {
        let line = eventually(metric, async || stack.printed().into_iter().find(|line| line[metric] == 1)).await;
        assert_watches(&stack.alarm(alarm).await, &line);
    }
    let doctor = || lab.start(&mut lab.watchpost_command(&values.to_string(), "doctor --deployed"));
    let mut first = doctor();
    assert!(
        !first.exit().await.success() && first.stdout().contains("✗ no instance has the tag"),
        "{}",
        first.stdout()
    );

    ec2.require_tag(CLUSTER_TAG);
    let [vm] = ec2.launch_in(account, "us-east-1").await;
    ec2.set_tag(&vm, CLUSTER_TAG, "owned").await;
    assert!(doctor().succeeds().await.stdout().contains("✔ it may call ec2:CreateTags"));
    // Our policy asks for that tag only on an instance, and the lab would ask it of these too.
    for attachment in ec2.attachments(&vm).await {
        ec2.set_tag(&attachment, CLUSTER_TAG, "owned").await;
    }
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;
    becomes("Name=vm kubernetes.io/cluster/lab=owned team=a", async || ec2.tags(&vm).await).await;
    eventually("its metric", async || stack.printed().into_iter().find(|line| line["Changed"] == 1)).await;
}

/// The settings of two scripts: `greet`, and one that reaches back.
const SCRIPTS: &str = "scripts: {greet: {watch: {apiVersion: v1, kind: Node}, command: [./greet.sh]}, \
    other: {watch: {apiVersion: v1, kind: Pod}, command: [./greet.sh], \
    permissions: [{apiGroups: [apps], resources: [deployments], verbs: [get]}]}}";

/// Writes the program of [`SCRIPTS`].
fn write_code(folder: &str, greeting: &str) {
    fs::create_dir_all(folder).unwrap();
    let program = format!("{folder}/greet.sh");
    fs::write(&program, format!("#!/bin/sh\necho \"{greeting} $WATCHPOST_NAME\" >&2\n")).unwrap();
    fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
}

/// The deployed script's output for an event about the Node `worker`.
async fn greeting(lab: &Lab, sqs: &Sqs, stack: &Stack<'_>) -> Value {
    let lambda = stack.with_its_wrapper(lab, "watchpost-script").await;
    assert!(lambda.invoke(sqs, &[("a", event_for("Node", None, "worker").to_string())]).await.is_empty());
    stack.printed().into_iter().rfind(|line| line["stream"] == "stderr").unwrap()["line"].take()
}

/// Asserts that an alarm is on one of the series that a line of embedded metrics makes.
fn assert_watches(alarm: &Value, line: &Value) {
    let declared = &line["_aws"]["CloudWatchMetrics"][0];
    assert_eq!([&alarm["Namespace"], &alarm["MetricName"]], [&declared["Namespace"], &declared["Metrics"][0]["Name"]]);
    let watched: BTreeMap<_, _> =
        each(&alarm["Dimensions"]).into_iter().map(|pair| (text(pair, "/Name"), &pair["Value"])).collect();
    let series = |names| texts(names).into_iter().map(|name| (name, &line[name])).collect::<BTreeMap<_, _>>();
    assert!(each(&declared["Dimensions"]).into_iter().any(|names| series(names) == watched), "{alarm} {line}");
}

/// Asserts that a role has the user's path, and that its policies let it use the user's key so.
async fn assert_path_and_key(stack: &Stack<'_>, role: &str, key_actions: &[&str]) {
    let form = [("Action", "GetRole"), ("RoleName", role)];
    assert_eq!(stack.query("iam", &form, "Path").await, ["/platform/"], "{role}");
    let policy = stack.policy_of(role).await;
    let on_the_key = each(&policy["Statement"]).into_iter().filter(|statement| statement["Resource"][0] == KEY);
    assert_eq!(on_the_key.flat_map(|statement| texts(&statement["Action"])).collect::<Vec<_>>(), key_actions, "{role}");
}
