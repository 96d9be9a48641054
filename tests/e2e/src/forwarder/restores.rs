//! etcd goes back in time, by its own snapshot and restore.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use watchpost_lab::{
    Edit, Fault, Lab, Reply, Signal, Watchpost, becomes,
    kube::{CONFIG_MAPS, Kube},
};

use super::{CONFIG_MAP_ROUTE, IN_A_SECRET, config};
use crate::{
    saved::checkpoint_is_settled,
    support::{change, config_map, name, printed, sorted, text},
};

const AT_THE_BACKUP: [&str; 3] = ["deleted=1", "edited=1", "same=1"];

/// The objects that a consumer holds after these events.
fn held(forwarder: &Watchpost) -> Vec<String> {
    let events = forwarder.printed();
    let last_by_uid: BTreeMap<_, _> = events.iter().map(|event| (text(event, "/data/metadata/uid"), event)).collect();
    let live = last_by_uid.into_values().filter(|event| change(event) != "deleted");
    sorted(live.map(|event| format!("{}={}", name(event), text(event, "/data/data/key"))).collect())
}

async fn create_three(kube: &Kube) {
    for name in ["deleted", "edited", "same"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
}

async fn edit_delete_and_create(kube: &Kube, forwarder: &Watchpost) {
    kube.patch(&format!("{CONFIG_MAPS}/edited"), config_map("edited", "2")).await;
    kube.delete(&format!("{CONFIG_MAPS}/deleted")).await;
    kube.create(CONFIG_MAPS, config_map("new", "1")).await;
    becomes(["edited=2", "new=1", "same=1"], async || held(forwarder)).await;
}

/// Moves the server's version on, with writes that no route selects.
async fn use_versions(kube: &Kube, count: usize) {
    for _ in 0..count {
        kube.create(CONFIG_MAPS, serde_json::json!({"metadata": {"generateName": "other-"}})).await;
    }
}

#[tokio::test]
async fn a_restore_shows_in_the_checkpoint_though_the_versions_have_caught_up() {
    let lab = Lab::default();
    let mut kube = Kube::start(&lab).await;
    create_three(&kube).await;
    let forwarder = lab.watchpost(&kube, &config(CONFIG_MAP_ROUTE, "", IN_A_SECRET), "forward");
    checkpoint_is_settled(&kube, 3).await;
    let snapshot = kube.back_up(&lab).await;
    edit_delete_and_create(&kube, &forwarder).await;

    let away = kube.proxy.inject(|_| true, Fault::Answer(Reply::new(503, "away")));
    kube.restore(&lab, &snapshot, false).await;
    use_versions(&kube, 100).await;
    away.clear();
    forwarder.logs(&["WARN", "rolled back, as by a restore of etcd"]).await;
    becomes(AT_THE_BACKUP, async || held(&forwarder)).await;
    checkpoint_is_settled(&kube, 3).await;
}

#[tokio::test]
async fn the_leader_outlives_a_restore_and_mends_it() {
    for is_bumped in [false, true] {
        let lab = Lab::default();
        let mut kube = Kube::start(&lab).await;
        create_three(&kube).await;
        let config = config(CONFIG_MAP_ROUTE, "leaseDuration: 6s", IN_A_SECRET);

        // The backup's Lease names the one that stands by at the time of the restore.
        let first = lab.watchpost(&kube, &config, "forward --leader-elect");
        checkpoint_is_settled(&kube, 3).await;
        let snapshot = kube.back_up(&lab).await;
        first.signal(Signal::STOP);
        let leader = lab.watchpost(&kube, &config.edited("[data]", "[data.key]"), "forward --leader-elect");
        printed(&leader, 3).await;
        first.signal(Signal::CONT);
        first.logs(&["standing by"]).await;
        edit_delete_and_create(&kube, &leader).await;

        kube.restore(&lab, &snapshot, is_bumped).await;
        leader.logs(&["WARN", "a restore of etcd"]).await;
        becomes(AT_THE_BACKUP, async || held(&leader)).await;
        assert_eq!(first.printed().len(), 3, "the standby sent nothing more");
    }
}

#[tokio::test]
async fn a_watch_that_stays_empty_because_versions_have_gone_back_is_noticed() {
    let lab = Lab::default();
    let mut kube = Kube::start(&lab).await;
    create_three(&kube).await;
    let snapshot = kube.back_up(&lab).await;
    use_versions(&kube, 300).await;
    let forwarder = lab.watchpost(&kube, &config(CONFIG_MAP_ROUTE, "watchTimeout: 1s", ""), "forward");
    printed(&forwarder, 3).await;
    edit_delete_and_create(&kube, &forwarder).await;

    // As a watch from a version that the server has yet to reach: it succeeds, and brings nothing.
    let empty = Fault::Custom(Arc::new(|_, _| {
        Box::pin(async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Reply::new(200, "").into()
        })
    }));
    let empty = kube.proxy.inject(|call| !call.param("timeoutSeconds").is_empty(), empty);
    empty.fired(2).await;
    kube.restore(&lab, &snapshot, false).await;
    forwarder.logs(&["WARN", "versions have gone backwards"]).await;
    becomes(AT_THE_BACKUP, async || held(&forwarder)).await;
}
