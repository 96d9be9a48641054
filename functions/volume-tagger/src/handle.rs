//! Finds the EBS volume or GCE disk that a PersistentVolume names.

use watchpost_runtime::{Failure, Outcome};
use watchpost_tagging::{Ec2Resource, GceResource, Kind, Location, Resource};

use crate::binding::Volume;

/// The CSI drivers for EBS: the standard one, and EKS Auto Mode's.
const EBS_DRIVERS: [&str; 2] = ["ebs.csi.aws.com", "ebs.csi.eks.amazonaws.com"];
const GCE_DRIVER: &str = "pd.csi.storage.gke.io";
/// A placeholder that GCE's driver accepts in a volume handle, in place of a project or a zone.
const UNSPECIFIED: &str = "UNSPECIFIED";

/// Returns the disk behind a volume. `project` is the cluster's Google Cloud project, used if the volume names none.
pub(crate) fn resource(volume: &Volume, project: Option<&str>) -> Result<Resource, Outcome> {
    let spec = &volume.spec;
    let zones = zones(volume);
    let found = if let Some(csi) = &spec.csi {
        match csi.driver.as_str() {
            driver if EBS_DRIVERS.contains(&driver) => on_ec2(&csi.volume_handle, &zones),
            GCE_DRIVER if csi.volume_handle.contains("/zones/multi-zone/") => {
                return Err(Outcome::skipped("a multi-zone volume is several disks"));
            }
            GCE_DRIVER => of_gces_driver(&csi.volume_handle, project, &zones),
            other => return Err(Outcome::skipped(format_args!("the driver {other} is not supported"))),
        }
    } else if let Some(ebs) = &spec.aws_elastic_block_store {
        on_ec2(&ebs.volume_id, &zones)
    } else if let Some(disk) = &spec.gce_persistent_disk {
        on_gce(&disk.pd_name, project, location(&zones))
    } else {
        return Err(Outcome::skipped("the PersistentVolume is neither an EBS volume nor a GCE disk"));
    };
    let name = &volume.metadata.name;
    found.map_err(|problem| Failure::reject(problem).about(format_args!("PersistentVolume {name}")).into())
}

/// The volume's zones, from its node affinity or else its labels. Each driver has its own key, ending in `/zone`.
fn zones(volume: &Volume) -> Vec<&str> {
    let required = volume.spec.node_affinity.iter().flat_map(|affinity| &affinity.required);
    let terms = required.flat_map(|selector| &selector.node_selector_terms);
    let rules = terms.flat_map(|term| term.match_expressions.iter().flatten());
    let rules = rules.filter(|rule| rule.key.ends_with("/zone") && rule.operator == "In");
    let mut zones: Vec<_> = rules.flat_map(|rule| rule.values.iter().flatten()).map(String::as_str).collect();
    if zones.is_empty() {
        // A regional disk's label joins its two zones with `__`.
        let labels = volume.metadata.labels.iter().filter(|(key, _)| key.ends_with("/zone"));
        zones = labels.flat_map(|(_, value)| value.split("__")).collect();
    }
    zones.sort_unstable();
    zones.dedup();
    zones
}

/// The handle is a volume's id, or in the in-tree form `aws://ZONE/ID`.
fn on_ec2(handle: &str, zones: &[&str]) -> Result<Resource, String> {
    let (zone, id) = handle.strip_prefix("aws://").and_then(|path| path.rsplit_once('/')).unwrap_or(("", handle));
    let zone = if zone.is_empty() { zones.first().copied() } else { Some(zone.trim_matches('/')) };
    Ec2Resource::new(Kind::Volume, id, zone)
        .map(Resource::Ec2)
        .ok_or_else(|| format!("{handle:?} is no EBS volume's id"))
}

fn of_gces_driver(handle: &str, cluster_project: Option<&str>, zones: &[&str]) -> Result<Resource, String> {
    let ["projects", project, scope @ ("zones" | "regions"), place, "disks", name] =
        handle.split('/').collect::<Vec<_>>()[..]
    else {
        return Err(format!("{handle:?} is not projects/PROJECT/zones/ZONE/disks/NAME, or the same with a region"));
    };
    let project = if project == UNSPECIFIED { cluster_project } else { Some(project) };
    let location = match (scope, place) {
        (_, UNSPECIFIED) => location(zones),
        ("zones", zone) => Some(Location::Zone(zone)),
        (_, region) => Some(Location::Region(region)),
    };
    on_gce(name, project, location)
}

/// A disk in several zones is a regional one.
fn location<'a>(zones: &[&'a str]) -> Option<Location<'a>> {
    match zones {
        [] => None,
        [zone] => Some(Location::Zone(zone)),
        [zone, ..] => zone.rsplit_once('-').map(|(region, _)| Location::Region(region)),
    }
}

fn on_gce(name: &str, project: Option<&str>, location: Option<Location>) -> Result<Resource, String> {
    let project = project.ok_or("it names no project; set the cluster's `google.project` under `clusters`")?;
    let location = location.ok_or("it names no zone; label it with topology.kubernetes.io/zone")?;
    let disk = GceResource::new(Kind::Volume, project, location, name);
    disk.map(Resource::Gce).ok_or_else(|| format!("{name:?} is no disk's name, or its project or zone is malformed"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use watchpost_runtime::Status;

    use super::*;

    fn csi(driver: &str, handle: &str) -> Value {
        json!({"csi": {"driver": driver, "volumeHandle": handle}})
    }

    fn in_zones(mut spec: Value, zones: &[&str]) -> Value {
        let rule = json!({"key": "topology.gke.io/zone", "operator": "In", "values": zones});
        spec["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}});
        spec
    }

    fn found(spec: &Value, zone_label: Option<&str>, project: Option<&str>) -> Result<Resource, Outcome> {
        let labels = Value::from_iter(zone_label.map(|zones| ("failure-domain.beta.kubernetes.io/zone", zones)));
        resource(
            &serde_json::from_value(json!({"metadata": {"name": "pv", "labels": labels}, "spec": spec})).unwrap(),
            project,
        )
    }

    #[test]
    fn every_form_of_an_ebs_volume_is_read() {
        let in_tree = |id| json!({"awsElasticBlockStore": {"volumeID": id}});
        for (spec, label, zone) in [
            (in_zones(csi("ebs.csi.aws.com", "vol-0a"), &["eu-west-1b"]), None, Some("eu-west-1b")),
            (csi("ebs.csi.eks.amazonaws.com", "vol-0a"), None, None),
            (in_tree("aws://eu-west-1b/vol-0a"), None, Some("eu-west-1b")),
            (in_tree("aws:///vol-0a"), Some("eu-west-1b"), Some("eu-west-1b")),
            (in_tree("vol-0a"), None, None),
        ] {
            let expected = Ec2Resource::new(Kind::Volume, "vol-0a", zone).unwrap();
            assert_eq!(found(&spec, label, None), Ok(Resource::Ec2(expected)), "{spec}");
        }
    }

    #[test]
    fn every_form_of_a_gce_disk_is_read() {
        let in_tree = json!({"gcePersistentDisk": {"pdName": "d"}});
        let unspecified = csi(GCE_DRIVER, "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d");
        for (spec, label, path) in [
            (csi(GCE_DRIVER, "projects/p/zones/us-east1-b/disks/d"), None, "p/zones/us-east1-b"),
            (csi(GCE_DRIVER, "projects/p/regions/us-east1/disks/d"), None, "p/regions/us-east1"),
            (in_zones(unspecified, &["us-east1-b"]), None, "own/zones/us-east1-b"),
            (in_tree.clone(), Some("us-east1-b"), "own/zones/us-east1-b"),
            (in_tree.clone(), Some("us-east1-b__us-east1-c"), "own/regions/us-east1"),
            (in_zones(in_tree, &["us-east1-b", "us-east1-c"]), None, "own/regions/us-east1"),
        ] {
            let expected = GceResource::disk(&format!("projects/{path}/disks/d")).unwrap();
            assert_eq!(found(&spec, label, Some("own")), Ok(Resource::Gce(expected)), "{spec}");
        }
    }

    #[test]
    fn another_driver_is_skipped_and_a_malformed_handle_is_rejected() {
        for (spec, status, reason) in [
            (csi("efs.csi.aws.com", "vol-0a"), Status::Skipped, "the driver efs.csi.aws.com is not supported"),
            (json!({"hostPath": {"path": "/"}}), Status::Skipped, "neither an EBS volume nor a GCE disk"),
            (csi(GCE_DRIVER, "projects/p/zones/multi-zone/disks/d"), Status::Skipped, "several disks"),
            (csi("ebs.csi.aws.com", "i-0a"), Status::Rejected, "is no EBS volume's id"),
            (csi("ebs.csi.aws.com", "vol-*"), Status::Rejected, "is no EBS volume's id"),
            (csi(GCE_DRIVER, "projects/p/zones/z/instances/vm"), Status::Rejected, "is not projects/"),
            (csi(GCE_DRIVER, "projects/p/zones/z/disks/.."), Status::Rejected, "is no disk's name"),
            (csi(GCE_DRIVER, "projects/p/zones/UNSPECIFIED/disks/d"), Status::Rejected, "names no zone"),
            (json!({"gcePersistentDisk": {"pdName": "d"}}), Status::Rejected, "names no project"),
        ] {
            let outcome = found(&spec, None, None).unwrap_err();
            assert!(outcome.status == status && outcome.reason.contains(reason), "{spec}: {outcome:?}");
        }
    }
}
