//! What `watchpost doctor` or a function's self-check finds.

mod coverage;
mod shell;

use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub use coverage::Coverage;
pub use shell::Shell;

/// One line of a [`Checkup`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Remark {
    /// What the next lines are about.
    Section {
        /// Such as `Sink orders`.
        title: String,
        /// What the checks sign in with.
        credentials: String,
    },
    /// A check that passed.
    Fine(String),
    /// A fact that is worth knowing, but may not be a problem.
    Note(String),
    /// Something that is broken.
    Problem {
        /// What is wrong.
        fault: String,
        /// How to fix the fault: advice, or a shell command after `$ `.
        fix: String,
    },
}

/// A series of checks that change nothing.
pub struct Checkup {
    show: fn(&Remark),
    remarks: Vec<Remark>,
    /// The command that runs `watchpost` on the same file and cluster, for use in suggested fixes.
    pub watchpost: Shell,
}

impl Checkup {
    /// Hands each remark to `show` as it is made.
    pub fn new(show: fn(&Remark)) -> Self {
        Self { show, remarks: Vec::new(), watchpost: Shell::new("watchpost") }
    }

    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// The number of problems found so far.
    pub fn problems(&self) -> usize {
        self.remarks.iter().filter(|remark| matches!(remark, Remark::Problem { .. })).count()
    }

    /// Adds a remark that was made elsewhere.
    pub fn add(&mut self, remark: Remark) {
        (self.show)(&remark);
        self.remarks.push(remark);
    }

    /// Makes a [`Remark::Section`].
    pub fn section(&mut self, title: impl Display, credentials: impl Display) {
        self.add(Remark::Section { title: title.to_string(), credentials: credentials.to_string() });
    }

    /// Makes a [`Remark::Fine`].
    pub fn fine(&mut self, fact: impl Display) {
        self.add(Remark::Fine(fact.to_string()));
    }

    /// Makes a [`Remark::Note`].
    pub fn note(&mut self, fact: impl Display) {
        self.add(Remark::Note(fact.to_string()));
    }

    /// Makes a [`Remark::Problem`].
    pub fn problem(&mut self, fault: impl Display, fix: impl Display) {
        self.add(Remark::Problem { fault: format!("{fault:#}"), fix: fix.to_string() });
    }

    /// Returns the value that further checks need, or else reports the error as a problem with this fix.
    pub fn require<T>(&mut self, result: Result<T, impl Display>, fix: impl Display) -> Option<T> {
        result.map_err(|fault| self.problem(fault, fix)).ok()
    }

    /// Reports `Ok` as a passed check, and `Err` as a problem with this fix. Returns whether the check passed.
    pub fn check(&mut self, result: Result<impl Display, impl Display>, fix: impl Display) -> bool {
        let Some(fact) = self.require(result, fix) else { return false };
        self.fine(fact);
        true
    }

    /// Reports `fact` if it holds, and else the fault with this fix.
    pub fn expect(&mut self, holds: bool, fact: &str, fault: &str, fix: impl Display) {
        if holds {
            self.fine(fact);
        } else {
            self.problem(fault, fix);
        }
    }
}
