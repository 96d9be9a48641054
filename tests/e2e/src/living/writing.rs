//! The recipes that write to the cluster, each under the chart's own role.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Lab, becomes,
    chart::Release,
    kube::{Kube, SECRETS},
    living::{Living, deployments, rolled_out},
};

use crate::{
    apply::{NAMESPACES, at, create_team, set_labels},
    restart::{replica_sets, user_of},
    support::{recipe, sorted, text},
};

pub const RECIPES: [&str; 4] = ["team-namespaces", "pull-secret", "previews", "restarts"];

/// This comes before the controllers start, since the lab itself runs the chart's Job.
async fn install<'a>(lab: &'a Lab, kube: &'a Kube, config: &str) -> Release<'a> {
    let config: Value = serde_saphyr::from_str(config).unwrap();
    Release::install(lab, kube, &json!({"config": config}).to_string()).await
}

#[tokio::test]
async fn team_namespaces_get_a_quota_and_a_policy() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let release = install(&lab, &kube, &recipe(&lab, RECIPES[0]).await).await;
    let _living = Living::start(&lab, &kube).await;
    let forwarder = release.run().await;
    let quota = "/api/v1/namespaces/blue/resourcequotas/team";
    let policy = "/apis/networking.k8s.io/v1/namespaces/blue/networkpolicies/default-deny";

    create_team(&kube, "blue").await;
    becomes(json!("100"), async || at(&kube, quota, "/spec/hard/pods").await).await;
    becomes(json!(["Ingress"]), async || at(&kube, policy, "/spec/policyTypes").await).await;

    // An addition would open the policy, so it goes too.
    kube.patch(policy, json!({"spec": {"egress": [{}], "policyTypes": ["Egress"]}})).await;
    let wanted = json!({"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [{"from": [{"podSelector": {}}]}]});
    becomes(wanted, async || at(&kube, policy, "/spec").await).await;
    set_labels(&kube, "blue", json!({"pods": "2000"})).await;
    becomes(json!("2k"), async || at(&kube, quota, "/spec/hard/pods").await).await;

    set_labels(&kube, "blue", json!({"team": null})).await;
    becomes([None, None], async || [kube.get(quota).await, kube.get(policy).await]).await;
    let beyond = ["delete /resourcequotas", "create /secrets", "patch /namespaces", "get /secrets"];
    release.assert_least_privilege(forwarder, &beyond).await;
}

#[tokio::test]
async fn a_pull_secret_follows_its_source_and_a_namespace_can_still_be_deleted() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let source = "/api/v1/namespaces/platform/secrets/registry";
    let copy = "/api/v1/namespaces/blue/secrets/registry";
    let login =
        |password: &str| json!({"stringData": {".dockerconfigjson": json!({"auths": {"a": password}}).to_string()}});
    kube.create_namespace("platform").await;
    let mut secret = login("hunter2");
    secret["metadata"] = json!({"name": "registry"});
    secret["type"] = "kubernetes.io/dockerconfigjson".into();
    let secret = kube.create("/api/v1/namespaces/platform/secrets", secret).await;
    let release = install(&lab, &kube, &recipe(&lab, RECIPES[1]).await).await;
    let _living = Living::start(&lab, &kube).await;
    let forwarder = release.run().await;

    create_team(&kube, "blue").await;
    becomes(secret["data"].clone(), async || at(&kube, copy, "/data").await).await;
    let rotated = kube.patch(source, login("hunter3")).await;
    becomes(rotated["data"].clone(), async || at(&kube, copy, "/data").await).await;

    let began = std::time::Instant::now();
    kube.delete(copy).await;
    becomes(rotated["data"].clone(), async || at(&kube, copy, "/data").await).await;
    eprintln!("the copy was back within {:?}", began.elapsed());

    kube.delete(&format!("{NAMESPACES}/blue")).await;
    becomes(None, async || kube.get(&format!("{NAMESPACES}/blue")).await).await;
    let log = forwarder.stderr();
    let values = [&secret, &rotated].map(|secret| text(secret, "/data/.dockerconfigjson"));
    assert!(values.iter().chain(&["hunter", "failed"]).all(|word| !log.contains(word)), "{log}");
    release.assert_least_privilege(forwarder, &["get /secrets", "list /secrets", "create /secrets"]).await;
}

#[tokio::test]
async fn previews_are_deleted_when_their_time_comes_and_not_before() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = recipe(&lab, RECIPES[2]).await.edited(r#"duration("3d")"#, r#"duration("8s")"#);
    let release = install(&lab, &kube, &config).await;
    let _living = Living::start(&lab, &kube).await;
    let forwarder = release.run().await;

    let namespace = |name, is_preview| json!({"metadata": {"name": name, "labels": {"preview": is_preview}}});
    kube.create(NAMESPACES, namespace("lasting", "false")).await;
    kube.create(NAMESPACES, namespace("promoted", "true")).await;
    let created: Timestamp =
        text(&kube.create(NAMESPACES, namespace("old", "true")).await, "/metadata/creationTimestamp").parse().unwrap();
    set_labels(&kube, "promoted", json!({"preview": "false"})).await;

    becomes(json!("Terminating"), async || at(&kube, &format!("{NAMESPACES}/old"), "/status/phase").await).await;
    assert!(Timestamp::now().duration_since(created) >= SignedDuration::from_secs(8));
    let deletions = kube.proxy.calls(|call| call.method == "DELETE" && call.path().starts_with(NAMESPACES));
    assert_eq!(sorted(deletions.iter().map(|call| call.path().to_owned()).collect()), ["/api/v1/namespaces/old"]);
    release.assert_least_privilege(forwarder, &["patch /namespaces", "delete /pods", "get /secrets"]).await;
}

#[tokio::test]
async fn restarts_roll_a_workload_when_its_secret_changes() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create(SECRETS, json!({"metadata": {"name": "db"}, "stringData": {"password": "hunter2"}})).await;
    kube.create(&deployments("default"), user_of("db", "web", json!({"watchpost/restart": "true"}))).await;
    let release = install(&lab, &kube, &recipe(&lab, RECIPES[3]).await).await;
    let _living = Living::start(&lab, &kube).await;
    let forwarder = release.run().await;

    kube.patch(&format!("{SECRETS}/db"), json!({"stringData": {"password": "hunter3"}})).await;
    becomes(["web", "web"], async || replica_sets(&kube).await).await;
    rolled_out(&kube, &format!("{}/web", deployments("default"))).await;
    release.assert_least_privilege(forwarder, &["patch /secrets", "delete /pods", "create apps/deployments"]).await;
}
