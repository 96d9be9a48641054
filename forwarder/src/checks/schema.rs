//! Follows field paths through an OpenAPI 3 document.

use std::collections::{BTreeMap, HashSet, VecDeque};

use serde::Deserialize;
use watchpost_config::did_you_mean;
use watchpost_event::{FieldPath, Step};

/// The shapes of one API version's kinds. It leaves out the descriptions, which are most of the text.
#[derive(Deserialize)]
pub(super) struct Document {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: BTreeMap<String, Node>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    r#type: Option<Box<str>>,
    properties: BTreeMap<Box<str>, Node>,
    additional_properties: Option<Values>,
    items: Option<Box<Node>>,
    #[serde(rename = "$ref")]
    reference: Option<Box<str>>,
    all_of: Box<[Node]>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    is_embedded_object: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Box<[Kind]>,
}

/// What a map's values may be.
#[derive(Deserialize)]
#[serde(untagged)]
enum Values {
    Any(bool),
    Like(Box<Node>),
}

#[derive(Deserialize)]
struct Kind {
    group: String,
    version: String,
    #[serde(rename = "kind")]
    name: String,
}

/// The schema of one value.
#[derive(Clone, Copy)]
pub(super) struct Schema<'a> {
    document: &'a Document,
    node: &'a Node,
}

/// Where one step leads.
enum Next<'a> {
    Known(Schema<'a>),
    /// The schema allows anything from here on.
    Anything,
    Nowhere,
}

impl Document {
    pub fn schema_of(&self, api_version: &str, kind: &str) -> Option<Schema<'_>> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let is_it = |served: &Kind| served.group == group && served.version == version && served.name == kind;
        let node = self.components.schemas.values().find(|node| node.kinds.iter().any(is_it))?;
        Some(Schema { document: self, node })
    }
}

impl<'a> Schema<'a> {
    fn has(self, path: &[Step]) -> bool {
        self.first_wrong_step(path).is_none()
    }

    /// The position of the first step that no object can have, and the schema in which it was looked for.
    pub fn first_wrong_step(self, path: &[Step]) -> Option<(usize, Self)> {
        let mut parent = self;
        for (position, step) in path.iter().enumerate() {
            match parent.next(step) {
                Next::Known(next) => parent = next,
                Next::Anything => return None,
                Next::Nowhere => return Some((position, parent)),
            }
        }
        None
    }

    /// Suggests a valid path in place of a wrong one, by respelling a key or by inserting steps.
    pub fn suggest(self, path: &[Step]) -> Option<FieldPath> {
        self.near_miss(path).or_else(|| {
            let (position, parent) = self.first_wrong_step(path)?;
            let (good, bad) = path.split_at(position);
            let after_good = |rest: Vec<Step>| [good, &rest].concat();
            let moved = parent.search(bad).map(after_good).or_else(|| self.search(bad));
            let is_like = |typed: &str, known: &str| did_you_mean(typed, [known]).is_some();
            moved.or_else(|| parent.respell(bad, is_like).map(after_good)).map(FieldPath::from_steps)
        })
    }

    /// A suggestion so close that the path must be a mistake, and not a field of a newer cluster.
    ///
    /// A field of a list's elements is not that close: a Pod gained `spec.resources` long after its containers had one.
    pub fn near_miss(self, path: &[Step]) -> Option<FieldPath> {
        let (position, parent) = self.first_wrong_step(path)?;
        let (good, bad) = path.split_at(position);
        let is_in_no_list = |found: &Vec<Step>| !found[..found.len() - bad.len()].contains(&Step::Each);
        let lacks_only_brackets = || Some([&[Step::Each], bad].concat()).filter(|rest| parent.has(rest));
        let rest = parent.respell(bad, is_a_typo_of).or_else(lacks_only_brackets);
        let rest = rest.or_else(|| parent.search(bad).filter(is_in_no_list))?;
        Some(FieldPath::from_steps([good, &rest].concat()))
    }

    /// The same path, with its first key replaced by the most similar key that makes it valid.
    fn respell(self, path: &[Step], is_like: impl Fn(&str, &str) -> bool) -> Option<Vec<Step>> {
        let (first, rest) = path.split_first()?;
        let (typed, owner) = match first {
            Step::Key(key) => (key, self),
            Step::Where { key, .. } => (key, self.at(self.node.items.as_deref()?)),
            _ => return None,
        };
        let with_key = |key: &str| match first {
            Step::Where { value, .. } => Step::Where { key: key.into(), value: value.clone() },
            _ => Step::Key(key.into()),
        };
        let alike = owner.node.properties.keys().filter(|name| is_like(typed, name));
        let fitting = alike.map(|name| (name, [&[with_key(name)], rest].concat())).filter(|(_, path)| self.has(path));
        fitting.min_by_key(|(name, _)| strsim::osa_distance(typed, name)).map(|(_, path)| path)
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
            if schema.node.properties.contains_key(wanted.as_str()) && schema.has(path) {
                return Some([&way, path].concat());
            }
            let by_key = schema.node.properties.iter().map(|(name, node)| (Step::Key(name.to_string()), node));
            for (step, node) in by_key.chain(schema.node.items.as_deref().map(|node| (Step::Each, node))) {
                queue.push_back((schema.at(node), [&way[..], &[step]].concat()));
            }
        }
        None
    }

    fn next(self, step: &Step) -> Next<'a> {
        let node = self.node;
        let values = match &node.additional_properties {
            Some(Values::Like(values)) => Some(&**values),
            _ => None,
        };
        let known = match step {
            Step::Key(key) => node.properties.get(key.as_str()).or(values),
            Step::Family(prefix) if node.properties.keys().any(|name| name.starts_with(prefix)) => {
                return Next::Anything;
            }
            Step::Family(_) => values,
            Step::Each | Step::Index(_) => node.items.as_deref(),
            Step::Where { key, .. } => {
                node.items.as_deref().filter(|items| self.at(items).has(&[Step::Key(key.clone())]))
            }
        };
        match known {
            Some(node) => Next::Known(self.at(node)),
            None if node.is_open() => Next::Anything,
            None => Next::Nowhere,
        }
    }

    /// The schema of `node`, following its `$ref`. Kubernetes wraps a reference in `allOf` to give it a description.
    fn at(self, node: &'a Node) -> Self {
        let reference = node.reference.as_ref().or_else(|| node.all_of.first()?.reference.as_ref());
        let name = reference.and_then(|reference| reference.strip_prefix("#/components/schemas/"));
        let target = name.and_then(|name| self.document.components.schemas.get(name));
        Self { node: target.unwrap_or(node), ..self }
    }
}

impl Node {
    /// Whether a value may hold more than its schema lists.
    fn is_open(&self) -> bool {
        let says_nothing = match (self.r#type.as_deref(), &self.additional_properties) {
            (None, _) | (_, Some(Values::Any(true))) => true,
            (Some("object"), None) => self.properties.is_empty(),
            _ => false,
        };
        says_nothing || self.preserves_unknown_fields || self.is_embedded_object
    }
}

/// Whether `typed` differs from `known` by at most one letter, or two in a long word.
fn is_a_typo_of(typed: &str, known: &str) -> bool {
    const LONG_WORD: usize = 8;
    let allowed = if typed.len() < LONG_WORD { 1 } else { 2 };
    strsim::osa_distance(&typed.to_lowercase(), &known.to_lowercase()) <= allowed
}
