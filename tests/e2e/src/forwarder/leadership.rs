use watchpost_lab::{
    Fault, Lab, Reply, Signal, Watchpost,
    kube::{CONFIG_MAPS, Kube},
};

use super::{CONFIG_MAP_ROUTE, config};
use crate::{
    saved::{Saved, checkpoint_is_settled},
    support::{config_map, printed, summary},
};

const ELECT: &str = "forward --leader-elect --listen 127.0.0.1:0";

/// A leader that has sent `added before`, and a standby.
async fn pair(lab: &Lab, kube: &Kube, lease_duration: &str) -> (Watchpost, Watchpost) {
    let config =
        config(CONFIG_MAP_ROUTE, &format!("leaseDuration: {lease_duration}"), "checkpoint: {secret: default/state}");
    kube.create(CONFIG_MAPS, config_map("before", "1")).await;
    let leader = lab.watchpost(kube, &config, ELECT);
    leader.metric_reaches("events_sent", 1.0).await;
    let standby = lab.watchpost(kube, &config, ELECT);
    standby.logs(&["standing by"]).await;
    (leader, standby)
}

#[tokio::test]
async fn a_stopping_leader_saves_and_then_releases_its_lease() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    // Only a release can hand this over before the test gives up.
    let (mut leader, standby) = pair(&lab, &kube, "1h").await;
    assert!(
        leader.get("/metrics").await.1.contains("watchpost_leader 1")
            && standby.get("/metrics").await.1.contains("watchpost_leader 0")
    );
    assert_eq!(standby.get("/readyz").await.0, 200);

    let release = kube.proxy.inject(|call| call.method == "PUT" && call.mentions("/leases/"), Fault::Delay).times(1);
    leader.stop().await;
    release.fired(1).await;
    assert!(Saved::in_secrets(&kube).await.is_clean);
    release.clear();

    kube.create(CONFIG_MAPS, config_map("after", "1")).await;
    assert_eq!(summary(&printed(&standby, 1).await), ["added after"]);
    assert!(!Saved::in_secrets(&kube).await.is_clean);
}

#[tokio::test]
async fn the_standby_takes_over_from_the_checkpoint_of_a_killed_leader() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let (mut leader, standby) = pair(&lab, &kube, "6s").await;
    checkpoint_is_settled(&kube, 1).await;
    leader.kill().await;
    kube.delete(&format!("{CONFIG_MAPS}/before")).await;
    assert_eq!(summary(&printed(&standby, 1).await), ["deleted before"]);
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_sending_until_it_has_the_lease_again() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let (leader, _standby) = pair(&lab, &kube, "6s").await;
    let outage = kube.proxy.inject(|call| call.mentions("/leases/"), Fault::Answer(Reply::new(503, "away")));
    leader.logs(&["lost the Lease", "it could not be renewed in time"]).await;
    kube.create(CONFIG_MAPS, config_map("meanwhile", "1")).await;
    outage.fired(outage.count() + 4).await;
    assert_eq!((leader.printed().len(), leader.get("/readyz").await.1.as_str()), (1, "standing by\n"));

    outage.clear();
    assert_eq!(summary(&printed(&leader, 2).await), ["added before", "added meanwhile"]);
}

#[tokio::test]
async fn an_outage_of_the_api_server_costs_the_leader_nothing() {
    let lab = Lab::default();
    let mut kube = Kube::start(&lab).await;
    let config = super::untuned(CONFIG_MAP_ROUTE, "checkpoint: {secret: default/state}");
    let leader = lab.watchpost(&kube, &config, ELECT);
    leader.ready().await;
    let standby = lab.watchpost(&kube, &config, ELECT);
    standby.logs(&["standing by"]).await;
    for name in ["kept", "deleted"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    printed(&leader, 2).await;

    kube.kill().await;
    leader.logs(&["lost the Lease"]).await;
    kube.restart(&lab).await;
    kube.delete(&format!("{CONFIG_MAPS}/deleted")).await;
    printed(&leader, 3).await;
    kube.create(CONFIG_MAPS, config_map("last", "1")).await;
    assert_eq!(summary(&printed(&leader, 4).await), ["added kept", "added deleted", "deleted deleted", "added last"]);
    assert_eq!(leader.stderr().matches("opened the checkpoint").count() + standby.printed().len(), 0);
}

#[tokio::test]
async fn a_leader_that_comes_back_after_a_successor_starts_from_the_checkpoint() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let (first, mut second) = pair(&lab, &kube, "6s").await;
    checkpoint_is_settled(&kube, 1).await;
    first.signal(Signal::STOP);
    kube.create(CONFIG_MAPS, config_map("between", "1")).await;
    printed(&second, 1).await;
    second.stop().await;

    // So that only the checkpoint can tell of it.
    kube.delete(&format!("{CONFIG_MAPS}/between")).await;
    let expired = Fault::Answer(Reply::new(410, "gone"));
    let _history = kube.proxy.inject(|call| !call.param("timeoutSeconds").is_empty(), expired).times(1);
    kube.proxy.cut_watches();
    first.signal(Signal::CONT);
    first.logs(&["opened the checkpoint"]).await;
    assert_eq!(summary(&printed(&first, 2).await), ["added before", "deleted between"]);
}

#[tokio::test]
async fn a_second_forwarder_shuts_the_first_out_of_the_checkpoint() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let config = config(CONFIG_MAP_ROUTE, "", "checkpoint: {secret: default/state}");
    let first = lab.watchpost(&kube, &config, "forward");
    first.logs(&["listed"]).await;
    let second = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    second.ready().await;

    kube.create(CONFIG_MAPS, config_map("m", "1")).await;
    assert!(first.fails().await.contains("another forwarder has taken over the checkpoint"));
    checkpoint_is_settled(&kube, 1).await;
}
