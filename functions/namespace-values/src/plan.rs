//! Builds the merge patch that updates one release's values, except values that another manager keeps restoring.
//!
//! *Our map* is the one under `spec.values` that holds the Namespace's values. Its name is the `valuesKey` setting.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use watchpost_event::{Verbatim, digest};
use watchpost_kubernetes::{FIELD_MANAGER, Meta};
use watchpost_runtime::{Edit, Failure};

use crate::redact::redacted;

/// The annotation that holds a hash of the values that we overwrote and another manager owned. If the same values come
/// back, that manager is restoring them, probably from Git, so we stop overwriting them.
const OVERWROTE: &str = "watchpost/overwrote";

#[derive(Deserialize)]
pub(crate) struct Release {
    pub metadata: Meta,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    values: Verbatim,
    values_from: Vec<ValuesReference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ValuesReference {
    kind: String,
    name: String,
    /// Where the value goes, in the syntax of `helm --set`. Such a value outranks `spec.values`.
    target_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    history: Vec<Snapshot>,
}

/// One revision, as helm-controller recorded it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Snapshot {
    status: String,
    first_deployed: Option<Timestamp>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ReleasePlan {
    pub patch: Option<Value>,
    pub edits: Vec<Edit>,
    /// Why some values are left uncorrected, if any are.
    pub conflict: Option<Failure>,
    /// Whether a patch causes a Helm upgrade, and so must be paced.
    pub is_upgrade: bool,
}

/// One value to write: an entry of our map, or with no `entry` the map itself. Null removes.
struct Difference {
    entry: Option<String>,
    from: Value,
    to: Value,
    /// The other field managers that own this value.
    other_owners: BTreeSet<String>,
}

impl Release {
    /// When the release's first install began. `None` until some revision has been deployed.
    fn installed_at(&self) -> Option<Timestamp> {
        let mut history = self.status.history.iter();
        let deployed = history.find(|snapshot| matches!(snapshot.status.as_str(), "deployed" | "superseded"))?;
        Some(deployed.first_deployed.unwrap_or_default())
    }

    /// When a patch of ours last caused an upgrade, according to `managedFields`. A patch that only removes values is not
    /// recorded.
    pub fn upgraded_at(&self) -> Option<Timestamp> {
        let installed_at = self.installed_at()?;
        let ours = self.metadata.managed_fields.iter().filter(|entry| entry["manager"] == FIELD_MANAGER);
        let patched_at: Timestamp = ours.filter_map(|entry| entry["time"].as_str()?.parse().ok()).max()?;
        // Both times are in whole seconds, and an install often begins in the second of the patch that it waited for.
        (patched_at > installed_at).then_some(patched_at)
    }

    /// The conflict with an entry of `valuesFrom` whose `targetPath` replaces a value that we write.
    fn outranked(&self, key: &str, wanted: &BTreeMap<String, String>) -> Option<Failure> {
        let replaces_ours = |reference: &&ValuesReference| match &keys_in(&reference.target_path)[..] {
            [map] => map == key && !wanted.is_empty(),
            [map, entry, ..] => map == key && wanted.contains_key(entry),
            [] => false,
        };
        let ValuesReference { kind, name, target_path } = self.spec.values_from.iter().find(replaces_ours)?;
        let reason = format!(
            "spec.valuesFrom sets {target_path} from the {kind} {name}, which outranks the Namespace's value; remove one"
        );
        Some(Failure::reject(reason).about(self.target()))
    }

    /// The field managers that own an entry of our map, or with no `entry` any part of the map.
    fn owners(&self, key: &str, entry: Option<&str>) -> BTreeSet<&str> {
        let owns = |manager: &&Value| {
            let map = &manager["fieldsV1"]["f:spec"]["f:values"][format!("f:{key}")];
            !entry.map_or(map, |entry| &map[format!("f:{entry}")]).is_null()
        };
        self.metadata.managed_fields.iter().filter(owns).filter_map(|manager| manager["manager"].as_str()).collect()
    }

    fn difference(&self, key: &str, entry: Option<&str>, from: &Value, to: Value) -> Difference {
        let other_owners = self.owners(key, entry).into_iter().filter(|owner| *owner != FIELD_MANAGER).map(Into::into);
        Difference { entry: entry.map(Into::into), from: from.clone(), to, other_owners: other_owners.collect() }
    }

    /// Removes what we wrote and nobody else claims: the whole map if that is all there is, or else those entries.
    fn removals_of_our_own(&self, key: &str, present: &Value) -> Vec<Difference> {
        let is_ours = |entry: Option<&str>| self.owners(key, entry).into_iter().eq([FIELD_MANAGER]);
        let Some(entries) = present.as_object() else { return Vec::new() };
        let ours: Vec<_> = entries.iter().filter(|(entry, _)| is_ours(Some(entry))).collect();
        if ours.len() == entries.len() && is_ours(None) {
            return vec![self.difference(key, None, present, Value::Null)];
        }
        ours.into_iter().map(|(entry, value)| self.difference(key, Some(entry), value, Value::Null)).collect()
    }

    fn differences(&self, key: &str, wanted: &BTreeMap<String, String>) -> Vec<Difference> {
        match self.spec.values.0.get(key) {
            None if wanted.is_empty() => Vec::new(),
            Some(present) if wanted.is_empty() => self.removals_of_our_own(key, present),
            Some(present @ Value::Object(entries)) => {
                let all: BTreeSet<_> = entries.keys().chain(wanted.keys()).collect();
                let wrong = all
                    .into_iter()
                    .filter(|entry| entries.get(*entry) != wanted.get(*entry).map(|value| json!(value)).as_ref());
                wrong
                    .map(|entry| self.difference(key, Some(entry), &present[entry], json!(wanted.get(entry))))
                    .collect()
            }
            other => vec![self.difference(key, None, other.unwrap_or(&Value::Null), json!(wanted))],
        }
    }

    fn target(&self) -> String {
        self.metadata.identity("", "HelmRelease").to_string()
    }

    /// Plans an uninstall: the removal of the `OVERWROTE` annotation, and of the entries that no other manager owns.
    pub fn withdrawal(&self, key: &str) -> ReleasePlan {
        let Meta { resource_version, annotations, .. } = &self.metadata;
        let entries = self.spec.values.0[key].as_object().into_iter().flatten();
        let (ours, theirs): (Vec<_>, Vec<_>) = entries
            .partition(|(entry, value)| self.difference(key, Some(entry), value, Value::Null).other_owners.is_empty());

        let mut patch = json!({"metadata": {"resourceVersion": resource_version}});
        let mut edits = Vec::new();
        if let Some(mark) = annotations.get(OVERWROTE) {
            patch["metadata"]["annotations"] = json!({OVERWROTE: null});
            edits.push(Edit::new(self.target(), OVERWROTE, mark.as_str(), Value::Null));
        }
        if !ours.is_empty() {
            let each = ours.iter().map(|(entry, _)| (entry.as_str(), Value::Null));
            patch["spec"]["values"][key] = if theirs.is_empty() { Value::Null } else { each.collect() };
        }
        for (entry, value) in ours {
            let path = format!("{}.{entry}", path_of(key));
            edits.push(Edit::new(self.target(), &path, redacted(&path, value), Value::Null));
        }
        ReleasePlan { patch: (!edits.is_empty()).then_some(patch), edits, ..ReleasePlan::default() }
    }

    pub fn plan(&self, key: &str, wanted: &BTreeMap<String, String>) -> ReleasePlan {
        let (Meta { resource_version, generation, annotations, .. }, target) = (&self.metadata, self.target());
        let path = |difference: &Difference| {
            [path_of(key).as_str()].into_iter().chain(difference.entry.as_deref()).collect::<Vec<_>>().join(".")
        };
        let mut differences = self.differences(key, wanted);
        if !differences.is_empty() && !matches!(self.spec.values.0, Value::Null | Value::Object(_)) {
            return ReleasePlan {
                conflict: Some(Failure::reject("spec.values is not a map").about(target)),
                ..ReleasePlan::default()
            };
        }

        let contested = || differences.iter().filter(|difference| !difference.other_owners.is_empty());
        // The hash of the contested values and their replacements, if any are contested.
        let mark = contested().next().map(|_| digest(contested().map(|d| json!([d.entry, d.from, d.to]).to_string())));
        let mut metadata = json!({"resourceVersion": resource_version});
        let mut conflict = self.outranked(key, wanted);
        if mark.is_some() && annotations.get(OVERWROTE) == mark.as_ref() {
            let owned = contested()
                .map(|d| format!("{} is owned by {}", path(d), Vec::from_iter(d.other_owners.clone()).join(" and ")));
            let reason = format!("{}, which puts it back; remove it there", owned.collect::<Vec<_>>().join(", "));
            conflict = Some(Failure::reject(reason).about(&target));
            differences.retain(|difference| difference.other_owners.is_empty());
        } else if mark.is_some() && *generation > 1 {
            // At generation 1 the values came with the release's creation, so nothing suggests that they are being restored.
            metadata["annotations"] = json!({OVERWROTE: mark});
        }

        let value = match differences.as_slice() {
            [] => return ReleasePlan { conflict, ..ReleasePlan::default() },
            [Difference { entry: None, to, .. }] => to.clone(),
            entries => entries.iter().filter_map(|d| Some((d.entry.clone()?, d.to.clone()))).collect(),
        };
        let edit = |difference: &Difference| {
            let path = path(difference);
            Edit::new(&target, &path, redacted(&path, &difference.from), redacted(&path, &difference.to))
        };
        let edits = differences.iter().map(edit).collect();
        let patch = json!({"metadata": metadata, "spec": {"values": {key: value}}});
        ReleasePlan { patch: Some(patch), edits, conflict, is_upgrade: self.installed_at().is_some() }
    }
}

/// The keys of a path such as `a.b\.c[0]`. A backslash makes a dot part of its key, and an index is left out.
fn keys_in(path: &str) -> Vec<String> {
    let keys = path.replace(r"\.", "\0");
    keys.split('.').map(|key| key.split('[').next().unwrap_or_default().replace('\0', ".")).collect()
}

/// Where our map is. A key with a dot is quoted, so that it isn't read as two keys.
fn path_of(key: &str) -> String {
    if key.contains('.') { format!("spec.values[{key:?}]") } else { format!("spec.values.{key}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(metadata: &Value, values: &Value, wanted: &Value) -> ReleasePlan {
        let release = Release::deserialize(json!({"metadata": metadata, "spec": {"values": values}})).unwrap();
        release.plan("_namespace", &BTreeMap::deserialize(wanted).unwrap())
    }

    #[test]
    fn a_release_is_readable_whatever_keys_its_values_have() {
        let values = json!({"$serde_json::private::RawValue": "no JSON"});
        assert!(plan(&json!({}), &values, &json!({"host": "a"})).patch.is_some());
    }

    #[test]
    fn the_patch_touches_our_key_alone_and_is_sent_only_if_needed() {
        for (wanted, values, expected) in [
            (json!({"host": "a"}), Value::Null, Some(json!({"host": "a"}))),
            (json!({"host": "a"}), json!({"n": 2, "_namespace": {"host": "a"}}), None),
            (
                json!({"host": "b"}),
                json!({"n": 2, "_namespace": {"host": "a", "etcd": "e"}}),
                Some(json!({"host": "b", "etcd": null})),
            ),
            (json!({}), Value::Null, None),
            (json!({"host": "a"}), json!({"_namespace": "text"}), Some(json!({"host": "a"}))),
            (
                json!({"a.b": "true", "c": ""}),
                json!({"_namespace": {"a.b": true}}),
                Some(json!({"a.b": "true", "c": ""})),
            ),
        ] {
            let expected = expected
                .map(|ours| json!({"metadata": {"resourceVersion": "7"}, "spec": {"values": {"_namespace": ours}}}));
            assert_eq!(
                plan(&json!({"resourceVersion": "7"}), &values, &wanted).patch,
                expected,
                "{wanted} on {values}"
            );
        }
    }

    #[test]
    fn where_nothing_is_wanted_only_entries_that_are_ours_alone_are_removed() {
        let manager = |name: &str, entries: &[&str]| {
            let entries: Value = entries.iter().map(|entry| (format!("f:{entry}"), json!({}))).collect();
            json!({"manager": name, "fieldsV1": {"f:spec": {"f:values": {"f:_namespace": entries}}}})
        };
        let values = json!({"_namespace": {"host": "a", "etcd": "e"}});
        for (managers, expected) in [
            (json!([manager("watchpost", &["host", "etcd"])]), Some(Value::Null)),
            (json!([manager("watchpost", &["host"]), manager("git", &["etcd"])]), Some(json!({"host": null}))),
            (json!([manager("watchpost", &["host"])]), Some(json!({"host": null}))),
            (json!([manager("watchpost", &["host"]), manager("git", &["host", "etcd"])]), None),
            (json!([manager("kubectl-edit", &["host", "etcd"])]), None),
            (json!([]), None),
        ] {
            let patch = plan(&json!({"managedFields": managers}), &values, &json!({})).patch;
            assert_eq!(patch.map(|mut patch| patch["spec"]["values"]["_namespace"].take()), expected, "{managers}");
        }
    }

    #[test]
    fn an_edit_shows_the_value_that_it_replaces_unless_that_is_secret() {
        let values = json!({"_namespace": {"host": "old", "password": "hunter2"}});
        let edits = plan(&json!({"namespace": "n", "name": "r"}), &values, &json!({"host": "new"})).edits;
        let expected = [
            r#"HelmRelease/n/r ~spec.values._namespace.host="new" (was "old")"#,
            r#"HelmRelease/n/r -spec.values._namespace.password (was "(hidden)")"#,
        ];
        assert_eq!(edits.iter().map(ToString::to_string).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_target_path_that_replaces_one_of_our_values_is_a_conflict() {
        let wanted = BTreeMap::from([("host".into(), "a".into()), ("a.b".into(), "c".into())]);
        for (path, is_conflict) in [
            ("_namespace.host", true),
            ("_namespace", true),
            (r"_namespace.a\.b", true),
            ("_namespace.host[0]", true),
            ("_namespace.other", false),
            ("_namespaces.host", false),
            ("", false),
        ] {
            let spec = json!({"valuesFrom": [{"kind": "Secret", "name": "s", "targetPath": path}]});
            let plan = Release::deserialize(json!({"metadata": {}, "spec": spec})).unwrap().plan("_namespace", &wanted);
            assert_eq!((plan.conflict.is_some(), plan.patch.is_some()), (is_conflict, true), "{path}");
        }
    }

    #[test]
    fn only_a_patch_after_the_first_install_is_an_upgrade() {
        const NOON: &str = "2026-01-01T12:00:00Z";
        let snapshot = |status, time| json!([{"status": status, "firstDeployed": time}]);
        for (history, is_upgrade, is_counted) in [
            (json!([]), false, false),
            (snapshot("failed", "2026-01-01T11:00:00Z"), false, false),
            (snapshot("deployed", NOON), true, false),
            (snapshot("deployed", "2026-01-01T11:00:00Z"), true, true),
        ] {
            let metadata = json!({"managedFields": [{"manager": "watchpost", "time": NOON}]});
            let release = Release::deserialize(json!({"metadata": metadata, "status": {"history": history}})).unwrap();
            let plan = release.plan("_namespace", &[("host".into(), "a".into())].into());
            assert_eq!((plan.is_upgrade, release.upgraded_at().is_some()), (is_upgrade, is_counted), "{history}");
        }
    }

    #[test]
    fn values_that_are_no_map_are_not_replaced() {
        let plan = plan(&json!({}), &json!("text"), &json!({"host": "a"}));
        assert!(plan.patch.is_none() && plan.conflict.is_some());
    }

    #[test]
    fn a_value_that_comes_back_is_left_to_its_owner_and_the_rest_is_written() {
        let owned = json!({"f:spec": {"f:values": {"f:_namespace": {"f:host": {}}}}});
        let mut metadata = json!({"namespace": "n", "name": "r", "generation": 3, "managedFields": [{"manager": "git", "fieldsV1": owned}]});
        let values = json!({"_namespace": {"host": "theirs"}});
        metadata["annotations"] =
            plan(&metadata, &values, &json!({"host": "a"})).patch.unwrap()["metadata"]["annotations"].take();

        let again = plan(&metadata, &values, &json!({"host": "a", "etcd": "e"}));
        assert_eq!(again.patch.unwrap()["spec"]["values"], json!({"_namespace": {"etcd": "e"}}));
        let reason =
            "HelmRelease/n/r: spec.values._namespace.host is owned by git, which puts it back; remove it there";
        assert_eq!(again.conflict, Some(Failure::reject(reason)));
        assert_eq!(plan(&metadata, &values, &json!({"host": "b"})).conflict, None, "a new value gets a new try");
    }
}
