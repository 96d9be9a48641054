//! Splits input into events. They may be compact or pretty-printed, and follow one another or be in a JSON array.

use std::io::BufRead;

use anyhow::{Context, ensure};
use serde_json::{Deserializer, value::RawValue};
use watchpost_queue::Delivery;

/// The size limit for one JSON value. It is larger than any event that a forwarder sends.
const MAX_VALUE_BYTES: u64 = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Calls `emit` for each event. Fails at the first value that isn't JSON, after emitting the events before it.
pub fn split(mut input: impl BufRead, mut emit: impl FnMut(Delivery) -> anyhow::Result<()>) -> anyhow::Result<()> {
    if input.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        input.consume(BYTE_ORDER_MARK.len());
    }
    let mut input = input.take(MAX_VALUE_BYTES);
    let mut count = 0;
    while let Some(value) = Deserializer::from_reader(&mut input).into_iter::<Box<RawValue>>().next() {
        ensure!(input.limit() > 0, "a value is past the limit of 16 MiB; for an array, `jq -c '.[]'` gives its events");
        input.set_limit(MAX_VALUE_BYTES);
        let value = value.with_context(|| format!("what follows the first {count} events is not JSON"))?;
        let events: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![&*value]);
        for event in events {
            count += 1;
            emit(Delivery::new(format!("event {count}"), event.get()))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{self, BufReader, Read};

    use super::*;

    /// Each event without its white space, and then any error.
    fn pieces(input: impl BufRead) -> Vec<String> {
        let mut pieces = Vec::new();
        let result = split(input, |event| {
            pieces.push(String::from_utf8_lossy(&event.body).split_whitespace().collect());
            Ok(())
        });
        pieces.extend(result.err().map(|error| error.to_string()));
        pieces
    }

    #[test]
    fn events_may_be_compact_or_pretty_or_in_an_array() {
        for input in [
            "\u{feff}{\"a\":[1]}\r\n\r\n{\n  \"b\": 2\n}",
            r#"[{"a":[1]},{"b":2}]"#,
            "[]\n[\r\n{\"a\":[1]},\r\n{\r\n\"b\":2\r\n}\r\n]\n",
        ] {
            assert_eq!(pieces(input.as_bytes()), [r#"{"a":[1]}"#, r#"{"b":2}"#], "{input}");
        }
    }

    #[test]
    fn broken_json_is_named_after_the_events_before_it() {
        for broken in ["nonsense", r#"{"cut":"#, "[{},]"] {
            let input = format!("{{}}\n{{}}\n{broken}\n{{}}");
            assert_eq!(pieces(input.as_bytes()), ["{}", "{}", "what follows the first 2 events is not JSON"]);
        }
    }

    #[test]
    fn an_endless_value_is_refused() {
        assert!(pieces(BufReader::new(b"\"".chain(io::repeat(b'x'))))[0].contains("past the limit"));
    }
}
