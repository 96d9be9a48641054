//! Makes a piece of the file safe to print in an error.

/// A word of this length or more may be a token.
const SHORTEST_TOKEN: usize = 8;

/// Whether a segment of a URL's path is too plain to be a token, as `api` and `v2` are.
pub fn is_ordinary_word(segment: &str) -> bool {
    let is_version = segment.strip_prefix('v').is_some_and(|number| number.parse::<u8>().is_ok());
    is_version
        || (segment.len() < SHORTEST_TOKEN && segment.chars().all(|c| c.is_ascii_lowercase() || "-_.".contains(c)))
}

/// Replaces each URL's login, query and whatever in its path may be a token with as many `*`, so that columns stay
/// where they were.
pub(crate) fn without_secrets(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut hidden = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_web = ["http", "https"].iter().any(|scheme| hidden.to_ascii_lowercase().ends_with(scheme));
        let (url, rest) = piece.split_at(length_of_url(piece));
        // A password may hold any character, so the login runs to the last `@`, not counting the one in `@sha256:`.
        let login_end = url.rmatch_indices('@').map(|(at, _)| at).find(|&at| !url[at..].starts_with("@sha"));
        let (login, address) = url.split_at(login_end.unwrap_or(0));
        let (address, query) = address.split_at(address.find('?').map_or(address.len(), |at| at + 1));
        let (host, path) = address.split_at(address.find('/').filter(|_| is_web).unwrap_or(address.len()));
        hidden.extend(["://", &stars(login), host, &without_tokens(path), &stars(query), rest]);
    }
    hidden
}

/// The length of the URL that `text` starts with. The URL ends at a space or a quote outside `{{ }}`.
fn length_of_url(text: &str) -> usize {
    let mut is_in_expression = false;
    for (at, c) in text.char_indices() {
        if text[at..].starts_with("{{") || text[at..].starts_with("}}") {
            is_in_expression = c == '{';
        } else if !is_in_expression && (c.is_whitespace() || matches!(c, '"' | '\'' | '`')) {
            return at;
        }
    }
    text.len()
}

fn without_tokens(path: &str) -> String {
    let hide = |segment: &str| {
        let is_expression = segment.starts_with("{{") && segment.ends_with("}}");
        if is_expression || is_ordinary_word(segment) { segment.to_owned() } else { stars(segment) }
    };
    path.split('/').map(hide).collect::<Vec<_>>().join("/")
}

/// Masks the header values in a line with `*`. Only the raw text is used, since the file may not be valid YAML.
///
/// `lines_above` begins with the nearest line.
pub(crate) fn without_header_values<'a>(line: &str, lines_above: impl Iterator<Item = &'a str>) -> String {
    let name_end = line.find(':').map_or(indent_of(line), |colon| colon + 1);
    let secret = match after_headers_key(line) {
        Some(start) => start..start + length_of_flow_value(&line[start..]),
        None if is_under_headers(line, lines_above) => name_end..line.len(),
        None => return line.into(),
    };
    let hidden: String = line[secret.clone()].chars().map(|c| if " {}".contains(c) { c } else { '*' }).collect();
    [&line[..secret.start], &hidden, &line[secret.end..]].concat()
}

/// The offset just past `headers:` in a line. A hook's `secrets:` matches too, and so do `header:` and `Headers:`,
/// since an error is often about a misspelled key.
fn after_headers_key(line: &str) -> Option<usize> {
    let after = |line: &str, key: &str| Some(line.find(key)? + key.len());
    let in_lower_case = line.to_ascii_lowercase();
    let headers = ["headers:", "headers\":", "header:"].iter().find_map(|key| after(&in_lower_case, key));
    headers.or_else(|| after(line, "secrets:"))
}

/// The length up to the `}` that closes the first `{`, or of the whole text if there is none.
fn length_of_flow_value(text: &str) -> usize {
    let mut open = 0;
    let closes_first = |c: char| {
        open += i32::from(c == '{') - i32::from(c == '}');
        c == '}' && open <= 0
    };
    text.find(closes_first).unwrap_or(text.len())
}

fn is_under_headers<'a>(line: &str, lines_above: impl Iterator<Item = &'a str>) -> bool {
    let mut indent = indent_of(line);
    let has_content = |above: &&str| !above.trim().is_empty() && !above.trim_start().starts_with('#');
    for (distance, above) in lines_above.filter(has_content).enumerate() {
        // A header that has lost its indentation stands right below a `headers:` with no value.
        let is_bare_key = distance == 0 && after_headers_key(above) == Some(above.trim_end().len());
        let is_parent = indent_of(above) < indent;
        if is_bare_key || (is_parent && after_headers_key(above).is_some()) {
            return true;
        }
        indent = indent.min(indent_of(above));
    }
    false
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn stars(text: &str) -> String {
    "*".repeat(text.chars().count())
}

/// Escapes control characters, which a terminal would act on, and those that change the direction of text.
pub(crate) fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        let changes_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if changes_direction || (c.is_control() && c != '\t') {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}
