//! Finds every error in a file in one run, though serde stops at the first.
//!
//! The entry that failed is overwritten with spaces, which keeps every offset, and the text is read again. A later
//! error in an entry that contains a blanked part is only a consequence of the first, so it isn't reported.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde_path_to_error::{Segment, Track};
use serde_saphyr::{
    MessageFormatter, UserMessageFormatter,
    granit_parser::{Event, Parser},
};

use crate::{Diagnostic, did_you_mean, source::offset_of, yaml};

/// Each round parses the whole file again.
const MAX_ROUNDS: usize = 50;

/// Returns whatever could be read, and a diagnostic for each entry that had to be left out.
pub(crate) fn read<T: DeserializeOwned>(text: &str) -> (Option<T>, Vec<Diagnostic>) {
    let mut text = text.to_owned();
    let mut blanked = Vec::new();
    let mut diagnostics = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let (error, path) = match deserialize(&text) {
            Ok(value) => return (Some(value), diagnostics),
            Err(failure) => failure,
        };
        let Diagnostic { problem, offset } = diagnostic_of(&text, &error);
        let outline = outline(&text);
        let Some(entry) = outline.as_deref().and_then(|outline| entry_at(&text, outline, &path)) else {
            // A syntax error in a later round isn't the user's: blanking may have removed an anchor.
            if outline.is_some() || diagnostics.is_empty() {
                diagnostics.push(Diagnostic { problem, offset });
            }
            break;
        };
        if !blanked.iter().any(|start| entry.contains(start)) {
            let offset = offset.filter(|offset| entry.contains(offset)).or(Some(entry.start));
            diagnostics.push(Diagnostic { problem, offset });
        }
        let spaces: String = text[entry.clone()].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
        blanked.push(entry.start);
        text.replace_range(entry, &spaces);
    }
    (None, diagnostics)
}

pub(crate) fn deserialize<T: DeserializeOwned>(text: &str) -> Result<T, (Box<serde_saphyr::Error>, Vec<String>)> {
    let options = yaml::options();
    let mut track = Track::new();
    let read = serde_saphyr::with_deserializer_from_str_with_options(text, options, |yaml| {
        T::deserialize(serde_path_to_error::Deserializer::new(yaml, &mut track))
    });
    let step = |segment: &Segment| match segment {
        Segment::Seq { index } => index.to_string(),
        named => named.to_string(),
    };
    read.map_err(|error| (error.into(), track.path().iter().map(step).collect()))
}

pub(crate) fn diagnostic_of(text: &str, error: &serde_saphyr::Error) -> Diagnostic {
    Diagnostic { problem: describe(error.without_snippet()), offset: offset_in(text, error) }
}

/// The byte offset of an error. A syntax error gives its position in characters, which must be converted.
fn offset_in(text: &str, error: &serde_saphyr::Error) -> Option<usize> {
    let location = error.location()?;
    let characters = usize::try_from(location.span().offset()).ok()?;
    offset_of(location).or(Some(text.chars().take(characters).map(char::len_utf8).sum()))
}

fn describe(error: &serde_saphyr::Error) -> String {
    match error {
        serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key `{field}`; {}", suggest(field, expected, "the keys here are"))
        }
        serde_saphyr::Error::SerdeUnknownVariant { variant, expected, .. } => {
            format!("`{variant}` is unknown here; {}", suggest(variant, expected, "give one of"))
        }
        serde_saphyr::Error::Unexpected { expected: "mapping start", .. } => {
            "expected keys and values here; write `{}` where there are none, as in `stdout: {}`".into()
        }
        serde_saphyr::Error::ExpectedMappingEndAfterEnumVariantValue { .. } => "only one of these may be given".into(),
        serde_saphyr::Error::MultipleDocuments { .. } => "a second YAML document begins here; keep to one".into(),
        other => UserMessageFormatter.format_message(other).into_owned(),
    }
}

fn suggest(typed: &str, known: &[&str], otherwise: &str) -> String {
    did_you_mean(typed, known.iter().copied()).unwrap_or_else(|| format!("{otherwise}: {}", known.join(", ")))
}

#[derive(PartialEq)]
enum Token {
    Map,
    List,
    End,
    Leaf(String),
}

/// The document's structure, with the offset of each token. Returns `None` for invalid YAML.
fn outline(text: &str) -> Option<Vec<(Token, usize)>> {
    let mut tokens = Vec::new();
    for parsed in Parser::new_from_str(text) {
        let (event, span) = parsed.ok()?;
        let token = match event {
            Event::MappingStart(..) => Token::Map,
            Event::SequenceStart(..) => Token::List,
            Event::MappingEnd | Event::SequenceEnd => Token::End,
            Event::Scalar(text, ..) => Token::Leaf(text.into()),
            Event::Alias(_) => Token::Leaf(String::new()),
            _ => continue,
        };
        tokens.push((token, span.start.byte_offset()?));
    }
    Some(tokens)
}

/// The position just past the node that starts at `first`.
fn after(outline: &[(Token, usize)], first: usize) -> Option<usize> {
    let mut depth = 0;
    let length = outline.get(first..)?.iter().position(|(token, _)| {
        depth += i32::from(matches!(token, Token::Map | Token::List)) - i32::from(*token == Token::End);
        depth <= 0
    });
    Some(first + length? + 1)
}

/// The byte range of the deepest entry on a path, from its key or dash to the start of the next entry.
fn entry_at(text: &str, outline: &[(Token, usize)], path: &[String]) -> Option<Range<usize>> {
    let child = |parent: usize, step: &str| {
        let is_map = match outline.get(parent)?.0 {
            Token::Map => true,
            Token::List => false,
            _ => return None,
        };
        let start = |at: usize| {
            let (token, offset) = outline.get(at)?;
            let dash = text.get(..*offset)?.trim_end().strip_suffix('-').filter(|_| !is_map && *token != Token::End);
            Some(dash.map_or(*offset, str::len))
        };
        let mut at = parent + 1;
        for index in 0.. {
            let (key, _) = outline.get(at).filter(|(token, _)| *token != Token::End)?;
            let value = if is_map { after(outline, at)? } else { at };
            let next = after(outline, value)?;
            let is_wanted = match key {
                Token::Leaf(key) if is_map => key == step,
                _ => !is_map && step.parse() == Ok(index),
            };
            if is_wanted {
                return Some((value, start(at)?..start(next)?));
            }
            at = next;
        }
        None
    };
    let mut node = 0;
    let entries = path.iter().map_while(|step| child(node, step).inspect(|(value, _)| node = *value));
    entries.last().map(|(_, entry)| entry).filter(|entry| !entry.is_empty())
}
