//! Finds the files of a configuration, and the files of tests beside them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use crate::Error;

/// Bounds the search if the path is a mistake, such as a home folder.
const MAX_ENTRIES: usize = 10_000;
/// A folder with this name holds the objects that tests read, which are YAML too.
const TEST_DATA: &str = "testdata";

/// Each path that is a file, and the configuration files in and below each that is a folder.
pub(crate) fn configurations_of(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let mut all = Vec::new();
    for path in paths {
        if !path.is_dir() {
            all.push(path.clone());
            continue;
        }
        let mut found = yaml_files(path, usize::MAX)?;
        found.retain(|file| !is_test(file));
        if found.is_empty() {
            return Err(Error(format!("there is no .yaml or .yml file in {}, apart from tests", path.display())));
        }
        all.extend(found);
    }
    // A file may be named by itself and through its folder.
    let mut known = BTreeSet::new();
    all.retain(|file| known.insert(file.components().collect::<PathBuf>()));
    Ok(all)
}

/// The tests in and below each path that is a folder, and those beside each that is a file.
pub(crate) fn tests_of(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
    // Beside a file there may be other configurations, each with tests that are named after it.
    let is_for_another = |test: &PathBuf| {
        let owners = ["yaml", "yml"].map(|ending| test.with_extension("").with_extension(ending));
        let is_ours = |owner: &PathBuf| paths.iter().any(|path| path.file_name() == owner.file_name());
        owners.iter().any(|owner| owner.exists()) && !owners.iter().any(is_ours)
    };
    let mut all = BTreeSet::new();
    for path in paths {
        if path.is_dir() {
            all.extend(yaml_files(path, usize::MAX)?);
            continue;
        }
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let beside = yaml_files(folder, 1)?.into_iter().filter_map(|file| Some(path.with_file_name(file.file_name()?)));
        all.extend(beside.filter(|file| !is_for_another(file)));
    }
    Ok(all.into_iter().filter(|file| is_test(file)).collect())
}

/// The YAML files in a folder and up to `depth` levels down, in order of their paths.
fn yaml_files(folder: &Path, depth: usize) -> Result<Vec<PathBuf>, Error> {
    let name = folder.display();
    // This also passes over a mounted ConfigMap's `..data`, whose files have links of their own.
    let is_wanted =
        |entry: &DirEntry| entry.depth() == 0 || !(is_hidden(entry.path()) || entry.file_name() == TEST_DATA);
    let walk = WalkDir::new(folder).max_depth(depth).follow_links(true).sort_by_file_name();
    let mut files = Vec::new();
    for (count, entry) in walk.into_iter().filter_entry(is_wanted).enumerate() {
        if count > MAX_ENTRIES {
            return Err(Error(format!("{name} holds more than the limit of {MAX_ENTRIES} files")));
        }
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_yaml(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // An editor's lock is a hidden link that leads nowhere.
            Err(error) if error.path().is_some_and(is_hidden) => {}
            Err(error) => return Err(Error(format!("can't read {name}: {error}"))),
        }
    }
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Editors' backups have other endings, such as `.yaml~` and `.yaml.bak`.
fn is_yaml(path: &Path) -> bool {
    has_ending(path, "yaml") || has_ending(path, "yml")
}

fn is_test(yaml_file: &Path) -> bool {
    has_ending(&yaml_file.with_extension(""), "test")
}

fn has_ending(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(ending))
}
