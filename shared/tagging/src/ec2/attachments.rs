//! The volumes and interfaces that are deleted with an instance.

use aws_sdk_ec2::types::Instance;

use super::{MAX_IDS_A_CALL, Task, api::Api};
use crate::{Also, Ec2Resource, Kind, Tags, report::Report};

/// Tags that storage drivers put on a PersistentVolume. They identify one even if it is deleted with its instance.
const TAGS_OF_A_DRIVER: [&str; 3] = ["CSIVolumeName", "ebs.csi.aws.com/cluster", "kubernetes.io/created-for/pv/name"];

pub(super) fn is_a_persistent_volume(tags: &Tags) -> bool {
    TAGS_OF_A_DRIVER.iter().any(|key| tags.contains_key(*key))
}

/// Gives a task for each attachment, and a report for each instance whose attachments are unknown.
pub(super) async fn find<'a>(api: &Api<'_>, tasks: &[Task<'a>], also: &[Also]) -> (Vec<Task<'a>>, Vec<Report>) {
    let mut found = Vec::new();
    let mut reports = Vec::new();
    if also.is_empty() {
        return (found, reports);
    }
    for some in tasks.chunks(MAX_IDS_A_CALL) {
        let ids: Vec<_> = some.iter().map(|task| task.resource.id.as_str()).collect();
        let instances = match api.instances(&ids).await {
            Ok(instances) => instances,
            Err(error) => {
                let failure = error.worth_retrying().about("ec2:DescribeInstances");
                reports.extend(some.iter().map(|task| task.failed(failure.clone())));
                continue;
            }
        };
        for task in some {
            let instance = instances.iter().find(|instance| instance.instance_id() == Some(&task.resource.id));
            let name_in_aws = api.context.fleet.settings(&task.job.cluster).and_then(|cluster| cluster.name_in_aws());
            if let Some(instance) = instance
                && name_in_aws.is_none_or(|name| is_in_cluster(instance, name))
            {
                found.extend(of(instance, also).into_iter().map(|resource| task.for_attachment(resource)));
            }
        }
    }
    (found, reports)
}

/// Whether an instance has the cluster's tag. Its volumes and interfaces have no such tag for the IAM policy to check,
/// so we check the instance before we tag them.
fn is_in_cluster(instance: &Instance, name: &str) -> bool {
    let cluster_tag = format!("kubernetes.io/cluster/{name}");
    instance.tags().iter().any(|tag| tag.key() == Some(&cluster_tag))
}

fn of(instance: &Instance, also: &[Also]) -> Vec<Ec2Resource> {
    let mut ids = Vec::new();
    if also.contains(&Also::Volumes) {
        let devices = instance.block_device_mappings().iter().filter_map(|mapping| mapping.ebs());
        let own = devices.filter(|device| device.delete_on_termination() == Some(true));
        ids.extend(own.filter_map(|device| Some((Kind::Volume, device.volume_id()?))));
    }
    if also.contains(&Also::NetworkInterfaces) {
        for interface in instance.network_interfaces() {
            if interface.attachment().is_some_and(|attachment| attachment.delete_on_termination() == Some(true)) {
                ids.extend(interface.network_interface_id().map(|id| (Kind::Interface, id)));
            }
        }
    }
    ids.into_iter().filter_map(|(kind, id)| Ec2Resource::new(kind, id, None)).collect()
}
