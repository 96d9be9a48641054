//! Redacts URLs and headers for a dry run. Their literal text often holds a password, so it is hidden. Values that come
//! from the object are shown, since checking those is the point of a dry run.

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName};
use watchpost_config::is_ordinary_word;

use crate::{
    secrets::HIDDEN,
    template::{Part, Template},
};

/// The longest path segment that is shown as a collection's name, such as `repositories`. A longer one may be a token.
const LONGEST_COLLECTION: usize = 12;
/// The longest parameter name that is shown. A 128-bit token in base64 is longer, and its `=` padding would otherwise
/// make it look like a name.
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

/// The length of the URL's scheme, host and port together.
fn length_of_origin(url: &str) -> usize {
    let host = url.find("://").map_or(0, |at| at + "://".len());
    url[host..].find(['/', '?', '#']).map_or(url.len(), |length| host + length)
}

/// Hides the path segments that could be tokens. A chat's whole path is its password, so all of it is hidden. Other
/// paths keep short words, and a collection's name before an expression, as in `ingresses/{{ … }}`.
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
