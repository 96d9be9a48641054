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
    /// Something that is as it should be.
    Fine(String),
    /// Worth knowing, and perhaps as it should be.
    Note(String),
    /// Something that is broken.
    Problem {
        /// What is wrong.
        fault: String,
        /// How to mend it: advice, or after `$ ` a shell command.
        fix: String,
    },
}

/// A series of checks that change nothing.
pub struct Checkup {
    show: fn(&Remark),
    remarks: Vec<Remark>,
    /// How the reader runs `watchpost` on the same file and cluster.
    pub watchpost: Shell,
}

impl Checkup {
    /// Hands each remark to `show` as it is made.
    pub fn new(show: fn(&Remark)) -> Self {
        Self { show, remarks: Vec::new(), watchpost: Shell::new("watchpost") }
    }

    /// Those made so far.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// How many it has found so far.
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

    /// Gives what further checks need, or else reports the fault with this fix.
    pub fn require<T>(&mut self, result: Result<T, impl Display>, fix: impl Display) -> Option<T> {
        result.map_err(|fault| self.problem(fault, fix)).ok()
    }

    /// Reports the fact, or else the fault with this fix. True for the fact.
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
