//! Whose an object is. A rule marks what it makes, and the API server records which manager wrote each field.

use serde_json::{Map, Value};
use watchpost_event::digest;

use crate::target::Address;

pub(crate) const RULE_LABEL: &str = "watchpost/rule";
/// A hash of the trigger's address, by which its objects can be listed.
pub(crate) const TRIGGER_LABEL: &str = "watchpost/trigger";
/// The trigger's address.
pub(crate) const TRIGGER_ANNOTATION: &str = "watchpost/trigger";
/// A hash of the rule's selection when it last selected the trigger.
pub(crate) const SELECTION_ANNOTATION: &str = "watchpost/selection";

/// The beginnings of the names of rules' field managers.
pub(crate) const CREATOR: &str = "watchpost-create-";
pub(crate) const PATCHER: &str = "watchpost-patch-";

pub(crate) fn trigger_label(trigger: &Address) -> String {
    digest([trigger.spelled()])
}

/// Each of an object's field managers, with its whole entry.
fn managers(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.filter_map(|entry| Some((entry["manager"].as_str()?, entry)))
}

pub(crate) fn has_manager(object: &Value, manager: &str) -> bool {
    managers(object).any(|(name, _)| name == manager)
}

/// The rule that made an object. The managers still tell if someone has removed the label.
pub(crate) fn maker(object: &Value) -> Option<&str> {
    let by_label = object["metadata"]["labels"][RULE_LABEL].as_str();
    let makers = || managers(object).filter_map(|(name, _)| name.strip_prefix(CREATOR));
    makers().find(|maker| Some(*maker) == by_label).or_else(|| makers().next()).or(by_label)
}

/// The trigger that an object was made for, unless someone else has written that annotation since.
pub(crate) fn trigger_of(object: &Value) -> Option<Address> {
    let is_as_written = keys_of_makers(object, &["f:metadata", "f:annotations"]).any(|key| key == TRIGGER_ANNOTATION);
    let has_no_record = managers(object).all(|(name, _)| !name.starts_with(CREATOR));
    let annotation = object["metadata"]["annotations"][TRIGGER_ANNOTATION].as_str()?;
    Address::parse(annotation).filter(|_| is_as_written || has_no_record)
}

/// The keys that a creating rule has written in one map of an object. `path` is spelled as in `fieldsV1`.
pub(crate) fn keys_of_makers<'a>(object: &'a Value, path: &'a [&str]) -> impl Iterator<Item = &'a str> {
    let ours = managers(object).filter(|(name, _)| name.starts_with(CREATOR));
    ours.flat_map(move |(_, entry)| keys_at(entry, path))
}

fn keys_at<'a>(entry: &'a Value, path: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
    let fields = path.iter().fold(&entry["fieldsV1"], |parent, key| &parent[key]);
    fields.as_object().into_iter().flat_map(Map::keys).filter_map(|key| key.strip_prefix("f:"))
}

/// A tool such as Flux, which has applied some of an object's content, and would put back whatever we changed.
pub(crate) fn rival(object: &Value) -> Option<&str> {
    let is_a_tool = |name: &str| !name.starts_with("watchpost-") && !name.starts_with("kubectl");
    let has_content = |entry: &Value| keys_at(entry, &[]).any(|key| !["metadata", "status"].contains(&key));
    let is_rival =
        |(name, entry): &(&str, &Value)| entry["operation"] == "Apply" && is_a_tool(name) && has_content(entry);
    managers(object).find(is_rival).map(|(name, _)| name)
}

/// The managers that a refusal of a server-side apply names.
pub(crate) fn in_conflict(refusal: &str) -> Vec<&str> {
    refusal.split(" with \"").skip(1).filter_map(|rest| Some(rest.split_once('"')?.0)).collect()
}
