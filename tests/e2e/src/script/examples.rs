//! The manual's two scripts.

use std::fs;

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, Lambda, Watchpost, becomes, binary,
    chart::{ACCOUNT, Release},
    ec2::{Ec2, REGION},
    eks::Eks,
    google::{self, Google},
    kube::Kube,
    sqs::Sqs,
};

use super::{create_namespace, example_folder, example_settings, install_interpreters, label_namespace};
use crate::support::{event_for, invoke, notices, statuses, text};

const QUOTA: &str = "trial-quota";

/// The number of Pods that a Namespace's quota allows, or null.
async fn quota(kube: &Kube, namespace: &str) -> Value {
    let found = kube.get(&format!("/api/v1/namespaces/{namespace}/resourcequotas/trial")).await;
    found.unwrap_or_default()["spec"]["hard"]["pods"].take()
}

/// A copy of an example's folder, since a run leaves a checkpoint there.
async fn copy_of(lab: &Lab, example: &str) -> String {
    let copy = lab.path(example);
    lab.run(lab.command("cp").args(["-R", &example_folder(example), &copy])).await;
    copy
}

/// `watchpost ARGS` on the file in an example's folder, from another folder.
fn with_example(lab: &Lab, kube: &Kube, folder: &str, args: &str) -> Watchpost {
    let mut command = lab.command(binary("watchpost"));
    command.args(args.split(' ')).arg("--config").arg(format!("{folder}/watchpost.yaml"));
    lab.start(command.env("KUBECONFIG", lab.write("kubeconfig", kube.direct_kubeconfig())))
}

#[test]
fn the_manual_shows_the_python_example_as_it_is_and_it_is_short() {
    let read = |file| fs::read_to_string(format!("{}/{file}", example_folder(QUOTA))).unwrap();
    let page = read("../../scripts.md");
    for file in ["watchpost.yaml", "quota.py", "Dockerfile"] {
        assert!(page.contains(&read(file)), "{file}");
    }
    assert!(read("quota.py").lines().count() <= 20);
}

#[tokio::test]
async fn the_python_example_works_as_the_manual_tries_it() {
    let lab = Lab::default();
    install_interpreters(&lab);
    let kube = Kube::start(&lab).await;
    let folder = copy_of(&lab, QUOTA).await;
    let watchpost = |args: &str| with_example(&lab, &kube, &folder, args);

    let check = watchpost("check").succeeds().await;
    assert!(check.stderr().contains("a `local` script can reach all that the forwarder can"), "{}", check.stderr());

    create_namespace(&kube, "paying", json!({})).await;
    create_namespace(&kube, "demo", json!({"tier": "trial"})).await;
    let mut run = watchpost("run");
    becomes("10", async || quota(&kube, "demo").await).await;
    label_namespace(&kube, "demo", json!({"pods": "20"})).await;
    becomes("20", async || quota(&kube, "demo").await).await;
    label_namespace(&kube, "demo", json!({"pods": "many"})).await;
    becomes(json!(["changed", "changed", "rejected"]), async || json!(statuses(&run.outcomes()))).await;
    run.stop().await;
    assert_eq!(quota(&kube, "paying").await, Value::Null);
    assert_eq!(notices(&kube).await, [""; 0]);

    let events = lab.write("events.jsonl", watchpost("tail namespace/demo --once").succeeds().await.stdout());
    let outcome = watchpost(&format!("invoke script {events}")).succeeds().await.printed().remove(0);
    assert_eq!(outcome["reason"], "script quota: the label pods=many is no number");
}

#[tokio::test]
async fn the_python_example_serves_two_clusters_through_sqs_and_lambda() {
    let lab = Lab::default();
    install_interpreters(&lab);
    lab.set_env("WATCHPOST_SCRIPT_FOLDER", &example_folder(QUOTA));
    let (sqs, aws) = tokio::join!(Sqs::start(&lab), Ec2::start(&lab));
    let (stored, eks) = tokio::join!(Kube::start(&lab), Eks::start(&lab, &aws, "prod"));
    aws.put_secret("kubeconfig", &stored.direct_kubeconfig()).await;
    let role = "arn:aws:iam::222222222222:role/script";
    let mut settings = example_settings(QUOTA);
    eks.kube.grant(role, "script", settings["scripts"]["quota"]["permissions"].clone()).await;
    settings["sink"] = "scripts".into();
    let config = format!(
        "sinks: {{scripts: {}}}
functions: {{script: {settings}}}
clusters:
  stored: {{api: {{kubeconfig: {{awsSecret: kubeconfig}}}}}}
  eks: {{aws: {{region: {REGION}, roleArn: '{role}'}}, api: {{eks: {{name: prod}}}}}}",
        sqs.create("scripts").await,
    );
    sqs.set("scripts", json!({"VisibilityTimeout": "60"})).await;
    let lambda = Lambda::behind(&lab, &sqs, "scripts", "script", &config).await;

    // Each has a Namespace of the same name, so an event in the wrong cluster would show.
    let clusters = [("stored", &stored, "1"), ("eks", &eks.kube, "2")];
    for (name, kube, pods) in clusters {
        create_namespace(kube, "demo", json!({"tier": "trial", "pods": pods})).await;
        lab.watchpost(kube, &format!("cluster: {name}\n{config}"), "forward --once").succeeds().await;
    }
    becomes(json!(["changed", "changed"]), async || json!(statuses(&lambda.outcomes()))).await;
    for (name, kube, pods) in clusters {
        assert_eq!(quota(kube, "demo").await, pods, "{name}");
    }
    becomes(0, async || sqs.depth("scripts").await).await;
}

#[tokio::test]
async fn under_the_charts_role_a_script_is_denied_what_its_permissions_leave_out() {
    let lab = Lab::default();
    install_interpreters(&lab);
    lab.set_env("WATCHPOST_SCRIPT_FOLDER", &example_folder(QUOTA));
    let kube = Kube::start(&lab).await;
    let prying = "from kubernetes import client, config
config.load_kube_config()
try:
    client.CoreV1Api().delete_namespaced_resource_quota('trial', 'demo')
except client.ApiException as error:
    raise SystemExit(error.body)";
    let mut settings = example_settings(QUOTA);
    settings["scripts"]["prying"] = settings["scripts"]["quota"].clone();
    settings["scripts"]["prying"]["command"] = json!(["python3", "-c", prying]);
    let values = json!({"config": {"cluster": "lab", "functions": {"script": settings}}});
    let release = Release::install(&lab, &kube, &values.to_string()).await;
    let forwarder = release.run().await;

    create_namespace(&kube, "demo", json!({"tier": "trial"})).await;
    becomes("10", async || quota(&kube, "demo").await).await;
    forwarder.logs(&[r#""outcome":"failed""#, "script prying", ACCOUNT, "cannot delete resource"]).await;
    assert_eq!(quota(&kube, "demo").await, "10");
}

#[tokio::test]
async fn the_shell_example_plans_applies_and_takes_back_and_reaches_gke() {
    const EXAMPLE: &str = "deny-ingress";
    let lab = Lab::default();
    install_interpreters(&lab);
    let google = Google::start(&lab).await;
    let (kube, _webhook) = google.start_gke(&lab).await;
    let has_policy =
        async || kube.get("/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies/deny-ingress").await.is_some();
    create_namespace(&kube, "shop", json!({"isolated": "true"})).await;

    let folder = copy_of(&lab, EXAMPLE).await;
    let dry_run = with_example(&lab, &kube, &folder, "run --once --dry-run").succeeds().await;
    assert!(dry_run.stderr().contains("serverside-applied (server dry run)") && !has_policy().await);

    let mut run = with_example(&lab, &kube, &folder, "run");
    becomes(true, has_policy).await;
    run.stop().await;

    let file = std::path::Path::new(&folder).join("watchpost.yaml");
    let correct = fs::read_to_string(&file).unwrap();
    fs::write(&file, correct.replace("isolated=true", "isolated=ture")).unwrap();
    let mistyped = with_example(&lab, &kube, &folder, "run --once").succeeds().await;
    assert!(mistyped.stderr().contains("the policy stays") && has_policy().await, "{}", mistyped.stderr());
    fs::write(&file, correct).unwrap();
    with_example(&lab, &kube, &folder, "run --once").succeeds().await;

    // The file names no checkpoint, and what happens while it is stopped is still taken back.
    label_namespace(&kube, "shop", json!({"isolated": null})).await;
    let mut run = with_example(&lab, &kube, &folder, "run");
    becomes(false, has_policy).await;
    run.stop().await;

    lab.set_env("WATCHPOST_SCRIPT_FOLDER", &example_folder(EXAMPLE));
    let settings = example_settings(EXAMPLE);
    kube.grant(google::ACCOUNT, "script", settings["scripts"][EXAMPLE]["permissions"].clone()).await;
    let gke = json!({"api": {"gke": {"project": "lab", "location": "europe-west1", "name": "prod"}}});
    let config = json!({"functions": {"script": settings}, "clusters": {"lab": gke}}).to_string();
    let outcome = invoke(&lab, &config, "script", None, &[&event_for("Namespace", None, "shop")]).await.remove(0);
    assert!(has_policy().await, "{}", text(&outcome, "/reason"));
}
