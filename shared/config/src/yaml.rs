//! The YAML that a configuration may be: one document, within limits.

use serde::de::IgnoredAny;
use serde_saphyr::Options;

use crate::Diagnostic;

/// These limits count an anchor's content once for each alias, since each alias is expanded in memory.
pub(crate) const MAX_VALUES: usize = 250_000;
const MAX_TEXT_BYTES: usize = 4 << 20;
pub(crate) const MAX_DEPTH: usize = 64;

pub(crate) fn options() -> Options {
    serde_saphyr::options! {
        strict_booleans: true,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            max_depth: MAX_DEPTH,
            // The limits above bound the work, so one anchor may be used as often as it helps.
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Checks the limits in one cheap pass, so that an oversized file isn't parsed again and again for other errors.
pub(crate) fn check_limits(text: &str) -> Result<(), Diagnostic> {
    let Err(error) = serde_saphyr::from_str_with_options::<IgnoredAny>(text, options()) else { return Ok(()) };
    if !is_past_limits(error.without_snippet()) {
        return Ok(());
    }
    Err(Diagnostic::new(format!(
        "it is past a limit: with its aliases written out, a file may have {MAX_VALUES} values, {} MiB of text and {MAX_DEPTH} levels",
        MAX_TEXT_BYTES >> 20
    )))
}

fn is_past_limits(error: &serde_saphyr::Error) -> bool {
    // An error inside an alias comes wrapped, as text.
    matches!(error, serde_saphyr::Error::Budget { .. }) || error.to_string().contains("budget breached")
}

/// Blanks each `---` with nothing but comments before it or after it, keeping every offset.
pub(crate) fn without_empty_documents(text: &str) -> String {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    let has_content = |line: &&str| !matches!(without_comment(line).trim(), "" | "---" | "...");
    let first = lines.iter().position(has_content).unwrap_or(lines.len());
    let last = lines.iter().rposition(has_content).unwrap_or(0);

    let mut kept = String::new();
    for (number, line) in lines.into_iter().enumerate() {
        let is_marker = line.starts_with("---") || line.starts_with("...");
        if is_marker && !(first..=last).contains(&number) {
            kept.push_str("   ");
            kept.push_str(&line[3..]);
        } else {
            kept.push_str(line);
        }
    }
    kept
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default()
}
