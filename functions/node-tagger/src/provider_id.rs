//! Parses a Node's `providerID` into the VM that it names.

use watchpost_tagging::{Ec2Resource, GceResource, Kind, Location, Resource};

/// An `Err` says why the Node is skipped.
pub(crate) fn parse(provider_id: &str) -> Result<Resource, String> {
    let (scheme, path) = provider_id.split_once("://").unwrap_or_default();
    match scheme {
        "aws" => on_ec2(path).ok_or_else(|| format!("{provider_id} is no EC2 instance")),
        "gce" => on_gce(path).ok_or_else(|| format!("{provider_id} is not gce://PROJECT/ZONE/NAME")),
        "azure" => Err(format!("{provider_id} is on Azure, which is not supported")),
        _ => Err(format!("{provider_id} is no VM of a supported cloud")),
    }
}

fn on_ec2(path: &str) -> Option<Resource> {
    let mut from_the_end = path.rsplit('/');
    let id = from_the_end.next()?;
    let zone = from_the_end.next();
    Ec2Resource::new(Kind::Instance, id, zone).map(Resource::Ec2)
}

fn on_gce(path: &str) -> Option<Resource> {
    let [project, zone, name, ..] = path.split('/').collect::<Vec<_>>()[..] else { return None };
    GceResource::new(Kind::Instance, project, Location::Zone(zone), name).map(Resource::Gce)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_zone_is_optional() {
        let instance = |zone| Ok(Resource::Ec2(Ec2Resource::new(Kind::Instance, "i-0a1b2c3d", zone).unwrap()));
        assert_eq!(parse("aws:///eu-west-1b/i-0a1b2c3d"), instance(Some("eu-west-1b")));
        assert_eq!(parse("aws:///i-0a1b2c3d"), instance(None));
    }

    #[test]
    fn what_is_no_vm_is_skipped() {
        for provider_id in [
            "aws:///eu-west-1a/0f3c/fargate-ip-10-0-0-9",
            "eks-hybrid:///eu-west-1/c/i-0a1b2c3d",
            "kind://docker/k/n1",
            "gce://p/z",
            "gce://p//n",
            "gce://p/../n",
            "aws:///eu-west-1a/i-",
            "aws:///eu-west-1a/i-0a*",
            "i-0a1b2c3d",
        ] {
            assert!(parse(provider_id).unwrap_err().contains(provider_id));
        }
    }
}
