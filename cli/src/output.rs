//! Standard output, for commands that report.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use serde_json::Value;
use tabwriter::TabWriter;
use watchpost_queue::stdout;

pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const BOLD: Style = Style::new().bold();

/// The exit code under `--exit-code`.
pub const DIFFERS: u8 = 2;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    #[value(alias = "table")]
    Text,
    Json,
}

impl Output {
    /// Unless told, text on a terminal and JSON elsewhere.
    pub fn chosen(told: Option<Self>) -> Self {
        told.unwrap_or(if io::stdout().is_terminal() { Self::Text } else { Self::Json })
    }
}

/// Prints a line. Colours are dropped off a terminal, and under `NO_COLOR`.
pub fn say(line: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(anstream::stdout(), "{line}")?)
}

/// Prints a line to standard error.
pub fn warn(warning: impl Display) {
    eprintln!("warning: {}", plain(warning));
}

/// Prints a report, whose exit code stands even if its reader has had enough.
pub fn conclude(report: &str, code: ExitCode) -> anyhow::Result<ExitCode> {
    match say(report) {
        Err(error) if !is_closed_pipe(&error) => Err(error),
        _ => Ok(code),
    }
}

/// Whether the reader has had enough, as `head` does. That is no failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Ends the work once nobody reads standard output. What was not written stays owed, as after a crash.
pub async fn while_read(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::select! {
        biased;
        () = stdout::closed() => Ok(()),
        ended = work => ended,
    }
}

/// Text from a cluster or a queue must not break a layout, or speak to the terminal.
pub fn plain(text: impl Display) -> String {
    text.to_string().trim().replace(char::is_control, " ")
}

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", plain(text))
}

/// One line of a diff. Null stands for absent.
pub fn difference(key: &str, from: &Value, to: &Value) -> String {
    match (from, to) {
        (Value::Null, _) => paint(GREEN, format_args!("+ {key} = {to}")),
        (_, Value::Null) => paint(RED, format_args!("- {key} = {from}")),
        _ => paint(YELLOW, format_args!("~ {key} = {from} -> {to}")),
    }
}

/// Such as `1 object` or `2 objects`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// How long ago, in the largest unit that fits, as in `12s` or `3h`.
pub fn age(time: Timestamp) -> String {
    match Timestamp::now().duration_since(time).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Such as `a, b and 7 more`.
pub fn first_few(items: &[String], at_most: usize) -> String {
    match items.split_at_checked(at_most) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

pub fn table<const COLUMNS: usize>(rows: impl Iterator<Item = [String; COLUMNS]>) -> anyhow::Result<String> {
    let mut table = TabWriter::new(Vec::new()).padding(3);
    for row in rows {
        writeln!(table, "{}", row.map(|cell| if cell.is_empty() { "-".into() } else { plain(cell) }).join("\t"))?;
    }
    Ok(String::from_utf8(table.into_inner()?)?.trim_end().into())
}
