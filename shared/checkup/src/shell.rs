//! Commands that a person can paste into a shell as they are.

use std::fmt::{self, Display};

/// Sets a fix that is a command apart from one that is advice.
const PROMPT: &str = "$ ";

/// A command line, with every value quoted.
#[derive(Clone, Debug)]
pub struct Shell(String);

impl Shell {
    pub fn new(words: &'static str) -> Self {
        Self(words.into())
    }

    /// Appends fixed words, without quoting them.
    #[must_use]
    pub fn words(self, words: &'static str) -> Self {
        Self(format!("{} {words}", self.0))
    }

    /// Appends a value as one word, quoted if need be.
    #[must_use]
    pub fn value(self, value: impl Display) -> Self {
        let value = value.to_string();
        let quoted = shlex::Quoter::new().allow_nul(true).quote(&value).unwrap_or_default();
        Self(format!("{} {quoted}", self.0))
    }

    /// Adds a flag, if it has a value.
    #[must_use]
    pub fn option(self, flag: &'static str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.words(flag).value(value),
            None => self,
        }
    }

    #[must_use]
    pub fn piped_to(self, next: &Self) -> Self {
        Self(format!("{} | {}", self.0, next.0))
    }

    /// Formats the command as the fix of a problem in a [`Checkup`](crate::Checkup).
    pub fn as_fix(&self) -> String {
        format!("{PROMPT}{self}")
    }

    /// Extracts the command from a fix. Returns `None` if the fix is advice.
    pub fn in_fix(fix: &str) -> Option<&str> {
        fix.strip_prefix(PROMPT)
    }
}

impl Display for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
