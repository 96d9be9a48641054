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

/// The exit code when `--exit-code` is given and there is a difference.
pub const DIFFERS: u8 = 2;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    #[value(alias = "table")]
    Text,
    Json,
}

impl Output {
    /// The format that the user asked for, or else text on a terminal and JSON elsewhere.
    pub fn chosen(told: Option<Self>) -> Self {
        told.unwrap_or(if io::stdout().is_terminal() { Self::Text } else { Self::Json })
    }
}

/// Prints a line. Colours are stripped if the output is not a terminal, or if `NO_COLOR` is set.
pub fn say(line: impl Display) -> anyhow::Result<()> {
    Ok(writeln!(anstream::stdout(), "{line}")?)
}

/// Prints a line to standard error.
pub fn warn(warning: impl Display) {
    eprintln!("warning: {}", plain(warning));
}

/// Prints a report and returns `code`, even if the reader has closed the pipe.
pub fn conclude(report: &str, code: ExitCode) -> anyhow::Result<ExitCode> {
    match say(report) {
        Err(error) if !is_closed_pipe(&error) => Err(error),
        _ => Ok(code),
    }
}

/// Whether the error means that the reader closed the pipe, as `head` does. We don't treat that as a failure.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Runs `work` until it ends or standard output is closed. Events that were not written stay owed, as after a crash.
pub async fn while_read(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::select! {
        biased;
        () = stdout::closed() => Ok(()),
        ended = work => ended,
    }
}

/// Replaces control characters, so that text from a cluster or a queue can't break a layout or inject terminal escapes.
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

/// Formats the time since `time`, as in `12s` or `3h`. A larger unit is used once the age is at least two of it.
pub fn age(time: Timestamp) -> String {
    age_at(time, Timestamp::now())
}

/// Like [`age`], by another clock.
pub fn age_at(time: Timestamp, now: Timestamp) -> String {
    match now.duration_since(time).as_secs().max(0) {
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
