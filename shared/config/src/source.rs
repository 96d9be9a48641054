//! Where the text comes from, and errors that point into it.

use std::{env, fmt, fs::File, io::Read, path::Path};

use serde::de::DeserializeOwned;
use serde_saphyr::{Location, MessageFormatter, UserMessageFormatter};

/// As much as a ConfigMap holds.
const MAX_BYTES: u64 = 1 << 20;

/// The text of a configuration, and what to call it.
#[derive(Debug)]
pub struct Source {
    name: String,
    text: String,
}

/// A configuration that can't be used, rendered with file, line and the likely fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// Something wrong at a place in the file. [`Source::error`] renders it.
#[derive(Debug)]
pub struct Mistake {
    pub(crate) problem: String,
    pub(crate) location: Option<Location>,
}

impl Mistake {
    /// A mistake that has no one place.
    pub fn new(problem: impl fmt::Display) -> Self {
        Self { problem: problem.to_string(), location: None }
    }
}

impl Source {
    /// Text that came from somewhere called `name`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// Reads `path`, else `$WATCHPOST_CONFIG`, else `$WATCHPOST_CONFIG_YAML`, else `./watchpost.yaml`.
    pub fn find(path: Option<&Path>) -> Result<Self, Error> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        if let Some(path) = path {
            Self::read(path)
        } else if let Some(path) = variable("WATCHPOST_CONFIG") {
            Self::read(path.as_ref())
        } else if let Some(text) = variable("WATCHPOST_CONFIG_YAML") {
            Ok(Self::new("WATCHPOST_CONFIG_YAML", text))
        } else {
            Self::read("watchpost.yaml".as_ref())
                .map_err(|error| Error(format!("{error}; name a file with --config or WATCHPOST_CONFIG")))
        }
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        (File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)))
            .map_err(|error| Error(format!("can't read {name}: {error}")))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error(format!("{name} is larger than the limit of 1 MiB")));
        }
        let text =
            String::from_utf8(bytes).map_err(|_| Error(format!("{name} is not UTF-8 text; save it as UTF-8")))?;
        Ok(Self::new(name, text))
    }

    pub(crate) fn deserialize<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let options = serde_saphyr::options! { strict_booleans: true };
        serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| {
            let error = error.without_snippet();
            let problem = match error {
                serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
                    let fix = did_you_mean(field, expected.iter().copied());
                    let fix = fix.unwrap_or_else(|| format!("the keys here are: {}", expected.join(", ")));
                    format!("unknown key `{field}`; {fix}")
                }
                serde_saphyr::Error::Unexpected { expected: "mapping start", .. } => {
                    "expected keys and values here; write `{}` where there are none, as in `stdout: {}`".into()
                }
                serde_saphyr::Error::ExpectedMappingEndAfterEnumVariantValue { .. } => {
                    "only one of these may be given".into()
                }
                other => UserMessageFormatter.format_message(other).into_owned(),
            };
            self.error(Mistake { problem, location: error.location() })
        })
    }

    /// Renders a mistake with its line and a caret.
    pub fn error(&self, Mistake { problem, location }: Mistake) -> Error {
        let place = location.and_then(|location| {
            let (line, column) = (usize::try_from(location.line()).ok()?, usize::try_from(location.column()).ok()?);
            Some((line, column, self.text.lines().nth(line.checked_sub(1)?)?))
        });
        let name = &self.name;
        Error(match place {
            // A minified JSON file is one line, too long to quote.
            Some((line, column, text)) if text.len() > 200 => format!("{name}:{line}:{column}: {problem}"),
            Some((line, column, text)) => format!("{name}:{line}:{column}: {problem}\n  {text}\n  {:>column$}", "^"),
            None => format!("{name}: {problem}"),
        })
    }
}

/// Suggests the known word that `typed` most likely stands for.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let likeness = |word: &str| strsim::jaro_winkler(&typed.to_lowercase(), &word.to_lowercase());
    let best = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    (likeness(best) > 0.8).then(|| format!("did you mean `{best}`?"))
}
