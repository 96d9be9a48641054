//! `apply`, on the real API server. Its recipes are in `living::writing`.

mod faults;
mod timid;

use serde_json::{Value, json};
use watchpost_lab::{
    Lab, Lambda, Watchpost, becomes,
    kube::{CONFIG_MAPS, Kube},
    living::{Living, deployment, deployments},
    sqs::Sqs,
};

use crate::support::{QUICK, config_map, connection_to, is_write, recipe};

pub const NAMESPACES: &str = "/api/v1/namespaces";

/// Keeps the ConfigMap `team` in each team's Namespace.
const TEAM_RULE: &str = "team: {watch: {apiVersion: v1, kind: Namespace, labelSelector: team}, create: {
    apiVersion: v1, kind: ConfigMap, metadata: {name: team, namespace: '{{ object.metadata.name }}'},
    data: {team: '{{ object.metadata.labels.team }}'}}}";

/// Keeps a copy of `default/source` in each team's Namespace.
const COPY_RULE: &str = "copy: {watch: {apiVersion: v1, kind: Namespace, labelSelector: team},
    from: {apiVersion: v1, kind: ConfigMap, namespace: default, name: source}, create: {
    apiVersion: v1, kind: ConfigMap, metadata: {name: copy, namespace: '{{ object.metadata.name }}'},
    data: '{{ source.data }}'}}";

fn config_for(sink: &str, rules: &str, rest: &str) -> String {
    format!("{{cluster: lab, tuning: {{{QUICK}}}, functions: {{apply: {{sink: {sink}, rules: {{{rules}}}}}}}, {rest}}}")
}

/// The rules, run in the forwarder, with a checkpoint that outlasts it.
fn config(lab: &Lab, rules: &str) -> String {
    config_for("local", rules, &format!("checkpoint: {{file: {}}}", lab.path("state")))
}

async fn start(lab: &Lab, kube: &Kube, config: &str) -> Watchpost {
    let forwarder = lab.watchpost(kube, config, "run --listen 127.0.0.1:0");
    forwarder.ready().await;
    forwarder
}

fn map_in(namespace: &str, name: &str) -> String {
    format!("{NAMESPACES}/{namespace}/configmaps/{name}")
}

/// The value at a JSON pointer in an object. Null if either is missing.
pub async fn at(kube: &Kube, path: &str, pointer: &str) -> Value {
    kube.get(path).await.and_then(|object| object.pointer(pointer).cloned()).unwrap_or_default()
}

/// Waits until the ConfigMap `team` of a Namespace names this team.
async fn has_team(kube: &Kube, namespace: &str, team: &str) {
    becomes(json!({"team": team}), async || at(kube, &map_in(namespace, "team"), "/data").await).await;
}

pub async fn create_team(kube: &Kube, name: &str) {
    kube.create(NAMESPACES, json!({"metadata": {"name": name, "labels": {"team": name}}})).await;
}

pub async fn set_labels(kube: &Kube, namespace: &str, labels: Value) {
    kube.patch(&format!("{NAMESPACES}/{namespace}"), json!({"metadata": {"labels": labels}})).await;
}

fn writes_to_maps(kube: &Kube) -> usize {
    kube.proxy.calls(|call| is_write(call) && call.path().contains("/configmaps/")).len()
}

#[tokio::test]
async fn a_thousand_namespaces_cost_one_write_each_and_a_restart_none() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let _living = Living::start(&lab, &kube).await;
    for number in 0..1000 {
        create_team(&kube, &format!("team-{number}")).await;
    }
    let config = config(&lab, TEAM_RULE);
    let mut forwarder = start(&lab, &kube, &config).await;
    // Each write comes back as an event of its own.
    becomes(2000, async || forwarder.outcomes().len()).await;
    forwarder.stop().await;
    assert_eq!(kube.list("/api/v1/configmaps?fieldSelector=metadata.name%3Dteam").await.len(), 1000);
    assert_eq!(writes_to_maps(&kube), 1000);

    let _forwarder = start(&lab, &kube, &config).await;
    create_team(&kube, "later").await;
    has_team(&kube, "later", "later").await;
    assert_eq!(writes_to_maps(&kube), 1001);
}

#[tokio::test]
async fn a_patch_keeps_its_field_and_gives_it_up_when_the_trigger_leaves() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let rule = "owner: {watch: {apiVersion: apps/v1, kind: Deployment, labelSelector: team},
        patch: {metadata: {annotations: {owner: '{{ object.metadata.labels.team }}'}}}}";
    let forwarder = lab.watchpost_under_its_roles(&kube, &config(&lab, rule), "run --listen 127.0.0.1:0").await;
    forwarder.ready().await;
    let web = format!("{}/web", deployments("default"));
    let edit = async |metadata: Value| kube.patch(&web, json!({"metadata": metadata})).await;
    let annotations = async || at(&kube, &web, "/metadata/annotations").await;
    kube.create(&deployments("default"), deployment("web", 1, "web:1")).await;

    edit(json!({"labels": {"team": "blue"}, "annotations": {"mine": "yes"}})).await;
    becomes(json!({"mine": "yes", "owner": "blue"}), annotations).await;
    edit(json!({"annotations": {"owner": null}})).await;
    becomes(json!({"mine": "yes", "owner": "blue"}), annotations).await;
    edit(json!({"labels": {"team": null}})).await;
    becomes(json!({"mine": "yes"}), annotations).await;
}

#[tokio::test]
async fn plan_shows_the_servers_diff_and_writes_nothing() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    create_team(&kube, "blue").await;
    let config = recipe(&lab, "team-namespaces").await;
    let plan = async || {
        let mut plan = lab.watchpost(&kube, &config, "plan -o text");
        plan.exit().await;
        plan.stdout()
    };
    let first = plan().await;
    assert!(first.contains("ResourceQuota/blue/team") && first.contains("NetworkPolicy/blue/default-deny"), "{first}");
    assert_eq!(kube.proxy.calls(|call| is_write(call) && call.path().contains("/blue/")).len(), 0);

    lab.watchpost(&kube, &config, "run --once").succeeds().await;
    set_labels(&kube, "blue", json!({"pods": "2000"})).await;
    let second = plan().await;
    assert!(second.contains(r#""100" -> "2k""#) && !second.contains("NetworkPolicy"), "{second}");
}

#[tokio::test]
async fn a_lambda_makes_a_copy_from_sqs_and_keeps_it() {
    let lab = Lab::default();
    let (kube, sqs) = tokio::join!(Kube::start(&lab), Sqs::start(&lab));
    kube.create(CONFIG_MAPS, config_map("source", "first")).await;
    let rest = format!("sinks: {{queue: {}}}, {}", sqs.create("queue").await, connection_to(&kube));
    let config = config_for("queue", COPY_RULE, &rest);
    let _lambda = Lambda::behind(&lab, &sqs, "queue", "apply", &config).await;
    let forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    forwarder.ready().await;
    let copy = async || at(&kube, &map_in("blue", "copy"), "/data/key").await;

    create_team(&kube, "blue").await;
    becomes(json!("first"), copy).await;
    kube.patch(&map_in("default", "source"), config_map("source", "second")).await;
    becomes(json!("second"), copy).await;
    kube.delete(&map_in("blue", "copy")).await;
    becomes(json!("second"), copy).await;
    assert!(!json!(sqs.published("queue")).to_string().contains("second"), "no event carries the data");
}
