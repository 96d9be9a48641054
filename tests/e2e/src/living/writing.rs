//! The recipes that write to the cluster, each under the chart's own role.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Lab, becomes,
    chart::Release,
    kube::{Kube, SECRETS},
    living::{Living, deployments, rolled_out},
    repository,
};

use crate::{
    apply::{NAMESPACES, at, create_team, set_labels},
    restart::{replica_sets, user_of},
    support::{is_write, recipe, sorted, text},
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

/// Takes the steps of each recipe's own test on the living cluster, where the forwarder must make the same writes.
#[tokio::test]
async fn each_recipe_writes_what_its_test_expects() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let _living = Living::start(&lab, &kube).await;
    for name in RECIPES {
        let file = fs::read_to_string(repository().join(format!("cli/recipes/{name}.test.yaml"))).unwrap();
        let test = serde_saphyr::from_str::<Value>(&file).unwrap()["tests"][0].take();
        for object in test["given"].as_array().into_iter().flatten() {
            take_step(&lab, &kube, &json!({"put": object})).await;
        }
        let config = recipe(&lab, name).await.replace(r#"duration("3d")"#, r#"duration("10s")"#);
        let mut forwarder = lab.watchpost(&kube, &config, "run --listen 127.0.0.1:0");
        forwarder.ready().await;

        // The cluster's own controllers and kubectl don't go through the proxy.
        let writes = || kube.proxy.calls(is_write).iter().map(|call| call.path().to_owned()).collect::<Vec<_>>();
        let mut expected = writes();
        for step in test["steps"].as_array().unwrap() {
            take_step(&lab, &kube, step).await;
            for write in step["expect"].as_array().into_iter().flatten() {
                expected.push(path_of(text(write, "/object")));
                becomes(true, async || writes().len() >= expected.len()).await;
                let is_live = |object: Value| object["metadata"]["deletionTimestamp"].is_null();
                let path = expected.last().unwrap();
                becomes(write["change"] != "deleted", async || kube.get(path).await.is_some_and(is_live)).await;
            }
        }
        forwarder.stop().await;
        assert_eq!(sorted(writes()), sorted(expected), "{name}");
    }
}

async fn take_step(lab: &Lab, kube: &Kube, step: &Value) {
    let (verb, object) = step.as_object().unwrap().iter().next().unwrap();
    let metadata = object.get("metadata").unwrap_or(object);
    let namespace = metadata["namespace"].as_str().unwrap_or("default");
    let named = format!("{} {} --namespace {namespace}", text(object, "/kind"), text(metadata, "/name"));
    let file = lab.write("object.json", object.to_string());
    let args = match verb.as_str() {
        "put" => format!("apply --server-side --filename {file}"),
        "patch" => format!("patch {named} --type merge --patch-file {file}"),
        "delete" => format!("delete {named} --wait=false"),
        _ => return,
    };
    lab.kubectl(kube, &args).await;
}

/// The API path of `KIND/NAMESPACE/NAME`.
fn path_of(object: &str) -> String {
    match object.split('/').collect::<Vec<_>>()[..] {
        ["Namespace", name] => format!("{NAMESPACES}/{name}"),
        ["Deployment", namespace, name] => format!("{}/{name}", deployments(namespace)),
        ["NetworkPolicy", namespace, name] => {
            format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies/{name}")
        }
        [kind, namespace, name] => format!("{NAMESPACES}/{namespace}/{}s/{name}", kind.to_lowercase()),
        _ => panic!("{object}"),
    }
}
