//! Makes a piece of the file safe to print in an error.

/// Replaces each URL's login and query with as many `*`, so that columns stay where they were.
pub(crate) fn without_secrets(text: &str) -> String {
    let mut pieces = text.split("://");
    let mut hidden = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '`')).unwrap_or(piece.len());
        let (url, rest) = piece.split_at(end);
        // A password may hold any character, so the login is all up to the last `@` but a digest's.
        let login_end = url.rmatch_indices('@').map(|(at, _)| at).find(|&at| !url[at..].starts_with("@sha"));
        let (login, address) = url.split_at(login_end.unwrap_or(0));
        let (address, query) = address.split_at(address.find('?').map_or(address.len(), |at| at + 1));
        hidden.extend(["://", &stars(login), address, &stars(query), rest]);
    }
    hidden
}

fn stars(text: &str) -> String {
    "*".repeat(text.chars().count())
}

/// Spells out the characters that a terminal would obey, or that would reorder what it shows.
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
