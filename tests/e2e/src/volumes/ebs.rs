use serde_json::{Value, json};
use watchpost_lab::{
    Edit, Fault, Lab, Lambda, Reply, becomes,
    chart::Release,
    ec2::{self, Ec2},
    eventually,
    kube::Kube,
    sqs::Sqs,
};

use super::{
    CLAIMS, KEYS, VOLUMES, bind, bound_claim, claim_event, config, config_with, create_claim, csi, label_claim,
    label_namespace, point_at,
};
use crate::support::{as_change, dies_after_write, event_for, invoke, statuses, text};

const DRIVER: &str = "ebs.csi.aws.com";
const STDOUT: &str = "{stdout: {}}";

#[tokio::test]
async fn tags_follow_a_claim_and_its_namespace_through_sqs_and_lambda() {
    let lab = Lab::default();
    let (kube, sqs, ec2) = tokio::join!(Kube::start(&lab), Sqs::start(&lab), Ec2::start(&lab));
    let config = config(&kube, &sqs.create("tags").await);
    let tagger = Lambda::behind(&lab, &sqs, "tags", "volume-tagger", &config).await;
    let forwarder = lab.watchpost(&kube, &config, "forward --listen 127.0.0.1:0");
    forwarder.ready().await;
    let [data, auto, old] = [ec2.create_volume().await, ec2.create_volume().await, ec2.create_volume().await];
    ec2.set_tag(&data, "CSIVolumeName", "data").await;
    let tags = async || [ec2.tags(&data).await, ec2.tags(&auto).await, ec2.tags(&old).await];

    create_claim(&kube, "data", json!({"team": "a"})).await;
    eventually("it to wait", async || statuses(&tagger.outcomes()).contains(&"waiting").then_some(())).await;
    bind(&kube, "data", csi(DRIVER, &data.id)).await;
    bound_claim(&kube, "auto", json!({"centre": "own"}), csi("ebs.csi.eks.amazonaws.com", &auto.id)).await;
    let in_tree = json!({"awsElasticBlockStore": {"volumeID": format!("aws://eu-west-1b/{}", old.id)}});
    bound_claim(&kube, "old", json!({"team": "b"}), in_tree).await;
    becomes(["CSIVolumeName=data team=a", "centre=own", "team=b"], tags).await;
    becomes(0, async || sqs.depth("tags").await).await;

    label_namespace(&kube, json!({"centre": "shared"})).await;
    becomes(["CSIVolumeName=data centre=shared team=a", "centre=own", "centre=shared team=b"], tags).await;
    label_claim(&kube, "auto", json!({"centre": null})).await;
    label_claim(&kube, "data", json!({"team": null})).await;
    becomes(["CSIVolumeName=data centre=shared", "centre=shared", "centre=shared team=b"], tags).await;
    becomes(0, async || sqs.depth("tags").await).await;

    kube.patch(&format!("{CLAIMS}/old"), json!({"metadata": {"finalizers": null}})).await;
    kube.delete(&format!("{CLAIMS}/old")).await;
    label_namespace(&kube, json!({"centre": null})).await;
    becomes(["CSIVolumeName=data", "", "centre=shared team=b"], tags).await;
}

#[tokio::test]
async fn each_claim_that_leads_to_no_disk_of_its_own_gets_its_outcome_and_plan_names_it() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [good, bare, released, gone] =
        [ec2.create_volume().await, ec2.create_volume().await, ec2.create_volume().await, ec2.create_volume().await];
    let team = || json!({"team": "a"});
    bound_claim(&kube, "good", team(), csi(DRIVER, &good.id)).await;
    bound_claim(&kube, "bare", json!({"team": ""}), csi(DRIVER, &bare.id)).await;
    bound_claim(&kube, "released", team(), csi(DRIVER, &released.id)).await;
    kube.patch(&format!("{VOLUMES}/released/status"), json!({"status": {"phase": "Released"}})).await;
    bound_claim(&kube, "malformed", team(), csi(DRIVER, "vol-*")).await;
    bound_claim(&kube, "files", team(), csi("efs.csi.aws.com", "fs-1")).await;
    create_claim(&kube, "thief", json!({"team": "thief"})).await;
    point_at(&kube, "thief", "good").await;

    let [vm] = ec2.launch().await;
    kube.create_node("worker", &vm.provider_id(), team()).await;
    let config = config(&kube, STDOUT);
    let with_nodes = config.edited("functions: {", "functions: {node-tagger: {labels: [team], also: volumes}, ");
    let plan = lab.watchpost(&kube, &with_nodes, "plan").succeeds().await.stdout();
    assert!(plan.ends_with("  centre: 0 of 2 volumes\n  team: 1 of 1 instance, 2 of 3 volumes\n"), "{plan}");
    let csv = lab.watchpost(&kube, &with_nodes, "plan --output csv").succeeds().await.stdout();
    let row = format!(r#""volume-tagger","PersistentVolumeClaim/default/good","volume","{}","","a""#, good.id);
    assert!(csv.starts_with(r#""function","object","kind","resource","centre","team""#) && csv.contains(&row), "{csv}");
    assert_eq!(csv.lines().count(), 5);
    let plan = lab.watchpost(&kube, &with_nodes, "plan --output json").succeeds().await.stdout();
    let plan: Value = serde_json::from_str(&plan).unwrap();
    let lacking = json!([{"object": "PersistentVolumeClaim/default/bare", "resource": bare.id}]);
    assert_eq!(plan["coverage"]["team"]["volume"], json!({"covered": 2, "total": 3, "lacking": lacking}));
    let skipped: Vec<_> = plan["skipped"].as_array().unwrap().iter().map(|entry| text(entry, "/reason")).collect();
    let reasons = [
        "the driver efs.csi.aws.com is not supported",
        "the PersistentVolume released is released, and keeps its tags",
        "the PersistentVolume good is not bound to this claim",
    ];
    assert_eq!(skipped, reasons);
    assert!(ec2.writes().is_empty());

    let events = ["good", "thief", "released", "malformed", "files", "missing"].map(claim_event);
    let outcomes = invoke(&lab, &config, "volume-tagger", None, &events.each_ref()).await;
    assert_eq!(statuses(&outcomes), ["changed", "skipped", "skipped", "rejected", "skipped", "skipped"]);
    assert!(ec2.writes().iter().all(|call| ec2::numbered(call, "ResourceId.", "") == [good.id.as_str()]));
    assert_eq!(ec2.tags(&good).await, "team=a");

    // The API server dates each object itself, so an old PersistentVolume is played.
    bound_claim(&kube, "gone", team(), csi(DRIVER, &gone.id)).await;
    ec2.delete_volume(&gone).await;
    let outcome = async || invoke(&lab, &config, "volume-tagger", None, &[&claim_event("gone")]).await.remove(0);
    assert_eq!(outcome().await["outcome"], "failed", "a new volume may not show yet");
    let mut old = kube.get(&format!("{VOLUMES}/gone")).await.unwrap();
    old["metadata"]["creationTimestamp"] = "2020-01-01T00:00:00Z".into();
    kube.proxy.inject(|call| call.path().ends_with("persistentvolumes/gone"), Fault::Answer(Reply::json(200, &old)));
    assert_eq!(outcome().await["reason"], format!("the volume {} is gone", gone.id));
    ec2.require_tag("kubernetes.io/cluster/lab");
    assert_eq!(outcome().await["outcome"], "skipped", "it is gone, though EC2 now says denied");
}

#[tokio::test]
async fn fault_11_a_tagger_that_dies_at_any_call_is_finished_by_the_next() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let volumes = [ec2.create_volume().await, ec2.create_volume().await];
    bound_claim(&kube, "a", json!({"centre": "own"}), csi(DRIVER, &volumes[0].id)).await;
    bound_claim(&kube, "b", json!({}), csi(DRIVER, &volumes[1].id)).await;
    label_namespace(&kube, json!({"centre": "shared"})).await;
    let config = config_with(&kube, STDOUT, &format!("{KEYS}, prune: true"));
    let event = event_for("Namespace", None, "default");

    for calls_before in 0.. {
        for volume in &volumes {
            ec2.set_tag(volume, "team", "stale").await;
            ec2.remove_tag(volume, "centre").await;
        }
        let died = dies_after_write(&lab, &config, "volume-tagger", &event, &[&ec2.proxy], calls_before).await;
        invoke(&lab, &config, "volume-tagger", None, &[&event]).await;
        assert_eq!([ec2.tags(&volumes[0]).await, ec2.tags(&volumes[1]).await], ["centre=own", "centre=shared"]);
        if !died {
            return assert_eq!(calls_before, 4, "one read, two sets of tags, and one shared removal");
        }
    }
}

#[tokio::test]
async fn fault_15_anothers_tag_survives_and_a_repeat_writes_nothing() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let volume = ec2.create_volume().await;
    bound_claim(&kube, "data", json!({"team": "a"}), csi(DRIVER, &volume.id)).await;
    let config = config(&kube, STDOUT);
    let event = as_change(&claim_event("data"), "added");
    let handle = async || invoke(&lab, &config, "volume-tagger", None, &[&event]).await.remove(0)["outcome"].take();

    let held = ec2.proxy.inject(ec2::is_write, Fault::Delay).times(1);
    let edit_meanwhile = async {
        held.fired(1).await;
        ec2.set_tag(&volume, "theirs", "1").await;
        held.clear();
    };
    assert_eq!(tokio::join!(handle(), edit_meanwhile).0, "changed");
    assert_eq!(ec2.tags(&volume).await, "team=a theirs=1");
    let writes = ec2.writes().len();
    assert_eq!((handle().await, ec2.writes().len()), (json!("unchanged"), writes));
    assert!(kube.proxy.calls(|call| call.method != "GET").is_empty(), "so nothing of its own comes back as an event");
}

#[tokio::test]
async fn the_charts_role_is_just_enough_and_a_drivers_tag_is_never_written_or_purged() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let volume = ec2.create_volume().await;
    ec2.set_tag(&volume, "CSIVolumeName", "data").await;
    let labels = json!({"team": "a", "CSIVolumeName": "forged", "ebs.csi.aws.com/cluster": "false"});
    bound_claim(&kube, "data", labels, csi(DRIVER, &volume.id)).await;
    let keys = KEYS.edited("[team,", "[team, 'CSI*', 'ebs.csi.aws.com/*',");
    let release = Release::with_local(&lab, &kube, "volume-tagger", &keys).await;
    let forwarder = release.run().await;
    becomes("CSIVolumeName=data team=a", async || ec2.tags(&volume).await).await;
    label_namespace(&kube, json!({"centre": "shared"})).await;
    becomes("CSIVolumeName=data centre=shared team=a", async || ec2.tags(&volume).await).await;
    release
        .assert_least_privilege(
            forwarder,
            &["patch /persistentvolumeclaims", "watch /persistentvolumes", "patch /persistentvolumes", "get /secrets"],
        )
        .await;

    lab.watchpost(&kube, &release.config, "cleanup volume-tagger --purge").succeeds().await;
    assert_eq!(ec2.tags(&volume).await, "CSIVolumeName=data");
}
