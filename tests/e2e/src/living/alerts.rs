//! The alerting recipes together and with their own waits: what a bad rollout sends, and that healthy work sends nothing.

use std::time::{Duration, Instant};

use watchpost_lab::{
    Lab, Watchpost, becomes,
    endpoints::Slack,
    kube::Kube,
    living::{Living, deployment, deployments, job, rolled_out},
};

use crate::support::{QUICK, recipe_as_written, sorted};

const ALERTING: &str = "crashes out-of-memory warning-events failed-jobs not-ready";
const RUN: &str = "run --leader-elect --listen 127.0.0.1:0";
const WEB: &str = "/apis/apps/v1/namespaces/default/deployments/web";

async fn start(lab: &Lab, kube: &Kube, slack: &Slack) -> (String, Watchpost) {
    lab.set_env("SLACK_URL", &slack.url());
    let more = format!("checkpoint: {{secret: default/state}}\ntuning: {{{QUICK}, leaseDuration: 5s}}\n");
    let config = recipe_as_written(lab, ALERTING).await + &more;
    let leader = lab.watchpost(kube, &config, RUN);
    leader.logs(&["listed"]).await;
    leader.ready().await;
    (config, leader)
}

#[tokio::test]
async fn a_hundred_crashing_replicas_make_one_message_and_one_all_clear_through_a_failover() {
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    let _living = Living::start(&lab, &kube).await;
    let (config, mut leader) = start(&lab, &kube, &slack).await;
    let standby = lab.watchpost(&kube, &config, RUN);
    standby.logs(&["standing by"]).await;

    let began = Instant::now();
    kube.create(&deployments("default"), deployment("web", 100, "web:crash")).await;
    leader.metric_reaches(r#"objects{route="webhook.crashes""#, 100.0).await;
    leader.kill().await;

    becomes(2, async || slack.messages().len()).await;
    eprintln!("both alerts came within {:?}", began.elapsed());
    let [warning, alert] = &sorted(slack.messages())[..] else { unreachable!() };
    assert!(warning.starts_with("BackOff on Deployment default/web in my-cluster: Back-off restarting"), "{warning}");
    assert_eq!(
        alert,
        "Deployment default/web keeps failing in my-cluster, in 100 Pods.\nContainer web: Error, exit code 1\n\
         ```\nstarting web:crash\npanic: DATABASE_URL is not set\n```"
    );

    let status = lab.watchpost(&kube, &config, "status -o text").succeeds().await.stdout();
    assert!(status.contains("100 in 1 group"), "{status}");
    let pod = kube.list("/api/v1/namespaces/default/pods?limit=1").await.remove(0);
    let explain = format!("explain pod/{}", pod["metadata"]["name"].as_str().unwrap());
    let explained = lab.watchpost(&kube, &config, &explain).succeeds().await.stdout();
    assert!(explained.contains("in the group Deployment/web"), "{explained}");

    kube.delete(WEB).await;
    let all_clear = "Deployment default/web has no failing Pods any more in my-cluster.";
    becomes([all_clear], async || slack.messages().split_off(2)).await;
    assert!(!standby.stderr().contains("DATABASE_URL"));
}

/// `WATCHPOST_TEST_HEALTHY_SECONDS` sets how long. The default is just past a group's `for`.
#[tokio::test]
async fn healthy_rollouts_scaling_and_jobs_make_no_message() {
    let seconds = std::env::var("WATCHPOST_TEST_HEALTHY_SECONDS").map_or(35, |seconds| seconds.parse().unwrap());
    let lab = Lab::default();
    let (kube, slack) = tokio::join!(Kube::start(&lab), Slack::start());
    let _living = Living::start(&lab, &kube).await;
    let (_, forwarder) = start(&lab, &kube, &slack).await;
    kube.create(&deployments("default"), deployment("web", 1, "web:0")).await;

    let end = Instant::now() + Duration::from_secs(seconds);
    for round in (1..).take_while(|_| Instant::now() < end) {
        for replicas in [8, 2] {
            kube.patch(WEB, deployment("web", replicas, &format!("web:{round}"))).await;
            rolled_out(&kube, WEB).await;
        }
        kube.create("/apis/batch/v1/namespaces/default/jobs", job(&format!("job-{round}"), "job:1")).await;
        lab.kubectl(&kube, &format!("wait job/job-{round} --for=condition=Complete --timeout=2m")).await;
    }
    assert!(forwarder.metric(r#"events_seen_total{route="webhook.crashes""#).await > 50.0);
    assert_eq!(slack.messages(), [""; 0]);
}
