//! A folder of files, read as one configuration.
//!
//! The files are merged into one YAML text, which is then parsed like any other. Each key and value of that text is
//! marked with where it was typed, so that an error can point there.

mod merge;
#[cfg(test)]
mod tests;
mod text;

use std::{collections::BTreeMap, path::PathBuf, rc::Rc};

use serde::de::IgnoredAny;

use crate::{
    Diagnostic, Error, Source, files, misread, recover,
    source::MAX_BYTES,
    tree::{Content, Node, Tree},
    yaml,
};
use merge::Merged;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Folder {
    files: Vec<Source>,
    /// Where each key and value was typed, by its offset in the merged text.
    marks: BTreeMap<usize, Place>,
    /// The index of the file that defines each entry, by the keys that lead to it.
    entries: BTreeMap<Vec<String>, usize>,
}

/// A byte offset in the file with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Place {
    file: usize,
    offset: usize,
}

impl Folder {
    /// Returns the folder and its merged text.
    pub fn read(paths: &[PathBuf], name: &str) -> Result<(Self, String), Error> {
        let files = read_files(paths, name)?;
        let mut merged = Merged::default();
        let mut errors = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let diagnostics = match root_of(file) {
                Ok(root) => root.map(|root| merged.add(&files, index, &root)).unwrap_or_default(),
                Err(diagnostics) => diagnostics,
            };
            if !diagnostics.is_empty() {
                errors.push(file.errors(diagnostics).0);
            }
        }
        if !errors.is_empty() {
            return Err(Error(errors.join("\n")));
        }
        let too_long = || Error(format!("{name} is past a limit, once its aliases are written out"));
        let (text, marks) = text::of(&merged).ok_or_else(too_long)?;
        Ok((Self { marks, entries: merged.entries(), files }, text))
    }

    /// The file and the offset in it, for an offset in the merged text.
    pub fn origin_of(&self, offset: usize) -> Option<(&Source, usize)> {
        let (_, place) = self.marks.range(..=offset).next_back()?;
        Some((&self.files[place.file], place.offset))
    }

    pub fn file_of(&self, entry: &[&str]) -> Option<&Source> {
        let keys: Vec<_> = entry.iter().map(ToString::to_string).collect();
        self.entries.get(&keys).map(|&index| &self.files[index])
    }
}

/// Reads the files that `paths` name or hold.
fn read_files(paths: &[PathBuf], name: &str) -> Result<Vec<Source>, Error> {
    let mut sources = Vec::new();
    let mut bytes = 0;
    for path in files::configurations_of(paths)? {
        let file = Source::read_file(&path)?;
        bytes += file.text().len() as u64;
        if bytes > MAX_BYTES {
            return Err(Error(format!("the files in {name} are together larger than the limit of 1 MiB")));
        }
        sources.push(file);
    }
    Ok(sources)
}

/// A file's map of sections, or `None` if it has only comments. Whatever depends on how it was typed is checked here.
fn root_of(file: &Source) -> Result<Option<Rc<Node>>, Vec<Diagnostic>> {
    let text = yaml::without_empty_documents(file.text());
    yaml::check_limits(&text).map_err(|diagnostic| vec![diagnostic])?;
    let (_, diagnostics) = recover::read::<Option<IgnoredAny>>(&text);
    let diagnostics = file.with_causes(diagnostics, misread::find(&text));
    if !diagnostics.is_empty() {
        return Err(diagnostics);
    }
    match Tree::parse(&text).map(|tree| tree.root).filter(|root| !root.is_null()) {
        Some(root) if !matches!(root.content, Content::Map(_)) => {
            Err(vec![Diagnostic { problem: "expected keys and values here".into(), offset: Some(root.offset) }])
        }
        root => Ok(root),
    }
}
