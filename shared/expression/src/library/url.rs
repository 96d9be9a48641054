//! Kubernetes' functions for URLs.
//!
//! The functions return each part as it was written. The `url` crate would drop a default port, add a `/` and refuse a
//! bare path.

use std::{collections::HashMap, net::Ipv6Addr};

use cel::Value;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::{Args, Kind, Library, Run};
use crate::budget;

/// What Go escapes in a path.
const ESCAPED: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Url {
    scheme: String,
    /// Includes the port.
    host: String,
    path: String,
    query: String,
}

pub(super) fn add(library: &mut Library) {
    library.ours("url(string) -> url", |args| Some(Kind::Url(Url::parse(args.text(0))?).written_as(args.text(0))));
    library.ours("isURL(string) -> bool", |args| Some(Value::Bool(Url::parse(args.text(0)).is_some())));
    library.ours("string(url) -> string", |args| super::string(args.values[0].clone()).map(Into::into));
    library.ours(".getScheme(url) -> string", |args| Some(url(args)?.scheme.as_str().into()));
    library.ours(".getHost(url) -> string", |args| Some(url(args)?.host.as_str().into()));
    library.ours(".getHostname(url) -> string", |args| {
        Some(split_port(&url(args)?.host).0.trim_matches(['[', ']']).into())
    });
    library.ours(".getPort(url) -> string", |args| Some(split_port(&url(args)?.host).1.into()));
    library.ours(".getEscapedPath(url) -> string", |args| {
        Some(utf8_percent_encode(&url(args)?.path, ESCAPED).to_string().into())
    });
    library.add(".getQuery(url) -> map<list<string>>", Run::Ours(query), |args| {
        url(args).map_or(0, |url| url.query.matches('&').count() * budget::MAP)
    });
}

impl Url {
    /// An absolute URL, or an absolute path.
    fn parse(text: &str) -> Option<Self> {
        if text.contains(|character: char| character.is_ascii_control()) {
            return None;
        }
        let (rest, _fragment) = text.split_once('#').unwrap_or((text, ""));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (scheme, rest) = if rest.starts_with('/') { ("", rest) } else { rest.split_once(':').filter(is_scheme)? };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') => ("", rest),
            // Such as `mailto:a@example.org`.
            None => ("", ""),
        };
        let host = authority.rsplit('@').next().filter(|host| is_host(host))?;
        let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let url =
            Self { scheme: scheme.to_ascii_lowercase(), host: host.into(), path: path.into(), query: query.into() };
        path.split('%').skip(1).all(is_escape).then_some(url)
    }
}

fn is_scheme((scheme, _): &(&str, &str)) -> bool {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || "+-.".contains(character);
    scheme.starts_with(|first: char| first.is_ascii_alphabetic()) && scheme.chars().all(is_allowed)
}

fn is_host(host: &str) -> bool {
    let (name, port) = split_port(host);
    let is_name = match name.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']').is_some_and(|address| address.parse::<Ipv6Addr>().is_ok()),
        None => !name.contains([' ', '\\', '^', '`', '{', '|', '}']),
    };
    is_name && port.bytes().all(|byte| byte.is_ascii_digit())
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, ""))
}

fn url(args: Args<'_>) -> Option<&Url> {
    if let Kind::Url(url) = args.parsed(0)? { Some(url) } else { None }
}

fn query(args: Args) -> Option<Value> {
    let mut values = HashMap::<String, Vec<String>>::new();
    for (key, value) in ::url::form_urlencoded::parse(url(args)?.query.as_bytes()) {
        values.entry(key.into()).or_default().push(value.into());
    }
    Some(values.into())
}
