//! Follows field paths through an OpenAPI 3 document.

use std::collections::{HashSet, VecDeque};

use serde_json::Value;
use watchpost_config::did_you_mean;
use watchpost_event::{FieldPath, Step};

/// The schema of one value.
#[derive(Clone, Copy)]
pub(super) struct Schema<'a> {
    document: &'a Value,
    node: &'a Value,
}

/// Where one step leads.
enum Next<'a> {
    Known(Schema<'a>),
    /// The schema allows anything from here on.
    Anything,
    Nowhere,
}

impl<'a> Schema<'a> {
    pub fn of_kind(document: &'a Value, api_version: &str, kind: &str) -> Option<Self> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let describes_it = |node: &&Value| {
            let mut kinds = node["x-kubernetes-group-version-kind"].as_array().into_iter().flatten();
            kinds.any(|served| served["group"] == group && served["version"] == version && served["kind"] == kind)
        };
        let node = document["components"]["schemas"].as_object()?.values().find(describes_it)?;
        Some(Self { document, node })
    }

    pub fn has(self, path: &[Step]) -> bool {
        let Some((step, rest)) = path.split_first() else { return true };
        match self.next(step) {
            Next::Known(next) => next.has(rest),
            Next::Anything => true,
            Next::Nowhere => false,
        }
    }

    /// For a path that it doesn't have: one that it has, with steps put in or else with a key respelled.
    pub fn suggest(self, path: &[Step]) -> Option<FieldPath> {
        let mut parent = self;
        let mut length = 0;
        while let Next::Known(next) = parent.next(path.get(length)?) {
            parent = next;
            length += 1;
        }
        let (good, bad) = path.split_at(length);
        let after_good = |rest: Vec<Step>| [good, &rest].concat();
        let moved = parent.search(bad).map(after_good).or_else(|| self.search(bad));
        let steps = moved.or_else(|| parent.respell(bad).map(after_good))?;
        Some(FieldPath::from_steps(steps))
    }

    fn respell(self, path: &[Step]) -> Option<Vec<Step>> {
        let (Step::Key(typed), rest) = path.split_first()? else { return None };
        let is_close = |name: &&String| did_you_mean(typed, [name.as_str()]).is_some();
        let close = self.properties().map(|(name, _)| name).filter(is_close);
        let fitting = close.map(|name| (name, [&[Step::Key(name.clone())], rest].concat()));
        let fitting = fitting.filter(|(_, path)| self.has(path));
        fitting.min_by_key(|(name, _)| name.len().abs_diff(typed.len())).map(|(_, path)| path)
    }

    /// The nearest place beneath this one that spells out the path's first key and has the rest.
    fn search(self, path: &[Step]) -> Option<Vec<Step>> {
        let Step::Key(wanted) = path.first()? else { return None };
        let mut queue = VecDeque::from([(self, Vec::new())]);
        // A schema may contain itself.
        let mut visited = HashSet::new();
        while let Some((schema, way)) = queue.pop_front() {
            if !visited.insert(std::ptr::from_ref(schema.node)) {
                continue;
            }
            if schema.node["properties"].get(wanted).is_some() && schema.has(path) {
                return Some([&way, path].concat());
            }
            let by_key = schema.properties().map(|(name, node)| (Step::Key(name.clone()), node));
            for (step, node) in by_key.chain(schema.node.get("items").map(|node| (Step::Each, node))) {
                queue.push_back((schema.at(node), [&way[..], &[step]].concat()));
            }
        }
        None
    }

    fn properties(self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.node["properties"].as_object().into_iter().flatten()
    }

    fn next(self, step: &Step) -> Next<'a> {
        let node = self.node;
        let known = match step {
            Step::Key(key) => node["properties"].get(key).or(node.get("additionalProperties")),
            Step::Family(prefix) if self.properties().any(|(name, _)| name.starts_with(prefix)) => {
                return Next::Anything;
            }
            Step::Family(_) => node.get("additionalProperties"),
            Step::Each | Step::Index(_) | Step::Where { .. } => node.get("items"),
        };
        let is_open_map =
            node["type"] == "object" && node.get("properties").is_none() && node.get("additionalProperties").is_none();
        let is_open = is_open_map || node.get("type").is_none() || node["x-kubernetes-preserve-unknown-fields"] == true;
        match known {
            Some(node) => Next::Known(self.at(node)),
            None if is_open => Next::Anything,
            None => Next::Nowhere,
        }
    }

    /// Kubernetes wraps a reference in `allOf`, so that it can have a description beside it.
    fn at(self, node: &'a Value) -> Self {
        let reference = node["$ref"].as_str().or(node["allOf"][0]["$ref"].as_str());
        let target = reference.and_then(|reference| self.document.pointer(reference.strip_prefix('#')?));
        Self { node: target.unwrap_or(node), ..self }
    }
}
