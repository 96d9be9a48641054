use std::{ops::Range, sync::Arc};

use serde_json::json;
use watchpost_lab::{
    Call, Edit, Fault, InjectedFault, Lab, Reply, becomes, eventually,
    kube::{CONFIG_MAPS, Kube, SECRETS},
};

use super::{CONFIG_MAP_ROUTE, IN_A_SECRET, config, http_sink::hook, untuned};
use crate::{
    saved::{checkpoint_is_settled, index},
    support::{config_map, is_write, printed, sorted, summary, text},
};

#[tokio::test]
async fn after_a_clean_restart_only_what_changed_is_sent_though_the_history_is_gone() {
    let lab = Lab::default();
    let mut kube = Kube::start(&lab).await;
    for name in ["deleted", "edited", "same", "touched"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    let configs = [IN_A_SECRET.into(), format!("checkpoint: {{file: {}}}", lab.path("state"))]
        .map(|place| config(CONFIG_MAP_ROUTE, "", &place));
    for config in &configs {
        let mut forwarder = lab.watchpost(&kube, config, "forward");
        printed(&forwarder, 4).await;
        forwarder.logs(&["listed"]).await;
        forwarder.stop().await;
    }

    kube.delete(&format!("{CONFIG_MAPS}/deleted")).await;
    kube.patch(&format!("{CONFIG_MAPS}/edited"), config_map("edited", "2")).await;
    kube.patch(&format!("{CONFIG_MAPS}/touched"), json!({"metadata": {"labels": {"other": "x"}}})).await;
    kube.create(CONFIG_MAPS, config_map("new", "1")).await;
    kube.kill().await;
    kube.restart(&lab).await;

    for config in &configs {
        let mut forwarder = lab.watchpost(&kube, config, "forward");
        forwarder.logs(&["the watch history has expired"]).await;
        forwarder.logs(&["listed"]).await;
        forwarder.stop().await;
        assert_eq!(sorted(summary(&forwarder.printed())), ["added new", "changed edited", "deleted deleted"]);
        assert!(lab.watchpost(&kube, config, "forward --once").succeeds().await.printed().is_empty());
    }
}

#[tokio::test]
async fn a_damaged_checkpoint_is_set_aside_and_a_new_name_for_the_cluster_loses_nothing() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for name in ["gone", "stays"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    let config = config(CONFIG_MAP_ROUTE, "", IN_A_SECRET);
    let damaged = kube
        .create(SECRETS, json!({"metadata": {"name": "state"}, "stringData": {"checkpoint": "scribbled over"}}))
        .await;
    let first = lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    assert!(first.printed().len() == 2 && first.stderr().contains("it is damaged"));
    assert_eq!(kube.get(&format!("{SECRETS}/state.set-aside")).await.unwrap()["data"], damaged["data"]);

    kube.delete(&format!("{CONFIG_MAPS}/gone")).await;
    let renamed = lab.watchpost(&kube, &config.edited("cluster: lab", "cluster: other"), "forward --once");
    assert_eq!(sorted(summary(&renamed.succeeds().await.printed())), ["deleted gone", "resynced stays"]);

    let nowhere = lab.watchpost(&kube, &config.edited("default/state", "missing/state"), "forward");
    assert!(nowhere.fails().await.contains(r#"can't open the checkpoint: namespaces "missing" not found"#));
}

#[tokio::test]
async fn an_object_that_was_sent_just_before_a_crash_is_not_forgotten() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let one_more = format!("{CONFIG_MAP_ROUTE}, {}", CONFIG_MAP_ROUTE.edited("name: maps", "name: more"));
    let in_a_file = format!("checkpoint: {{file: {}}}", lab.path("state"));
    for (place, routes, args) in [(IN_A_SECRET, CONFIG_MAP_ROUTE, "forward --once"), (&in_a_file, &one_more, "forward")]
    {
        let rest = format!("{place}\ntuning: {{checkpointInterval: 1h}}");
        let mut first = lab.watchpost(&kube, &untuned(CONFIG_MAP_ROUTE, &rest), "forward --listen 127.0.0.1:0");
        first.ready().await;
        kube.create(CONFIG_MAPS, config_map("brief", "1")).await;
        printed(&first, 1).await;
        first.kill().await;
        kube.delete(&format!("{CONFIG_MAPS}/brief")).await;

        // Either way it lists, and replays no history.
        let second = lab.watchpost(&kube, &untuned(routes, &rest), args);
        assert_eq!(summary(&printed(&second, 1).await), ["deleted brief"]);
    }
}

#[tokio::test]
async fn while_the_checkpoint_cannot_be_written_births_are_sent_anyway_and_counted() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let forwarder = lab.watchpost(&kube, &config(CONFIG_MAP_ROUTE, "", IN_A_SECRET), "forward --listen 127.0.0.1:0");
    checkpoint_is_settled(&kube, 0).await;
    let denied = kube.proxy.inject(is_write, Fault::Answer(Reply::new(403, "over quota")));
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    printed(&forwarder, 1).await;
    assert!(denied.count() > 0 && forwarder.metric("births_unsaved").await > 0.0);
    denied.clear();
    checkpoint_is_settled(&kube, 1).await;
}

#[tokio::test]
async fn a_checkpoint_that_is_deleted_or_emptied_is_reported_and_saved_again() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let head = format!("{SECRETS}/state");
    let forwarder = lab.watchpost(&kube, &config(CONFIG_MAP_ROUTE, "", IN_A_SECRET), "forward");
    checkpoint_is_settled(&kube, 0).await;

    kube.delete(&head).await;
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    forwarder.logs(&["WARN", "the checkpoint has been deleted"]).await;
    checkpoint_is_settled(&kube, 1).await;

    kube.patch(&head, json!({"data": null})).await;
    kube.create(CONFIG_MAPS, config_map("b", "1")).await;
    forwarder.logs(&["WARN", "the checkpoint has been emptied"]).await;
    checkpoint_is_settled(&kube, 2).await;
    assert_eq!(summary(&forwarder.printed()), ["added a", "added b"]);
}

#[tokio::test]
async fn a_journal_is_sealed_into_parts_and_a_missing_one_costs_only_what_follows_it() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    for number in 0..600 {
        kube.create(CONFIG_MAPS, config_map(&format!("m{number}"), "1")).await;
    }
    let config =
        config(CONFIG_MAP_ROUTE, "", IN_A_SECRET).edited("checkpointInterval: 100ms", "checkpointInterval: 1ms");
    lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    let mut first = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    first.ready().await;

    let index = async || index(&kube.get(&format!("{SECRETS}/state")).await.unwrap());
    let mut edits = 0;
    // The snapshot is one part.
    while index().await["parts"] != 2 {
        edits += 1;
        assert!(edits < 500, "the tail was never sealed");
        kube.patch(&format!("{CONFIG_MAPS}/m0"), config_map("m0", &format!("edit {edits}"))).await;
        printed(&first, edits).await;
    }
    first.stop().await;
    kube.delete(&format!("{SECRETS}/state.part-{}-1", text(&index().await, "/series"))).await;

    let second = lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    assert!(second.stderr().contains("journal is torn or damaged"));
    assert_eq!(summary(&second.printed()), ["changed m0"]);
}

#[tokio::test]
async fn the_forwarders_own_secret_and_lease_are_no_events() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let routes = "{name: secrets, watch: {apiVersion: v1, kind: Secret}, sink: out},
                  {name: leases, watch: {apiVersion: coordination.k8s.io/v1, kind: Lease, namespaces: [default]}, sink: out}";
    let mut forwarder =
        lab.watchpost(&kube, &config(routes, "", IN_A_SECRET), "forward --leader-elect --listen 127.0.0.1:0");
    forwarder.ready().await;
    kube.create(SECRETS, json!({"metadata": {"name": "state-of-the-art"}})).await;
    printed(&forwarder, 1).await;
    forwarder.stop().await;
    assert_eq!(summary(&forwarder.printed()), ["added state-of-the-art"]);
}

/// The real server takes minutes to store so many, so their list is made up. All else is real.
fn list_pods(kube: &Kube, numbers: Range<u64>) -> InjectedFault {
    let version = (numbers.start + 2).to_string();
    let page = move |call: &Call| {
        if !call.param("watch").is_empty() {
            return Reply::new(
                if call.param("resourceVersion") == version { 503 } else { 410 },
                "these are only listed",
            );
        }
        let start = call.param("continue").parse().unwrap_or(numbers.start);
        let end = numbers.end.min(start + 5000);
        let pod = |number| {
            let mut rng = fastrand::Rng::with_seed(number);
            let (name, uid) = (format!("web-{number}-{:010x}", rng.u64(..1 << 40)), rng.u128(..));
            format!(
                r#"{{"metadata":{{"namespace":"team-{}","name":"{name}","uid":"{uid:036x}","resourceVersion":"1"}}}}"#,
                number % 500
            )
        };
        let (items, next) = (
            (start..end).map(pod).collect::<Vec<_>>().join(","),
            if end < numbers.end { end.to_string() } else { String::new() },
        );
        Reply::new(
            200,
            format!(r#"{{"metadata":{{"resourceVersion":"{version}","continue":"{next}"}},"items":[{items}]}}"#),
        )
    };
    let fault = Fault::Custom(Arc::new(move |call, _| Box::pin(std::future::ready(page(&call).into()))));
    kube.proxy.inject(|call| call.path() == "/api/v1/pods", fault)
}

#[tokio::test]
async fn a_long_list_does_not_wait_for_a_stuck_sink() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let (_pods, stuck) = (list_pods(&kube, 0..3000), hook.inject(|_| true, Fault::Hang));
    let route = "{name: pods, watch: {apiVersion: v1, kind: Pod}, fields: [metadata.name], sink: out}";
    let config = config(route, "", "").edited("{stdout: {}}", &format!("{{http: {{url: '{}'}}}}", hook.url));
    let forwarder = lab.watchpost(&kube, &config, "forward");
    stuck.fired(1).await;
    forwarder.logs(&["listed"]).await;
}

#[tokio::test]
async fn a_checkpoint_of_150_000_objects_is_split_over_secrets_and_a_change_costs_a_small_write() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let route =
        "{name: pods, watch: {apiVersion: v1, kind: Pod}, fields: [metadata.name], events: [deleted], sink: out}";
    let config = untuned(&format!("{route}, {CONFIG_MAP_ROUTE}"), IN_A_SECRET);
    let names = async || {
        sorted(kube.list(SECRETS).await.iter().map(|secret| text(secret, "/metadata/name").to_owned()).collect())
    };

    let pods = list_pods(&kube, 0..150_000);
    let mut first = lab.watchpost(&kube, &config, "forward");
    first.logs(&["listed"]).await;
    // The list's journal is folded into a snapshot, and then its parts are deleted.
    let has_folded = async || !kube.proxy.calls(|call| call.method == "DELETE").is_empty();
    let is_one_series = async || {
        let index = index(&kube.get(&format!("{SECRETS}/state")).await.unwrap());
        let parts = names().await.split_off(1);
        parts.len() >= 2 && parts.iter().all(|part| part.contains(text(&index, "/series")))
    };
    becomes((true, true), async || (has_folded().await, is_one_series().await)).await;

    let before = kube.proxy.calls(is_write).len();
    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    printed(&first, 1).await;
    let writes = kube.proxy.calls(is_write).split_off(before);
    assert!(writes.iter().any(|write| write.method == "PUT") && writes.iter().all(|write| write.body.len() < 25_000));
    first.stop().await;
    let saved = names().await;
    pods.clear();

    // This forwarder dies with its new parts written and the head not yet replaced.
    let commit = kube.proxy.inject(|call| call.method == "PUT", Fault::Hang);
    let mut second = lab.watchpost(&kube, &config, "forward");
    commit.fired(1).await;
    second.kill().await;
    commit.clear();
    assert!(names().await.len() > saved.len());

    let _pods = list_pods(&kube, 1..150_000);
    let third = lab.watchpost(&kube, &config, "forward");
    third.logs(&["listed"]).await;
    let events = summary(&printed(&third, 1).await);
    assert!(events.len() == 1 && events[0].starts_with("deleted web-0-"), "{events:?}");
    let all_replaced = async || Some(names().await).filter(|now| now.len() <= saved.len() && !now.contains(&saved[1]));
    eventually("the old and the orphaned parts to go", all_replaced).await;
}
