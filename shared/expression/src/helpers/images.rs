//! `imageChanges`: how the images of a Pod or a workload differ between two states.

use serde_json::Value as Json;
use watchpost_event::FieldPath;

use super::{items, paths_under, text};

/// Where a Pod, a workload and a CronJob have their containers.
const POD_SPECS: [&str; 3] = ["spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec"];

#[derive(Clone, Copy, PartialEq)]
struct Container<'a> {
    name: &'a str,
    image: &'a str,
}

pub(super) fn paths() -> Vec<FieldPath> {
    paths_under(&POD_SPECS, "initContainers[*].name initContainers[*].image containers[*].name containers[*].image")
}

/// Such as `web:1 → web:2`, once for each change. Renaming or reordering containers is no change.
pub(super) fn changes(before: &Json, after: &Json) -> Vec<String> {
    let (mut old, mut new) = (containers(before), containers(after));
    take_pairs(&mut old, &mut new, |old, new| old == new);
    take_pairs(&mut old, &mut new, |old, new| old.image == new.image);
    let mut pairs = take_pairs(&mut old, &mut new, |old, new| old.name == new.name);
    pairs.extend(new.iter().map(|added| ("nothing", added.image)));
    pairs.extend(old.iter().map(|removed| (removed.image, "nothing")));

    let mut changes = Vec::new();
    for change in pairs.iter().map(|(from, to)| format!("{from} → {to}")) {
        if !changes.contains(&change) {
            changes.push(change);
        }
    }
    changes
}

fn containers(object: &Json) -> Vec<Container<'_>> {
    let specs = POD_SPECS.iter().map(|path| path.split('.').fold(object, |parent, key| &parent[key]));
    let all = specs.flat_map(|spec| items(&spec["initContainers"]).iter().chain(items(&spec["containers"])));
    all.map(|container| Container { name: text(&container["name"]), image: text(&container["image"]) }).collect()
}

/// Removes the containers that pair up from both lists, and gives each pair's images.
fn take_pairs<'a>(
    old: &mut Vec<Container<'a>>,
    new: &mut Vec<Container<'a>>,
    is_pair: fn(Container, Container) -> bool,
) -> Vec<(&'a str, &'a str)> {
    let mut pairs = Vec::new();
    new.retain(|&later| {
        let place = old.iter().position(|&earlier| is_pair(earlier, later));
        pairs.extend(place.map(|place| (old.remove(place).image, later.image)));
        place.is_none()
    });
    pairs
}
