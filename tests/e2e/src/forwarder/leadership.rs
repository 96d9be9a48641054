use watchpost_lab::{
    Fault, Lab, Reply, Watchpost,
    kube::{CONFIG_MAPS, Kube},
};

use super::{CONFIG_MAP_ROUTE, config};
use crate::support::{checkpoint_is_settled, config_map, printed, saved_in_secret, summary};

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
    assert!(saved_in_secret(&kube).await.contains(r#""clean":true"#));
    release.heal();

    kube.create(CONFIG_MAPS, config_map("after", "1")).await;
    assert_eq!(summary(&printed(&standby, 1).await), ["added after"]);
    assert!(saved_in_secret(&kube).await.contains(r#""clean":false"#));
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
async fn a_leader_that_cannot_renew_stands_down() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    let (leader, _standby) = pair(&lab, &kube, "6s").await;
    let outage = kube.proxy.inject(|call| call.mentions("/leases/"), Fault::Answer(Reply::new(503, "away")));
    assert!(leader.fails().await.contains("lost the Lease state: it could not be renewed in time"));
    outage.fired(1).await;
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
