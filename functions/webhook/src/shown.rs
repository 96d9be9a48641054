//! A URL or a header as a dry run shows it. What the file writes out there is often a password, so it is hidden.
//! The values that come from the object are shown, since those are what a dry run is for.

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName};
use watchpost_config::is_ordinary_word;

use crate::{
    secrets::HIDDEN,
    template::{Part, Template},
};

/// As long as `repositories`. A longer word is taken for a token.
const LONGEST_COLLECTION: usize = 12;
/// Shorter than 128 bits are in base64, where a token may end in `=` like the name of a parameter.
const LONGEST_PARAMETER: usize = 20;

/// Whether a header's text may be shown.
pub(crate) fn is_header_shown(name: &HeaderName, value: &Template) -> bool {
    let has_written_text = value.parts.iter().any(|part| matches!(part, Part::Text(text) if !text.trim().is_empty()));
    !has_written_text || name == CONTENT_TYPE || name == ACCEPT
}

/// The same URL, with each written part of its path and query that could be a token replaced.
pub(crate) fn url(written: &Template, is_chat: bool) -> Template {
    let mut shown = written.clone();
    let mut is_in_query = false;
    let last = shown.parts.len().saturating_sub(1);
    for (position, part) in shown.parts.iter_mut().enumerate() {
        let Part::Text(text) = part else { continue };
        let (origin, rest) = text.split_at(if position == 0 { length_of_origin(text) } else { 0 });
        let (path, query) = rest.split_at(if is_in_query { 0 } else { rest.find(['?', '#']).unwrap_or(rest.len()) });
        is_in_query |= !query.is_empty();
        let leads_to_value = position < last && !is_in_query;
        *text = [origin, &hide_in_path(path, is_chat, leads_to_value), &hide_in_query(query)].concat();
    }
    shown
}

/// Of the scheme, host and port.
fn length_of_origin(url: &str) -> usize {
    let host = url.find("://").map_or(0, |at| at + "://".len());
    url[host..].find(['/', '?', '#']).map_or(url.len(), |length| host + length)
}

/// A chat's URL is its password as a whole. Elsewhere short words stay, and so does `ingresses` in `ingresses/{{ … }}`.
fn hide_in_path(path: &str, is_chat: bool, leads_to_value: bool) -> String {
    let segments: Vec<_> = path.split('/').collect();
    let shown = segments.iter().enumerate().map(|(position, &segment)| {
        let is_collection = leads_to_value
            && segments[position + 1..] == [""]
            && segment.len() <= LONGEST_COLLECTION
            && segment.chars().all(|character| character.is_ascii_lowercase());
        let is_shown = segment.is_empty() || (!is_chat && (is_collection || is_ordinary_word(segment)));
        if is_shown { segment } else { HIDDEN }
    });
    shown.collect::<Vec<_>>().join("/")
}

/// Keeps only the names of parameters.
fn hide_in_query(query: &str) -> String {
    let hide = |value: &str| if value.is_empty() { "" } else { HIDDEN };
    let mut shown = String::new();
    for piece in query.split_inclusive(['?', '&', '#']) {
        let parameter = piece.trim_end_matches(['?', '&', '#']);
        match parameter.split_once('=') {
            Some((name, value)) if name.len() <= LONGEST_PARAMETER => shown.extend([name, "=", hide(value)]),
            _ => shown.push_str(hide(parameter)),
        }
        shown.push_str(&piece[parameter.len()..]);
    }
    shown
}
