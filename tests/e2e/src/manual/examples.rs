//! Finds the configurations in the README and the manual, so that a new one can't be missed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;
use watchpost_lab::repository;

pub struct Example {
    /// The example's file, and for a block in a page its line.
    pub place: String,
    pub text: String,
    /// Where the programs that it names are. A block in a page has none.
    pub folder: Option<PathBuf>,
}

pub fn all() -> Vec<Example> {
    let mut files = files_under(&repository().join("docs"));
    files.extend(files_under(&repository().join("cli/recipes")));
    files.push(repository().join("README.md"));
    files.iter().flat_map(|file| in_file(file)).collect()
}

pub fn in_file(file: &Path) -> Vec<Example> {
    let name = file.strip_prefix(repository()).unwrap().display().to_string();
    let read = || fs::read_to_string(file).unwrap();
    match file.extension().and_then(|extension| extension.to_str()) {
        Some("md") => in_page(&name, &read()),
        _ if name.contains(".test.") => Vec::new(),
        Some("yaml" | "yml") => vec![Example { place: name, text: read(), folder: file.parent().map(Into::into) }],
        _ => Vec::new(),
    }
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    // Building the Rust example may leave one.
    entries.retain(|path| !path.ends_with("target"));
    entries.into_iter().flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// A block marked `yaml` is a configuration, unless it is a Kubernetes object. One may be written in no other way.
fn in_page(name: &str, page: &str) -> Vec<Example> {
    let section = "(config|cluster|checkpoint|sinks|functions|routes|clusters|tuning):";
    let begins_a_section = Regex::new(&format!("(?m)^{section}")).unwrap();
    let is_indented_code = Regex::new(&format!("(?m)^ {{4,}}{section}")).unwrap();

    let mut examples = Vec::new();
    let mut line = 1;
    for (index, part) in page.split("```").enumerate() {
        let place = format!("{name}:{line}");
        line += part.matches('\n').count();
        if index % 2 == 0 {
            assert!(!is_indented_code.is_match(part), "after {place}, put the configuration in a `yaml` block");
            continue;
        }
        match part.strip_prefix("yaml\n") {
            Some(text) if text.starts_with("apiVersion:") || is_a_named_file(text) => {}
            Some(text) => examples.push(Example { place, text: text.into(), folder: None }),
            None => assert!(!begins_a_section.is_match(part), "{place} is a configuration, so mark it `yaml`"),
        }
    }
    examples
}

/// A block that begins with its own path is one of several files, and its page has a test of its own.
pub fn is_a_named_file(block: &str) -> bool {
    block
        .lines()
        .next()
        .and_then(|line| line.strip_prefix("# "))
        .is_some_and(|path| path.contains('/') && !path.contains(' '))
}
