//! Finds placeholders such as `${TOKEN}`, which other tools expand and we would send unchanged.

use super::Place;
use crate::tree::Scalar;

/// What is wrong, if the value holds a placeholder where one is never meant as text.
pub(super) fn find(Scalar { text, .. }: &Scalar, place: Place) -> Option<String> {
    let found = match place {
        Place::Url | Place::Header if text.contains("${{") => {
            return Some("the `$` before `{{` would be sent too; remove it, as in {{ secrets.NAME }}".into());
        }
        Place::Url | Place::Header => {
            text.match_indices('$').find_map(|(at, _)| bracketed(&text[at..]).or(bare(text, at)))
        }
        // A longer text here may be meant for a shell.
        Place::Body | Place::Variable => bracketed(text).filter(|found| found == text),
        _ => None,
    }?;
    let inside = found.trim_matches(['$', '{', '}', '(', ')']);
    let name = inside.split([':', '-']).next().unwrap_or(inside);
    let in_template =
        format!("add `secrets: {{token: {{env: {name}}}}}` to the hook and write {{{{ secrets.token }}}}");
    let fix = match place {
        Place::Body => in_template,
        Place::Variable => format!("write {{env: {name}}}"),
        _ => format!("write {{env: {name}}} for the whole value, or for a part of a hook's, {in_template}"),
    };
    Some(format!("`{found}` is not replaced, and would be sent as it is; {fix}"))
}

/// `${NAME}`, `${NAME:-default}` or `$(NAME)`, at the start of the text.
fn bracketed(text: &str) -> Option<&str> {
    let close = [("${", '}'), ("$(", ')')].into_iter().find(|(open, _)| text.starts_with(open))?.1;
    let has_name = text[2..].starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    text.find(close).filter(|_| has_name).map(|end| &text[..=end])
}

/// `$NAME` as a word of its own and in capitals, unlike a query's `$filter` or a `$` inside a key.
fn bare(text: &str, at: usize) -> Option<&str> {
    let is_in_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let name = text[at + 1..].split(|character| !is_in_word(character)).next()?;
    let begins_word = at == 0 || text[..at].ends_with([' ', '/', '=']);
    let is_in_capitals =
        name.starts_with(|first: char| first.is_ascii_uppercase()) && name == name.to_ascii_uppercase();
    (begins_word && is_in_capitals).then(|| &text[at..=at + name.len()])
}
