//! Mistakes in a rule, and what the server refuses.

use watchpost_lab::Edit;

use super::*;
use crate::support::comes_to_say;

#[tokio::test]
async fn a_typo_in_the_selector_removes_nothing_and_only_cleanup_does() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    create_team(&kube, "blue").await;
    lab.watchpost(&kube, &config(&lab, TEAM_RULE), "run --once").succeeds().await;

    let mistyped = config(&lab, &TEAM_RULE.edited("labelSelector: team", "labelSelector: taem"));
    lab.watchpost(&kube, &mistyped, "run --once").succeeds().await;
    lab.watchpost(&kube, &mistyped, "run --once --all").succeeds().await;
    has_team(&kube, "blue", "blue").await;
    assert_eq!(writes_to_maps(&kube), 1);

    let mut doctor = lab.watchpost(&kube, &mistyped, "doctor");
    doctor.exit().await;
    assert!(doctor.stdout().contains("ConfigMap/blue/team"), "{}", doctor.stdout());
    lab.watchpost(&kube, &mistyped, "cleanup apply").succeeds().await;
    assert_eq!(kube.get(&map_in("blue", "team")).await, None);
}

#[tokio::test]
async fn a_manifest_that_the_server_refuses_fails_one_object_with_the_servers_reason() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let file = lab.write("quotas.yaml", recipe(&lab, "team-namespaces").await);
    kube.create(NAMESPACES, json!({"metadata": {"name": "bad", "labels": {"team": "a", "pods": "many"}}})).await;
    let forwarder = lab.watchpost_on(&kube, &file, "run");
    forwarder.logs(&["ResourceQuota/bad/team", "quantities must match"]).await;

    let pods = async |namespace: &str| {
        at(&kube, &format!("{NAMESPACES}/{namespace}/resourcequotas/team"), "/spec/hard/pods").await
    };
    create_team(&kube, "good").await;
    becomes(json!("100"), async || pods("good").await).await;
    assert!(comes_to_say(|| lab.watchpost_on(&kube, &file, "status -o text"), &["bad", "quantities must match"]).await);
    set_labels(&kube, "bad", json!({"pods": "5"})).await;
    becomes(json!("5"), async || pods("bad").await).await;
}

#[tokio::test]
async fn a_terminating_namespace_is_skipped() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    // No controller runs here, so the Namespace never goes.
    create_team(&kube, "going").await;
    kube.delete(&format!("{NAMESPACES}/going")).await;
    let run = lab.watchpost(&kube, &config(&lab, TEAM_RULE), "run --once").succeeds().await;
    assert_eq!(crate::support::statuses(&run.outcomes()), ["skipped"]);
    assert_eq!(writes_to_maps(&kube), 0);
}

#[tokio::test]
async fn a_rule_that_makes_its_own_triggers_stops_after_one_step() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let rule = "twin: {watch: {apiVersion: v1, kind: ConfigMap, namespaces: [default]}, create: {apiVersion: v1,
        kind: ConfigMap, metadata: {name: '{{ object.metadata.name }}-twin', namespace: '{{ object.metadata.namespace }}'}}}";
    kube.create(CONFIG_MAPS, config_map("a", "")).await;
    let forwarder = start(&lab, &kube, &config(&lab, rule)).await;
    forwarder.logs(&["a-twin", "could go on for ever"]).await;

    kube.delete(&map_in("default", "a-twin")).await;
    becomes(2, async || kube.list(CONFIG_MAPS).await.len()).await;
    kube.delete(&map_in("default", "a")).await;
    becomes(0, async || kube.list(CONFIG_MAPS).await.len()).await;
}

#[tokio::test]
async fn a_renamed_rule_keeps_its_objects_and_another_files_rule_gets_them_only_by_hand() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    create_team(&kube, "blue").await;
    let run = async |rule: &str| lab.watchpost(&kube, &config_for("local", rule, ""), "run --once").succeeds().await;
    let maker = async || at(&kube, &map_in("blue", "team"), "/metadata/labels/watchpost~1rule").await;
    run(TEAM_RULE).await;
    run(&TEAM_RULE.edited("team: {watch", "renamed: {watch")).await;
    assert_eq!(maker().await, "renamed");

    let other = TEAM_RULE.edited("team: {watch", "other: {watch").edited("{{ object.metadata.labels.team }}", "other");
    let refusal = lab.watchpost(&kube, &config_for("local", &other, ""), "run --once").fails().await;
    assert!(refusal.contains("the rule renamed has made it"), "{refusal}");
    has_team(&kube, "blue", "blue").await;
    kube.patch(&map_in("blue", "team"), json!({"metadata": {"labels": {"watchpost/rule": "other"}}})).await;
    run(&other).await;
    has_team(&kube, "blue", "other").await;
}

#[tokio::test]
async fn an_object_that_two_triggers_ask_for_passes_to_the_one_that_stays() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let rule = "shared: {watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, create: {apiVersion: v1,
        kind: ServiceAccount, metadata: {name: shared, namespace: '{{ object.metadata.namespace }}'}}}";
    let forwarder = start(&lab, &kube, &config(&lab, rule)).await;
    let account = "/api/v1/namespaces/default/serviceaccounts/shared";
    let trigger = async || at(&kube, account, "/metadata/annotations/watchpost~1trigger").await;
    kube.create(CONFIG_MAPS, config_map("first", "")).await;
    becomes(json!("default/first"), trigger).await;
    kube.create(CONFIG_MAPS, config_map("second", "")).await;
    forwarder.logs(&["rejected", "it was made for default/first"]).await;
    kube.delete(&map_in("default", "first")).await;
    becomes(json!("default/second"), trigger).await;
}

#[tokio::test]
async fn plan_shows_a_deletion_whose_wait_ran_out_while_the_forwarder_was_down() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config =
        config(&lab, "old: {watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, for: 8s, delete: true}");
    kube.create(CONFIG_MAPS, config_map("old", "")).await;
    start(&lab, &kube, &config).await.stop().await;
    assert!(comes_to_say(|| lab.watchpost(&kube, &config, "plan"), &["1 to remove"]).await);
}
