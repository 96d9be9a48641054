use serde_json::json;
use watchpost_lab::{
    Edit, Lab,
    google::{ACCOUNT, Google},
    jenkins::{Jenkins, TOKEN},
    kube::{CONFIG_MAPS, Kube},
};

use super::{local, node_event};
use crate::support::{event_for, invoke, statuses, text};

#[tokio::test]
async fn gke_is_reached_by_each_of_its_endpoints_as_the_accounts_email() {
    let lab = Lab::default();
    let google = Google::start(&lab).await;
    let (kube, _webhook) = google.start_gke(&lab).await;
    kube.grant(ACCOUNT, "nodes", json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]}])).await;
    let provider_id = google.launch("vm");
    kube.create_node("vm", &provider_id, json!({"team": "live"})).await;
    let handle = async |more: &str| {
        let config = format!(
            "{}\nclusters: {{lab: {{api: {{gke: {{project: lab, location: europe-west1, name: prod, {more}}}}}}}}}",
            local()
        );
        invoke(&lab, &config, "node-tagger", None, &[&node_event(&provider_id, "late")]).await.remove(0)
    };
    handle("").await;
    assert_eq!(google.labels("vm"), "team=live");

    google.close_public_gke_endpoint();
    assert_eq!(handle("").await["outcome"], "failed");
    assert_eq!(handle("privateEndpoint: true").await["outcome"], "unchanged");

    assert!(
        text(&handle("dnsEndpoint: true").await, "/reason").contains("invalid peer certificate"),
        "it trusts the system's roots"
    );
    lab.set_env("SSL_CERT_FILE", &lab.write("roots.pem", &kube.certificate));
    assert_eq!(handle("dnsEndpoint: true").await["outcome"], "unchanged");
}

#[tokio::test]
async fn a_kubeconfig_and_a_jenkins_login_come_from_secret_manager() {
    let lab = Lab::default();
    let (google, kube, jenkins) = tokio::join!(Google::start(&lab), Kube::start(&lab), Jenkins::start(&lab));
    google.put_secret("kubeconfig", &kube.direct_kubeconfig());
    google.put_secret("jenkins", &json!({"username": "admin", "password": TOKEN}).to_string());
    let data = json!({"name": "steps", "url": "u", "tag": "v1"});
    kube.create(
        CONFIG_MAPS,
        json!({"metadata": {"name": "steps", "labels": {"watchpost/jenkins-library": ""}}, "data": data}),
    )
    .await;
    let config = format!(
        "functions:
  jenkins-libraries: {{mode: direct, url: '{}', namespaces: default, credentials: {{gcpSecret: projects/lab/secrets/jenkins}}}}
clusters: {{lab: {{api: {{kubeconfig: {{gcpSecret: projects/lab/secrets/kubeconfig/versions/latest}}}}}}}}",
        jenkins.url()
    );
    let event = event_for("ConfigMap", Some("default"), "steps");
    assert_eq!(statuses(&invoke(&lab, &config, "jenkins-libraries", None, &[&event]).await), ["changed"]);
    assert_eq!(jenkins.summary().await, "steps@v1");

    let missing =
        invoke(&lab, &config.edited("secrets/jenkins", "secrets/other"), "jenkins-libraries", None, &[&event]).await;
    assert!(
        text(&missing[0], "/reason").starts_with("can't read the Google secret projects/lab/secrets/other: notFound")
    );
}
