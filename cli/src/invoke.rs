//! `watchpost invoke`

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Context, ensure};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::{sync::mpsc, time::Instant};
use watchpost_queue::{Content, Delivery};
use watchpost_runtime::Outcome;

use crate::{args::FunctionArgs, output::say, setup::Setup};

/// Above any event that a forwarder sends.
const MAX_EVENT_BYTES: u64 = 16 << 20;

#[derive(Serialize)]
struct Line {
    id: Option<String>,
    #[serde(flatten)]
    outcome: Outcome,
}

/// Handles events one by one as they arrive, so that it can sit at the end of a live pipe.
pub async fn run(setup: &Setup, function: &FunctionArgs, path: &Path) -> anyhow::Result<()> {
    let runner = setup.runner(function).await?;
    let input: Box<dyn Read + Send> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).with_context(|| format!("can't read {}", path.display()))?),
    };
    let (sender, mut events) = mpsc::channel(1);
    let reading =
        tokio::task::spawn_blocking(move || split(BufReader::new(input), |event| Ok(sender.blocking_send(event)?)));

    let mut failed = 0;
    while let Some(delivery) = events.recv().await {
        let id = Content::parse(&delivery.body).ok().map(|content| content.id().to_owned());
        for outcome in runner.run(&[delivery], Instant::now() + *setup.config.tuning.function_timeout).await {
            failed += usize::from(!outcome.is_acknowledged());
            say(serde_json::to_string(&Line { id: id.clone(), outcome })?)?;
        }
    }
    reading.await?.with_context(|| format!("can't read {}", path.display()))?;
    ensure!(failed == 0, "{failed} failed");
    Ok(())
}

/// Cuts the input into events, compact or pretty-printed. One that isn't JSON spoils no other.
fn split(mut input: impl BufRead, mut emit: impl FnMut(Delivery) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut flush = |event: &mut Vec<u8>, first_line: usize| {
        let event = std::mem::take(event);
        if event.is_empty() { Ok(()) } else { emit(Delivery::new(format!("line {first_line}"), event)) }
    };
    let (mut event, mut first_line) = (Vec::new(), 0);
    for number in 1.. {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_EVENT_BYTES + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        // Pretty-printed JSON indents all but the first and the last line of a value.
        if line.starts_with(b"{") {
            flush(&mut event, first_line)?;
        }
        if event.is_empty() {
            if line.trim_ascii().is_empty() {
                continue;
            }
            first_line = number;
        }
        event.extend(line);
        ensure!(event.len() as u64 <= MAX_EVENT_BYTES, "the event at line {first_line} is past the limit of 16 MiB");

        let is_open = || serde_json::from_slice::<&RawValue>(&event).is_err_and(|error| error.is_eof());
        if (number == first_line || line.starts_with(b"}")) && !is_open() {
            flush(&mut event, first_line)?;
        }
    }
    flush(&mut event, first_line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(input: impl BufRead) -> anyhow::Result<Vec<String>> {
        let mut pieces = Vec::new();
        split(input, |event| {
            pieces.push(format!(
                "{}: {}",
                event.id,
                String::from_utf8_lossy(&event.body).split_whitespace().collect::<String>()
            ));
            Ok(())
        })?;
        Ok(pieces)
    }

    #[test]
    fn events_may_be_compact_or_pretty_and_a_broken_one_spoils_no_other() {
        let input = "\u{feff}{\"a\":1}\r\n\r\n{\n  \"b\": {\n  }\n}\n{\"cut\":\n{\"c\":3}\nnonsense\n{\"d\":4}";
        let expected = [
            r#"line 1: {"a":1}"#,
            r#"line 3: {"b":{}}"#,
            r#"line 7: {"cut":"#,
            r#"line 8: {"c":3}"#,
            "line 9: nonsense",
            r#"line 10: {"d":4}"#,
        ];
        assert_eq!(pieces(input.as_bytes()).unwrap(), expected);
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(pieces(BufReader::new(io::repeat(b'x'))).unwrap_err().to_string().contains("past the limit"));
    }
}
