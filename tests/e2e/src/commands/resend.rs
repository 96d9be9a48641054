use serde_json::{Value, json};
use watchpost_lab::{
    Call, Edit, Fault, Lab, Proxy, Reply, becomes,
    ec2::Ec2,
    kube::{CONFIG_MAPS, Kube},
};

use super::{snapshot, transcript};
use crate::{
    forwarder::http_sink::{hook, posting_to, received},
    saved::checkpoint_is_settled,
    support::{config_map, is_write, name, sorted},
};

const IN_A_SECRET: &str = "checkpoint: {secret: default/state}";

fn config(hook: &Proxy, checkpoint: &str) -> String {
    posting_to(&format!("url: '{}'", hook.url)) + checkpoint
}

/// The names of the objects that were sent again on request.
fn requested(hook: &Proxy) -> Vec<String> {
    let events = hook.calls(|call| call.json()["cause"] == "requested");
    sorted(events.iter().map(|call| name(&call.json()).to_owned()).collect())
}

#[tokio::test]
async fn a_route_a_namespace_or_an_object_is_sent_again_with_either_checkpoint_and_nothing_is_touched() {
    let lab = Lab::default();
    let kube = Kube::start(&lab).await;
    kube.create_namespace("shop").await;
    for name in ["blue", "green"] {
        kube.create(CONFIG_MAPS, config_map(name, "1")).await;
    }
    kube.create("/api/v1/namespaces/shop/configmaps", config_map("till", "1")).await;
    kube.create(CONFIG_MAPS, json!({"metadata": {"name": "unlabelled"}})).await;

    for checkpoint in [IN_A_SECRET, "checkpoint: {file: state}"] {
        let hook = hook().await;
        let config = config(&hook, checkpoint);
        let show = async |args: &str| transcript(lab.watchpost(&kube, &config, args)).await;
        let mut forwarder = lab.watchpost(&kube, &config, "forward");
        becomes(true, async || {
            show("status")
                .await
                .contains("\"objects\": 3,\n      \"pending\": 0,\n      \"cooling\": 0,\n      \"backlog\": 0")
        })
        .await;

        let mut shown = Vec::new();
        for (args, expected) in [
            ("maps cm/green", &["green"][..]),
            ("maps -n shop", &["green", "till"]),
            ("maps", &["blue", "green", "green", "till", "till"]),
        ] {
            shown.push(show(&format!("resend {args}")).await);
            becomes(expected, async || requested(&hook)).await;
        }
        for args in ["map", "maps cm/gren", "maps cm/till", "maps configmapz/blue", "maps cm/unlabelled", "maps cm"] {
            shown.push(show(&format!("resend {args}")).await);
        }
        forwarder.stop().await;
        shown.push(show("resend maps").await);
        snapshot("resend", &shown.join("\n"));
        assert_eq!(received(&hook).len(), 8);
    }
    assert!(
        kube.proxy
            .calls(is_write)
            .iter()
            .all(|call| call.path().contains("secrets") || call.path().ends_with("/state.resend"))
    );
    let forgetful = lab.watchpost(&kube, &config(&hook().await, "checkpoint: none"), "resend maps").fails().await;
    assert!(forgetful.contains("with none, a restart sends everything again"), "{forgetful}");
}

#[tokio::test]
async fn a_resend_outlives_its_leader_whether_or_not_that_has_saved_it() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let config = config(&hook, IN_A_SECRET).edited("sendTimeout", "leaseDuration: 6s, sendTimeout");
    let start = || lab.watchpost(&kube, &config, "forward --leader-elect");
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let mut leader = start();
    checkpoint_is_settled(&kube, 1).await;

    for can_save in [true, false] {
        let standby = start();
        standby.logs(&["standing by"]).await;
        let outage = hook.inject(|_| true, Fault::Answer(Reply::new(503, "")));
        let is_save = move |call: &Call| !can_save && is_write(call) && call.path().contains("secrets");
        let full_disk = kube.proxy.inject(is_save, Fault::Answer(Reply::new(500, "no")));
        let args = if can_save { "resend maps" } else { "resend maps --timeout 3s" };
        let said = transcript(lab.watchpost(&kube, &config, args)).await;
        let expected =
            if can_save { "is sending 1 object again" } else { "it waits in the ConfigMap default/state.resend" };
        assert!(said.contains(expected), "{said}");
        leader.logs(&["sending again, as requested"]).await;
        leader.kill().await;

        let tries = requested(&hook).len();
        outage.clear();
        full_disk.clear();
        becomes(true, async || requested(&hook).len() > tries).await;
        becomes(Value::Null, async || kube.get(&format!("{CONFIG_MAPS}/state.resend")).await.unwrap()["data"].take())
            .await;
        checkpoint_is_settled(&kube, 1).await;
        leader = standby;
    }
}

#[tokio::test]
async fn a_resend_takes_a_right_on_one_config_map_of_both_the_user_and_the_forwarder() {
    let lab = Lab::default();
    let (kube, hook) = (Kube::start(&lab).await, hook().await);
    let config = config(&hook, IN_A_SECRET);
    kube.create(CONFIG_MAPS, config_map("a", "1")).await;
    let is_inbox = |call: &Call| call.path().ends_with("/state.resend");
    let earlier_role = kube.proxy.inject(is_inbox, Fault::Answer(Reply::new(403, "forbidden")));
    let forwarder = lab.watchpost(&kube, &config, "forward");
    let resend = async || {
        let mut command = lab.watchpost_command(&config, "resend maps");
        transcript(lab.start(command.env("KUBECONFIG", &kube.user_kubeconfig))).await
    };
    let says = async |part: &str| becomes(true, async || resend().await.contains(part)).await;

    says("can't read the checkpoint in the Secret default/state").await;
    kube.grant("user", "reader", json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list"]}]))
        .await;
    says("the forwarder may not read requests").await;
    earlier_role.fired(2).await;
    earlier_role.clear();
    says("can't leave a request in the ConfigMap default/state.resend").await;
    assert!(requested(&hook).is_empty());

    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["state.resend"], "verbs": ["get", "create", "patch"]});
    kube.grant("user", "resender", json!([rule])).await;
    says("is sending 1 object again").await;
    becomes(["a"], async || requested(&hook)).await;
    assert_eq!(forwarder.stderr().matches("can't take requests to resend").count(), 1);
}

#[tokio::test]
async fn once_leaves_drift_that_the_checkpoint_hides_and_once_all_mends_it() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let config = "{cluster: lab, checkpoint: {file: state}, functions: {node-tagger: {labels: team}}}";
    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), json!({"team": "a"})).await;
    lab.watchpost(&kube, config, "run --once").succeeds().await;
    ec2.set_tag(&vm, "team", "by-hand").await;

    lab.watchpost(&kube, config, "run --once").succeeds().await;
    assert_eq!(ec2.tags(&vm).await, "Name=vm team=by-hand");
    let all = lab.watchpost(&kube, config, "run --once --all").succeeds().await;
    assert_eq!(ec2.tags(&vm).await, "Name=vm team=a");
    assert_eq!(all.outcomes().iter().map(|line| &line["change"]).collect::<Vec<_>>(), ["resynced"]);
    assert_eq!(lab.watchpost(&kube, config, "run --all").exit().await.code(), Some(2));
}
