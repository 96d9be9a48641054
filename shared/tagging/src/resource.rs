//! The cloud resources that can be tagged. Their names come from the cluster and go into URLs, so they are validated.

/// A resource to tag, in either cloud.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// A resource in AWS.
    Ec2(Ec2Resource),
    /// A resource in Google Cloud.
    Gce(GceResource),
}

/// What a resource is. A GCE disk is a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A VM.
    Instance,
    /// A block device.
    Volume,
    /// A network interface.
    Interface,
}

impl Kind {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Instance => "instance",
            Self::Volume => "volume",
            Self::Interface => "interface",
        }
    }
}

/// An instance, a volume or an interface.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ec2Resource {
    pub(crate) kind: Kind,
    pub(crate) id: String,
    /// `None` means the cluster's own region.
    pub(crate) region: Option<String>,
}

impl Ec2Resource {
    /// Returns `None` unless `id` is a valid id for `kind`. A `zone` that names no region is ignored.
    pub fn new(kind: Kind, id: &str, zone: Option<&str>) -> Option<Self> {
        let prefix = match kind {
            Kind::Instance => "i-",
            Kind::Volume => "vol-",
            Kind::Interface => "eni-",
        };
        let digits = id.strip_prefix(prefix).filter(|digits| !digits.is_empty())?;
        let is_valid = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_valid.then(|| Self { kind, id: id.into(), region: zone.and_then(region_of_zone) })
    }
}

/// Every kind of zone is named after its region, which ends at the first number.
fn region_of_zone(zone: &str) -> Option<String> {
    let (words, rest) = zone.split_at(zone.find(|c: char| c.is_ascii_digit())?);
    let number = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    // The region becomes part of a host name.
    let plain = words.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    (plain && words.ends_with('-') && words.matches('-').count() >= 2).then(|| format!("{words}{number}"))
}

/// Where a GCE resource is.
#[derive(Clone, Copy)]
pub enum Location<'a> {
    /// Such as `europe-west1-b`.
    Zone(&'a str),
    /// Such as `europe-west1`, for a disk that is kept in two zones.
    Region(&'a str),
}

/// An instance or a disk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GceResource {
    pub(crate) kind: Kind,
    project: String,
    /// `zones` or `regions`.
    scope: &'static str,
    location: String,
    pub(crate) name: String,
}

impl GceResource {
    /// Returns `None` unless each part starts with a letter or a digit. An empty part or `..` would change the URL's
    /// target.
    pub fn new(kind: Kind, project: &str, location: Location, name: &str) -> Option<Self> {
        let (scope, location) = match location {
            Location::Zone(zone) => ("zones", zone),
            Location::Region(region) => ("regions", region),
        };
        let is_valid = [project, location, name].iter().all(|part| part.starts_with(char::is_alphanumeric));
        is_valid.then(|| Self { kind, project: project.into(), scope, location: location.into(), name: name.into() })
    }

    /// Parses `projects/PROJECT/zones/ZONE/disks/NAME`, or the same with `regions`.
    pub fn disk(path: &str) -> Option<Self> {
        let (project, location, name) = match path.split('/').collect::<Vec<_>>()[..] {
            ["projects", project, "zones", zone, "disks", name] => (project, Location::Zone(zone), name),
            ["projects", project, "regions", region, "disks", name] => (project, Location::Region(region), name),
            _ => return None,
        };
        Self::new(Kind::Volume, project, location, name)
    }

    /// The segments of the resource's API path.
    pub(crate) fn path(&self) -> Vec<&str> {
        let collection = if self.kind == Kind::Instance { "instances" } else { "disks" };
        self.beside(&[collection, &self.name])
    }

    /// The API path of something else in the resource's zone or region.
    pub(crate) fn beside<'a>(&'a self, below: &[&'a str]) -> Vec<&'a str> {
        [&["projects", &self.project, self.scope, &self.location], below].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_comes_from_any_kind_of_zone() {
        for (zone, region) in [
            ("eu-west-1b", Some("eu-west-1")),
            ("us-gov-west-1a", Some("us-gov-west-1")),
            ("us-west-2-lax-1a", Some("us-west-2")),
            ("us-east-1-wl1-bos-wlz-1", Some("us-east-1")),
            ("use1-az4", None),
            ("example.org-a-1", None),
            ("", None),
        ] {
            assert_eq!(Ec2Resource::new(Kind::Instance, "i-0a1b2c3d", Some(zone)).unwrap().region.as_deref(), region);
        }
    }
}
