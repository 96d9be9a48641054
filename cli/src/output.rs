//! Standard output, for commands that report.

use std::{
    fmt::Display,
    io::{self, Write},
};

/// Prints a line. Colours are dropped off a terminal, and under `NO_COLOR`.
pub fn say(line: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(anstream::stdout(), "{line}")?)
}

/// Whether the reader has had enough, as `head` does. That is no failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
