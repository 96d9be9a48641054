//! With no `prune`, a disk loses a tag when its claim or its Namespace loses the label, and no other tag.

use serde_json::json;
use watchpost_lab::{Fault, Lab, ec2, ec2::Ec2, kube::Kube};

use super::{bind, bound_claim, claim_event, config, create_claim, csi, label_claim, label_namespace};
use crate::support::{event_for, invoke};

const DRIVER: &str = "ebs.csi.aws.com";
const STDOUT: &str = "{stdout: {}}";

/// Starts a forwarder that tags what has changed since the last one stopped.
async fn run_once(lab: &Lab, kube: &Kube) {
    let config = format!("{}\ncheckpoint: {{secret: default/state}}", config(kube, STDOUT));
    lab.watchpost(kube, &config, "run --once").succeeds().await;
}

#[tokio::test]
async fn labels_that_go_while_the_forwarder_is_stopped_take_their_own_tags_and_no_others() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let [ours, theirs, own] = [ec2.create_volume().await, ec2.create_volume().await, ec2.create_volume().await];
    let tags = async || [ec2.tags(&ours).await, ec2.tags(&theirs).await, ec2.tags(&own).await];
    ec2.set_tag(&theirs, "team", "finance").await;
    bound_claim(&kube, "ours", json!({"team": "a"}), csi(DRIVER, &ours.id)).await;
    bound_claim(&kube, "theirs", json!({}), csi(DRIVER, &theirs.id)).await;
    bound_claim(&kube, "own", json!({"centre": "1"}), csi(DRIVER, &own.id)).await;
    label_namespace(&kube, json!({"centre": "1"})).await;
    run_once(&lab, &kube).await;
    assert_eq!(tags().await, ["centre=1 team=a", "centre=1 team=finance", "centre=1"]);

    ec2.set_tag(&theirs, "centre", "by-hand").await;
    label_claim(&kube, "ours", json!({"team": null})).await;
    label_namespace(&kube, json!({"centre": null})).await;
    run_once(&lab, &kube).await;
    assert_eq!(tags().await, ["", "centre=by-hand team=finance", "centre=1"]);
}

#[tokio::test]
async fn a_label_that_went_before_its_claim_was_bound_takes_no_tag_from_the_disk() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let volume = ec2.create_volume().await;
    ec2.set_tag(&volume, "team", "a").await;
    create_claim(&kube, "late", json!({"team": "a"})).await;
    run_once(&lab, &kube).await;

    label_claim(&kube, "late", json!({"team": null, "centre": "1"})).await;
    bind(&kube, "late", csi(DRIVER, &volume.id)).await;
    run_once(&lab, &kube).await;
    assert_eq!(ec2.tags(&volume).await, "centre=1 team=a");
}

#[tokio::test]
async fn a_tag_that_is_written_just_after_the_other_objects_label_went_is_taken_back() {
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let volume = ec2.create_volume().await;
    bound_claim(&kube, "data", json!({}), csi(DRIVER, &volume.id)).await;
    let config = config(&kube, STDOUT);

    label_namespace(&kube, json!({"centre": "1"})).await;
    let held = ec2.proxy.inject(ec2::is_write, Fault::Delay).times(1);
    let unlabel = async {
        held.fired(1).await;
        label_namespace(&kube, json!({"centre": null})).await;
        held.clear();
    };
    let events = [&claim_event("data")];
    tokio::join!(invoke(&lab, &config, "volume-tagger", None, &events), unlabel);
    assert_eq!(ec2.tags(&volume).await, "");

    label_claim(&kube, "data", json!({"team": "a"})).await;
    let held = ec2.proxy.inject(ec2::is_write, Fault::Delay).times(1);
    let unlabel = async {
        held.fired(1).await;
        label_claim(&kube, "data", json!({"team": null})).await;
        held.clear();
    };
    let events = [&event_for("Namespace", None, "default")];
    tokio::join!(invoke(&lab, &config, "volume-tagger", None, &events), unlabel);
    assert_eq!(ec2.tags(&volume).await, "");
}
