//! A refused file fails the install or the upgrade, and takes no running forwarder down.

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, becomes,
    chart::{DEPLOYMENT, Release, mounted_config},
    endpoints::Slack,
    kube::{CONFIG_MAPS, Kube},
};

use crate::support::config_map;

const NAMESPACE: &str = "/api/v1/namespaces/watchpost";
const REPLICA_SETS: &str = "/apis/apps/v1/namespaces/watchpost/replicasets";

/// Values with one hook. It runs in the forwarder if `sink` is `local`, and otherwise the lean program runs.
fn with_hook(sink: &str, slack: &str) -> String {
    let hook = json!({"watch": {"apiVersion": "v1", "kind": "Node"}, "url": "http://127.0.0.1:9", "slack": slack});
    let functions = json!({"webhook": {"sink": sink, "hooks": {"nodes": hook}}});
    json!({"config": {"cluster": "lab", "sinks": {"out": {"stdout": {}}}, "functions": functions}}).to_string()
}

/// Everything that a running Pod depends on, with its version.
async fn deployed(kube: &Kube) -> Vec<Value> {
    let mut objects = kube.list(&format!("{NAMESPACE}/configmaps")).await;
    objects.retain(|map| map["metadata"]["name"] != "watchpost-check");
    objects.extend(kube.get(DEPLOYMENT).await);
    objects.extend(kube.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/watchpost").await);
    objects
}

#[tokio::test]
async fn a_refused_file_fails_the_install_and_the_upgrade_and_changes_nothing() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create_namespace("watchpost").await;
    let refusal = async |verb, values: &str| lab.run_helm(&kube, &mut lab.helm(verb, values)).await.unwrap_err();

    let said = refusal("install", &with_hook("local", "{{ objet.kind }}")).await;
    assert!(said.contains("watchpost-check") && said.contains("objet"), "{said}");
    assert!(deployed(&kube).await.is_empty());

    let release = Release::install(&lab, &kube, &with_hook("local", "{{ object.kind }}")).await;
    assert!(kube.list("/apis/batch/v1/jobs").await.is_empty(), "a check that passed is removed");
    let before = deployed(&kube).await;
    let script = "{sink: local, scripts: {a: {watch: {apiVersion: v1, kind: Pod}, command: [./absent.sh]}}}";
    let report = "{cluster: lab, functions: {release-report: {sink: local}}}";
    for (values, reason) in [
        (with_hook("local", "{{ objet.kind }}"), "objet"),
        (with_hook("out", "{{ objet.kind }}"), "objet"),
        (with_hook("outt", "{{ object.kind }}"), "there is no sink `outt`"),
        (format!("config: {{cluster: lab, functions: {{script: {script}}}}}"), "absent.sh"),
        (format!("{{extraArgs: [--dry-rum], config: {report}}}"), "--dry-rum"),
    ] {
        let said = refusal("upgrade", &values).await;
        assert!(said.contains("pre-upgrade") && said.contains(reason), "{said}");
        assert_eq!(deployed(&kube).await, before, "{values}");
    }
    release.run().await.stop().await;

    // The Job has no volume of the user's, and so can't know that the program is missing.
    let mounted = "volumes: [{name: code, configMap: {name: code}}], volumeMounts: [{name: code, mountPath: /code}]";
    Release::install(&lab, &kube, &format!("{{{mounted}, config: {{cluster: lab, functions: {{script: {script}}}}}}}"))
        .await;
}

#[tokio::test]
async fn without_the_check_an_old_pod_keeps_its_file_until_it_is_gone() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let old = Release::install(&lab, &kube, &with_hook("local", "{{ object.kind }}")).await;
    let old_file = async || mounted_config(&kube, "watchpost", &old.pod).await;
    // As the Deployment controller would.
    let spec = json!({"replicas": 1, "selector": {"matchLabels": old.pod["metadata"]["labels"]}, "template": old.pod});
    kube.create(REPLICA_SETS, json!({"metadata": {"name": "old"}, "spec": spec})).await;

    for broken in ["{{ objet.kind }}", "{{ objekt.kind }}"] {
        let mut helm = lab.helm("upgrade --no-hooks --set=replicas=1", &with_hook("local", broken));
        lab.run_helm(&kube, &mut helm).await.unwrap();
        let spec = kube.get(DEPLOYMENT).await.unwrap()["spec"].take();
        assert!(mounted_config(&kube, "watchpost", &spec["template"]).await.unwrap().contains(broken));
        assert_eq!(spec["strategy"]["rollingUpdate"]["maxUnavailable"], 0, "the only old Pod waits for a new one");
        assert_eq!(old_file().await.as_ref(), Some(&old.config));
    }

    kube.patch(&format!("{REPLICA_SETS}/old"), json!({"spec": {"replicas": 0}})).await;
    Release::install(&lab, &kube, &with_hook("local", "{{ object.apiVersion }}")).await;
    assert_eq!(old_file().await, None);
    assert_eq!(kube.list(&format!("{NAMESPACE}/configmaps")).await.len(), 2, "the mounted file and its copy");

    let mut rollback = lab.command(watchpost_lab::tool("helm"));
    lab.run_helm(&kube, rollback.args(["rollback", "watchpost", "1", "--namespace=watchpost"])).await.unwrap();
    assert_eq!(kube.get(DEPLOYMENT).await.unwrap()["spec"]["template"], old.pod);
    assert_eq!(old_file().await.as_ref(), Some(&old.config));
}

#[tokio::test]
async fn a_shared_namespace_is_refused_unless_it_is_allowed() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let values = with_hook("local", "{{ object.kind }}");
    let helm = async |verb, args: &[&str]| lab.run_helm(&kube, lab.helm(verb, &values).args(args)).await;

    for namespace in ["--namespace=default", "--namespace=kube-system"] {
        let said = helm("install", &[namespace]).await.unwrap_err();
        assert!(said.contains("--create-namespace") && said.contains("allowSharedNamespace"), "{said}");
    }
    let said = helm("install", &["--set=config.checkpoint.secret=default/state"]).await.unwrap_err();
    assert!(said.contains("config.checkpoint is in the namespace default"), "{said}");
    assert!(kube.list("/apis/apps/v1/deployments").await.is_empty());

    for verb in ["install", "upgrade"] {
        helm(verb, &["--namespace=default", "--set=allowSharedNamespace=true"]).await.unwrap();
    }
    assert_eq!(kube.list("/apis/apps/v1/namespaces/default/deployments").await.len(), 1);
}

#[tokio::test]
async fn one_teams_missing_namespace_or_secret_stops_neither_an_upgrade_nor_the_others() {
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    let hook = |namespace: &str, url: Value| {
        let watch = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespaces": [namespace]});
        json!({"watch": watch, "url": url, "slack": "{{ object.metadata.name }}"})
    };
    let values = |hooks: &Value| {
        json!({"config": {"cluster": "lab", "functions": {"webhook": {"sink": "local", "hooks": hooks}}}}).to_string()
    };
    let mut hooks = json!({"sound": hook("default", slack.url().into())});
    Release::install(&lab, &kube, &values(&hooks)).await;

    hooks["no-namespace"] = hook("gone", slack.url().into());
    hooks["no-secret"] = hook("default", json!({"env": "UNSET"}));
    let forwarder = Release::install(&lab, &kube, &values(&hooks)).await.run().await;
    forwarder.logs(&["access denied", "no-namespace"]).await;
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    becomes(["m"], async || slack.messages()).await;

    kube.create_namespace("gone").await;
    Release::install(&lab, &kube, &values(&hooks)).await;
    assert!(kube.get("/apis/rbac.authorization.k8s.io/v1/namespaces/gone/roles/watchpost").await.is_some());
}
