//! A checkpoint whose store is full, slow or unwritable.

use std::{
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};
use tokio::time::sleep;
use watchpost_lab::{
    Call, Fault, InjectedFault, Lab, Reply, Signal, becomes, binary, eventually,
    kube::{CONFIG_MAPS, Kube, SECRETS},
};

use super::{CONFIG_MAP_ROUTE, IN_A_SECRET, config};
use crate::{
    saved::{checkpoint_is_settled, index},
    support::{config_map, is_write, printed, summary, text},
};

/// With `previous`, a few objects make a large checkpoint.
const BULKY_ROUTE: &str = "{name: maps, watch: {apiVersion: v1, kind: ConfigMap, labelSelector: test}, fields: [data], previous: true, sink: out}";

/// Text that gzip shrinks by only a quarter.
fn noise(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(bytes).collect()
}

async fn create_bulky(kube: &Kube, count: usize, bytes: usize) {
    for number in 0..count {
        kube.create(CONFIG_MAPS, config_map(&format!("m{number}"), &noise(bytes))).await;
    }
}

async fn edit(kube: &Kube, name: &str, bytes: usize) {
    kube.patch(&format!("{CONFIG_MAPS}/{name}"), config_map(name, &noise(bytes))).await;
}

/// The API server enforces a quota, but the lab has no controller to count what is used. So the proxy counts.
/// Gives the fault, and the number of refusals.
fn limit_secrets(kube: &Kube, limit: usize) -> (InjectedFault, Arc<AtomicUsize>) {
    let (used, refusals) = (Arc::new(Mutex::new(0)), Arc::new(AtomicUsize::new(0)));
    let counted = refusals.clone();
    let is_over = move |call: &Call| {
        let mut used = used.lock().unwrap();
        match call.method.as_str() {
            _ if !call.path().starts_with(SECRETS) => {}
            "POST" if *used == limit => {
                counted.fetch_add(1, Ordering::Relaxed);
                return true;
            }
            "POST" => *used += 1,
            "DELETE" => *used -= 1,
            _ => {}
        }
        false
    };
    let message = format!("secrets is forbidden: exceeded quota: q, requested: secrets=1, used: secrets={limit}");
    let refusal = Reply::json(403, &json!({"code": 403, "message": message}));
    (kube.proxy.inject(is_over, Fault::Answer(refusal)), refusals)
}

#[tokio::test]
async fn under_a_quota_the_journal_is_folded_sooner_and_the_next_start_goes_on() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    // About 1.2 MB, so a snapshot takes five parts, and the next one can't be in the head alone.
    create_bulky(&kube, 16, 100_000).await;
    kube.create(CONFIG_MAPS, config_map("busy", "")).await;
    let (_quota, refusals) = limit_secrets(&kube, 10);
    let config = config(BULKY_ROUTE, "", IN_A_SECRET);
    let mut first = lab.watchpost(&kube, &config, "forward");
    printed(&first, 17).await;

    let series = async || text(&index(&kube.get(&format!("{SECRETS}/state")).await.unwrap()), "/series").to_owned();
    let mut seen = vec![series().await];
    for edits in 1.. {
        assert!(edits < 60, "a journal this short is folded only for want of room");
        edit(&kube, "busy", 12_000).await;
        printed(&first, 17 + edits).await;
        sleep(Duration::from_millis(150)).await;
        seen.push(series().await);
        seen.dedup();
        if seen.len() > 3 {
            break;
        }
    }
    assert!(refusals.load(Ordering::Relaxed) > 0);
    first.kill().await;

    kube.delete(&format!("{CONFIG_MAPS}/m0")).await;
    let second = lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    let mut sent = summary(&second.printed());
    sent.retain(|event| !event.ends_with("busy"));
    assert_eq!(sent, ["deleted m0"]);
}

#[tokio::test]
async fn on_a_full_disk_it_waits_for_room_and_leaves_no_half_written_file() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    create_bulky(&kube, 3, 40_000).await;
    let path = lab.path("state");
    let config = config(BULKY_ROUTE, "", &format!("checkpoint: {{file: {path}}}"));
    lab.watchpost(&kube, &config, "forward --once").succeeds().await;
    let saved = fs::read(&path).unwrap();

    // No test may fill or mount a disk. A limit on a file's size fails a write in the same way, half done.
    let mut command = lab.command("sh");
    command.args(["-c", r#"trap '' XFSZ; ulimit -f 100; exec "$0" forward"#]).arg(binary("watchpost"));
    let cramped = lab.start(command.env("WATCHPOST_CONFIG_YAML", &config).env("KUBECONFIG", &kube.kubeconfig));
    eventually("a second try", async || (cramped.stderr().matches("there is no room").count() > 1).then_some(())).await;
    becomes(false, async || fs::exists(format!("{path}.new")).unwrap()).await;
    assert_eq!(fs::read(&path).unwrap(), saved);
}

#[tokio::test]
async fn old_parts_are_deleted_though_each_call_takes_longer_than_the_time_between_saves() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    create_bulky(&kube, 2, 30_000).await;
    let slowly = Fault::Custom(Arc::new(|call, backend| {
        Box::pin(async move {
            sleep(Duration::from_millis(300)).await;
            backend.answer(call).await
        })
    }));
    let _slow = kube.proxy.inject(|call| call.path().starts_with(SECRETS), slowly);
    let _forwarder = lab.watchpost(&kube, &config(BULKY_ROUTE, "", IN_A_SECRET), "forward");
    eventually("a part to be deleted while changes keep coming", async || {
        edit(&kube, "m0", 30_000).await;
        kube.proxy.calls(|call| call.method == "DELETE").pop()
    })
    .await;
}

#[tokio::test]
async fn sighup_waits_while_the_checkpoint_is_unwritable_and_the_old_file_goes_on() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let file = lab.write("watchpost.yaml", config(CONFIG_MAP_ROUTE, "", IN_A_SECRET));
    let mut forwarder = lab.watchpost_on(&kube, &file, "forward");
    checkpoint_is_settled(&kube, 0).await;
    let denied = kube.proxy.inject(is_write, Fault::Answer(Reply::new(403, "denied")));
    kube.create(CONFIG_MAPS, config_map("unsaved", "1")).await;
    printed(&forwarder, 1).await;

    fs::write(&file, config(CONFIG_MAP_ROUTE, "pageSize: 100", IN_A_SECRET)).unwrap();
    forwarder.signal(Signal::HUP);
    forwarder.logs(&["the reload waits until the checkpoint can be saved"]).await;
    kube.create(CONFIG_MAPS, config_map("meanwhile", "1")).await;
    printed(&forwarder, 2).await;

    denied.clear();
    forwarder.logs(&["reloaded the configuration"]).await;
    kube.delete(&format!("{CONFIG_MAPS}/unsaved")).await;
    assert_eq!(summary(&printed(&forwarder, 3).await), ["added unsaved", "added meanwhile", "deleted unsaved"]);
    forwarder.stop().await;
}

#[tokio::test]
async fn status_needs_only_the_one_named_secret_however_large_the_checkpoint_is() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    create_bulky(&kube, 3, 40_000).await;
    let config = config(BULKY_ROUTE, "", IN_A_SECRET);
    let _forwarder = lab.watchpost(&kube, &config, "forward");
    checkpoint_is_settled(&kube, 3).await;
    assert!(kube.list(SECRETS).await.len() > 1);

    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["state"], "verbs": ["get"]});
    kube.grant("user", "onlooker", json!([rule])).await;
    let mut status = lab.watchpost_command(&config, "status");
    let report: Value = serde_json::from_str(&lab.run(status.env("KUBECONFIG", &kube.user_kubeconfig)).await).unwrap();
    assert_eq!((&report["routes"][0]["objects"], &report["warnings"]), (&json!(3), &json!([])));
}
