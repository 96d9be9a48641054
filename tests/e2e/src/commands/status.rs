use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Fault, Lab, Reply, becomes,
    kube::{CONFIG_MAPS, Kube},
};

use super::{on_a_terminal, snapshot, transcript};
use crate::{
    forwarder::http_sink::{hook, posting_to},
    support::config_map,
};

async fn status(lab: &Lab, kube: &Kube, config: &str) -> Value {
    let mut status = lab.watchpost(kube, config, "status");
    status.exit().await;
    serde_json::from_str(&status.stdout()).unwrap_or_default()
}

#[tokio::test]
async fn status_shows_the_leader_and_what_is_stuck_and_doctor_calls_it_a_problem() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let refusal = hook.inject(|call| call.mentions("poison"), Fault::Answer(Reply::new(403, "no entry")));
    let missing = "routes: [{name: mice, watch: {apiVersion: example.org/v1, kind: Mouse}, sink: out}, ";
    let sound = posting_to(&format!("url: '{}'", hook.url)) + "checkpoint: {secret: default/state}";
    let config = sound.edited("routes: [", missing);
    for name in ["a", "b", "poison"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    let mut forwarder = lab.watchpost(&kube, &config, "forward --leader-elect --lease default/elsewhere");
    let stuck = async || {
        let routes = &status(&lab, &kube, &config).await["routes"];
        json!([
            routes[0]["watchError"].is_string(),
            routes[1]["backlog"],
            routes[1]["oldest"][0]["lastError"].is_string()
        ])
    };
    becomes(json!([true, 1, true]), stuck).await;

    let show = async |config: &str, args: &str| transcript(lab.watchpost(&kube, config, args)).await;
    snapshot("status", &show(&config, "status -o text").await);
    snapshot("status_json", &show(&config, "status").await);
    let mut command = lab.watchpost_command(&config, "status");
    assert!(lab.run(&mut on_a_terminal(&lab, command.env("KUBECONFIG", &kube.kubeconfig))).await.contains("BACKLOG"));
    let edited = status(&lab, &kube, &sound.edited("[data]", "[data.key]")).await;
    let warnings = [
        "the forwarder does not run route maps as this file has it",
        "the forwarder has a route mice, which this file lacks",
    ];
    assert_eq!(edited["warnings"], json!(warnings));
    becomes(true, async || show(&sound, "doctor").await.contains("✗ route maps has unsent events for 1 object")).await;
    snapshot("doctor_stuck", &show(&sound, "doctor").await);

    refusal.clear();
    becomes(json!([true, 0, false]), stuck).await;
    forwarder.stop().await;
    snapshot("status_stopped", &show(&config, "status -o text").await);
}

#[tokio::test]
async fn without_a_lease_status_gives_the_age_of_the_last_save_and_without_a_checkpoint_says_what_to_do() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let forgetful = posting_to(&format!("url: '{}'", hook.url));
    let config = format!("{forgetful}checkpoint: {{file: state}}");
    let show = async |config: &str| transcript(lab.watchpost(&kube, config, "status -o text")).await;
    let mut shown = vec![show(&forgetful).await, show(&config).await];

    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let mut forwarder = lab.watchpost(&kube, &config, "forward");
    let counts = async || {
        let route = &status(&lab, &kube, &config).await["routes"][0];
        json!([route["objects"], route["backlog"]])
    };
    becomes(json!([1, 0]), counts).await;
    shown.push(show(&config).await);
    // Reading the file has not taken it from its writer, whose last save succeeds.
    forwarder.stop().await;
    shown.push(show(&config).await);
    shown.push(show(&config.edited("cluster: lab", "cluster: other")).await);
    snapshot("status_without_a_lease", &shown.join("\n\n"));
}
