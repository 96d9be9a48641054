//! A function that dies halfway, events that come twice or late, and another writer.

use watchpost_lab::{Call, Fault};

use super::*;
use crate::support::{as_change, current_events, invoke, statuses};

fn is_write_to_a_map(call: &Call) -> bool {
    is_write(call) && call.path().contains("/configmaps/")
}

#[tokio::test]
async fn a_crash_at_each_write_in_turn_leaves_every_copy_written_once() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let teams = ["a", "b", "c"];
    kube.create(CONFIG_MAPS, config_map("source", "")).await;
    for team in teams {
        create_team(&kube, team).await;
    }
    let config = config(&lab, COPY_RULE);
    // The first round creates the copies, and the others follow a change of the source.
    for (round, writes_before) in [1, 0, 1, 2].into_iter().enumerate() {
        let value = round.to_string();
        kube.patch(&map_in("default", "source"), config_map("source", &value)).await;
        let fault = kube.proxy.inject(is_write_to_a_map, Fault::LoseReply).after(writes_before);
        let mut doomed = lab.watchpost(&kube, &config, "run");
        fault.fired(1).await;
        doomed.kill().await;
        fault.clear();

        lab.watchpost(&kube, &config, "run --once").succeeds().await;
        for team in teams {
            assert_eq!(at(&kube, &map_in(team, "copy"), "/data/key").await, value);
        }
        assert_eq!(writes_to_maps(&kube), teams.len() * (round + 1));
    }
}

#[tokio::test]
async fn a_repeat_changes_nothing_and_an_old_deletion_removes_nothing() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    create_team(&kube, "blue").await;
    let config = config_for("out", TEAM_RULE, "sinks: {out: {stdout: {}}}");
    let old = current_events(&lab, &kube, &config).await.remove(0);
    set_labels(&kube, "blue", json!({"team": "newer"})).await;

    let mut outcomes = Vec::new();
    for event in [&old, &old, &as_change(&old, "deleted")] {
        outcomes.extend(invoke(&lab, &config, "apply", Some(&kube.kubeconfig), &[event]).await);
    }
    assert_eq!(statuses(&outcomes), ["changed", "unchanged", "unchanged"]);
    has_team(&kube, "blue", "newer").await;
    assert_eq!(writes_to_maps(&kube), 1);
}

#[tokio::test]
async fn what_another_writes_between_the_read_and_the_write_survives() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let forwarder = start(&lab, &kube, &config(&lab, TEAM_RULE)).await;

    let fault = kube.proxy.inject(is_write_to_a_map, Fault::Delay).times(1);
    create_team(&kube, "theirs").await;
    fault.fired(1).await;
    kube.create(&format!("{NAMESPACES}/theirs/configmaps"), config_map("team", "mine")).await;
    fault.clear();
    forwarder.logs(&["rejected", "this rule did not make it"]).await;
    assert_eq!(at(&kube, &map_in("theirs", "team"), "/data").await, json!({"key": "mine"}));

    create_team(&kube, "blue").await;
    has_team(&kube, "blue", "blue").await;
    let fault = kube.proxy.inject(is_write_to_a_map, Fault::Delay).times(1);
    set_labels(&kube, "blue", json!({"team": "green"})).await;
    fault.fired(1).await;
    kube.patch(&map_in("blue", "team"), json!({"metadata": {"annotations": {"note": "mine"}}})).await;
    fault.clear();
    has_team(&kube, "blue", "green").await;
    assert_eq!(at(&kube, &map_in("blue", "team"), "/metadata/annotations/note").await, "mine");
}

#[tokio::test]
async fn a_fight_ends_by_itself() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let forwarder = start(&lab, &kube, &config(&lab, TEAM_RULE)).await;
    create_team(&kube, "blue").await;
    for _ in 0..10 {
        has_team(&kube, "blue", "blue").await;
        kube.patch(&map_in("blue", "team"), json!({"data": {"team": "rival"}})).await;
    }
    forwarder.logs(&["rejected", "something keeps changing it back"]).await;
    has_team(&kube, "blue", "rival").await;
}
