//! An object's fields and who owns each, as server-side apply has it.
//!
//! A real server merges each list as its schema says. With no schema, a list whose items all have a `name` is merged
//! by name, and any other is one value.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Map, Value, json};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Key(String),
    /// The item of a list that has this name.
    Named(String),
}

type Path = Vec<Step>;

#[derive(Clone)]
pub struct Fields {
    value: Value,
    managers: BTreeMap<String, Manager>,
}

#[derive(Clone, Default)]
struct Manager {
    paths: BTreeSet<Path>,
    /// When the manager last changed something.
    time: Timestamp,
}

/// A field that another manager has set to another value.
pub struct Conflict {
    pub manager: String,
    pub field: String,
}

impl Default for Fields {
    fn default() -> Self {
        Self { value: json!({}), managers: BTreeMap::new() }
    }
}

impl Fields {
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn conflict(&self, manager: &str, written: &Value) -> Option<Conflict> {
        changed(&self.value, written).iter().find_map(|path| {
            let (owner, _) =
                self.managers.iter().find(|(name, other)| *name != manager && other.paths.contains(path))?;
            Some(Conflict { manager: owner.clone(), field: spelled(path) })
        })
    }

    /// Sets the written fields, and removes those that the manager alone had set and now leaves out.
    pub fn apply(&mut self, manager: &str, written: Value, now: Timestamp) {
        let before = self.value.clone();
        self.take_from_all(&changed(&before, &written));
        self.managers.entry(manager.into()).or_default().paths = leaves(&written).into_keys().collect();
        merge(&mut self.value, written);
        let is_owned = |path: &Path| self.managers.values().any(|manager| manager.paths.contains(path));
        prune(&mut self.value, &mut Path::new(), &is_owned);
        self.finish(manager, &before, now);
    }

    /// Replaces the whole value. The manager comes to own the fields that this changes.
    pub fn replace(&mut self, manager: &str, written: Value, now: Timestamp) {
        let changed = changed(&self.value, &written);
        self.take_from_all(&changed);
        self.managers.entry(manager.into()).or_default().paths.extend(changed);
        let before = std::mem::replace(&mut self.value, written);
        let left = leaves(&self.value);
        for manager in self.managers.values_mut() {
            manager.paths.retain(|path| left.contains_key(path));
        }
        self.finish(manager, &before, now);
    }

    fn take_from_all(&mut self, paths: &BTreeSet<Path>) {
        for manager in self.managers.values_mut() {
            manager.paths.retain(|path| !paths.contains(path));
        }
    }

    fn finish(&mut self, manager: &str, before: &Value, now: Timestamp) {
        if let Some(manager) = self.managers.get_mut(manager).filter(|_| self.value != *before) {
            manager.time = now;
        }
        self.managers.retain(|_, manager| !manager.paths.is_empty());
    }

    /// The object's `metadata.managedFields`.
    pub fn managed_fields(&self) -> Value {
        let entry = |(name, Manager { paths, time }): (&String, &Manager)| {
            let mut fields = json!({});
            for path in paths {
                let key = |step: &Step| match step {
                    Step::Key(key) => format!("f:{key}"),
                    Step::Named(name) => format!("k:{}", json!({"name": name})),
                };
                let leaf = path.iter().fold(&mut fields, |parent, step| &mut parent[key(step)]);
                *leaf = json!({});
            }
            json!({"manager": name, "operation": "Apply", "time": format!("{time:.0}"), "fieldsV1": fields})
        };
        self.managers.iter().map(entry).collect()
    }
}

/// The names of a list's items, if each has one of its own.
fn names(items: &[Value]) -> Option<Vec<String>> {
    let names: Vec<_> = items.iter().map(|item| item["name"].as_str().map(String::from)).collect::<Option<_>>()?;
    let are_unique = names.iter().collect::<BTreeSet<_>>().len() == names.len();
    (are_unique && !names.is_empty()).then_some(names)
}

/// The parts of a value that can have owners of their own.
fn children(value: &Value) -> Vec<(Step, &Value)> {
    match value {
        Value::Object(entries) => entries.iter().map(|(key, child)| (Step::Key(key.clone()), child)).collect(),
        Value::Array(items) => names(items).into_iter().flatten().map(Step::Named).zip(items).collect(),
        _ => Vec::new(),
    }
}

fn leaves(value: &Value) -> BTreeMap<Path, &Value> {
    let mut leaves = BTreeMap::new();
    let mut unvisited: Vec<_> = children(value).into_iter().map(|(step, child)| (vec![step], child)).collect();
    while let Some((path, value)) = unvisited.pop() {
        let below = children(value);
        unvisited.extend(below.iter().map(|(step, child)| ([&path[..], std::slice::from_ref(step)].concat(), *child)));
        if below.is_empty() {
            leaves.insert(path, value);
        }
    }
    leaves
}

/// The paths to which `written` gives a new value.
fn changed(live: &Value, written: &Value) -> BTreeSet<Path> {
    let live = leaves(live);
    leaves(written).into_iter().filter(|(path, value)| live.get(path) != Some(value)).map(|(path, _)| path).collect()
}

fn merge(live: &mut Value, written: Value) {
    match (live, written) {
        (Value::Object(live), Value::Object(written)) => {
            for (key, value) in written {
                merge(live.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(live), Value::Array(written)) if let Some(order) = names(live).and(names(&written)) => {
            for item in written {
                match live.iter_mut().find(|known| known["name"] == item["name"]) {
                    Some(known) => merge(known, item),
                    None => live.push(item),
                }
            }
            // A list that is written whole also gives the order.
            if order.len() == live.len() {
                live.sort_by_key(|item| order.iter().position(|name| item["name"] == **name));
            }
        }
        (live, written) => *live = written,
    }
}

/// Removes what nobody owns. False if nothing is left of the value.
fn prune(value: &mut Value, path: &mut Path, is_owned: &impl Fn(&Path) -> bool) -> bool {
    let mut keep = |step, child: &mut Value| {
        path.push(step);
        let is_kept = prune(child, path, is_owned);
        path.pop();
        is_kept
    };
    let has_children = match value {
        Value::Object(entries) => {
            entries.retain(|key, child| keep(Step::Key(key.clone()), child));
            !entries.is_empty()
        }
        Value::Array(items) if names(items).is_some() => {
            items.retain_mut(|item| keep(Step::Named(item["name"].as_str().unwrap_or_default().into()), item));
            !items.is_empty()
        }
        _ => false,
    };
    has_children || is_owned(path)
}

/// Applies a JSON merge patch.
pub fn merge_patch(target: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else { return target.clone_from(patch) };
    let mut entries = if let Value::Object(entries) = target.take() { entries } else { Map::new() };
    for (key, change) in changes {
        if change.is_null() {
            entries.remove(key);
        } else {
            merge_patch(entries.entry(key).or_insert(Value::Null), change);
        }
    }
    *target = entries.into();
}

/// A path as the API server writes it in a conflict.
fn spelled(path: &Path) -> String {
    let step = |step: &Step| match step {
        Step::Key(key) => format!(".{key}"),
        Step::Named(name) => format!("[name={name:?}]"),
    };
    path.iter().map(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manager_removes_only_what_it_alone_has_set_and_takes_nothing_unnoticed() {
        let mut fields = Fields::default();
        let mut apply = |manager, written| {
            let conflict = fields.conflict(manager, &written).map(|it| format!("{} has {}", it.manager, it.field));
            fields.apply(manager, written, Timestamp::default());
            (conflict, fields.value().clone())
        };
        apply("one", json!({"a": 1, "list": [{"name": "x", "b": 2}, {"name": "y"}]}));
        assert_eq!(
            apply("two", json!({"a": 1, "list": [{"name": "y", "c": 3}]})),
            (None, json!({"a": 1, "list": [{"name": "x", "b": 2}, {"name": "y", "c": 3}]}))
        );
        assert_eq!(apply("one", json!({})), (None, json!({"a": 1, "list": [{"name": "y", "c": 3}]})));
        assert_eq!(apply("one", json!({"a": 2})).0.unwrap(), "two has .a");
        assert_eq!(apply("two", json!({})), (None, json!({"a": 2})));
    }
}
