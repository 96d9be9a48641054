//! Which VM a `providerID` names.

use std::str::FromStr;

#[derive(Debug, PartialEq)]
pub(crate) enum Machine {
    Ec2(Ec2Instance),
    Gce(GceInstance),
}

#[derive(Debug, PartialEq)]
pub(crate) struct GceInstance {
    project: String,
    zone: String,
    pub name: String,
}

impl GceInstance {
    /// The API path of something in its zone.
    pub fn path<'a>(&'a self, below: &[&'a str]) -> Vec<&'a str> {
        [&["projects", &self.project, "zones", &self.zone], below].concat()
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Ec2Instance {
    pub id: String,
    pub region: Option<String>,
}

impl FromStr for Machine {
    /// Why the Node is skipped.
    type Err = String;

    fn from_str(provider_id: &str) -> Result<Self, String> {
        let (scheme, path) = provider_id.split_once("://").unwrap_or_default();
        match scheme {
            "aws" => ec2_instance(path).map(Self::Ec2).ok_or_else(|| format!("{provider_id} is no EC2 instance")),
            "gce" => {
                gce_instance(path).map(Self::Gce).ok_or_else(|| format!("{provider_id} is not gce://PROJECT/ZONE/NAME"))
            }
            "azure" => Err(format!("{provider_id} is on Azure, which is not supported")),
            _ => Err(format!("{provider_id} is no VM of a supported cloud")),
        }
    }
}

fn gce_instance(path: &str) -> Option<GceInstance> {
    // An empty part or `..` would make the URL name something else.
    let mut parts = path.split('/').map(|part| part.starts_with(char::is_alphanumeric).then(|| part.to_owned()));
    Some(GceInstance { project: parts.next()??, zone: parts.next()??, name: parts.next()?? })
}

fn ec2_instance(path: &str) -> Option<Ec2Instance> {
    let mut from_the_end = path.rsplit('/');
    let id = from_the_end.next()?;
    let digits = id.strip_prefix("i-").filter(|digits| !digits.is_empty())?;
    let region = from_the_end.next().and_then(region_of_zone);
    digits.bytes().all(|digit| digit.is_ascii_hexdigit()).then(|| Ec2Instance { id: id.into(), region })
}

/// Every kind of zone is named after its region, which ends at the first number.
fn region_of_zone(zone: &str) -> Option<String> {
    let (words, rest) = zone.split_at(zone.find(|c: char| c.is_ascii_digit())?);
    let number = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    // The region becomes part of a host name.
    let plain = words.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    (plain && words.ends_with('-') && words.matches('-').count() >= 2).then(|| format!("{words}{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_comes_from_any_kind_of_zone() {
        for (zone, region) in [
            ("eu-west-1b/", Some("eu-west-1")),
            ("us-gov-west-1a/", Some("us-gov-west-1")),
            ("us-west-2-lax-1a/", Some("us-west-2")),
            ("us-east-1-wl1-bos-wlz-1/", Some("us-east-1")),
            ("use1-az4/", None),
            ("example.org-a-1/", None),
            ("", None),
        ] {
            let expected = Ec2Instance { id: "i-0a1b2c3d".into(), region: region.map(Into::into) };
            assert_eq!(format!("aws:///{zone}i-0a1b2c3d").parse(), Ok(Machine::Ec2(expected)));
        }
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
            assert!(provider_id.parse::<Machine>().unwrap_err().contains(provider_id));
        }
    }
}
