//! Merges the files' sections. Each thing that has a name comes whole from one file.

use std::{collections::BTreeMap, rc::Rc};

use super::Place;
use crate::{
    Diagnostic, Source,
    tree::{Content, Node},
};

/// The settings of functions that map names to things.
const MAPS_OF_FUNCTIONS: [&str; 4] = ["channels", "hooks", "rules", "scripts"];

/// A map that several files may add to.
#[derive(Default)]
pub(super) struct Merged(pub BTreeMap<String, Entry>);

pub(super) struct Entry {
    /// Where the key was first typed.
    pub place: Place,
    pub value: Value,
}

pub(super) enum Value {
    Map(Merged),
    /// The items of `routes`, each with the index of its file.
    Routes(Vec<(usize, Rc<Node>)>),
    /// A value from the key's own file.
    Whole(Rc<Node>),
}

impl Merged {
    /// Adds the file with this index, and gives a diagnostic in it for each thing that is defined already.
    pub fn add(&mut self, files: &[Source], file: usize, root: &Node) -> Vec<Diagnostic> {
        let mut addition = Addition { files, file, route_names: self.route_names(), diagnostics: Vec::new() };
        addition.add_map(self, root, &[]);
        addition.diagnostics
    }

    /// The index of the file that each entry comes from, by the keys that lead to it.
    pub fn entries(&self) -> BTreeMap<Vec<String>, usize> {
        let mut entries = BTreeMap::new();
        for (key, Entry { place, value }) in &self.0 {
            entries.insert(vec![key.clone()], place.file);
            if let Value::Map(below) = value {
                let from_here = |(keys, file): (Vec<String>, usize)| ([vec![key.clone()], keys].concat(), file);
                entries.extend(below.entries().into_iter().map(from_here));
            }
        }
        entries
    }

    fn route_names(&self) -> BTreeMap<String, Place> {
        let Some(Entry { value: Value::Routes(routes), .. }) = self.0.get("routes") else { return BTreeMap::new() };
        routes.iter().filter_map(|(file, route)| name_of(route, *file)).collect()
    }
}

/// One file, while it is being added.
struct Addition<'a> {
    files: &'a [Source],
    file: usize,
    /// The routes of the earlier files.
    route_names: BTreeMap<String, Place>,
    diagnostics: Vec<Diagnostic>,
}

impl Addition<'_> {
    fn add_map(&mut self, merged: &mut Merged, map: &Node, above: &[&str]) {
        let Content::Map(entries) = &map.content else { return };
        for (key, node) in entries {
            let name = key.text().unwrap_or_default();
            let path = [above, &[name]].concat();
            let place = Place { file: self.file, offset: key.offset };
            let value = match (&path[..], &node.content) {
                // YAML gives null for a section whose entries are all commented out.
                ([_], _) if node.is_null() => continue,
                (path, _) if node.is_null() && is_shared(path) => Value::Map(Merged::default()),
                (["routes"], Content::List(_)) => Value::Routes(Vec::new()),
                (path, Content::Map(_)) if is_shared(path) => Value::Map(Merged::default()),
                _ => Value::Whole(node.clone()),
            };
            let entry = merged.0.entry(name.into()).or_insert(Entry { place, value });
            match (&mut entry.value, &node.content) {
                (Value::Map(below), Content::Map(_)) => self.add_map(below, node, &path),
                (Value::Routes(routes), Content::List(items)) => self.add_routes(routes, items),
                (Value::Map(_), _) if node.is_null() => {}
                _ if entry.place == place => {}
                // Files may agree on a plain value, such as the cluster's name.
                (Value::Whole(first), _) if first.text().is_some() && first.text() == node.text() => {}
                // Each recipe brings the channel that it posts to.
                (Value::Whole(first), _) if matches!(path[..], [_, _, "channels", _]) && first.is_like(node) => {}
                _ => self.refuse(&format!("`{}`", path.join(".")), place, entry.place),
            }
        }
    }

    fn add_routes(&mut self, routes: &mut Vec<(usize, Rc<Node>)>, items: &[Rc<Node>]) {
        for item in items {
            if let Some((name, place)) = name_of(item, self.file)
                && let Some(&first) = self.route_names.get(&name)
            {
                self.refuse(&format!("the route `{name}`"), place, first);
            }
            routes.push((self.file, item.clone()));
        }
    }

    fn refuse(&mut self, what: &str, again: Place, first: Place) {
        let problem = format!("{what} is also defined at {}; keep one", self.files[first.file].line_at(first.offset));
        self.diagnostics.push(Diagnostic { problem, offset: Some(again.offset) });
    }
}

/// Whether several files may add to the map at this path.
fn is_shared(path: &[&str]) -> bool {
    match path {
        ["sinks" | "functions" | "clusters" | "tuning"] | ["functions", _] => true,
        ["functions", _, setting] => MAPS_OF_FUNCTIONS.contains(setting),
        _ => false,
    }
}

fn name_of(route: &Node, file: usize) -> Option<(String, Place)> {
    let Content::Map(entries) = &route.content else { return None };
    let (_, name) = entries.iter().find(|(key, _)| key.text() == Some("name"))?;
    Some((name.text()?.into(), Place { file, offset: name.offset }))
}
