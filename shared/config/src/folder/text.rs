//! Writes the merged files as one YAML text, with each alias written out.

use std::collections::BTreeMap;

use serde_saphyr::granit_parser::ScalarStyle;

use super::{
    Place,
    merge::{Entry, Merged, Value},
};
use crate::{
    SECTIONS,
    tree::{Content, Node},
};

/// Each file's aliases are within limits, but there may be many files.
const MAX_BYTES: usize = 16 << 20;

/// The text, and where each of its keys and values was typed. `None` if it would be too long.
pub(super) fn of(merged: &Merged) -> Option<(String, BTreeMap<usize, Place>)> {
    let mut writer = Writer::default();
    writer.merged(merged, 0)?;
    Some((writer.text, writer.marks))
}

/// Writes in block style, in which every plain scalar may stay plain, and so keeps its type.
#[derive(Default)]
struct Writer {
    text: String,
    marks: BTreeMap<usize, Place>,
}

impl Writer {
    fn merged(&mut self, merged: &Merged, depth: usize) -> Option<()> {
        if merged.0.is_empty() {
            self.text.push_str(" {}");
        }
        for (key, Entry { place, value }) in &merged.0 {
            self.begin_line(depth, *place)?;
            // The chart looks for a section by its plain name.
            self.text.push_str(&if SECTIONS.contains(&key.as_str()) { key.clone() } else { quoted(key) });
            self.text.push(':');
            match value {
                Value::Map(below) => self.merged(below, depth + 1)?,
                Value::Routes(routes) => self.list(routes.iter().map(|(file, route)| (*file, &**route)), depth + 1)?,
                Value::Whole(node) => self.value(place.file, node, depth + 1)?,
            }
        }
        Some(())
    }

    fn list<'a>(&mut self, items: impl ExactSizeIterator<Item = (usize, &'a Node)>, depth: usize) -> Option<()> {
        if items.len() == 0 {
            self.text.push_str(" []");
        }
        for (file, item) in items {
            self.begin_line(depth, Place { file, offset: item.offset })?;
            self.text.push('-');
            self.value(file, item, depth + 1)?;
        }
        Some(())
    }

    /// Writes what follows a key's colon, or an item's dash.
    fn value(&mut self, file: usize, node: &Node, depth: usize) -> Option<()> {
        self.text.push(' ');
        self.marks.insert(self.text.len(), Place { file, offset: node.offset });
        match &node.content {
            Content::Scalar(_) => self.scalar(node),
            Content::List(items) => self.list(items.iter().map(|item| (file, &**item)), depth)?,
            Content::Map(entries) if entries.is_empty() => self.text.push_str("{}"),
            Content::Map(entries) => {
                for (key, value) in entries {
                    self.begin_line(depth, Place { file, offset: key.offset })?;
                    self.scalar(key);
                    self.text.push(':');
                    self.value(file, value, depth + 1)?;
                }
            }
        }
        Some(())
    }

    fn scalar(&mut self, node: &Node) {
        let Content::Scalar(scalar) = &node.content else { return };
        if let Some(tag) = &node.tag {
            self.text.push_str(tag);
            self.text.push(' ');
        }
        if scalar.style == ScalarStyle::Plain && !scalar.text.contains('\n') {
            self.text.push_str(&scalar.text);
        } else {
            self.text.push_str(&quoted(&scalar.text));
        }
    }

    fn begin_line(&mut self, depth: usize, place: Place) -> Option<()> {
        self.text.push('\n');
        self.text.push_str(&" ".repeat(depth));
        self.marks.insert(self.text.len(), place);
        (self.text.len() < MAX_BYTES).then_some(())
    }
}

/// JSON's strings are YAML's too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
