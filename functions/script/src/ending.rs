//! How a program ended, and the outcome that this gives its event.

use std::process::ExitStatus;

use watchpost_runtime::{Edit, Failure, Outcome};

use crate::output::MAX_MIB;

/// `EX_DATAERR` in sysexits.h: the input was wrong.
const REJECTED: i32 = 65;

pub(crate) enum End {
    Exited(ExitStatus),
    /// The program exited with 0, but its children had to be killed, so their work may be half done.
    LeftChildren,
    TooMuchOutput,
    OutOfTime,
}

pub(crate) struct Ending {
    pub end: End,
    /// The last non-blank line of standard error, or empty if there was none.
    pub last_line: String,
}

impl Ending {
    pub fn outcome(self, edit: Edit) -> Result<Outcome, Failure> {
        let what_happened = match self.end {
            End::Exited(status) if status.success() => {
                let mut outcome = Outcome::done(vec![edit]);
                outcome.reason = self.last_line;
                return Ok(outcome);
            }
            End::Exited(status) if status.code() == Some(REJECTED) => {
                let reason = if self.last_line.is_empty() { status.to_string() } else { self.last_line };
                return Err(Failure::reject(reason));
            }
            End::Exited(status) => status.to_string(),
            End::LeftChildren => "it left processes running; wait for them".into(),
            End::TooMuchOutput => format!("it printed more than {MAX_MIB} MiB"),
            End::OutOfTime => "stopped at the deadline".into(),
        };
        if self.last_line.is_empty() {
            return Err(Failure::of_message(what_happened));
        }
        Err(Failure::of_message(format!("{} ({what_happened})", self.last_line)))
    }
}
