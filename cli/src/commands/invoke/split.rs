//! Cuts a file into events: one after another, compact or pretty-printed, or in a JSON array.

use std::io::{BufRead, Read};

use anyhow::{bail, ensure};
use serde_json::value::RawValue;
use watchpost_queue::Delivery;

/// Above any event that a forwarder sends.
const MAX_VALUE_BYTES: u64 = 16 << 20;

/// A value that isn't JSON spoils no other.
pub fn split(mut input: impl BufRead, mut emit: impl FnMut(Delivery) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let mut flush = |value: &mut Vec<u8>, first_line: usize| {
        deliveries(std::mem::take(value), first_line)?.into_iter().try_for_each(&mut emit)
    };
    let mut value = Vec::new();
    let mut first_line = 0;
    for number in 1.. {
        let mut line = Vec::new();
        if input.by_ref().take(MAX_VALUE_BYTES + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        // Pretty-printed JSON indents all but the first and the last line of a value.
        if line.starts_with(b"{") && !is_array(&value) {
            flush(&mut value, first_line)?;
        }
        if value.is_empty() {
            if line.trim_ascii().is_empty() {
                continue;
            }
            first_line = number;
        }
        value.extend(line);
        ensure!(
            value.len() as u64 <= MAX_VALUE_BYTES,
            "the value at line {first_line} is past the limit of 16 MiB; for an array, `jq -c '.[]'` gives its events"
        );

        let last_bracket = if is_array(&value) { b"]" } else { b"}" };
        let is_open = || serde_json::from_slice::<&RawValue>(&value).is_err_and(|error| error.is_eof());
        if (number == first_line || line.starts_with(last_bracket)) && !is_open() {
            flush(&mut value, first_line)?;
        }
    }
    flush(&mut value, first_line)
}

fn is_array(value: &[u8]) -> bool {
    value.trim_ascii_start().starts_with(b"[")
}

fn deliveries(value: Vec<u8>, line: usize) -> anyhow::Result<Vec<Delivery>> {
    if value.is_empty() {
        return Ok(Vec::new());
    }
    let begins_with_an_event = value.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).eq(b"[{");
    match serde_json::from_slice::<Vec<&RawValue>>(&value) {
        Ok(events) => {
            let item =
                |(number, event): (usize, &RawValue)| Delivery::new(format!("line {line}, item {number}"), event.get());
            Ok((1..).zip(events).map(item).collect())
        }
        Err(error) if begins_with_an_event => bail!("the array that begins at line {line} is not JSON: {error}"),
        Err(_) => Ok(vec![Delivery::new(format!("line {line}"), value)]),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufReader};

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

    #[test]
    fn an_array_gives_each_of_its_events_however_it_is_laid_out() {
        let expected = [r#"line 1, item 1: {"a":[1]}"#, r#"line 1, item 2: {"b":2}"#];
        for input in [
            r#"[{"a":[1]},{"b":2}]"#,
            "[\n  {\n    \"a\": [\n      1\n    ]\n  },\n  {\n    \"b\": 2\n  }\n]\n",
            "[\r\n{\"a\":[1]},\r\n{\r\n\"b\":2\r\n}\r\n]",
            "[{\"a\":[1]},\n {\"b\":2}]\n",
        ] {
            assert_eq!(pieces(input.as_bytes()).unwrap(), expected, "{input}");
        }
        assert!(pieces(&b"[\n  {},\n]"[..]).unwrap_err().to_string().contains("trailing comma"));
        assert_eq!(pieces("[]\n[INFO] x\n{}".as_bytes()).unwrap(), ["line 2: [INFO]x", "line 3: {}"]);
    }
}
