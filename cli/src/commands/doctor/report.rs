//! Ticks and fixes, printed as they come.

use std::{fmt::Display, process::ExitCode};

use crate::output::{BOLD, GREEN, RED, count, paint, plain, say};

#[derive(Default)]
pub struct Report {
    problems: usize,
}

/// A closed pipe must not change the exit code.
fn print(line: impl Display) {
    say(line).ok();
}

#[expect(clippy::unused_self, reason = "one report, whichever lines it counts")]
impl Report {
    pub fn section(&self, title: impl Display, credentials: impl Display) {
        print(format_args!("{}, with {}", paint(BOLD, title), plain(credentials)));
    }

    pub fn fine(&self, fact: impl Display) {
        print(format_args!("  {} {}", paint(GREEN, "✔"), plain(fact)));
    }

    /// Worth knowing, and perhaps as it should be.
    pub fn note(&self, fact: impl Display) {
        print(format_args!("  - {}", plain(fact)));
    }

    pub fn problem(&mut self, fault: impl Display, fix: impl Display) {
        self.problems += 1;
        print(format_args!("  {}\n    fix: {}", paint(RED, format_args!("✗ {fault:#}")), plain(fix)));
    }

    /// A tick or a fix. True for a tick.
    pub fn check(&mut self, result: Result<impl Display, impl Display>, fix: impl Display) -> bool {
        self.require(result, fix).map(|fact| self.fine(fact)).is_some()
    }

    /// What further checks need, or else a fix.
    pub fn require<T>(&mut self, result: Result<T, impl Display>, fix: impl Display) -> Option<T> {
        result.map_err(|fault| self.problem(fault, fix)).ok()
    }

    pub fn expect(&mut self, holds: bool, fact: &str, fault: &str, fix: impl Display) {
        self.check(holds.then_some(fact).ok_or(fault), fix);
    }

    pub fn conclusion(&self) -> (String, ExitCode) {
        let caveat = "A forwarder or function that runs elsewhere has credentials of its own.";
        match self.problems {
            0 => (format!("\nNo problems. {caveat}"), ExitCode::SUCCESS),
            some => (format!("\n{}. {caveat}", count(some, "problem")), ExitCode::FAILURE),
        }
    }
}
