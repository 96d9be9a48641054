//! A URL template, with expressions allowed in its path and query. No inserted value can change its host.

use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use watchpost_config::WebUrl;

use crate::template::{Part, Template};

/// The characters to percent-encode: all except those that have no special meaning anywhere in a URL.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone)]
pub(crate) struct Address {
    template: Template,
    /// The URL up to its first expression, which always includes the whole host.
    start: WebUrl,
}

watchpost_config::deserialize_from_str!(Address);

impl FromStr for Address {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let template: Template = source.trim().parse()?;
        let start = match template.parts.first() {
            Some(Part::Text(start)) => start.as_str(),
            _ => "",
        };
        let has_left_host =
            start.split_once("://").is_some_and(|(_, rest)| rest.trim_start_matches('/').contains(['/', '?']));
        if template.expressions().next().is_some() && !has_left_host {
            return Err("an expression may be in a URL's path or query, and not in its scheme, host or port".into());
        }
        let ends_in_half_an_escape = |text: &str| text.chars().rev().take(2).any(|character| character == '%');
        if template.parts.iter().any(|part| matches!(part, Part::Text(text) if ends_in_half_an_escape(text))) {
            return Err("in a URL, `%` must be followed by two digits".into());
        }
        Ok(Self { start: start.parse()?, template })
    }
}

impl Address {
    pub fn template(&self) -> &Template {
        &self.template
    }

    pub fn start(&self) -> &WebUrl {
        &self.start
    }
}

/// Percent-encodes a value that is to be appended to `url_so_far`.
pub(crate) fn encode(url_so_far: &str, value: &str) -> Result<String, &'static str> {
    let is_in_path = !url_so_far.contains(['?', '#']);
    // Even when encoded, these segments would address the parent or the whole collection.
    if is_in_path && ["", ".", ".."].contains(&value) {
        return Err("a value in a URL's path can't be empty, `.` or `..`");
    }
    Ok(percent_encoded(value))
}

pub(crate) fn percent_encoded(value: &str) -> String {
    utf8_percent_encode(value, ENCODED).to_string()
}
