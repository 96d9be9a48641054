//! Field paths, which read like kubectl's.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de};

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    /// `.name` or `["a.b/c"]`
    Key(String),
    /// `["prefix*"]`
    Family(String),
    /// `[*]`
    Each,
    /// `[0]`
    Index(usize),
    /// `[type=Ready]`
    Where { key: String, value: String },
}

impl Step {
    /// A final step that selects a map but none of its entries, so that a reader can tell that the map exists. The step
    /// is written as the empty key, which Kubernetes allows nowhere.
    pub const SHELL: Self = Self::Key(String::new());

    pub fn is_shell(&self) -> bool {
        matches!(self, Self::Key(key) if key.is_empty())
    }
}

/// A path into an object, such as `spec.containers[*].image`.
///
/// ```
/// let path: watchpost_event::FieldPath = ".metadata.labels['team']".parse()?;
/// assert_eq!(path.to_string(), "metadata.labels.team");
/// # Ok::<_, watchpost_event::PathError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldPath(pub(crate) Vec<Step>);

/// A path that can't be read, with the likely fix.
#[derive(Debug, thiserror::Error)]
#[error("bad field path `{path}`: {problem}")]
pub struct PathError {
    path: String,
    problem: String,
}

impl FieldPath {
    /// The path through these map keys. A key that ends in `*` selects every key with that prefix.
    pub fn of<'a>(keys: impl IntoIterator<Item = &'a str>) -> Self {
        Self(keys.into_iter().map(quoted_key).collect())
    }

    /// A path with no steps selects the whole object.
    pub fn from_steps(steps: Vec<Step>) -> Self {
        Self(steps)
    }

    pub fn steps(&self) -> &[Step] {
        &self.0
    }

    /// The annotation's key, if the path names exactly one annotation.
    pub fn annotation(&self) -> Option<&str> {
        match &self.0[..] {
            [_, _, Step::Key(key)] if self.starts_with(&["metadata", "annotations"]) => Some(key),
            _ => None,
        }
    }

    /// Whether the path spells out these keys first.
    pub fn starts_with(&self, keys: &[&str]) -> bool {
        self.0.len() >= keys.len()
            && (self.0.iter().zip(keys)).all(|(step, key)| matches!(step, Step::Key(k) if k == key))
    }
}

impl FromStr for FieldPath {
    type Err = PathError;

    fn from_str(path: &str) -> Result<Self, PathError> {
        parse(path.trim()).map(Self).map_err(|problem| PathError { path: path.to_owned(), problem })
    }
}

impl<'de> Deserialize<'de> for FieldPath {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}

fn parse(path: &str) -> Result<Vec<Step>, String> {
    let mut rest = path.strip_prefix('.').unwrap_or(path);
    let mut steps = Vec::new();
    while steps.is_empty() || !rest.is_empty() {
        let step;
        (step, rest) = match (rest.strip_prefix('['), rest.strip_prefix('.')) {
            (Some(inside), _) => bracket(inside)?,
            _ if steps.is_empty() => name(rest)?,
            (_, Some(after_dot)) => name(after_dot)?,
            _ => return Err(format!("expected `.` or `[` before `{rest}`")),
        };
        steps.push(step);
    }
    // `metadata.labels.example.com` would never match, and so would be silently absent.
    if let [Step::Key(metadata), Step::Key(map), _, _, ..] = steps.as_slice()
        && metadata == "metadata"
        && (map == "labels" || map == "annotations")
    {
        return Err(format!("quote a key that has dots, as in metadata.{map}[\"a.b/c\"]"));
    }
    Ok(steps)
}

fn name(text: &str) -> Result<(Step, &str), String> {
    let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    if name.is_empty() {
        Err("a name is missing; write a path like spec.providerID".into())
    } else if is_plain(name) {
        Ok((Step::Key(name.into()), rest))
    } else {
        Err(format!("quote `{name}` as a whole key, as in metadata.labels[\"a.b/c\"] or metadata.labels[\"a.b/*\"]"))
    }
}

fn bracket(text: &str) -> Result<(Step, &str), String> {
    let unclosed = || "a `[` is not closed with `]`".to_owned();
    if let Some((key, rest)) = quoted(text)? {
        if key.strip_suffix('*').unwrap_or(key).contains('*') {
            return Err("`*` may only end a key".into());
        }
        return Ok((quoted_key(key), rest.strip_prefix(']').ok_or_else(unclosed)?));
    }
    let (inside, rest) = text.split_once(']').ok_or_else(unclosed)?;
    let step = if inside == "*" {
        Step::Each
    } else if let Ok(index) = inside.parse() {
        Step::Index(index)
    } else if let Some((key, value)) = inside.split_once('=').filter(|(k, v)| is_plain(k.trim()) && !v.starts_with('='))
    {
        let value = match quoted(value.trim())? {
            None => value.trim(),
            Some((unquoted, "")) => unquoted,
            Some((_, extra)) => return Err(format!("expected `]` before `{extra}`; a filter compares one field")),
        };
        Step::Where { key: key.trim().into(), value: value.into() }
    } else {
        return Err(format!("`[{inside}]` is none of [\"key\"], [*], [0] and [type=Ready]; a map key needs quotes"));
    };
    Ok((step, rest))
}

/// Splits a leading quoted string from what follows it.
fn quoted(text: &str) -> Result<Option<(&str, &str)>, String> {
    let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        return Ok(None);
    };
    text[1..].split_once(quote).map(Some).ok_or_else(|| format!("a {quote} is not closed"))
}

fn quoted_key(key: &str) -> Step {
    key.strip_suffix('*').map_or_else(|| Step::Key(key.into()), |prefix| Step::Family(prefix.into()))
}

fn is_plain(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
}

/// The canonical spelling of a path. `fieldset` hashes this text, so it must never change.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if is_plain(key) && position == 0 => write!(f, "{key}"),
                Step::Key(key) if is_plain(key) => write!(f, ".{key}"),
                Step::Key(key) => write!(f, "[\"{key}\"]"),
                Step::Family(prefix) => write!(f, "[\"{prefix}*\"]"),
                Step::Each => write!(f, "[*]"),
                Step::Index(index) => write!(f, "[{index}]"),
                Step::Where { key, value } => write!(f, "[{key}={value}]"),
            }?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn fuzz_paths(typed in r#"(a|é|0|\.|\[|\]|"|'|\*|=| |\[a=|\["|"\]|\PC){0,9}"#) {
            let Ok(path) = typed.parse::<FieldPath>() else { return Ok(()) };
            let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).collect::<String>();
            prop_assert_eq!(letters(&path.to_string()), letters(&typed), "a part of it was dropped");
        }
    }

    #[test]
    fn every_spelling_reads_as_the_one() {
        for (typed, canonical) in [
            (" .spec.providerID ", "spec.providerID"),
            ("metadata.labels['a.b/c']", r#"metadata.labels["a.b/c"]"#),
            (r#"["metadata"].labels["app.io/*"]"#, r#"metadata.labels["app.io/*"]"#),
            ("spec.containers[*].ports[0]", "spec.containers[*].ports[0]"),
            (r#"status.conditions[type = "Ready"].status"#, "status.conditions[type=Ready].status"),
        ] {
            assert_eq!(typed.parse::<FieldPath>().unwrap().to_string(), canonical);
        }
    }

    #[test]
    fn a_bad_path_says_how_to_mend_it() {
        for (typed, fix) in [
            ("", "a name is missing"),
            ("spec..x", "a name is missing"),
            ("spec.", "a name is missing"),
            ("metadata.labels.app.kubernetes.io/name", "quote `io/name`"),
            ("metadata.labels.example.com", "quote a key that has dots"),
            ("metadata.labels.app*", "quote `app*`"),
            ("metadata.labels[team]", "needs quotes"),
            ("status.conditions[type==Ready]", "[type=Ready]"),
            (r#"status.conditions[type="Ready",status="True"]"#, "a filter compares one field"),
            (r#"metadata.labels["a*b"]"#, "may only end"),
            ("spec.containers[0", "not closed"),
            (r#"metadata.labels["a]"#, "not closed"),
            ("spec.containers[0]image", "expected `.` or `[`"),
        ] {
            let error = typed.parse::<FieldPath>().unwrap_err().to_string();
            assert!(error.contains(fix), "{typed}: {error}");
        }
    }
}
