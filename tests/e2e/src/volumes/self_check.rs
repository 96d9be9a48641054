use serde_json::json;
use watchpost_lab::{
    Lab,
    ec2::{Ec2, REGION},
    kube::Kube,
};

use super::{bound_claim, csi};
use crate::self_check::{assert_only, beat, serve};

#[tokio::test]
async fn a_driver_that_tags_no_volume_with_the_cluster_is_found_and_its_setting_named() {
    const CLUSTER_TAG: &str = "kubernetes.io/cluster/prod";
    let lab = Lab::default();
    let (kube, ec2) = tokio::join!(Kube::start(&lab), Ec2::start(&lab));
    let volume = ec2.create_volume().await;
    bound_claim(&kube, "data", json!({}), csi("ebs.csi.aws.com", &volume.id)).await;
    ec2.require_tag(CLUSTER_TAG);
    let api = format!("api: {{kubeconfig: {{file: {}}}}}", kube.kubeconfig);
    let cluster = format!("{{aws: {{region: {REGION}, clusterName: prod}}, {api}}}");
    let check = async || beat(&serve(&lab, "volume-tagger", "labels: [team]", &cluster)).await;

    assert_only(&check().await, "which lacks the tag kubernetes.io/cluster/prod", "controller.k8sTagClusterId");
    ec2.set_tag(&volume, CLUSTER_TAG, "owned").await;
    assert_eq!(check().await, [""; 0]);
}
