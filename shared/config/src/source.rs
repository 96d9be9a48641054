//! Where the text comes from, and errors that point into it.

use std::{
    collections::BTreeSet,
    env, fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use serde_saphyr::Location;

use crate::{
    Located, files,
    folder::Folder,
    misread,
    quote::{escaped, without_header_values, without_secrets},
    recover, yaml,
};

/// The most that a ConfigMap can hold.
pub(crate) const MAX_BYTES: u64 = 1 << 20;
const MAX_SHOWN: usize = 40;

/// The text of a configuration, and what to call it.
#[derive(Debug, PartialEq, Eq)]
pub struct Source {
    name: String,
    text: String,
    /// The files and folders that were named. There are none for a variable, or for a pipe such as /dev/stdin.
    paths: Vec<PathBuf>,
    /// If there is a folder or several paths: the files that `text` is merged from.
    folder: Option<Folder>,
}

/// A configuration that can't be used, rendered with file, line and the likely fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

/// Something wrong at a place in the file. [`Source::error`] renders it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{problem}")]
pub struct Diagnostic {
    pub(crate) problem: String,
    /// The problem's position in the file, in bytes.
    pub(crate) offset: Option<usize>,
}

impl Diagnostic {
    /// A diagnostic with no position in the file.
    pub fn new(problem: impl fmt::Display) -> Self {
        Self { problem: problem.to_string(), offset: None }
    }
}

impl Source {
    /// Where a file is looked for when nothing names one.
    pub const DEFAULT_PATH: &str = "watchpost.yaml";

    /// Text that came from somewhere called `name`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), paths: Vec::new(), folder: None }
    }

    /// Reads `path`, else `$WATCHPOST_CONFIG`, else `$WATCHPOST_CONFIG_YAML`, else `./watchpost.yaml`.
    pub fn find(path: Option<&Path>) -> Result<Self, Error> {
        let fix = "name a file with --config or WATCHPOST_CONFIG, or start one with `watchpost init`";
        Self::find_if_any(path)?.ok_or_else(|| Error(format!("there is no {} here; {fix}", Self::DEFAULT_PATH)))
    }

    /// Like [`Source::find`], but returns `None` if nothing names a configuration and the default file is missing.
    pub fn find_if_any(path: Option<&Path>) -> Result<Option<Self>, Error> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        if let Some(path) = path {
            Self::read(path).map(Some)
        } else if let Some(path) = variable("WATCHPOST_CONFIG") {
            Self::read(path.as_ref()).map(Some)
        } else if let Some(text) = variable("WATCHPOST_CONFIG_YAML") {
            Ok(Some(Self::new("WATCHPOST_CONFIG_YAML", text)))
        } else {
            Some(Path::new(Self::DEFAULT_PATH)).filter(|path| path.exists()).map(Self::read).transpose()
        }
    }

    /// Like [`Source::find`], for any number of files and folders, which are merged.
    pub fn find_all(paths: &[PathBuf]) -> Result<Self, Error> {
        match paths {
            [] => Self::find(None),
            [path] => Self::read(path),
            _ => Self::merge(paths),
        }
    }

    /// Reads the same files and folders again. `None` if the text came from a variable or a pipe.
    pub fn read_again(&self) -> Option<Result<Self, Error>> {
        (!self.paths.is_empty()).then(|| Self::find_all(&self.paths))
    }

    fn read(path: &Path) -> Result<Self, Error> {
        if path.is_dir() { Self::merge(&[path.into()]) } else { Self::read_file(path) }
    }

    fn merge(paths: &[PathBuf]) -> Result<Self, Error> {
        let name = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        let (folder, text) = Folder::read(paths, &name)?;
        // The default checkpoint is named after the first path, so one such as `.` won't do.
        let named = |path: &PathBuf| match path.file_name() {
            Some(_) => Ok(path.components().collect()),
            None => path.canonicalize().map_err(|error| Error(format!("can't read {name}: {error}"))),
        };
        let paths = paths.iter().map(named).collect::<Result<_, _>>()?;
        Ok(Self { name, text, paths, folder: Some(folder) })
    }

    /// Reads one file, which need not be a configuration.
    pub fn read_file(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        (File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)))
            .map_err(|error| Error(format!("can't read {name}: {error}")))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error(format!("{name} is larger than the limit of 1 MiB")));
        }
        let text =
            String::from_utf8(bytes).map_err(|_| Error(format!("{name} is not UTF-8 text; save it as UTF-8")))?;
        Ok(Self { name, text, paths: Vec::from_iter(path.is_file().then(|| path.into())), folder: None })
    }

    /// Parses a file of tests, with the limits and the messages that a configuration gets.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let text = yaml::without_empty_documents(&self.text);
        yaml::check_limits(&text).map_err(|diagnostic| self.error(diagnostic))?;
        let (value, diagnostics) = recover::read(&text);
        let diagnostics = self.with_causes(diagnostics, misread::find(&text));
        value.filter(|_| diagnostics.is_empty()).ok_or_else(|| self.errors(diagnostics))
    }

    /// Parses each document of a file of manifests.
    pub fn parse_each<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        let documents = serde_saphyr::from_multiple_with_options(&self.text, yaml::options());
        documents.map_err(|error| self.error(recover::diagnostic_of(&self.text, &error)))
    }

    /// The files of tests that belong to this configuration.
    pub fn test_files(&self) -> Result<Vec<PathBuf>, Error> {
        files::tests_of(&self.paths)
    }

    /// The files of tests that a path stands for: itself, or those in and below a folder.
    pub fn test_files_at(path: &Path) -> Result<Vec<PathBuf>, Error> {
        if path.is_dir() { files::tests_of(&[path.into()]) } else { Ok(vec![path.into()]) }
    }

    /// The configuration's first file or folder, if it came from one that can be read again.
    pub fn path(&self) -> Option<&Path> {
        self.paths.first().map(PathBuf::as_path)
    }

    /// The configuration's folder or that of its file, or an empty path if there is neither.
    pub fn folder(&self) -> &Path {
        let folder = self.path().and_then(|path| if path.is_dir() { Some(path) } else { path.parent() });
        folder.unwrap_or(Path::new(""))
    }

    /// The folder of the file that defines an entry, such as `["functions", "script", "scripts", "sync"]`.
    pub fn folder_of(&self, entry: &[&str]) -> &Path {
        self.folder.as_ref().and_then(|folder| folder.file_of(entry)).unwrap_or(self).folder()
    }

    /// Where a value of a single file was typed, as `NAME:LINE`.
    pub fn line_of<T>(&self, value: &Located<T>) -> String {
        self.line_at(value.offset.unwrap_or_default())
    }

    /// `NAME:LINE`
    pub(crate) fn line_at(&self, offset: usize) -> String {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}:{line}", self.name)
    }

    /// The whole configuration, as one YAML text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Renders a diagnostic with its line and a caret.
    pub fn error(&self, diagnostic: Diagnostic) -> Error {
        self.errors(vec![diagnostic])
    }

    /// A diagnostic at the first occurrence of `word` in the file, for a value that doesn't record its own position.
    pub fn diagnostic_at(&self, word: &str, problem: impl fmt::Display) -> Diagnostic {
        Diagnostic { offset: self.text.find(word), ..Diagnostic::new(problem) }
    }

    /// Adds the diagnostics for values that YAML misread, and drops any others on those lines as mere consequences.
    pub(crate) fn with_causes(&self, mut diagnostics: Vec<Diagnostic>, causes: Vec<Diagnostic>) -> Vec<Diagnostic> {
        let line_ends: Vec<_> = self.text.match_indices('\n').map(|(at, _)| at).collect();
        let line_of =
            |diagnostic: &Diagnostic| diagnostic.offset.map(|offset| line_ends.partition_point(|&end| end < offset));
        let lines: BTreeSet<_> = causes.iter().map(line_of).collect();
        diagnostics.retain(|diagnostic| !lines.contains(&line_of(diagnostic)));
        diagnostics.extend(causes);
        diagnostics
    }

    /// Renders several diagnostics as one error, in the order of their positions in the file.
    pub fn errors(&self, mut diagnostics: Vec<Diagnostic>) -> Error {
        diagnostics.sort_by_key(|diagnostic| diagnostic.offset);
        diagnostics.dedup();
        let mut rendered: Vec<_> =
            diagnostics.iter().take(MAX_SHOWN).map(|diagnostic| self.render(diagnostic)).collect();
        if diagnostics.len() > MAX_SHOWN {
            rendered.push(format!("{}: and more", self.name));
        }
        Error(rendered.join("\n"))
    }

    fn render(&self, Diagnostic { problem, offset }: &Diagnostic) -> String {
        if let Some((file, offset)) = self.folder.as_ref().zip(*offset).and_then(|(folder, at)| folder.origin_of(at)) {
            return file.render(&Diagnostic { problem: problem.clone(), offset: Some(offset) });
        }
        let name = &self.name;
        let problem = escaped(&without_secrets(problem));
        let Some((before, after)) = offset.and_then(|offset| self.text.split_at_checked(offset)) else {
            return format!("{name}: {problem}");
        };
        let start = before.rsplit('\n').next().unwrap_or_default().trim_start_matches('\u{feff}');
        let line = before.matches('\n').count() + 1;
        let column = start.chars().count() + 1;
        let text = [start, after.lines().next().unwrap_or_default()].concat();
        let hint = if problem.contains("quotes") { "" } else { hint(&text) };
        let headline = format!("{name}:{line}:{column}: {problem}{hint}");
        // A minified JSON file is one line, too long to quote.
        if text.len() > 200 {
            return headline;
        }
        let lines_above = before.rsplit('\n').skip(1);
        let text = without_secrets(&without_header_values(&text, lines_above));
        let before_caret: String = text.chars().take(column - 1).collect();
        let indent = escaped(&before_caret).chars().count();
        format!("{headline}\n  {}\n  {:indent$}^", escaped(&text), "")
    }
}

/// A hint for common typing errors that the YAML parser's message doesn't explain.
fn hint(line: &str) -> &'static str {
    let starts_a_value = |sign: &str| line.split(['"', '\'']).next().is_some_and(|unquoted| unquoted.contains(sign));
    if line.contains('\u{a0}') {
        "; this line has a no-break space, as pasted text may"
    } else if starts_a_value(": {{") || starts_a_value("- {{") {
        "; put quotes around a text that begins with `{{`"
    } else if [": !", ": @", ": `", ": %"].into_iter().any(starts_a_value) {
        "; if the value begins with `!` or another sign, put it in quotes"
    } else if starts_a_value("${") {
        "; `${NAME}` is not replaced, so write {env: NAME}, or use a hook's `secrets`"
    } else if starts_a_value("{{") && starts_a_value(": {") {
        "; between `{` and `}`, put quotes around a text that has `{{`"
    } else {
        ""
    }
}

pub(crate) fn offset_of(location: Location) -> Option<usize> {
    location.span().byte_offset()?.try_into().ok()
}

/// Suggests the known word that `typed` most likely stands for.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let likeness = |word: &str| strsim::jaro_winkler(&typed.to_lowercase(), &word.to_lowercase());
    let best = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    (likeness(best) > 0.8).then(|| format!("did you mean `{best}`?"))
}
